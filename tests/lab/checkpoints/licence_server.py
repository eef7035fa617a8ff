"""A made-up licence server. As in FlexLM, port 27000 only sends clients on, to a port that the kernel picked."""

import contextlib
import socket
import threading


def serve(listener, talk):
    def one(connection):
        with connection, contextlib.suppress(OSError):
            talk(connection)

    while True:
        threading.Thread(target=one, args=(listener.accept()[0],)).start()


def grant(connection):
    for line in connection.makefile("rb"):
        connection.sendall(b"granted " + line)


if __name__ == "__main__":
    vendor, manager = socket.create_server(("", 0)), socket.create_server(("", 27000))
    threading.Thread(target=serve, args=(vendor, grant)).start()
    serve(manager, lambda connection: connection.sendall(b"licences.example %d\n" % vendor.getsockname()[1]))
