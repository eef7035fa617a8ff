"""What the last release left unfetched, made by its own code, still comes back."""

import os
import time

import pytest
from ansible_collections.nodemend.hpc.files.common.transfer import archive, contents

from tests.released import released
from tests.unit.delivery.operations import acl
from tests.unit.delivery.rig import PROJECT, USER, Checkpointed, as_user, receive, sh, snapshot, texts

START = f"mkdir d e; echo old | tee a b c d/f e/f same; chgrp {PROJECT} a; ln -s a link"
JOB = "echo job > a; echo more >> b; mv c moved; rm -r d; mkdir new; echo job > new/f; ln -sf b link"
PRELUDE = f"""
import json, os, subprocess, sys, time
from ansible_collections.nodemend.hpc.plugins.module_utils import job_files
from ansible_collections.nodemend.hpc.plugins.module_utils.transfer import archive, contents
import ctypes, io

def become():
    os.setgroups([{PROJECT}]); os.setgid({USER}); os.setuid({USER}); os.umask(0o022)

def run(directory, script):
    time.sleep(0.02)
    subprocess.run(["sh", "-ec", script], cwd=directory, check=True)
"""
VOLUME = f"""{PRELUDE}
source, home, volume, script, then = sys.argv[1:]
os.makedirs(volume)
job_files.lay_out(volume, {USER})
become()
job_files.copy_in(source, volume, 1 << 30, mirror=source == home)
run(volume + "/work", script)
exec(then)
"""
ARCHIVE = f"""{PRELUDE}
home, work, script = sys.argv[1:]
become()
noted = contents.note_inputs(work, archive.unpack(io.BytesIO(b"".join(archive.pack(*contents.inputs(home)))), work))
run(work, script)
with open(work + ".results", "wb") as file:
    file.writelines(archive.pack(work, contents.results(work, noted, set())))
"""


@pytest.fixture(autouse=True)
def start(site):
    for top in (site.home, site.directory("plain")):
        sh(top, START)
        os.setxattr(top / "b", "system.posix_acl_access", acl(6))
    sh(site.top / "plain", JOB)
    time.sleep(0.02)


def old_volume(site, script=JOB, source=None, then="pass"):
    job = Checkpointed.__new__(Checkpointed)
    job.site, job.id, job.volume = site, 5, str(site.storage / "5-20260101T000000/attempt-1")
    released().run_python(VOLUME, source or site.home, site.home, job.volume, script, then)
    return job


def old_archive(site):
    sent = contents.Sent(str(site.home), time.time_ns())
    released().run_python(ARCHIVE, site.home, site.top / "node", JOB)
    return (site.top / "node.results").read_bytes(), sent


def disguise(site):
    sh(site.home, "touch -r a ../time; echo OLD > a; touch -r ../time a")


def test_a_subvolume_comes_back(site):
    job = old_volume(site)
    for _ in range(2):
        assert job.deliver().notes() == []
        assert snapshot(site.home) == snapshot(site.top / "plain")


def test_a_subvolume_replaces_nothing_that_its_job_did_not_see(site):
    sh(site.top, "cp -a home copy")
    job, before = old_volume(site), texts(site.home)
    job.deliver(site.top / "copy")
    assert before.items() <= texts(site.top / "copy").items()
    disguise(site)
    sh(site.home, "chmod 700 . e")
    job.deliver()
    assert sh(site.home, "cat a a.job-5; stat -c %a . e").split() == ["OLD", "job", "700", "700"]


def test_a_subvolume_with_inputs_from_elsewhere_replaces_nothing(site):
    sh(site.top, "cp -a home other")
    before = texts(site.home)
    old_volume(site, source=site.top / "other").deliver()
    assert {**before, "a.job-5": "job\n", "new/f": "job\n"}.items() <= texts(site.home).items()


def test_a_job_goes_on_from_an_old_checkpoint_whose_results_the_old_release_sent(site):
    later = "run(volume + '/work', 'mv same other; echo early | tee e/f out'); job_files.deliver(volume, home, 5)"
    first = old_volume(site, "true", then=f"run('/', f'cp -a {{volume}}/work {site.top}/checkpoint'); {later}")
    second = site.continued(first)
    sh(second.work, f"rm -r *; cp -a {site.top}/checkpoint/* .")
    second.adopt(first).run(JOB)
    assert second.deliver().notes() == []
    assert texts(site.home) == texts(site.top / "plain")


def test_an_archive_comes_back(site):
    (data, sent), before = old_archive(site), snapshot(site.home)
    for _ in range(2):
        assert as_user(receive, data, site.home, 5, sent).notes() == []
        assert snapshot(site.home) == {**before, **snapshot(site.top / "plain")}


def test_an_archive_replaces_nothing_that_its_job_did_not_see(site):
    sh(site.top, "cp -a home copy")
    (data, sent), before = old_archive(site), texts(site.home)
    disguise(site)
    for destination in (site.home, site.top / "copy"):
        as_user(receive, data, destination, 5, sent)
    assert sh(site.home, "cat a a.job-5").split() == ["OLD", "job"]
    assert before.items() <= texts(site.top / "copy").items()


def test_an_old_node_takes_new_inputs_and_its_results_replace_them(site):
    sh(site.home, "rm -r *; echo old > a")
    sent = as_user(lambda: b"".join(archive.pack(*contents.inputs(str(site.home)))))
    (site.top / "inputs").write_bytes(sent)
    program = ARCHIVE.replace('io.BytesIO(b"".join(archive.pack(*contents.inputs(home))))', 'open(home, "rb")')
    released().run_python(program, site.top / "inputs", site.top / "node", "echo job > a")
    as_user(receive, (site.top / "node.results").read_bytes(), site.home, 5)
    assert texts(site.home) == {"a": "job\n"}
