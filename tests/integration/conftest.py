import contextlib

import pytest

from tests.integration.loopback import Loopback


@pytest.fixture(scope="module")
def loopback(tmp_path_factory):
    """Two nodes for a whole file of tests, which leave them as they found them."""
    with Loopback(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def make_loopback(tmp_path):
    """Starts a cluster for one test. It takes Loopback's arguments."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(Loopback(tmp_path / "cluster", **settings))
