import pytest

from tests.unit.delivery.rig import new_site


@pytest.fixture
def site():
    with new_site() as site:
        yield site
