"""What the relay costs a checkpointed job's connections to the outside, beside the same client run plainly."""

from tests.integration.test_relay import both_ways

CLIENT = """
import statistics, threading
def timed(work, times):
    def once():
        began = time.perf_counter()
        work()
        return time.perf_counter() - began
    return statistics.median(once() for _ in range(times))
connection = socket.create_connection(("192.0.2.1", 5000))
connection.sendall(b"echo\\n")
def stream(size=256 << 20):
    threading.Thread(target=connection.sendall, args=(bytes(size),)).start()
    while size:
        size -= len(connection.recv(1 << 20))
print(f"connect and first answer {timed(lambda: attempt('192.0.2.1', 5000), 200) * 1e6:.0f} µs,", end=" ")
print(f"round trip {timed(lambda: (connection.send(b'!'), connection.recv(1)), 2000) * 1e6:.0f} µs,", end=" ")
print(f"echo {256 / timed(stream, 3):.0f} MiB/s")
"""

if __name__ == "__main__":
    seen = both_ways(CLIENT, "db:5000")
    print(f"plain:   {seen['plain']}relayed: {seen['enclosed']}", end="")
