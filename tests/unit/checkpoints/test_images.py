"""Images come back as they were, or are known to be damaged, and later ones store only what has changed."""

import errno
import itertools
import json
import os
import random
import shutil
import tempfile
from pathlib import Path

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import images
from ansible_collections.nodemend.hpc.files.agent.checkpoints.images import packs, writing
from ansible_collections.nodemend.hpc.files.agent.checkpoints.images.batches import BATCH
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Setback
from ansible_collections.nodemend.hpc.plugins.module_utils.messages.checkpoints import Image
from ansible_collections.nodemend.hpc.plugins.module_utils.records import build
from hypothesis import given
from hypothesis import strategies as st

from tests.properties import seeded
from tests.released import released

MIB, PAGE = 1 << 20, 4096
RELEASED_PACK = """
import json, sys
from ansible_collections.nodemend.hpc.files.agent.checkpoints import images
print(json.dumps(vars(images.pack(*sys.argv[1:]))))
"""


class Storage:
    """Keeps a job's last two checkpoints, as the server has the nodes and the file server do."""

    def __init__(self, top):
        self.top, self.root, self.numbers, self.kept = top, top / "storage", itertools.count(1), []
        self.root.mkdir()

    def dump(self, files):
        """Returns the arguments for `pack`."""
        shutil.rmtree(place := self.top / "dump", ignore_errors=True)
        place.mkdir()
        for name, content in files.items():
            (place / name).write_bytes(content)
        (self.root / (name := f"checkpoint-{next(self.numbers)}")).mkdir()
        return str(place), str(self.root), f"{name}/0.image"

    def checkpoint(self, files, runs=None):
        image = images.pack(*self.dump(files), base=self.base, runs=runs)
        self.keep([*self.kept, image][-2:])
        return image

    @property
    def base(self):
        return self.kept[0] if len(self.kept) == 2 else None

    def keep(self, kept):
        self.kept = kept
        for directory in set(self.root.iterdir()) - {(self.root / image.path).parent for image in kept}:
            shutil.rmtree(directory)

    def restore(self, image):
        with tempfile.TemporaryDirectory(dir=self.top) as place:
            images.unpack(str(self.root), image, place)
            return {path.name: path.read_bytes() for path in Path(place).iterdir()}

    def setback(self, image):
        with pytest.raises(Setback) as caught:
            self.restore(image)
        return caught.value.kind

    def files(self, image=None):
        return sorted(filter(Path.is_file, ((self.root / image.path).parent if image else self.root).rglob("*")))

    def sizes(self, image=None):
        """By inode."""
        return {path.stat().st_ino: path.stat().st_size for path in self.files(image)}


@pytest.fixture
def storage(tmp_path):
    return Storage(tmp_path)


def flip(path, at, *, silently=False):
    """Silent damage is the medium's, which leaves the file's time as it was."""
    before = path.stat()
    with path.open("r+b") as file:
        os.pwrite(file.fileno(), bytes([os.pread(file.fileno(), 1, at)[0] ^ 0x4E]), at)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns + (not silently)))


def test_zeros_and_nearly_empty_pages_take_no_room_and_noise_takes_its_own(storage):
    sparse = b"".join(number.to_bytes(4, "big").ljust(PAGE, b"\0") for number in range(1000))
    files = {"noise": os.urandom(7 * BATCH + 5), "zeros": bytes(2 * BATCH), "sparse": sparse, "empty": b""}
    image = storage.checkpoint(files)
    assert image.size == sum(map(len, files.values()))
    assert 7 * BATCH < image.stored == sum(storage.sizes().values()) < 7.05 * BATCH
    assert storage.restore(image) == files


def test_compression_pays_only_where_storage_is_slower_than_it():
    halved_at_100_mb_per_second = (0.01, 500_000)
    assert packs.compression_pays(*halved_at_100_mb_per_second, write_speed=40e6)
    assert not packs.compression_pays(*halved_at_100_mb_per_second, write_speed=1e9)


def test_a_changed_byte_of_a_deflated_piece_is_noticed_unless_it_inflates_to_the_same(storage):
    image = storage.checkpoint(files := {"a": b"abc".ljust(5000, b"d")})
    path = storage.files()[-1]
    assert path.stat().st_size < 100
    for at in range(path.stat().st_size):
        flip(path, at)
        try:
            assert storage.restore(image) == files
        except Setback as setback:
            assert setback.kind == "damaged"
        flip(path, at)


