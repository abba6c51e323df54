"""Where an installer will look for wheels, and what each place holds."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from types import MappingProxyType
from typing import Literal, NamedTuple

from torchready.backends.registry import runtime_version
from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, ROOT_DIRECTORY, Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.vendor_indexes import VendorIndex
from torchready.model.requirement import PYPI_BY_NAME, TORCH_BACKEND, InstallerOption, Strategy
from torchready.model.urls import file_name, host_and_path, redacted
from torchready.model.variant import accelerator
from torchready.project.route import Route

FROZEN_LISTING = "torch_stable.html"
"""PyTorch's old page of links, which gets no new wheels."""

_CHANNELS = ("nightly", "test")
_SEGMENT = re.compile(r"[^/]+")
_MIRROR_HOST = re.compile(r"mirror|proxy|^(?:localhost|127\.0\.0\.1|\[::1\])(?::[0-9]+)?$")
_PLACEHOLDER = r"[$%{<*]|(?i:xx)"
"""Shows that a directory is still to be filled in, as in "${CUDA}" or "cuXXX"."""


class Source(NamedTuple):
    """One place that packages come from: an index, a page of links, a folder, or whatever installed them already."""

    kind: Literal["pypi", "pytorch", "vendor", "empty", "files", "unknown", "preinstalled"]
    """An empty source is a PyTorch address at which pip finds no wheels."""
    option: InstallerOption | None = None
    """The option that names it. None for the installer's default index."""
    base: str = ""
    """A PyTorch index's address without the directory. Of a vendor's index, what stands before its path."""
    directory: str = ""
    """Such as "cu124", or a vendor's "jp6/cu126". Empty for the top of PyTorch's index, which holds every variant."""
    page: str = ""
    """A package's name, or the file name of a listing. Empty for a whole directory."""
    files: tuple[str, ...] = ()
    note: str = ""
    """Why it is empty or unknown, as a clause."""
    title: str = ""
    """What to call a preinstalled source, which has no address, such as "the pytorch conda channel"."""
    vendor: VendorIndex | None = None
    """The vendor's index that it is a part of, even if what that part holds is unknown."""

    @property
    def is_pytorch(self) -> bool:
        return self.kind in ("pytorch", "empty")

    @property
    def is_index(self) -> bool:
        """Whether it is read as an index, rather than as one page of links."""
        return self.option is None or self.option.kind != "find-links"

    @property
    def is_default_index(self) -> bool:
        return self.option is None or self.option.kind == "index-url"

    @property
    def is_listing(self) -> bool:
        """Whether it is a page that links to the wheels of every package."""
        return self.page.endswith(".html")

    @property
    def name(self) -> str:
        """What to call it in a sentence."""
        if self.kind == "pypi":
            return "PyPI"
        if self.kind == "preinstalled":
            return self.title
        if self.kind == "vendor" and self.vendor:
            return self.vendor.name(self.directory)
        if self.kind == "pytorch" and self.directory and not self.is_listing:
            return f"the {self.directory} index"
        return redacted(self.option.value) if self.option else ""

    def lists(self, package: str) -> bool:
        """Tell whether it can show a package. The page of another package cannot."""
        return self.page in ("", package) or self.is_listing

    def offers(self, build: Build) -> bool:
        if self.kind == "pypi":
            return PYPI in build.where
        if self.kind == "vendor" and self.vendor:
            return self.lists(build.package) and self.vendor.place(self.directory) in build.where
        if self.kind != "pytorch" or not self.lists(build.package):
            return False
        if self.page == FROZEN_LISTING and FROZEN_LISTING not in build.where:
            return False
        return _lists_files_in(self.directory, build.where)


@lru_cache(maxsize=1024)
def _lists_files_in(directory: str, places: tuple[str, ...]) -> bool:
    """Tell whether a directory lists the files in one of the places: its own, its parent's and its children's."""
    path = f"{ROOT_DIRECTORY}/{directory}".rstrip("/")
    parent = path.rpartition("/")[0]
    return any(place in (path, parent) or place.rpartition("/")[0] == path for place in places)


