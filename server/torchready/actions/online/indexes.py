"""Reads packages from the indexes that a route names, and leaves a server alone once it has failed."""

import re
import threading
from collections.abc import Callable, Mapping
from typing import TypeVar
from urllib.parse import quote

from torchready.actions.online.questions import Question
from torchready.actions.update import access
from torchready.actions.update.client import IndexClient, host_of
from torchready.actions.update.pages import FilesByRelease, ListedFile, by_release, read_files
from torchready.actions.update.published_release import read_release
from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup
from torchready.model.errors import UserError
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption

T = TypeVar("T")

_FAULTS_BEFORE_GIVING_UP = 3


class IndexReader:
    """Its methods may run on several threads at once, and raise UserError where a server fails."""

    def __init__(self, client: IndexClient, environ: Mapping[str, str], matrix: Matrix) -> None:
        self._client = client
        self._environ = environ
        self._matrix = matrix
        self._faults: dict[str, list[UserError]] = {}
        self._default: str | None = None
        self._lock = threading.Lock()

    def listed(self, question: Question) -> FilesByRelease:
        """Return a package's final releases, oldest first, from the first indexes that have its name."""
        for tier in question.tiers(self._matrix):
            pages = [self._page(self._address(option), question.name) for option in tier]
            if any(page is not None for page in pages):
                return by_release(file for page in pages for file in page or ())
        return {}

    def release(self, files: list[ListedFile]) -> ReleaseGroup:
        return self._unless_failing(files[0].link.url, lambda: read_release(self._client, files))

    def _page(self, index: str, name: str) -> list[ListedFile] | None:
        url, what = f"{index}/{name}/", f"the page of {name}"
        return self._unless_failing(url, lambda: read_files(self._client, url, what, name, expected=False))

    def _unless_failing(self, url: str, read: Callable[[], T]) -> T:
        faults = self._faults.setdefault(host_of(url, "an index's address"), [])
        if len(faults) < _FAULTS_BEFORE_GIVING_UP:
            try:
                return read()
            except UserError as error:
                faults.append(error)
        # One fault stands for all of a server's, so that an outage is said once.
        raise faults[0]

    def _address(self, option: InstallerOption) -> str:
        if option.value == PYPI_BY_NAME:
            with self._lock:
                self._default = self._default or access.package_index(self._environ, self._matrix)
                return self._default
        url = re.sub(r"\$\{([A-Z0-9_]+)\}", lambda name: self._environ.get(name[1], name[0]), option.value)
        return _with_login(url.rstrip("/"), option.name, self._environ)


def _with_login(url: str, index_name: str, environ: Mapping[str, str]) -> str:
    """Add the credentials that uv takes from variables for an index with a name."""
    prefix = f"UV_INDEX_{re.sub(r'[^A-Z0-9]', '_', index_name.upper())}"
    user, password = environ.get(f"{prefix}_USERNAME", ""), environ.get(f"{prefix}_PASSWORD", "")
    if not index_name or not (user or password) or "@" in url:
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)
