"""What a job writes outside its directory is private, rolls back with it, and comes back as a plain run leaves it."""

import os
import socket
import sqlite3

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import layers
from ansible_collections.nodemend.hpc.files.agent.checkpoints.sightings import Watch
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Task
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from hypothesis import given, note

from tests.faulty_storage import FuseShare, fill, tmpfs
from tests.integration.layers.rig import new_node
from tests.properties import randoms, seeded
from tests.unit.delivery.operations import ALL, START, draw, perform
from tests.unit.delivery.rig import COLLEAGUE, PROJECT, USER, as_user, sh, snapshot, texts
from tests.waiting import wait_for

OPEN_MODES = (0o700, 0o755, 0o770, 0o2775)


def compare_with_a_plain_run(random):
    # An overlay parts a file that it copies from its other names, so no file starts with several.
    start = draw(random, "start", 10, [kind for kind in ALL if kind != "link"], OPEN_MODES, START)
    before, lost, after = (draw(random, who, 8) for who in ("before", "lost", "after"))
    note(f"{start=}\n{before=}\n{after=}")
    with new_node() as node:
        in_place = random.random() < 0.5
        top, plain = node.home if in_place else node.outside, node.directory("plain")
        for each in (top, plain):
            as_user(perform, each, start)
        untouched, attempt = snapshot(top), node.start(settings={"max_small": 0 if in_place else 1 << 30})

        def do(operations):
            refused = attempt.job.enclosure.call_as_user(lambda: (os.umask(0o022), perform(top, operations))[1])
            attempt.look()
            return list(map(tuple, refused))

        assert do(before) == as_user(perform, plain, before)
        checkpoint = attempt.checkpoint()
        do(lost)
        attempt = attempt.restored(checkpoint)
        assert do(after) == as_user(perform, plain, after)
        assert snapshot(top) == untouched
        assert attempt.places.in_place == in_place
        done = attempt.end()
        assert (done.notes(), done.failure(), snapshot(top)) == ([], "", snapshot(plain))
        again = attempt.deliver()
        assert (again.copied, again.notes(), snapshot(top)) == (0, [], snapshot(plain))


@seeded(4)
@given(randoms)
def test_a_job_that_is_rolled_back_leaves_what_a_plain_run_does(random):
    compare_with_a_plain_run(random)


@pytest.mark.slow
@seeded(150)
@given(randoms)
def test_many_jobs_that_are_rolled_back_leave_what_plain_runs_do(random):
    compare_with_a_plain_run(random)


def test_lines_are_joined_with_those_of_other_jobs_and_of_programs_that_know_nothing(node):
    sh(node.outside, "echo head > log")
    first, second = node.start("echo done >> ../outside/log"), node.start()
    sh(node.outside, "echo plain >> log")
    second.sh("echo done >> ../outside/log")
    sh(node.outside, "echo done >> log")
    assert [attempt.end().failure() for attempt in (first, second)] == ["", ""]
    assert (first.deliver().copied, texts(node.outside)) == (0, {"log": "head\nplain\ndone\ndone\ndone\n"})


@pytest.mark.parametrize(("line", "joined"), [("other", True), ("job", False)])
def test_a_line_that_another_adds_before_the_copy_is_noted_is_never_taken_for_the_jobs(node, line, joined):
    sh(node.outside, "echo head > log")
    attempt = node.start()
    attempt.job.enclosure.run(["sh", "-c", f"echo job >> {node.outside}/log"])
    sh(node.outside, f"echo {line} >> log")
    assert bool(attempt.end().failure()) != joined
    apart = {"log": "head\njob\n", f"log.job-{attempt.id}": "head\njob\n"}
    assert texts(node.outside) == ({"log": "head\nother\njob\n"} if joined else apart)