class Sources(NamedTuple):
    """The sources of one install, and how its installer chooses among them."""

    all: tuple[Source, ...]
    """Between two equal files, the one from the later source is taken."""
    strategy: Strategy = "merge"
    bound: Mapping[str, Source] = MappingProxyType({})
    """The only source of each of these packages."""
    fallbacks: tuple[Source, ...] = ()
    """These are asked one after another, and only if no other source has a match."""

    @property
    def has_pypi(self) -> bool:
        return any(source.kind == "pypi" for source in self.all)

    @property
    def pytorch(self) -> list[Source]:
        return [source for source in dict.fromkeys((*self.all, *self.bound.values())) if source.is_pytorch]

    @property
    def vendors(self) -> list[Source]:
        return [source for source in dict.fromkeys((*self.all, *self.bound.values())) if source.kind == "vendor"]

    @property
    def unknown(self) -> Source | None:
        """The first source whose contents are not known."""
        return next((source for source in self.all if source.kind == "unknown"), None)

    def offering(self, build: Build) -> Source | None:
        """Return the source that a build would be taken from."""
        for source in reversed(self.all):
            if source.offers(build):
                return source
        return None

    def tiers(self, package: str) -> list["Sources"]:
        """Return where a package of torch's family is looked for: one group after another, until one has a match."""
        links = tuple(source for source in self.all if not source.is_index)
        if bound := self.bound.get(package):
            # uv's backend takes the place of the indexes, but not of the pages of links.
            is_backend = bound.option is not None and bound.option.setting == TORCH_BACKEND
            return [Sources((bound, *links) if is_backend else (bound,))]
        if self.strategy == "merge":
            return [Sources(self.all), *(Sources((source,)) for source in self.fallbacks)]

        indexes = self._indexes_in_order()
        if not indexes:
            return [Sources(links)]
        if self.strategy == "first-index":
            indexes = indexes[:1]
        return [Sources((index, *links), self.strategy) for index in indexes]

    def _indexes_in_order(self) -> list[Source]:
        """Return the indexes as uv asks them: the default one last, and without those that lack torch's name."""
        indexes = [source for source in self.all if source.is_index]
        indexes.sort(key=lambda index: index.is_default_index)
        with_torch = [index for index in indexes if index.kind not in ("empty", "files")]
        return with_torch if with_torch else indexes

    def for_package(self, package: str) -> "Sources":
        """Return every source in which a package may be looked for."""
        tiers = self.tiers(package)
        if len(tiers) == 1:
            return tiers[0]
        return Sources(tuple(dict.fromkeys(source for tier in tiers for source in tier.all)))


def sources_of(route: Route, target: Target, matrix: Matrix) -> Sources:
    """Apply a route's options in order, as its installer does on a machine."""

    def source_of(option: InstallerOption) -> Source:
        return classify(option, route.folders.get(option), matrix)

    options = [option for option in route.options if target.applies(option.marker)]
    default, extras = default_and_extra_indexes(options, route)
    default_index = source_of(default) if default else Source("pypi")
    extra_indexes = [source_of(option) for option in extras]
    links: list[Source] = []
    fallbacks: list[Source] = []
    bound: dict[str, Source] = {}
    for option in options:
        if option.kind in ("no-index", "pre", "channel", "index-url", "extra-index-url"):
            continue
        if option.kind == "bound-index":
            bound |= _bindings(option, matrix)
        elif option.kind == "find-links":
            links.append(source_of(option))
        else:
            fallbacks.append(source_of(option))

    if not any(option.kind == "no-index" for option in route.options):
        searched = (*links, default_index, *extra_indexes)
    elif any(source.is_pytorch or source.vendor or source.files for source in links):
        searched = tuple(links)
    else:
        searched = (*links, Source("unknown", note="--no-index leaves the source to the command line"))
    return Sources(searched, route.root.strategy, bound, tuple(fallbacks))


def default_and_extra_indexes(
    options: Iterable[InstallerOption], route: Route
) -> tuple[InstallerOption | None, list[InstallerOption]]:
    """Return the last --index-url, if there is one, and the extra indexes that the route's installer keeps."""
    default, extras = None, list[InstallerOption]()
    for option in options:
        if option.kind == "index-url":
            default = option
            if route.profile.index_url_drops_extra_indexes and option.syntax in ("lines", "yaml"):
                extras.clear()
        elif option.kind == "extra-index-url":
            extras.append(option)
    return default, extras


