"""The file server's quotas, on a real BTRFS in an image. The `btrfs` command is the witness."""

import errno
import itertools
import mmap
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import images, site_directory
from ansible_collections.nodemend.hpc.files.agent.checkpoints.quotas import Quotas
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Setback
from ansible_collections.nodemend.hpc.files.agent.checkpoints.volumes import Volumes
from ansible_collections.nodemend.hpc.files.agent.services.storage import Settings
from ansible_collections.nodemend.hpc.files.common import job_inputs
from ansible_collections.nodemend.hpc.plugins.module_utils import btrfs
from ansible_collections.nodemend.hpc.plugins.module_utils.errors import NodemendError
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import StorageRequest
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build

from tests.waiting import wait_for

MIB, ALICE, BOB = 1 << 20, 1001, 1002
FULL = os.strerror(errno.EDQUOT)


@pytest.fixture
def root(tmp_path):
    """An empty file system of 512 MiB, for one test to fill."""
    if os.geteuid() or not shutil.which("mkfs.btrfs"):
        pytest.skip("mounting an image needs root and btrfs-progs")
    image, point = tmp_path / "image", tmp_path / "storage"
    point.mkdir()
    subprocess.run(["truncate", "--size=512M", image], check=True)
    subprocess.run(["mkfs.btrfs", image], check=True, capture_output=True)
    subprocess.run(["mount", "-o", "loop,noatime", image, point], check=True)
    yield point
    subprocess.run(["umount", point], check=True)
    image.unlink()


def storage(root, quota="40M", by_user=None, site=""):
    volumes = Volumes(str(root), Quotas(str(root), quota, by_user or {}), str(site))
    volumes.quotas.look()
    return volumes


class Job:
    numbers = itertools.count(1)

    def __init__(self, volumes, uid):
        self.volumes, self.uid, self.name = volumes, uid, f"{next(self.numbers)}-20270101T000000"
        self.directory = os.path.join(volumes.root, self.name)
        assert self.ask("create", target="attempt-1") == ""

    def ask(self, action, **fields):
        return self.volumes.do(StorageRequest(action, self.name, self.uid, **fields)).error

    def checkpoint(self, number):
        assert self.ask("reserve", target=f"checkpoint-{number}") == ""
        assert self.ask("snapshot", target=f"checkpoint-{number}", source=f"{self.name}/attempt-1") == ""

    def store(self, number, dump, base=None):
        self.checkpoint(number)
        return images.pack(str(dump), self.volumes.root, f"{self.name}/checkpoint-{number}/0.image", base=base)

    def write(self, name, mebibytes):
        """Returns how many went in before the quota refused."""
        with open(f"{self.directory}/{name}", "ab", buffering=0) as file:
            for count in range(mebibytes):
                try:
                    file.write(b"y" * MIB)
                except OSError as error:
                    if error.errno != errno.EDQUOT:
                        raise
                    return count
            os.fsync(file.fileno())
        return mebibytes


def shown(root, uid):
    """The user's use and limit, by the `btrfs` command, which must have no doubts about them."""
    command = ["btrfs", "qgroup", "show", "-r", "--raw", "--sync", root]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    (row,) = [line.split() for line in done.stdout.splitlines() if line.startswith(f"101/{uid} ")]
    return None if done.stderr else (int(row[1]), row[3])


def used(volumes, uid):
    volumes.quotas.look(sync=True)
    return wait_for(lambda: shown(volumes.root, uid), "the kernel to count")[0]


@pytest.mark.parametrize("name", ["work/data", "output"])
def test_endless_writing_stops_at_the_quota_and_another_user_goes_on(root, name):
    volumes = storage(root, "30%")
    careless, second, other = Job(volumes, ALICE), Job(volumes, ALICE), Job(volumes, BOB)
    assert second.write("attempt-1/work/data", 50) == 50
    assert 90 <= careless.write(f"attempt-1/{name}", 1000) <= 512 * 0.3 - 50
    assert careless.ask("reserve", target="checkpoint-1") == FULL
    other.checkpoint(1)
    assert (other.write("attempt-1/work/data", 30), other.write("checkpoint-1/image", 30)) == (30, 30)
    assert used(volumes, ALICE) == volumes.quotas.look().used_by(ALICE)


