"""Drawn trees and operations. The oracle is the same operations in a plain directory."""

import contextlib
import errno
import itertools
import os
import re
from collections import Counter

from hypothesis import given, note

from tests.faulty_storage import fill, tmpfs
from tests.properties import randoms, seeded
from tests.unit.delivery.operations import ALL, ATTRIBUTES, CONTENT, NAMING, START, draw, perform
from tests.unit.delivery.rig import Killed, as_user, new_site, snapshot, texts

OPEN_MODES = (0o700, 0o755, 0o770, 0o2775)


def run_both(site, start, work, kind="checkpointed"):
    """Returns the job, and what a plain run leaves."""
    note(f"{start=}\n{work=}")
    plain = site.directory("plain")
    for top in (plain, site.home):
        as_user(perform, top, start)
    job = getattr(site, kind)()
    assert as_user(perform, job.work, work) == as_user(perform, plain, work)
    return job, snapshot(plain)


def draw_start(random, kinds=ALL, modes=(*OPEN_MODES, 0o555)):
    return draw(random, "start", 10, kinds, modes, START)


@seeded(60)
@given(randoms)
def test_a_checkpointed_job_leaves_what_a_plain_run_does(btrfs, random):
    with new_site(random.choice([None, btrfs])) as site:
        job, expected = run_both(site, draw_start(random), draw(random, "job", 14))
        assert job.deliver(like_nfs=random.random() < 0.5).notes() == []
        assert snapshot(site.home) == expected
        again = job.deliver()
        assert (again.copied, again.notes(), snapshot(site.home)) == (0, [], expected)


@seeded(30)
@given(randoms)
def test_a_job_on_a_remote_node_leaves_the_same_and_deletes_nothing(random):
    with new_site() as site:
        kinds = (*CONTENT, *NAMING, *ATTRIBUTES)
        start, work = draw_start(random, kinds, OPEN_MODES), draw(random, "job", 14, kinds)
        job, expected = run_both(site, start, work, "remote")
        before = snapshot(site.home)
        for _ in range(2):
            delivery = job.deliver()
            found = snapshot(site.home)
            assert before.keys() <= found.keys()
            # A directory that is not empty cannot make way.
            blocked = {os.path.relpath(path, site.home).removesuffix(f".job-{job.id}") for path in delivery.beside}
            assert all(before[name]["mode"].startswith("0o4") for name in blocked)
            firsts = {}
            for name in sorted(expected, key=lambda name: name.split("/")):
                mine = found[f"{name}.job-{job.id}" if name in blocked else name]
                if "first name" in mine:
                    mine["first name"] = firsts.setdefault(mine["first name"], name)
                    # No file arrives setuid or setgid.
                    for facts in (mine, expected[name]):
                        facts["mode"] = oct(int(facts["mode"], 8) & ~0o6000)
                assert name == "." or mine == expected[name], name


@seeded(12)
@given(randoms)
def test_a_delivery_that_is_killed_at_each_step_in_turn_loses_nothing(btrfs, random):
    """Each try is killed a step later than the last, so kills also fall into what mends an earlier one."""
    with new_site(random.choice([None, btrfs])) as site:
        job, expected = run_both(site, draw_start(random), draw(random, "job", 8))
        lasting, like_nfs = lines(site.home).keys() & lines(job.work).keys(), random.random() < 0.5
        for step in itertools.count():
            with contextlib.suppress(Killed):
                assert job.deliver(step=step, like_nfs=like_nfs).notes() == []
                break
            assert lasting <= lines(site.home).keys(), step
        assert snapshot(site.home) == expected


@seeded(50)
@given(randoms)
def test_every_version_survives_a_writer_a_second_delivery_a_kill_and_a_full_disk(random):
    with new_site() as site, tmpfs(site.top / "small", "size=1m") as disk:
        site.home = site.directory("small/home")
        start, array = draw_start(random, modes=OPEN_MODES), random.choice([None, 1])
        note(start)
        as_user(perform, site.home, start)
        # Of a file with two names, each writer may knowingly remove one.
        single = {line for line, count in lines(site.home).items() if count == 1}
        jobs = [site.checkpointed(array=array), random.choice([site.remote, lambda: site.checkpointed(array=array)])()]
        for job in jobs:
            note(work := draw(random, f"job{job.id}", 8, modes=OPEN_MODES))
            as_user(perform, job.work, work)
        note(edits := draw(random, "user", 3, ("write", "append", "save", "disguise", "to_directory", "to_link")))
        first, second = (lines(job.work).keys() for job in jobs)
        owed = {line for line in first | second if line.startswith("job")}
        report = site.directory("report") / "lines"

        def write():
            """What the user overwrites is their own doing, and all else that is there afterwards must last."""
            before = lines(site.home).keys()
            perform(site.home, edits)
            after = lines(site.home).keys()
            report.write_text(f"{' '.join(before - after)}\n{' '.join(after - before)}")

        options = {"like_nfs": random.random() < 0.5}
        # A program that knows nothing of the lock is safe at every step where names can be exchanged.
        racing = not options["like_nfs"] and random.random() < 0.7
        if racing:
            jobs[0].deliver(step=random.randrange(100), then=write)
        if not report.exists():
            as_user(write)
        overwritten, written = (set(part.split()) for part in report.read_text().split("\n"))
        lasting = ((first & second & single) - overwritten) | written
        if random.random() < 0.4:
            filler = fill(disk)
            os.truncate(filler, filler.stat().st_size - 4096 * random.randrange(4))
        deliveries = [job.start_delivery(step=random.randrange(50), **options) for job in jobs]
        for delivery in deliveries:
            try:
                delivery.result()
            except (Killed, OSError) as error:
                assert isinstance(error, Killed) or error.errno == errno.ENOSPC
        assert lasting <= lines(site.home).keys()
        (disk / "filler").unlink(missing_ok=True)
        for delivery in [job.start_delivery(**options) for job in jobs]:
            delivery.result()
        assert lasting | (owed - overwritten) <= lines(site.home).keys()
        for name, text in texts(site.home).items():
            assert max(Counter(re.findall(r"job\d+-\d+", text)).values(), default=1) == 1, name
        assert [name for name in snapshot(site.home) if ".nodemend" in name] == []


def lines(top):
    return Counter(re.findall(r"(?:start|user|job\d+)-\d+(?=\n)", "\n".join(texts(top).values())))
