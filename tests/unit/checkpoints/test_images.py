"""Images come back as they were, or are known to be damaged."""

import os

import pytest
from ansible_collections.nodemend.hpc.files.agent.checkpoints import images
from ansible_collections.nodemend.hpc.files.agent.checkpoints.task import Setback


def pack(tmp_path, files):
    (tmp_path / "in").mkdir()
    for name, content in files.items():
        (tmp_path / "in" / name).write_bytes(content)
    return images.pack(str(tmp_path / "in"), str(tmp_path), "image")


def unpack(tmp_path, image, name="out"):
    (tmp_path / name).mkdir()
    images.unpack(str(tmp_path), image, str(tmp_path / name))
    return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}


def test_zeros_are_compressed_and_noise_is_not(tmp_path):
    files = {"noise": os.urandom(images.CHUNK + 5), "zeros": bytes(2 * images.CHUNK), "empty": b""}
    image = pack(tmp_path, files)
    assert image.size == sum(map(len, files.values()))
    assert images.CHUNK < image.stored < 1.05 * images.CHUNK
    assert unpack(tmp_path, image) == files


def test_compression_pays_only_where_storage_is_slower_than_it():
    halved_at_100_mb_per_second = (0.01, 500_000)
    assert images.compression_pays(*halved_at_100_mb_per_second, write_speed=40e6)
    assert not images.compression_pays(*halved_at_100_mb_per_second, write_speed=1e9)


def test_every_changed_byte_and_every_truncation_is_noticed(tmp_path):
    image = pack(tmp_path, {"a": os.urandom(20), "b": bytes(5000)})
    whole = (tmp_path / "image").read_bytes()
    flipped = [whole[:at] + bytes([whole[at] ^ 0x4E]) + whole[at + 1 :] for at in range(len(whole))]
    for number, content in enumerate([*flipped, *(whole[:at] for at in range(len(whole))), whole + b"\0"]):
        (tmp_path / "image").write_bytes(content)
        with pytest.raises(Setback) as caught:
            unpack(tmp_path, image, str(number))
        assert caught.value.kind == "damaged"


def test_storage_that_is_not_mounted_is_no_damage(tmp_path):
    image = pack(tmp_path, {"a": b"a"})
    with pytest.raises(FileNotFoundError):
        images.unpack(str(tmp_path / "unmounted"), image, str(tmp_path))