def _bindings(option: InstallerOption, matrix: Matrix) -> dict[str, Source]:
    """Return the packages that matter here among those that an option ties to its index, each with that source."""
    packages = matrix.packages
    if not option.package:
        names = [*packages.with_index_builds, *sorted(packages.needed_by_torch)]
        return dict.fromkeys(names, _bound_source(option, matrix))
    if option.package in packages.family or option.package in packages.needed_by_torch:
        return {option.package: _bound_source(option, matrix)}
    return {}


def _bound_source(option: InstallerOption, matrix: Matrix) -> Source:
    if option.setting == TORCH_BACKEND:
        if option.value == "auto":
            return Source("unknown", option, note="uv chooses the index from the driver's version")
        return classify(option._replace(value=f"{matrix.indexes.url}/{option.value}"), None, matrix)
    _, path = host_and_path(option.value)
    if path.endswith((".whl", ".git")):
        return Source("files", option)
    source = classify(option, None, matrix)
    # Poetry reads a page of links as a source too.
    if option.flat or (source.is_listing and source.kind == "empty"):
        return classify(option._replace(kind="find-links"), None, matrix)
    return source


def classify(option: InstallerOption, local_names: Sequence[str] | None, matrix: Matrix) -> Source:
    """Return the source at an option's address. `local_names` are the names in it, if it is a local folder."""
    url = option.value
    if option.kind == "find-links":
        if local_names is not None:
            return Source("files", option, files=tuple(local_names))
        if host_and_path(url)[1].endswith(".whl"):
            return Source("files", option, files=(file_name(url),))
    if matrix.indexes.is_unrelated(url):
        return Source("files", option)
    if source := vendor_source(option, matrix) or pytorch_source(option, matrix):
        return source
    if _is_pypi(option, matrix):
        return Source("pypi", option)
    if option.kind in ("extra-index-url", "find-links") and matrix.indexes.is_site_of_a_project(url):
        return Source("files", option)
    if (
        option.kind == "extra-index-url"
        and local_names
        and set(local_names).isdisjoint(matrix.packages.with_index_builds)
    ):
        # A local index that has no folder for torch.
        return Source("files", option)
    if not url:
        return Source("unknown", option, note="its source names no index that the project defines")
    return Source(
        "unknown", option, note=f"{redacted(url)} is a package source whose contents torchready does not know"
    )


def _is_pypi(option: InstallerOption, matrix: Matrix) -> bool:
    if option.kind == "find-links" or matrix.indexes.has_own_builds(option.value):
        return False
    return option.value == PYPI_BY_NAME or option.is_machine_default or matrix.indexes.is_pypi(option.value)


def vendor_source(option: InstallerOption, matrix: Matrix) -> Source | None:
    """Return what an address on a vendor's index, or on a mirror of it, holds. Return None for any other address."""
    located = matrix.indexes.locate_on_vendor(option.value)
    if located is None:
        return None
    vendor, base, folder = located
    above, _, page = folder.rpartition("/")
    if page not in matrix.family and page not in matrix.packages.needed_by_torch:
        above, page = folder, ""
    return _checked_vendor_source(Source("vendor", option, base, above, page, vendor=vendor), vendor)


def _checked_vendor_source(source: Source, vendor: VendorIndex) -> Source:
    """Mark a vendor's address as unknown, unless it is a known folder and is read in the way that it is laid out."""
    if vendor.form == "files" and source.is_index and source.directory in vendor.folders:
        return source._replace(kind="empty", note="that folder is not an index, and pip can read it only with -f")
    is_an_index = vendor.form == "index" and not source.page
    if source.directory not in (vendor.folders or [""]) or source.is_index != is_an_index:
        address = redacted(source.option.value) if source.option else ""
        return source._replace(kind="unknown", note=f"what {address} holds is not in torchready's data")
    return source


