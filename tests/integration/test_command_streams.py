"""The command with closed or full streams, and with names that are not UTF-8."""

import os
import subprocess

import pytest

from tests.integration.loopback import BIN


def shell(cluster, line):
    environment = {**cluster.environment, "PATH": f"{BIN}:{os.defpath}"}
    done = subprocess.run(["bash", "-c", line], cwd=cluster.work, env=environment, capture_output=True, check=False)
    assert b"Traceback" not in done.stderr
    return done.returncode, done.stdout, done.stderr.decode()


@pytest.mark.parametrize("redirection", [">&-", "2>&-", "<&-", "<&- >&- 2>&-", ">/dev/full"])
def test_a_job_that_was_queued_is_a_success_whatever_the_streams_are(loopback, redirection):
    status, _, errors = shell(loopback, f"rm -f ran; nodemend submit --wait -- touch ran {redirection}")
    assert (status, (loopback.work / "ran").exists()) == (0, True)
    assert ("is queued, but" in errors) == ("full" in redirection)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("nodemend nodes >&-", 0, ""),
        ("nodemend nodes >/dev/full", 1, "nodemend: No space left on device\n"),
        ("nodemend job 99999 2>&-", 1, ""),
        ("nodemend submit - <&-", 1, "nodemend: - is empty\n"),
        ("nodemend classify-log <&- >&-", 0, ""),
        (r"nodemend node $'\xff'", 1, "nodemend: \\udcff is not UTF-8 text\n"),
        ("mkdir gone; cd gone; rmdir ../gone; nodemend submit -- true", 1, "directory has been removed"),
    ],
)
def test_other_commands_do_their_work_or_fail_in_one_line(loopback, line, status, message):
    got, output, errors = shell(loopback, line)
    assert (got, output, errors.count("\n")) == (status, b"", int(bool(message)))
    assert message in errors


def test_a_job_runs_in_a_directory_whose_name_is_not_utf_8(loopback):
    line = r"mkdir $'a\xff'; cd $'a\xff'; id=$(nodemend submit --wait -o $'b\xfe' -- pwd) && nodemend job $id >&2"
    status, output, shown = shell(loopback, f"{line} && nodemend logs $id")
    assert (status, output) == (0, os.fsencode(loopback.work) + b"/a\xff\n")
    assert "completed" in shown
