"""What a job on a private network can reach outside. Each client also runs plainly, where it must see the same.

The node is a network namespace with services on addresses of its own. A bare namespace stands in for the enclosure.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.needs import need

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="needs root, for network namespaces")
CHECKOUT = Path(__file__).parents[2]
PRELUDE = """
import errno, os, socket, time
def attempt(host, port):
    try:
        with socket.create_connection((host, port), 20) as connection:
            connection.sendall(b"echo\\n!")
            return connection.recv(1).decode()
    except socket.gaierror:
        return "unknown"
    except OSError as error:
        return errno.errorcode[error.errno]
"""


def both_ways(client, *services):
    unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
    done = subprocess.run(
        [*unshare, sys.executable, "-m", "tests.integration.relay_node", PRELUDE + client, *services],
        env=os.environ | {"PYTHONPATH": f"{CHECKOUT}/.dev:{CHECKOUT}"},
        capture_output=True,
        text=True,
        timeout=120,
        check=False,
    )
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)


def run(client, *services, plainly=True):
    """What the client printed in the job's network, and what it was refused there."""
    need("nft")
    seen = both_ways(client, *services)
    assert not plainly or (seen["enclosed"], seen["received"][0]) == (seen["plain"], seen["received"][1])
    return seen["enclosed"].split(), seen["refused"]


def test_a_service_is_reached_by_each_of_its_names_wherever_it_is():
    hosts = ("db", "DB.example", "192.0.2.1", "in-the-jobs-subnet", "at-the-jobs-address", "on-this-node", "only-six")
    client = f"print(*(attempt(host, 5000) for host in {hosts}), socket.gethostbyname('db'), socket.getfqdn('db'))"
    said = run(client, "db:5000", *(f"{host}:5000" for host in hosts[3:]))
    assert said == (["!"] * len(hosts) + ["192.0.2.1", "db.example"], [])


def test_a_service_that_is_down_or_unknown_fails_as_on_the_node():
    said = run("print(attempt('db', 5009), attempt('nowhere', 5000))", "db:5000-5009", "nowhere:5000")
    assert said == (["ECONNREFUSED", "unknown"], [])


def test_nothing_else_is_reached_and_each_refusal_is_noted_once():
    client = """
print(attempt("db", 5001), attempt("db", 5001), attempt("other", 5000), attempt("192.0.2.3", 5000), attempt("db", 443))
try:
    socket.socket(type=socket.SOCK_DGRAM).sendto(b"", ("db", 5000))
except PermissionError:
    print("no")
print(attempt("db", 5000))
"""
    refused = ["db:5001", "other:5000", "192.0.2.3:5000", "db:443", "db:5000/udp"]
    assert run(client, "db:5000", plainly=False) == (["ECONNREFUSED"] * 5 + ["no", "!"], refused)


def test_flexlms_spelling_opens_the_unprivileged_ports_of_that_host_alone():
    client = "print(attempt('db', 5000), attempt('db', 5001), attempt('db', 443), attempt('other', 5001))"
    said = run(client, "5000@db", plainly=False)
    assert said == (["!", "!", "ECONNREFUSED", "ECONNREFUSED"], ["db:443", "other:5001"])


def test_ends_and_resets_are_passed_on_and_the_last_bytes_of_a_job_arrive():
    client = """
with socket.create_connection(("db", 5000)) as connection:
    connection.sendall(b"echo\\nabc")
    connection.shutdown(socket.SHUT_WR)
    print(connection.makefile().read())
with socket.create_connection(("db", 5000)) as connection:
    connection.sendall(b"reset\\n")
    try:
        print(connection.recv(1))
    except ConnectionResetError:
        print("reset")
socket.create_connection(("db", 5000)).sendall(b"slow\\n" + bytes(range(256)) * 80_000)
"""
    assert run(client, "db:5000") == (["abc", "reset"], [])


def test_many_connections_at_once_and_bad_queries_leave_the_relay_working():
    client = """
for query in (b"", bytes(12), bytes(12) + b"\\x3f", b"\\xff" * 500, bytes(17), bytes(12) + b"\\1.\\0\\0\\1\\0\\1"):
    socket.socket(type=socket.SOCK_DGRAM).sendto(query, ("127.0.0.1", 53))
held = [socket.create_connection(("db", 5000)) for _ in range(200)]
for connection in held:
    connection.sendall(b"echo\\n!")
print(sum(connection.recv(1) == b"!" for connection in held))
"""
    assert run(client, "db:5000") == (["200"], [])


def test_the_nodes_firewall_sees_the_user():
    assert run("print(attempt('for-root-only', 5000))", "for-root-only:5000") == (["ECONNREFUSED"], [])
