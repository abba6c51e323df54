"""PyTorch's index, with its directories and the other packages that it carries, and what other addresses hold."""

import re

from torchready.matrix.values import Json
from torchready.model.urls import host_and_path

_MIRROR_SERVICES = ("mirror", "mirrors", "pypi", "repo")


class Indexes:
    def __init__(self, data: Json) -> None:
        self._data = data
        self.url: str = data["official"]["url"]
        self.hosts: list[str] = data["official"]["hosts"]
        self.directories: list[str] = data["directories"]["names"].split()

    def is_unrelated(self, url: str) -> bool:
        """Whether `url` belongs to a project that publishes its own wheels there, and no torch."""
        return any(part in url for part in self._data["unrelated"]["url_parts"])

    def is_pypi(self, url: str) -> bool:
        """Whether `url` is PyPI, or a public mirror that is known to copy it."""
        host, path = host_and_path(url)
        service, operator = host.partition(".")[0].split(":")[0], _operator(host)
        if operator in self._data["pypi"]["operators"]:
            return service == "pypi"
        # Most mirror other things too, and some also host their customers' private indexes.
        says_pypi = "pypi" in (service, *path.lower().split("/"))
        return operator in self._data["pypi_mirrors"]["operators"] and service in _MIRROR_SERVICES and says_pypi

    def has_own_builds(self, url: str) -> bool:
        """Whether `url` is on a host, such as a GPU vendor's, whose torch need not be PyPI's or PyTorch's."""
        host = host_and_path(url)[0]
        is_test_pypi = host.startswith("test.") and _operator(host) in self._data["pypi"]["operators"]
        return is_test_pypi or _operator(host) in self._data["own_builds"]["operators"]

    def stale_release(self, package: str) -> str | None:
        """The newest release that the index has of a package which it does not keep up."""
        return next((row["newest"][package] for row in self._data["stale"] if package in row["newest"]), None)

    def carried_in(self, directory: str) -> frozenset[str]:
        """A directory that was not listed is given the benefit of every name that any other has."""
        rows = self._data["also_on"]
        own = [row for row in rows if directory in row["directories"].split()]
        return frozenset(" ".join(row["packages"] for row in [self._data["on_every_index"], *(own or rows)]).split())


def _operator(host: str) -> str | None:
    """The name before a public suffix: "example" for `a.example.com` and `a.example.edu.cn`, None for `a.internal`."""
    found = re.search(r"([\w-]+?)\.(?:edu\.cn|com|org|io|dev|cn)(?::443)?$", host[-300:])
    return found[1] if found else None
