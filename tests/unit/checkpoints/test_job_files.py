"""Results come back as the job left them, and cost nobody a newer file."""

import os
import subprocess
import time

import pytest
from ansible_collections.nodemend.hpc.files.common import job_files
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError

from tests.faulty_storage import tmpfs

START = "mkdir -p d/e; echo a > a; echo b > b; echo f > d/e/f; ln -s /nowhere link; touch -d 2020-01-01 a b"


def sh(directory, script):
    return subprocess.run(["sh", "-ec", script], cwd=directory, check=True, capture_output=True, text=True).stdout


def tree(directory):
    return sh(directory, "find . -mindepth 1 -printf '%p %y %m %l\\n' | sort; grep -r . | sort")


def begin(tmp_path, source="home", name="volume"):
    home, volume = tmp_path / "home", tmp_path / name
    for directory in {home, tmp_path / source}:
        if not directory.exists():
            directory.mkdir()
            sh(directory, START)
    volume.mkdir()
    job_files.lay_out(str(volume), os.getuid())
    # File times are only as fine as the kernel's tick.
    time.sleep(0.02)
    job_files.copy_in(str(tmp_path / source), str(volume), 1 << 20, mirror=source == "home")
    time.sleep(0.02)
    return home, volume


@pytest.mark.parametrize(
    "job",
    [
        "true",
        "echo more >> a; mkdir -p new/empty; echo x > 'new/odd\nname'; chmod 500 b",
        "mv b a",
        "mv d renamed; rm link",
        "rm a; mkdir a; echo x > a/x; ln -sf b link",
        "rm -r d; echo x > d",
        "for n in $(seq 2100); do echo $n > d/$n; done",
    ],
)
def test_the_directory_ends_as_if_the_job_had_run_in_it(tmp_path, job):
    home, volume = begin(tmp_path)
    sh(volume / "work", job)
    assert job_files.deliver(str(volume), str(home), 7).beside == []
    assert tree(home) == tree(volume / "work")
    assert job_files.deliver(str(volume), str(home), 7) == (0, [])


def test_what_the_user_changed_meanwhile_stays(tmp_path):
    home, volume = begin(tmp_path)
    sh(volume / "work", "echo job > a; echo job > new; rm b; rm -r d")
    sh(home, "echo user | tee a b new d/e/g; rm link")
    for _ in range(2):
        job_files.deliver(str(volume), str(home), 7)
    assert sh(home, "grep -r . | sort; ls link || true").split() == sorted(
        ["a.job-7:job", "a:user", "b:user", "d/e/g:user", "new.job-7:job", "new:user"]
    )


def test_with_inputs_from_elsewhere_only_results_arrive_and_nothing_is_deleted(tmp_path):
    home, volume = begin(tmp_path, source="inputs")
    sh(volume / "work", "echo job | tee a late; rm b")
    sh(home, "rm -r d; echo user > late")
    job_files.deliver(str(volume), str(home), 7)
    assert sh(home, "grep -r . | sort").split() == ["a:job", "b:b", "late.job-7:job", "late:user"]


def test_a_job_that_goes_on_replaces_the_results_that_it_sent_before(tmp_path):
    home, first = begin(tmp_path)
    _, second = begin(tmp_path, name="second")
    sh(first / "work", "echo early | tee out a gone")
    job_files.deliver(str(first), str(home), 7)
    job_files.adopt(str(second), str(first))
    sh(second / "work", "echo late > out")
    assert job_files.deliver(str(second), str(home), 8).beside == []
    assert tree(home) == tree(second / "work")


def test_a_full_disk_leaves_the_old_files_and_no_drafts(tmp_path):
    with tmpfs(tmp_path / "home", "size=1m"):
        sh(tmp_path / "home", START)
        home, volume = begin(tmp_path)
        before = tree(home)
        sh(volume / "work", "echo job > a; head -c 2M /dev/zero > b")
        with pytest.raises(OSError, match="No space"):
            job_files.deliver(str(volume), str(home), 7)
        assert tree(home) == before


def test_a_directory_past_the_limit_is_refused(tmp_path):
    sh(tmp_path, "truncate -s 2G sparse")
    with pytest.raises(NodemendError, match=r"more than 1 GiB.*--input"):
        job_files.measure(str(tmp_path), 1 << 30)
