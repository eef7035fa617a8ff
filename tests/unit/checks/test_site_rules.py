"""File, command, socket and process checks, against real ones."""

import os
import socket
import subprocess
import sys

import pytest

from tests.checking import check, host, look
from tests.waiting import wait_for


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"type": "file", "mode": "0640", "owner": os.getuid(), "access": ["read"], "empty": False}, None),
        ({"contains": ["server head", "/^port [[:digit:]]+$/", "!*debug*"], "newer_than": "1h"}, None),
        ({"absent": True}, "exists, and should not"),
        ({"type": "directory"}, "has type file, expected directory"),
        ({"mode": "600"}, "has mode 0640, expected 0600"),
        ({"mode_includes": "1000"}, "has mode 0640, expected at least 1000"),
        ({"access": ["execute"]}, "gives no execute access"),
        ({"group": "no-such-group"}, "expected no-such-group"),
        ({"older_than": "1h"}, "expected over 1h"),
        ({"contains": "server"}, "has no line that matches server"),
        ({"contains": "!/^port/"}, "has the line 'port 7', which !/^port/ forbids"),
    ],
)
def test_file(tmp_path, settings, problem):
    path = tmp_path / "conf"
    path.write_bytes(b"  server head\r\nport 7\n\xff\n")
    path.chmod(0o640)
    status, message = look("file", path=str(path), **settings)
    assert status == ("fail" if problem else "pass")
    assert (problem or "as expected") in message


def test_a_missing_file_and_a_device():
    assert look("file", path="/no/such") == ("fail", "/no/such does not exist")
    assert look("file", path="/no/such", absent=True)[0] == "pass"
    assert look("file", path="/dev/null", device="1:3")[0] == "pass"
    assert look("file", path="/dev/zero", device="1:3") == ("fail", "/dev/zero is device 1:5, expected 1:3")


@pytest.mark.parametrize(
    ("settings", "status", "words"),
    [
        ({"command": ["echo", "$HOME; x"], "output": "$HOME; x"}, "pass", "as expected"),
        ({"command": "echo broken >&2; exit 4"}, "fail", "exited with 4, expected 0: broken"),
        ({"command": "exit 4", "status": None}, "pass", "as expected"),
        ({"command": "echo degraded", "output": "!degraded"}, "fail", "forbids"),
        ({"command": ["no-such-program"]}, "fail", "cannot run no-such-program"),
        ({"command": "kill -SEGV $$"}, "unknown", "killed by signal 11"),
    ],
)
def test_command(settings, status, words):
    seen, message = look("command", **settings)
    assert seen == status
    assert words in message


def test_socket(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener, socket.socket(socket.AF_UNIX) as local:
        port = listener.getsockname()[1]
        local.bind(path := str(tmp_path / "a b"))
        assert look("socket", port=port, address="127.*", user=os.getuid(), program="*python*")[0] == "pass"
        assert look("socket", port=port, connect="127.0.0.1")[0] == "pass"
        assert look("socket", path=path)[0] == "pass"
        for other in ({"address": "0.0.0.0"}, {"program": "sshd"}, {"user": f"!{os.getuid()}"}, {"absent": True}):
            assert look("socket", port=port, **other)[0] == "fail"
        assert look("socket", path=path + "c") == ("fail", f"nothing listens on {path}c")
        listener.shutdown(socket.SHUT_RDWR)
        assert "Connection refused" in look("socket", port=port, connect="127.0.0.1")[1]


def test_process(tmp_path):
    program = f"{tmp_path}/exampled"
    with subprocess.Popen([program, "600"], executable="sleep") as daemon:
        try:
            wait_for(lambda: look("process", program=program, user=os.getuid())[0] == "pass", "it to be seen")
            assert look("process", program=program, user=f"!{os.getuid()}")[0] == "fail"
            assert look("process", command=f"{program} 601")[0] == "fail"
            assert f"PID {daemon.pid}" in look("process", command=f"{program} 6*", max_count=0)[1]
            assert f"(PID {daemon.pid}) holds" in look("process", program=program, max_memory="1K")[1]
            assert look("process", program=program, max_memory="50%", max_cpu="50%", max_cpu_time="1m")[0] == "pass"
        finally:
            daemon.kill()
    assert look("process", program=program) == ("fail", f"0 processes like {program}, needs 1")


def test_zombies_name_their_parent():
    program = "import os, sys\nfor _ in range(60): os.fork() or os._exit(0)\nsys.stdin.read()"
    with subprocess.Popen([sys.executable, "-S", "-c", program], stdin=subprocess.PIPE) as parent:
        wait_for(lambda: f"PID {parent.pid} has not reaped 60" in look("processes", max_zombies=59)[1], "the zombies")
        assert check("processes", max_zombies=59).run(host()).status == "fail"
