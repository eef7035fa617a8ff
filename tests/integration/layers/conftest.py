import pytest

from tests.integration.layers.rig import new_node


@pytest.fixture
def node():
    with new_node() as node:
        yield node
