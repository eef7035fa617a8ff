"""A TCP relay on loopback that stands for the network between one host and the server."""

import contextlib
import socket
import threading


class Relay:
    """`cut` loses all traffic in silence, `drop` resets the connections, `drop_every` does so after so many bytes."""

    def __init__(self, port):
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"https://127.0.0.1:{self._listener.getsockname()[1]}"
        self._open, self._lock = set(), threading.Lock()
        self._since_drop, self._silent = 0, False
        self.carried = self.drops = 0
        self.drop_every = self.cut_at = None

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.drop()

    @property
    def is_cut(self):
        return self._silent

    def cut(self):
        self._silent = True

    def join(self):
        """What was lost cannot be made good within a connection, so those that are open end."""
        self._silent, self.cut_at = False, None
        self.drop()

    def drop(self):
        with self._lock:
            self.drops, self._since_drop = self.drops + 1, 0
            for channel in self._open:
                with contextlib.suppress(OSError):
                    channel.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()

    def _serve(self, near):
        with near, contextlib.suppress(OSError), socket.create_connection(self._target) as far:
            for channel in (near, far):
                channel.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._lock:
                self._open |= {near, far}
            back = threading.Thread(target=self._pump, args=(far, near), daemon=True)
            back.start()
            self._pump(near, far)
            back.join()
            with self._lock:
                self._open -= {near, far}

    def _pump(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                if self._silent:
                    continue
                sink.sendall(data)
                self.carried += len(data)
                self._since_drop += len(data)
                if self.drop_every and self._since_drop > self.drop_every:
                    self.drop()
                if self.cut_at and self.carried > self.cut_at:
                    self.cut()
        if not self._silent:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