def test_empty_files_count_and_a_copy_of_them_is_foreseen(root):
    volumes = storage(root, "3M")
    careless, other = Job(volumes, ALICE), Job(volumes, BOB)

    def flood():
        for count in range(200_000):
            os.mknod(f"{careless.directory}/attempt-1/work/file-number-{count}")

    with pytest.raises(OSError, match=FULL):
        flood()
    assert MIB // 2 < used(volumes, ALICE) < 4 * MIB
    assert job_inputs.measure(f"{careless.directory}/attempt-1/work", 1 << 30) > used(volumes, ALICE)
    assert other.write("attempt-1/work/data", 2) == 2


def test_snapshots_count_only_for_what_has_changed(root):
    volumes = storage(root)
    job = Job(volumes, ALICE)
    job.write("attempt-1/work/data", 15)
    job.checkpoint(1)
    assert job.ask("create", target="attempt-2", source=f"{job.name}/checkpoint-1") == ""
    assert used(volumes, ALICE) // MIB == 15
    for attempt in (1, 2):
        os.unlink(f"{job.directory}/attempt-{attempt}/work/data")
    assert 20 <= job.write("attempt-2/work/new", 100) <= 25


def test_images_stop_short_of_the_quota_so_that_the_job_can_still_write(root):
    volumes = storage(root, "100M")
    jobs = [Job(volumes, ALICE), Job(volumes, ALICE)]
    jobs[0].write("attempt-1/work/data", 30)
    for job in jobs:
        job.checkpoint(1)
    assert 50 <= jobs[0].write("checkpoint-1/image", 40) + jobs[1].write("checkpoint-1/image", 1000) <= 60
    assert jobs[0].write("attempt-1/work/result", 8) == 8
    assert jobs[1].ask("remove", names=["checkpoint-1"]) == ""
    assert jobs[1].ask("reserve", target="checkpoint-2", size=40 * MIB) == FULL
    assert jobs[1].ask("reserve", target="checkpoint-2", size=5 * MIB) == ""


@pytest.fixture
def dump(tmp_path):
    """Ten files of 1 MiB."""
    (tmp_path / "dump").mkdir()
    for name in range(10):
        (tmp_path / f"dump/{name}").write_bytes(os.urandom(MIB))
    return tmp_path / "dump"