def pytorch_source(option: InstallerOption, matrix: Matrix) -> Source | None:
    """Return what an address on PyTorch's index, or on a mirror of it, holds. Return None for any other address."""
    host, path = host_and_path(option.value)
    if not host or matrix.indexes.has_own_builds(option.value):
        return None
    segments = _SEGMENT.findall(path)
    is_official = host in matrix.indexes.hosts
    if is_official and segments[:1] != [ROOT_DIRECTORY]:
        return Source("empty", option, matrix.indexes.url, note="PyTorch's index has no such address")
    base_length = 1 if is_official else _length_of_mirror_base(host, segments)
    if base_length is None:
        return None

    directory, page = _directory_and_page(segments[base_length:], matrix)
    if page and not is_official and not _is_page_of_pytorch_index(page, matrix):
        return None
    source = Source(
        "pytorch", option, base=_cut_after_segments(option.value, path, base_length), directory=directory, page=page
    )
    return _checked_against_matrix(source, is_official, matrix)


def _length_of_mirror_base(host: str, segments: list[str]) -> int | None:
    """Count the segments of a mirror's path that stand before the layout of PyTorch's index. None if it is no mirror.

    `/pytorch-wheels/cu124` and `mirror.example.org/whl/cu124` are mirrors. `/wheels/cu124/torch2.4`, with builds for a
    torch, is not. Nor is `/whl/cu124` on any host, since many projects publish their own wheels in that layout.
    """
    is_mirror_host = _MIRROR_HOST.search(host) is not None
    has_frozen_listing = FROZEN_LISTING in segments
    has_said_torch = "torch" in host.lower()
    previous = None
    for position, segment in enumerate(segments):
        if segment == FROZEN_LISTING:
            return position
        is_directory = accelerator(segment) or segment in (*_CHANNELS, "lts")
        follows_root = is_mirror_host and previous == ROOT_DIRECTORY
        if is_directory and (follows_root or has_said_torch or has_frozen_listing):
            return position
        has_said_torch = has_said_torch or "torch" in segment.lower()
        previous = segment
    if has_said_torch and ROOT_DIRECTORY in segments:
        return segments.index(ROOT_DIRECTORY) + 1
    return None


def _cut_after_segments(url: str, path: str, count: int) -> str:
    """Return a URL, with its credentials as they are written, up to the end of the first `count` segments of `path`."""
    path_start = url.index(path, url.index("://") + len("://"))
    segment_ends = [0, *(match.end() for match in _SEGMENT.finditer(path))]
    return url[: path_start + segment_ends[count]]


def _directory_and_page(segments: list[str], matrix: Matrix) -> tuple[str, str]:
    """Split a path below the index's base: "nightly/cu124/torch" is the page "torch" of "nightly/cu124"."""
    names = [name for name in segments if name not in ("simple", "+simple", "index.html")]
    if not names:
        return "", ""
    above, last = "/".join(names[:-1]), names[-1]
    is_package = last in matrix.family or (accelerator(above) and not accelerator(last))
    if is_package or last.endswith(".html"):
        return above, last
    return "/".join(names), ""


def _is_page_of_pytorch_index(page: str, matrix: Matrix) -> bool:
    if page.endswith(".html"):
        return page.startswith("torch_")
    return page in (*matrix.family, *matrix.packages.needed_by_torch, *matrix.indexes.carried_in(""))


def _checked_against_matrix(source: Source, is_official: bool, matrix: Matrix) -> Source:
    """Mark a PyTorch address as unknown or empty, where the matrix cannot say what is there or knows of nothing."""
    directory = source.directory
    channel = directory.partition("/")[0]
    if channel in _CHANNELS:
        return source._replace(kind="unknown", note=f"the {channel} index changes from day to day")
    if directory and directory not in matrix.indexes.directories:
        if not is_official or _may_exist(directory, matrix):
            return source._replace(kind="unknown", note=f"the {directory} index is not in torchready's data")
        return source._replace(kind="empty", note=f"PyTorch has no {directory} index")
    if source.is_index and source.page:
        return source._replace(kind="empty", note="that address is not an index, and pip can read it only with -f")
    if is_official and not source.is_index and not source.page:
        return source._replace(kind="empty", note="that address lists packages, not wheels, so -f finds nothing there")
    return source


def _may_exist(directory: str, matrix: Matrix) -> bool:
    """Tell whether a directory that is not listed may be real: "cu140" may be new, but "cu125" was skipped."""
    if re.search(_PLACEHOLDER, directory):
        return True
    if runtime := runtime_version(directory):
        return runtime > max(map(runtime_version, matrix.indexes.directories))
    return accelerator(directory) is not None