def test_two_writers_that_agree_within_one_tick_of_the_clock_still_conflict(node):
    sh(node.outside, "echo 0 > counter")
    attempt, count = node.start(), f"echo 1 > {node.outside}/counter; touch -d 2030-01-01 {node.outside}/counter"
    attempt.job.enclosure.run(["sh", "-c", count])
    sh(node.outside, count)
    assert "counter.job-" in attempt.end().failure()


def test_a_file_in_a_directory_that_the_user_cannot_write_to_is_changed_in_place(node):
    (locked := node.top / "locked").mkdir()
    for name in ("log", "table"):
        (locked / name).write_text("head\n")
        os.chown(locked / name, COLLEAGUE, PROJECT)
        (locked / name).chmod(0o664)
    attempt = node.start("echo job >> ../locked/log; echo new > ../locked/table; ! touch ../locked/other")
    sh(locked, "echo plain >> log")
    assert (attempt.end().notes(), texts(locked)) == ([], {"log": "head\nplain\njob\n", "table": "new\n"})
    assert (locked / "table").stat().st_uid == COLLEAGUE


@pytest.mark.parametrize("rows", [("one", "two"), ("same", "same")])
def test_two_jobs_that_share_a_lock_and_a_database_lose_no_row_unnoticed(node, rows):
    def query(name, statement):
        with sqlite3.connect(node.outside / name) as database:
            return database.execute(statement).fetchall()

    as_user(query, "db", "CREATE TABLE rows (word)")
    attempts, reader = [node.start("flock ../outside/lock true") for _ in rows], node.start()
    for attempt, row in zip(attempts, rows, strict=True):
        attempt.job.enclosure.call_as_user(lambda row=row: query("db", f"INSERT INTO rows VALUES ('{row}')"))
        attempt.look()
    reader.job.enclosure.call_as_user(lambda: query("db", "SELECT * FROM rows"))
    reader.look()
    first, second, third = (attempt.end().failure() for attempt in (*attempts, reader))
    beside = f"db.job-{attempts[1].id}"
    assert (first, third) == ("", "")
    assert second.endswith(f"(--writable shares files and their locks): {node.outside / beside}")
    assert [query(name, "SELECT * FROM rows") for name in ("db", beside)] == [[(row,)] for row in rows]


def test_only_what_was_there_since_the_job_began_is_replaced_or_deleted(node):
    sh(node.outside, "mkdir d ../user/elsewhere; echo old | tee a b d/c ../user/elsewhere/kept")
    attempt = node.start("cd ../outside; mkdir both moved; echo job > both/job")
    sh(node.outside, "echo theirs | tee a b d/new; mkdir both; echo theirs > both/theirs; mv ../user/elsewhere moved")
    attempt.sh("cd ../outside; echo job > a; rm -r b d")
    assert "a.job-" in attempt.end().failure()
    theirs = dict.fromkeys(("a", "b", "d/new", "both/theirs"), "theirs\n")
    ours = dict.fromkeys((f"a.job-{attempt.id}", "both/job"), "job\n")
    assert texts(node.outside) == theirs | ours | dict.fromkeys(("d/c", "moved/kept"), "old\n")


def test_jobs_that_fill_one_cache_do_not_conflict(node):
    script = (
        "mkdir -p ../user/.cache/x ../outside/__pycache__; echo {} | tee ../user/.cache/x/f ../outside/__pycache__/f"
    )
    attempts = [node.start(script.format(word)) for word in ("first", "second")]
    assert [attempt.end().notes() for attempt in attempts] == [[], []]
    assert (texts(node.user), texts(node.outside)) == ({".cache/x/f": "first\n"}, {"__pycache__/f": "first\n"})


