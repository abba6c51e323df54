import pytest

from tests.differential.world import World
from tests.support.index import LoopbackIndex


@pytest.fixture(scope="session")
def world():
    with LoopbackIndex() as index:
        yield World(index)


@pytest.fixture(autouse=True)
def _with_warm_matrix(warm_matrix):
    """Every comparison runs several commands."""
