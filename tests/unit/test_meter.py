"""The meter's reading of a cgroup with the memory controller, for which a directory of files is the double."""

from types import SimpleNamespace

import pytest
from ansible_collections.nodemend.hpc.files.agent.supervisor.meter import Meter
from ansible_collections.nodemend.hpc.files.common.messages.agent import Used


@pytest.mark.parametrize(("peak", "memory"), [("", 130), ("9130", 130), ("9900", 900)])
def test_the_peak_leaves_out_the_cache_of_files_but_not_shared_memory(tmp_path, peak, memory):
    (tmp_path / "memory.stat").write_text("anon 100\nfile 9000\nshmem 30\nslab_reclaimable 30\n")
    (tmp_path / "cpu.stat").write_text("usage_usec 2500000\n")
    if peak:
        (tmp_path / "memory.peak").write_text(peak)
    status = SimpleNamespace()
    agent = SimpleNamespace(state=SimpleNamespace(status=status))
    Meter(SimpleNamespace(attempt_cgroup=tmp_path, cgroup=tmp_path, agent=agent)).close()
    assert status.used == Used(2.5, memory)