def test_a_job_goes_on_after_its_results_came_back(node):
    sh(node.outside, "echo head | tee log late; mkdir d; echo input > d/f")
    first = node.start("cd ../outside; echo early >> log; echo 1 | tee state gone; mv d old; mkdir d")
    checkpoint = first.checkpoint()
    first.sh("echo late >> ../outside/late")
    first.end()
    second = first.restored(checkpoint, after_delivery=True)
    assert second.sh("cd ../outside; echo end >> log; echo 2 > state; rm gone; cat old/f; ls d") == "input\n"
    done = second.end()
    assert (done.failure(), done.lingering) == ("", [f"{node.outside}/late"])
    expected = {"log": "head\nearly\nend\n", "state": "2\n", "old/f": "input\n", "late": "head\nlate\n"}
    assert texts(node.outside) == expected


def test_private_writes_that_have_not_changed_are_not_stored_again(node):
    attempt = node.start("cd ../outside; for name in ahead large; do head -c 8M /dev/urandom > $name; sync $name; done")
    first = attempt.checkpoint()
    before = attempt.sh("cd ../outside; truncate --size=-12K ahead; sha256sum large")
    later = attempt.checkpoint(first)
    assert later.image.stored < first.image.stored / 8
    assert attempt.restored(later).sh("cd ../outside; sha256sum large") == before


def test_a_file_is_parted_from_its_hard_links_only_if_it_was_changed_and_the_user_is_told(node):
    sh(node.outside, "echo old | tee changed opened; ln changed a; ln opened b")
    done = node.start("cd ../outside; echo job >> changed; true <> opened").end()
    assert (done.failure(), done.parted) == ("", [f"{node.outside}/changed"])
    assert sh(node.outside, "cat changed a; stat -c %h b") == "old\njob\nold\n2\n"


def test_a_restored_file_keeps_its_inode_number(node):
    attempt = node.start("cd ../outside; touch a b c; rm a b")
    before = attempt.sh("stat -c %i ../outside/c")
    assert attempt.restored(attempt.checkpoint()).sh("stat -c %i ../outside/c") == before


def test_a_job_sees_what_others_make_and_reaches_the_mounts_and_sockets_below_its_layers(node):
    with tmpfs(node.outside / "mount", f"size=1m,uid={USER}") as mount, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(node.outside / "socket"))
        (node.outside / "socket").chmod(0o777)
        listener.listen()
        attempt = node.start("test ! -e ../outside/go; echo job > ../outside/mount/file")
        attempt.beside(lambda: Watch(attempt.job.layers, node.account).for_ever())
        attempt.job.enclosure.call_as_user(lambda: socket.socket(socket.AF_UNIX).connect(f"{node.outside}/socket"))
        sh(node.outside, "touch go")
        wait_for(lambda: not attempt.sh("rm ../outside/go", check=False), "the job to see the file")
        assert texts(mount) == {}
        assert (attempt.end().notes(), texts(node.outside)) == ([], {"mount/file": "job\n"})


def test_private_writes_have_a_limit(node):
    attempt = node.start("head -c 3M /dev/zero > ../outside/a", settings={"max_private": 4 << 20})
    assert Task(attempt.job.complaint).result() == ""
    attempt.sh("cp ../outside/a ../outside/b")
    assert "limit of 4 MiB; name the directory that gets them with --writable" in Task(attempt.job.complaint).result()


def test_a_job_on_several_nodes_writes_only_to_what_is_named_and_to_caches(node):
    sites, logs = node.directory("user-scratch"), node.directory("logs")
    sh(node.outside, "echo head > log")
    settings = {"shared": [f"{node.top}/%u-scratch"]}
    attempt = node.start(nodes=2, shared=[node.outside], settings=settings, output="../logs/out")
    attempt.sh("echo job | tee -a ../outside/log ../user-scratch/f ../user/.cache/f ../logs/out")
    assert attempt.sh("touch ../user/stray ../logs/stray", check=False).count("Read-only") == 2
    assert texts(node.outside) | texts(sites) | texts(node.user) | texts(logs) == {"log": "head\n", "out": ""}
    sh(node.outside, "echo plain >> log")
    assert attempt.end().failure() == ""
    expected = {"log": "head\nplain\njob\n", "f": "job\n", ".cache/f": "job\n", "out": "job\n"}
    assert texts(node.outside) | texts(sites) | texts(node.user) | texts(logs) == expected


