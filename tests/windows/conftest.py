import os
from itertools import count
from pathlib import Path

import pytest

from tests.support.tools import skip_for_lack_of
from tests.windows.project import FOLDER_NAME, Project
from tests.windows.wine import CODE_PAGES, Wine

# These tests drive Wine through POSIX pseudo-terminals. On Windows the other tests take their place.
collect_ignore_glob = ["test_*.py"] if os.name == "nt" else []

_numbers = count()


@pytest.fixture(scope="session")
def wine(tmp_path_factory):
    if "TORCHREADY_TEST_WINDOWS" not in os.environ:
        raise skip_for_lack_of("wine")
    machine = Wine(Path(os.environ["TORCHREADY_TEST_WINDOWS"]), tmp_path_factory.mktemp("wine"))
    try:
        machine.boot(Path(os.environ["TORCHREADY_TEST_WHEEL"]))
        yield machine
    finally:
        machine.shut_down()


@pytest.fixture
def project(wine):
    return Project(wine, wine.drive_c / f"Work/{next(_numbers)}" / FOLDER_NAME)


@pytest.fixture(params=CODE_PAGES)
def code_page(request):
    return request.param
