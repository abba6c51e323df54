"""The places where a GPU's vendor publishes torch. What is listed of them is never all that they hold."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property
from typing import Literal

from torchready.matrix.builds import VENDOR, Build
from torchready.matrix.values import Json, matches
from torchready.model.urls import host_and_path

_FOLDER = "{folder}"
_NOT_FOLDERS = ("", "simple", "+simple", "index.html")
_EVERY_DEVICE = "device-all"


class VendorIndex:
    """One vendor's index, or its pages of files. Some are divided into folders, such as "jp6/cu126"."""

    def __init__(self, key: str, data: Json) -> None:
        self.key = key
        self._data = data
        self.url: str = data["url"]
        """Its address, or the address above its folders."""
        self.form: Literal["index", "files"] = data["form"]
        """Whether it is named with --index-url, or with -f."""
        self.takes_device_extras: bool = "device_extras" in data
        """A GPU's kernels come only with an extra of torch and of torchvision."""
        self.may_be_offered: bool = data.get("offered", False)
        """A fix or an install may move a project to it. The others are frozen, or need steps by hand."""
        self.passes_to_pypi: bool = data.get("passes_to_pypi", False)
        """It gives PyPI's files for every package that it has no files of."""

    @cached_property
    def hosts(self) -> list[str]:
        return [host_and_path(self.url)[0], *self._data.get("old_hosts", "").split()]

    @cached_property
    def path(self) -> str:
        """Its address without the host, such as "/rocm/whl-next". A mirror keeps it."""
        return host_and_path(self.url)[1]

    @cached_property
    def folders(self) -> list[str]:
        """The folders that are known to hold a build. Empty if it is not divided."""
        return list(dict.fromkeys(name for row in self._data["builds"] for name in row.get("folders", "").split()))

    def name(self, folder: str = "") -> str:
        """Return what to call it in a sentence."""
        return str(self._data["name"]).replace(_FOLDER, folder)

    def address(self, folder: str = "", mirror: str | None = None) -> str:
        """Return a folder's address. A `mirror` takes the place of the scheme and the host."""
        top = f"{mirror.rstrip('/')}{self.path}" if mirror else self.url
        return f"{top}/{folder}/" if folder else f"{top}/"

    def locate(self, url: str) -> tuple[str, str] | None:
        """Split an address into what stands before this index's path, and what follows that path.

        Another host is a mirror if it repeats the path with a known folder, as `nexus.corp/lab/jp6/cu126` does.
        Return None for an address that is neither here nor on a mirror.
        """
        host, path = host_and_path(url)
        if host in self.hosts:
            starts = [0] if f"{path}/".startswith(f"{self.path}/") else []
        else:
            known = (f"{self.path}/{folder}".rstrip("/") for folder in self.folders or [""])
            starts = [start for place in known if (start := f"{path}/".find(f"{place}/")) >= 0]
        if not host or not starts:
            return None
        path_start = url.index(path, url.lower().index(host) + len(host)) if path else len(url)
        names = path[starts[0] + len(self.path) :].split("/")
        return url[: path_start + starts[0]], "/".join(name for name in names if name not in _NOT_FOLDERS)

    def place(self, folder: str = "") -> str:
        """Return how `Build.where` names a folder."""
        return f"{VENDOR}/{self.key}/{folder}".rstrip("/")

    def carries(self, package: str) -> bool:
        """Tell whether it is known to have a package outside torch's family."""
        return matches(package, self._data.get("carries", ""))

    def lacks(self, package: str) -> bool:
        """Tell whether a package outside torch's family is known to be absent."""
        return "carries" in self._data and not self.carries(package) and package not in self.all_needed

    def needed_by(self, package: str, system: str, folder: str, extras: Collection[str]) -> list[str]:
        """Return all that a package of this index brings with some extras, and that PyPI lacks in the right version."""
        needed = []
        if package == "torch":
            needed = _on_system(self._data, "needs", system)
        if not folder:
            needed = [name for name in needed if _FOLDER not in name]
        needed = [name.replace(_FOLDER, folder.lower()) for name in needed]
        return list(dict.fromkeys([*needed, *self._device_packages(package, system, extras)]))

    def serves_alone(self, torch: Build, system: str) -> bool:
        """Tell whether it stands in place of PyPI: it has what its torch needs, or no label keeps PyPI's torch out."""
        return bool(self.needed_by("torch", system, torch.vendor_folder, ())) or not torch.label

    def _device_packages(self, package: str, system: str, extras: Collection[str]) -> Iterator[str]:
        facts = self._data.get("device_extras", {})
        if package not in facts:
            return
        for device in _on_system(facts, "devices", system):
            if _EVERY_DEVICE not in extras and f"device-{device}" not in extras:
                continue
            yield from facts[package].replace("{device}", device).split()
            if package == "torch":
                yield from (name for name, pattern in facts["shared"].items() if matches(device, pattern))

    @cached_property
    def all_needed(self) -> set[str]:
        """The names that `needed_by` can give."""
        folders = self.folders if _FOLDER in self._data.get("needs", "") else [""]
        packages = ("torch", "torchvision")
        lists = (self.needed_by(name, "linux", folder, [_EVERY_DEVICE]) for name in packages for folder in folders)
        return {name for names in lists for name in names}

    def file_of(self, build: Build) -> str | None:
        """Return the path of a build's one wheel below its folder, if that is known."""
        rows = (row for row in self._data["builds"] if row["variant"] == build.variant)
        paths = (path for row in rows for path in row.get("files", "").split())
        return next((path for path in paths if re.search(_file_pattern(build), path)), None)

    def rows(self, package: str, platform: str) -> Iterator[Json]:
        """Yield a package's builds in the form of the rows in builds/."""
        for row in self._data["builds"]:
            if package not in row or platform not in row["platforms"].split():
                continue
            release, _, label = row[package].partition("+")
            yield {
                "version": release,
                "variant": row["variant"],
                "label": label,
                "pythons": row["pythons"],
                "where": " ".join(map(self.place, row.get("folders", "").split() or [""])),
                "for_torch": "" if package == "torch" else row["torch"].partition("+")[0],
                "evidence": row["evidence"],
                "source": row["source"],
            }


def vendor_indexes(indexes: Json) -> dict[str, VendorIndex]:
    """Read indexes.json. A stored matrix can have the builds of an index that this release does not know."""
    return {key: VendorIndex(key, vendor) for key, vendor in indexes["vendors"].items() if "url" in vendor}


def _on_system(facts: Json, key: str, system: str) -> list[str]:
    return [*facts.get(key, "").split(), *facts.get(f"{key}_on_{system}", "").split()]


def _file_pattern(build: Build) -> str:
    return rf"(?:^|/){build.package}-{re.escape(build.release)}[+-]"