def test_every_changed_byte_and_every_truncation_is_noticed(storage):
    image = storage.checkpoint({"a": os.urandom(20), "b": os.urandom(10), "empty": b""})
    for path in storage.files():
        whole = path.read_bytes()
        flipped = [whole[:at] + bytes([whole[at] ^ 0x4E]) + whole[at + 1 :] for at in range(len(whole))]
        for content in (*flipped, *(whole[:at] for at in range(len(whole)))):
            path.write_bytes(content)
            assert storage.setback(image) == "damaged"
        path.unlink()
        assert storage.setback(image) == "damaged"
        path.write_bytes(whole)
    (storage.root / image.path).write_bytes((storage.root / image.path).read_bytes() + b"\0")
    assert storage.setback(image) == "damaged"


def test_a_damaged_pack_is_reported_with_its_place(storage):
    image = storage.checkpoint({"a": os.urandom(20)})
    (pack,) = (path for path in storage.files() if path.suffix == ".pack")
    flip(pack, 0)
    with pytest.raises(Setback, match=f"in a pack under {pack.resolve().parent}$"):
        storage.restore(image)


def test_an_image_of_the_last_release_is_restored_or_known_to_be_damaged_and_a_chain_follows_it(storage):
    files = {"noise": os.urandom(5 * MIB), "zeros": bytes(5 * MIB), "empty": b""}
    old = [build(Image, json.loads(released().run_python(RELEASED_PACK, *storage.dump(files)).stdout)) for _ in "12"]
    storage.keep(old)
    assert storage.restore(old[0]) == storage.restore(storage.checkpoint(files)) == files
    assert storage.restore(old[1]) == files
    for at in (0, 3, 6, 20, 4 * MIB, old[1].stored - 1):
        flip(storage.root / old[1].path, at)
        assert storage.setback(old[1]) == "damaged"
        flip(storage.root / old[1].path, at)
    assert [storage.checkpoint(files).stored < MIB for _ in "45"] == [False, True]


def test_storage_that_is_not_mounted_is_no_damage(storage):
    image = storage.checkpoint({"a": b"a"})
    place = (storage.root / image.path).with_name("packs")
    shutil.rmtree(place)
    place.symlink_to(storage.top / "unmounted")
    for root in (storage.root, storage.top / "unmounted"):
        with pytest.raises(FileNotFoundError):
            images.unpack(str(root), image, str(storage.top))


def test_what_has_moved_in_the_file_but_not_in_memory_is_not_stored_again(storage):
    heap, array = os.urandom(10 * PAGE), os.urandom(8 * MIB)
    for pages in range(1, 7):
        files, runs = {"pages": heap[: pages * PAGE] + array}, [(1 << 30, pages * PAGE), ((1 << 40) + PAGE, 8 * MIB)]
        image = storage.checkpoint(files, {"pages": runs})
        assert (image.stored < 0.01 * image.size) == (pages > 2)
    assert storage.restore(image) == files


def test_a_change_that_wanders_through_memory_costs_its_size_and_its_old_packs_go(storage, monkeypatch):
    monkeypatch.setattr(writing, "PIECE", 512)
    monkeypatch.setattr(writing, "_LEAST_PACK", 1)
    files = {f"{number:02}": os.urandom(8192) for number in range(50)}
    for turn in range(70):
        files[f"{turn % 50:02}"] = os.urandom(8192)
        image = storage.checkpoint(files)
        data = image.stored - (storage.root / image.path).stat().st_size
        assert turn < 2 or data <= 0.05 * image.size
        assert data + image.shared <= 1.5 * image.size
    assert storage.restore(image) == files


@pytest.mark.parametrize(("silently", "within"), [(False, 1), (True, packs.READ_BACK)])
def test_damage_is_not_handed_down_a_chain(storage, silently, within):
    files = {"pages": os.urandom(MIB)}
    first, _ = storage.checkpoint(files), storage.checkpoint(files)
    flip(storage.files(first)[-1], 12345, silently=silently)
    for _ in range(within):
        same_chain, other = storage.checkpoint(files), storage.checkpoint(files)
        assert storage.restore(other) == files
    assert storage.restore(same_chain) == files


def test_where_there_can_be_no_links_images_are_whole(storage, monkeypatch):
    def other_file_system(*_):
        raise OSError(errno.EXDEV, os.strerror(errno.EXDEV))

    monkeypatch.setattr(os, "link", other_file_system)
    files = {"pages": os.urandom(MIB)}
    image = [storage.checkpoint(files) for _ in range(3)][-1]
    assert (image.stored > MIB, image.shared, storage.restore(image)) == (True, 0, files)


