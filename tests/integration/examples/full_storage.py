"""Alice fills her quota under a real server and agents. Only `test_examples.py` may run this, on the host it makes."""

import os
import secrets
import shutil
import subprocess
from pathlib import Path

from tests.integration.examples import on_the_host
from tests.integration.loopback import BIN
from tests.waiting import wait_for

cluster, host = on_the_host.cluster, on_the_host.host
APP, QUOTA = {"engine": "app"}, "your quota of 76.8 MiB"


def nodemend(cluster, *arguments):
    """As alice."""
    argv, options = [BIN / "nodemend", *map(str, arguments)], {"env": cluster.environment, "cwd": cluster.work}
    done = subprocess.run(argv, user="alice", capture_output=True, text=True, check=False, **options)
    return done.stdout + done.stderr


def test_a_copy_that_was_asked_for_and_can_never_fit_is_refused(cluster):
    wait_for(lambda: "76.8 MiB" in nodemend(cluster, "usage"), "the quota to be shown")
    (cluster.work / "input").write_bytes(os.urandom(72 << 20))
    assert "holds more than 69.1 MiB" in nodemend(cluster, "submit", "--checkpointable", "--input", ".", "--", "true")
    named = APP | {"input": str(cluster.work)}
    assert (
        "holds more than 69.1 MiB" in cluster.wait_for_job(cluster.submit("true", checkpoint=named), "failed")["reason"]
    )
    cluster.wait_for_job(cluster.submit("test -s input", checkpoint=APP), "completed")


def test_jobs_whose_copies_do_not_fit_together_complete(cluster):
    os.truncate(cluster.work / "input", 25 << 20)
    cluster.nodemend("drain", "n[1-2]", "--reason", "so that all start together")
    numbers = [cluster.submit("wc -c < input > result-$NODEMEND_JOB_ID", checkpoint=APP) for _ in range(5)]
    cluster.nodemend("resume", "n[1-2]")
    for number in numbers:
        assert cluster.wait_for_job(number)["attempts"] == 1
    assert [int(path.read_text()) for path in cluster.work.glob("result-*")] == [25 << 20] * 5
    waits = [event["message"] for event in cluster.events(kind="job_requeued") if event["job"] in numbers]
    assert waits
    assert [message for message in waits if "waiting for room for its copy of 25 MiB" not in message] == []


def test_at_the_quota_a_checkpoint_is_skipped_and_another_user_is_unharmed(cluster):
    os.unlink(cluster.work / "input")
    script = "echo up; until [ -e go ]; do sleep 0.1; done; yes > more 2> /dev/null; exec sleep 600"
    number = cluster.submit(script, checkpoint=APP)
    cluster.wait_for_output(number, "up")
    assert "checkpoint 1" in nodemend(cluster, "checkpoint", number)
    Path(cluster.job(number)["directory"], "go").touch()
    wait_for(lambda: cluster.api.get("/v1/storage/quotas")["users"][0]["used"] > 72 << 20, "the quota to fill")
    assert f"would pass {QUOTA}" in nodemend(cluster, "checkpoint", number)
    job = cluster.job(number)
    assert (job["state"], len(job["checkpoints"])) == ("running", 1)
    assert "skipped" in cluster.events(kind="checkpoint_failed")[0]["message"]

    (home := Path("/home/bob")).mkdir()
    shutil.chown(home, "bob")
    spec = {"directory": str(home), "command": ["sh", "-c", "head -c 20M /dev/zero > out"], "checkpoint": APP}
    cluster.wait_for_job(
        cluster.as_user("bob", 2002).post("/v1/jobs", {"spec": spec, "key": secrets.token_hex()})["id"]
    )
    assert (home / "out").stat().st_size == 20 << 20

    nodemend(cluster, "cancel", number)
    cluster.wait_for_job(number, "cancelled")
    nodemend(cluster, "purge", "--force", number)


def test_endless_output_fails_its_job_which_says_why(cluster):
    number = cluster.submit("yes", checkpoint=APP)
    cluster.wait_for_job(number, "failed")
    wait_for(lambda: f"{QUOTA} in the job storage is used up" in cluster.job(number)["reason"], "the cause")
