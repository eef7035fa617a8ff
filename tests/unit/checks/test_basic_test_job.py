"""The default test job can fail. Faulty arithmetic and memory are stand-ins; the full disk is real."""

import math

from ansible_collections.nodemend.hpc.files.agent.probes import basic

from tests.faulty_storage import tmpfs


def test_it_passes_and_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert basic.main() == 0
    assert not list(tmp_path.iterdir())


def test_one_wrong_bit_in_one_square_root_is_seen(monkeypatch):
    right = math.sqrt
    monkeypatch.setattr(math, "sqrt", lambda x: math.nextafter(right(x), 0) if x == 777**2 else right(x))
    assert basic.arithmetic() == "a square root or a division is wrong"


def test_a_stuck_bit_is_seen(monkeypatch):
    class StuckBit(bytearray):
        def __setitem__(self, where, data):
            super().__setitem__(where, data)
            super().__setitem__(5, self[5] | 1)

    monkeypatch.setattr(basic, "bytearray", StuckBit, raising=False)
    assert basic.memory() == "memory did not hold what was written"


def test_a_scratch_disk_that_takes_no_data_is_seen(tmp_path, monkeypatch):
    with tmpfs(tmp_path / "small", "size=64k") as small:
        monkeypatch.chdir(small)
        assert basic.scratch() == "cannot use the scratch directory: No space left on device"