def test_every_file_and_name_is_synced_after_its_last_change(storage, monkeypatch):
    def state(descriptor_or_path):
        status = os.stat(descriptor_or_path)
        return status.st_ino, sorted(os.listdir(descriptor_or_path)) if os.path.isdir(descriptor_or_path) else status[6]

    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(state(descriptor)))
    monkeypatch.setattr(writing, "_LEAST_PACK", 1)
    files = {name: os.urandom(1000) for name in "abcdefgh"}
    for _ in range(3):
        image = storage.checkpoint(files | {"new": os.urandom(100)})
        top = (storage.root / image.path).parent
        assert [path for path in (top, *top.rglob("*")) if state(path) not in synced] == []


@seeded(200)
@given(st.integers(0, 5000), st.lists(st.tuples(st.integers(0, 1000), st.integers(0, 1000))), st.integers(1, 300))
def test_whatever_the_runs_say_the_pieces_make_up_the_file(length, runs, step):
    sizes = list(writing.cut(length, runs, step))
    assert sum(sizes) == length
    assert all(0 < size <= step for size in sizes)


def crash_within(storage, files, calls):
    """Store a checkpoint in a process that dies at one of its calls to the file system."""
    arguments, left = storage.dump(files), itertools.count(calls, -1)

    def mortal(call):
        return lambda *arguments: call(*arguments) if next(left) else os._exit(0)

    if not (child := os.fork()):
        try:
            for name in ("link", "unlink", "mkdir", "pwrite", "fsync"):
                setattr(os, name, mortal(getattr(os, name)))
            images.pack(*arguments, base=storage.base)
        finally:
            os._exit(0)
    os.waitpid(child, 0)


STEPS = ("checkpoint",) * 6 + ("crash", "flip", "rot", "truncate", "delete", "restore")


@seeded(40)
@given(st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 2**32)), min_size=8, max_size=25))
@pytest.mark.filterwarnings("ignore:.*fork")
def test_after_any_changes_crashes_and_damage_an_image_is_right_or_refused(tmp_path_factory, monkeypatch, steps):
    monkeypatch.setattr(writing, "PIECE", 256)
    monkeypatch.setattr(writing, "_LEAST_PACK", 1)
    storage, truth, harmed = Storage(tmp_path_factory.mktemp("images")), {}, set()
    files = {name: random.Random(name).randbytes(4000) for name in "abcd"}
    for step, seed in steps:
        dice, name = random.Random(seed), "abcde"[seed % 5]
        old, at = files.get(name, b""), dice.randrange(4000)
        new = dice.choice([dice.randbytes, dice.randbytes, bytes])(length := dice.choice([1, 300, 3000]))
        files = files | {name: old[:at] + new + old[at + dice.choice([length, length, 0, 5000]) :]}
        before, victim = storage.sizes(), dice.choice(storage.files() or [None])
        owners = {image.path for image in storage.kept if victim in storage.files(image)}
        if step == "checkpoint":
            base, image = storage.base, images.pack(*storage.dump(files), base=storage.base)
            own = storage.sizes(image)
            assert image.stored == sum(size for inode, size in own.items() if inode not in before)
            assert image.stored + image.shared == sum(own.values())
            assert image.shared <= 1.5 * image.size
            truth[image.path] = files
            if base and (base.path, "rot") in harmed:
                harmed.add((image.path, "rot"))
            storage.keep([*storage.kept, image][-2:])
        elif step == "crash":
            crash_within(storage, files, dice.randrange(15))
            storage.keep(storage.kept)
            assert storage.sizes() == before
        elif step == "restore":
            storage.keep(storage.kept[:-1])
        elif victim and (size := victim.stat().st_size):
            assert len(owners) == 1
            harmed.add((*owners, step))
            if step in ("flip", "rot"):
                flip(victim, dice.randrange(size), silently=step == "rot")
            else:
                victim.unlink() if step == "delete" else os.truncate(victim, dice.randrange(size))
        assert len(storage.sizes()) == len(storage.files()), "two checkpoints share a file"
        for image in storage.kept:
            try:
                assert storage.restore(image) == truth[image.path]
            except Setback as setback:
                assert (setback.kind, image.path in dict(harmed)) == ("damaged", True)
