import pytest

from tests.in_process import MadeUpClock, Server
from tests.unit.server.simulated_cluster import HOSTS, SETTINGS, Cluster


@pytest.fixture
def cluster(tmp_path):
    """Three simulated nodes of two slots and a file server, around the real server."""
    clock = MadeUpClock()
    cluster = Cluster(Server(tmp_path / "head", clock, HOSTS, **SETTINGS), clock)
    yield cluster
    cluster.server.crash()
