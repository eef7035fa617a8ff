import subprocess

import pytest

from tests.needs import need
from tests.unit.delivery.rig import new_site


@pytest.fixture
def site():
    with new_site() as site:
        yield site


@pytest.fixture(scope="module")
def btrfs():
    """A directory on the file system of the job storage."""
    need("mkfs.btrfs")
    with new_site() as site:
        subprocess.run(["truncate", "--size=256M", image := site.top / "image"], check=True)
        subprocess.run(["mkfs.btrfs", image], check=True, capture_output=True)
        subprocess.run(["mount", "-o", "loop", image, site.storage], check=True)
        yield site.storage
        subprocess.run(["umount", site.storage], check=True)
