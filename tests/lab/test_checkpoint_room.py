"""Images that do not fit in memory. The hosts share the machine's memory, so its figures are a double's."""

import pytest

from tests.lab.checkpoints.jobs import counter, expect_unbroken_count
from tests.lab.checkpoints.meddling import interrupt, let_criu_stall, stall_a_checkpoint

pytestmark = pytest.mark.slow
ATTEMPTS = "/var/lib/nodemend/agent/attempts"
LITTLE_MEMORY = """
sed -e 's/^MemTotal:.*/MemTotal: 1000000 kB/' -e 's/^MemAvailable:.*/MemAvailable: 400000 kB/' /proc/meminfo > /run/mem
mount --bind /run/mem /proc/meminfo
"""


@pytest.mark.parametrize(("node", "disk", "place"), [("n1", "2G", ATTEMPTS), ("n2", "100M", "/srv/nodemend")])
def test_images_go_to_the_disk_or_else_to_the_job_storage(lab, cluster, node, disk, place):
    def places():
        return lab.sh(node, f"find {ATTEMPTS} /srv/nodemend -name 'images-*' -prune").split()

    let_criu_stall(lab)
    lab.sh(node, f"{LITTLE_MEMORY}mount -t tmpfs -o size={disk},mode=700 small {ATTEMPTS}")
    job = counter(cluster, "--checkpointable", "--nodelist", node)
    asking = stall_a_checkpoint(lab, job, node)
    (used,) = places()
    assert used.startswith(place)
    lab.on(node, "rm", "/usr/local/stall")
    assert (asking.communicate()[1], asking.returncode) == ("", 0)

    interrupt(lab, job)
    job.wait_for_restore()
    assert places() == []
    expect_unbroken_count(job)