def test_what_images_share_counts_once_and_goes_with_the_last_that_has_it(root, dump, tmp_path):
    volumes = storage(root, "30M")
    job, taken = Job(volumes, ALICE), [None, None]
    for number in range(1, 7):
        (dump / "0").write_bytes(os.urandom(MIB))
        taken.append(job.store(number, dump, taken[-2]))
        assert job.ask("remove", names=[f"checkpoint-{number - 2}"] if number > 2 else []) == ""
        assert shown(root, ALICE), "the kernel has lost count"
    assert [image.stored // MIB for image in taken[2:]] == [10, 10, 1, 1, 1, 1]
    wait_for(lambda: used(volumes, ALICE) // MIB == 22, "the room to come back")
    assert job.ask("remove", names=["checkpoint-5"]) == ""
    wait_for(lambda: used(volumes, ALICE) // MIB == 11, "the room to come back")
    (tmp_path / "back").mkdir()
    images.unpack(str(root), taken[-1], str(tmp_path / "back"))
    subprocess.run(["diff", "-r", dump, tmp_path / "back"], check=True)


def test_packs_stop_short_of_the_quota_also_in_a_job_that_is_older_than_it(root, dump):
    job = Job(storage(root, "none"), ALICE)
    job.store(1, dump)
    job.volumes = volumes = storage(root, "28M")
    job.store(2, dump)
    wait_for(lambda: used(volumes, ALICE) // MIB == 20, "the kernel to count")
    with pytest.raises(OSError, match=FULL):
        job.store(3, dump)
    assert job.write("attempt-1/work/result", 1) == 1


def test_a_removal_that_was_cut_short_is_finished_by_its_repetition(root, dump):
    job = Job(storage(root), ALICE)
    job.store(1, dump)
    btrfs.delete(f"{job.directory}/checkpoint-1", recursive=True)
    assert job.ask("remove", names=["checkpoint-1", "attempt-1"]) == ""
    assert os.listdir(root) == []


@pytest.mark.parametrize("victim", ["packs/*", "0.image"])
def test_a_block_that_has_gone_bad_on_the_disk_counts_against_its_checkpoint(root, dump, tmp_path, victim):
    job = Job(storage(root), ALICE)
    image = job.store(1, dump)
    content = next(Path(job.directory, "checkpoint-1").glob(victim)).read_bytes()
    subprocess.run(["umount", root], check=True)
    with open(tmp_path / "image", "r+b") as disk, mmap.mmap(disk.fileno(), 0) as blocks:
        blocks[blocks.find(content[:4096]) + 100] ^= 1
    subprocess.run(["mount", "-o", "loop", tmp_path / "image", root], check=True)
    (tmp_path / "back").mkdir()
    with pytest.raises(Setback, match="Input/output error") as caught:
        images.unpack(str(root), image, str(tmp_path / "back"))
    assert caught.value.kind == "unrestorable"


def test_a_checkpoint_whose_packs_are_gone_is_missing(root, dump):
    job = Job(storage(root), ALICE)
    job.store(1, dump)
    shutil.rmtree(f"{job.directory}/images/checkpoint-1")
    assert job.volumes.do(
        StorageRequest("create", job.name, ALICE, "attempt-2", f"{job.name}/checkpoint-1")
    ).source_missing


@pytest.fixture
def site(root):
    """A directory for images on another file system, as the storage role leaves it."""
    with tempfile.TemporaryDirectory() as top:
        (site := Path(top, "images")).mkdir(0o700)
        (site / site_directory.MARKER).touch()
        yield site


def test_a_job_s_images_move_to_the_site_s_directory_and_back_and_all_are_removed(root, dump, site, tmp_path):
    job, taken = Job(storage(root), ALICE), [None, None]
    for number, place in enumerate(["", site, site, site, site, ""], 1):
        job.volumes = storage(root, site=place)
        taken.append(job.store(number, dump, taken[-2]))
    assert [image.stored // MIB for image in taken[2:]] == [10, 10, 10, 0, 0, 10]
    assert job.ask("remove", names=[f"checkpoint-{number}" for number in (1, 2, 3, 4)]) == ""
    assert os.listdir(site / job.name) == ["checkpoint-5"]
    wait_for(lambda: used(job.volumes, ALICE) // MIB == 10, "the room to come back")
    (tmp_path / "back").mkdir()
    images.unpack(str(root), taken[-2], str(tmp_path / "back"))
    subprocess.run(["diff", "-r", dump, tmp_path / "back"], check=True)
    assert job.ask("remove", names=["checkpoint-5", "checkpoint-6", "attempt-1"]) == ""
    assert (os.listdir(root), os.listdir(site)) == ([], [site_directory.MARKER])


def test_while_the_site_s_file_system_is_away_no_checkpoint_is_begun_given_up_or_forgotten(root, dump, site):
    job = Job(storage(root, site=site), ALICE)
    job.store(1, dump)
    site.rename(away := site.with_name("away"))
    site.mkdir(0o700)
    assert "mount its file system" in job.ask("reserve", target="checkpoint-2")
    assert "mount its file system" in job.ask("remove", names=["checkpoint-1"])
    assert job.ask("create", target="attempt-2", source=f"{job.name}/checkpoint-1") == ""
    assert os.listdir(site) == []
    away.replace(site)
    shutil.rmtree(site / job.name)
    assert "is missing" in job.ask("create", target="attempt-3", source=f"{job.name}/checkpoint-1")
    assert job.ask("remove", names=["checkpoint-1", "checkpoint-2"]) == ""


@pytest.mark.parametrize("change", ["chmod 750 images", "chown 1001 images", "chmod 777 .", "chown 1001 ."])
def test_a_directory_for_images_that_others_could_read_or_replace_is_refused(root, site, change):
    job = Job(storage(root, site=site), ALICE)
    subprocess.run(change.split(), cwd=site.parent, check=True)
    assert "others than root" in job.ask("reserve", target="checkpoint-1")


def test_a_copy_s_fit_is_judged_by_figures_that_include_the_last_copy(root):
    volumes = storage(root)
    jobs = [Job(volumes, ALICE) for _ in range(3)]
    for job in jobs:
        assert job.ask("measure", size=10 * MIB) == ""
        before = volumes.quotas.space.used_by(ALICE)
        with open(f"{job.directory}/attempt-1/work/input", "wb") as file:
            file.write(bytes(10 * MIB))
    assert before // MIB == 20


def test_images_never_fill_the_storage(root):
    volumes = storage(root, "100%")
    job, other = Job(volumes, ALICE), Job(volumes, BOB)
    other.write("attempt-1/work/data", 200)
    job.checkpoint(1)
    assert 50 < job.write("checkpoint-1/image", 1000) < 312
    assert other.write("attempt-1/work/data", 15) == 15


def test_all_is_removed_far_past_the_quota_and_the_room_comes_back(root):
    job = Job(storage(root), ALICE)
    job.write("attempt-1/work/data", 20)
    job.checkpoint(1)
    job.write("checkpoint-1/packs/image", 100)
    job.write("attempt-1/output", 100)
    job.volumes = volumes = storage(root, "5M")
    assert job.ask("remove", names=["checkpoint-1", "attempt-1"]) == ""
    assert os.listdir(root) == []
    wait_for(lambda: volumes.quotas.look().used_by(ALICE) < MIB, "the room to come back")
    assert Job(volumes, ALICE).write("attempt-1/work/data", 3) == 3
    assert volumes.quotas.look().problem == ""


def test_what_was_stored_without_quotas_is_counted_restored_and_removed(root):
    job = Job(storage(root, "none"), ALICE)
    job.write("attempt-1/work/data", 20)
    os.mkdir(f"{job.directory}/checkpoint-1")
    btrfs.snapshot(f"{job.directory}/attempt-1", f"{job.directory}/checkpoint-1/files")
    job.write("checkpoint-1/image", 1)
    os.unlink(f"{job.directory}/attempt-1/work/data")
    job.write("attempt-1/work/new", 10)
    assert subprocess.run(["btrfs", "qgroup", "show", root], capture_output=True, check=False).returncode

    job.volumes = volumes = storage(root)
    wait_for(lambda: volumes.quotas.look(sync=True).used_by(ALICE) // MIB == 30, "the kernel to count")
    assert job.ask("create", target="attempt-2", source=f"{job.name}/checkpoint-1") == ""
    assert os.path.getsize(f"{job.directory}/attempt-2/work/data") == 20 * MIB
    assert used(volumes, ALICE) // MIB == 30
    assert job.write("attempt-1/work/new", 100) <= 10
    assert job.ask("remove", names=["checkpoint-1", "attempt-1", "attempt-2"]) == ""
    assert os.listdir(root) == []


def test_the_kernel_is_made_to_count_again_when_it_has_lost_count(root):
    volumes = storage(root)
    job = Job(volumes, ALICE)
    job.write("attempt-1/work/data", 10)
    snapshot = ["snapshot", "-i", f"101/{BOB}", f"{job.directory}/attempt-1", root / "by hand"]
    Job(volumes, BOB)
    subprocess.run(["btrfs", "subvolume", *snapshot], check=True, capture_output=True)
    assert shown(root, ALICE) is None
    assert used(volumes, BOB) // MIB == 10


def test_a_changed_setting_applies_to_jobs_that_run(root):
    job = Job(storage(root), ALICE)
    Job(job.volumes, 0)
    assert "no such user" in storage(root, "20M", {"root": "60M", "no one": "1G"}).quotas.space.problem
    assert [shown(root, uid)[1] for uid in (ALICE, 0)] == [str(20 * MIB), str(60 * MIB)]
    storage(root, "none")
    assert job.write("attempt-1/work/data", 80) == 80


@pytest.mark.parametrize("quota", ["0", "0%", "101%", "-1G", "lots", "", 30, [1]])
def test_a_quota_that_makes_no_sense_is_refused(quota):
    for settings in ({"quota": quota}, {"user_quotas": {"alice": quota}}):
        with pytest.raises(NodemendError, match="is not a quota"):
            build(Settings, settings)