def test_fetching_to_another_directory_leaves_the_real_files_alone(node):
    attempt = node.start("echo job | tee own ../outside/file")
    attempt.end(to=(copy := node.directory("copy")))
    assert texts(copy) == {"own": "job\n", f"outside.job-{attempt.id}{node.outside}/file": "job\n"}
    assert texts(node.outside) == texts(node.home) == {}


def test_results_that_the_job_storage_has_no_room_for_go_back_from_the_node(node):
    sh(node.home, "mkdir d; head -c 3M /dev/urandom > d/data; echo old > d/log")
    data = (node.home / "d/data").read_bytes()
    attempt = node.start("mv d ../outside/moved; mkdir d; echo new > d/log", settings={"max_small": 0})
    assert (staying := attempt.export()) == ["outside"]
    assert Task(lambda: attempt.files.deliver(attempt.job, staying)).result() == [[], ""]
    assert ((node.outside / "moved/data").read_bytes(), texts(node.outside)["moved/log"]) == (data, "old\n")
    assert texts(node.home) == {"d/log": "new\n"}


def test_large_directories_that_swap_their_names_are_left_as_they_were(node):
    sh(node.outside, "mkdir a b; head -c 3M /dev/urandom > a/f; echo b > b/f")
    before = snapshot(node.outside)
    attempt = node.start("cd ../outside; mv a c; mv b a; mv c b")
    with pytest.raises(NodemendError, match="no room for the directories that the job renamed"):
        attempt.export()
    assert "did not come back" in attempt.deliver().failure()
    assert snapshot(node.outside) == before


def test_a_file_system_that_hangs_keeps_no_job_from_starting_or_ending(node, monkeypatch):
    monkeypatch.setattr(layers, "MOUNT_PATIENCE", 1)
    with FuseShare(node.outside / "early") as early, FuseShare(node.outside / "late") as late:
        early.stop()
        attempt = node.start("echo job > ../outside/file")
        late.stop()
        assert (attempt.end().notes(), (node.outside / "file").read_text()) == ([], "job\n")


def test_an_input_stays_if_the_place_that_the_job_moved_it_to_never_comes_back(node):
    sh(node.home, "head -c 3M /dev/urandom > moved; echo old > rotated")
    before = texts(node.home)
    attempt = node.start("mv moved rotated ../outside; echo new > rotated")
    assert attempt.export() == ["outside"]
    assert "did not come back" in attempt.deliver().failure()
    assert texts(node.home) == {**before, f"rotated.job-{attempt.id}": "new\n"}


def test_a_fetch_after_a_delivery_from_the_node_misses_nothing(node):
    attempt = node.start("head -c 3M /dev/urandom > ../outside/large")
    staying = attempt.export()
    assert Task(lambda: attempt.files.deliver(attempt.job, staying)).result() == [[], ""]
    assert attempt.deliver().notes() == []


def test_a_job_drops_a_file_into_a_directory_that_its_user_cannot_list(node):
    (box := node.top / "box").mkdir()
    box.chmod(0o1733)
    sh(box, "echo head > log")
    attempt = node.start("echo job | tee -a ../box/new ../box/log")
    assert (attempt.end().notes(), texts(box)) == ([], {"new": "job\n", "log": "head\njob\n"})


def test_private_writes_come_back_though_the_subvolume_is_full(node):
    with tmpfs(node.storage / "7-20270101T000000/attempt-1", "size=1m"):
        attempt = node.start("echo job > ../outside/file")
        fill(attempt.volume)
        staying = attempt.export()
        assert Task(lambda: attempt.files.deliver(attempt.job, staying)).result() == [[], ""]
        assert texts(node.outside) == {"file": "job\n"}
