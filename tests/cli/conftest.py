import pytest

from tests.support.index import LoopbackIndex
from tests.support.workshop import Workshop, publish


@pytest.fixture
def shop(sandbox):
    with LoopbackIndex() as index:
        publish(index)
        yield Workshop(sandbox, index)
