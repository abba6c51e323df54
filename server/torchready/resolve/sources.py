"""Where pip will look for wheels, and what each place holds."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from torchready.backends.target import Target
from torchready.matrix.builds import PYPI, ROOT_DIRECTORY, Build
from torchready.matrix.matrix import Matrix
from torchready.model.requirement import PYPI_BY_NAME, TORCH_BACKEND, InstallerOption, Strategy
from torchready.model.urls import file_name, host_and_path, redacted
from torchready.model.variant import accelerator, cuda_version
from torchready.project.route import Route

FROZEN_LISTING = "torch_stable.html"
_CHANNELS = ("nightly", "test")
_SEGMENT = re.compile(r"[^/]+")
_MIRROR_HOST = re.compile(r"mirror|proxy|^(?:localhost|127\.0\.0\.1|\[::1\])(?::[0-9]+)?$")


class Source(NamedTuple):
    kind: Literal["pypi", "pytorch", "empty", "files", "unknown", "preinstalled"]
    """An empty source is a PyTorch address at which pip finds no wheels."""
    option: InstallerOption | None = None
    base: str = ""
    """A PyTorch index's address without the directory."""
    directory: str = ""
    """Such as "cu124". Empty for the top, which holds every variant."""
    page: str = ""
    """A package's name, or the file name of a listing. Empty for a whole directory."""
    files: tuple[str, ...] = ()
    note: str = ""
    """Why it is empty or unknown, as a clause; or the name of one that is given, such as a base image."""

    @property
    def is_pytorch(self) -> bool:
        return self.kind in ("pytorch", "empty")

    @property
    def is_index(self) -> bool:
        return self.option is None or self.option.kind != "find-links"

    @property
    def name(self) -> str:
        if self.kind in ("pypi", "preinstalled"):
            return self.note or "PyPI"
        if self.kind == "pytorch" and self.directory and not self.page.endswith(".html"):
            return f"the {self.directory} index"
        return redacted(self.option.value) if self.option else ""

    def offers(self, build: Build) -> bool:
        if self.kind != "pytorch":
            return self.kind == "pypi" and PYPI in build.where
        if self.page == FROZEN_LISTING and FROZEN_LISTING not in build.where:
            return False
        if self.page not in ("", build.package) and not self.page.endswith(".html"):
            return False
        own = f"{ROOT_DIRECTORY}/{self.directory}".rstrip("/")
        return any(_shows(own, place) for place in build.where)


def _shows(own: str, place: str) -> bool:
    """A directory shows its own files, those of the directory above, and those of the ones below."""
    return own == place or place == own.rpartition("/")[0] or own == place.rpartition("/")[0]


class Sources(NamedTuple):
    all: tuple[Source, ...]
    """Between two equal files, the one from the later source is taken."""
    strategy: Strategy = "merge"
    bound: Mapping[str, Source] = {}
    """The only source of each of these packages."""
    fallbacks: tuple[Source, ...] = ()

    @property
    def has_pypi(self) -> bool:
        return any(source.kind == "pypi" for source in self.all)

    @property
    def pytorch(self) -> list[Source]:
        return [source for source in dict.fromkeys((*self.all, *self.bound.values())) if source.is_pytorch]

    @property
    def unknown(self) -> Source | None:
        return next((source for source in self.all if source.kind == "unknown"), None)

    def offering(self, build: Build) -> Source | None:
        return next((source for source in reversed(self.all) if source.offers(build)), None)

    def tiers(self, package: str) -> list["Sources"]:
        """Where a package of the family is looked for, one group after another until one has a match."""
        links = [source for source in self.all if not source.is_index]
        if own := self.bound.get(package):
            # uv's backend takes the place of the indexes, but not of the pages of links.
            is_backend = own.option is not None and own.option.setting == TORCH_BACKEND
            return [Sources((own, *links) if is_backend else (own,))]
        if self.strategy == "merge":
            return [Sources(self.all), *(Sources((source,)) for source in self.fallbacks)]
        indexes = [source for source in self.all if source.is_index]
        # The default index comes last, and one that lacks the name is passed over.
        indexes.sort(key=lambda source: source.option is None or source.option.kind == "index-url")
        having = [source for source in indexes if source.kind not in ("empty", "files")] or indexes
        tiers = [Sources((source, *links), self.strategy) for source in having] or [Sources(tuple(links))]
        return tiers if self.strategy == "first-match" else tiers[:1]

    def for_package(self, package: str) -> "Sources":
        tiers = self.tiers(package)
        return tiers[0] if len(tiers) == 1 else Sources(tuple(dict.fromkeys(one for tier in tiers for one in tier.all)))


def sources_of(route: Route, target: Target, matrix: Matrix) -> Sources:
    default = [Source("pypi")]
    extras: list[Source] = []
    links: list[Source] = []
    fallbacks: list[Source] = []
    bound: dict[str, Source] = {}
    no_index = False
    for option in route.options:
        if option.kind == "no-index":
            no_index = True
        elif option.kind in ("pre", "channel") or not target.applies(option.marker):
            continue
        elif option.kind == "bound-index":
            needed = sorted(matrix.packages.needed_by_torch)
            if option.package in ("", *matrix.family, *needed):
                names = [option.package] if option.package else [*matrix.tracked, *needed]
                bound |= dict.fromkeys(names, _bound(option, matrix))
        elif option.kind == "index-url":
            # In a file that pip reads, it also drops the extra indexes that came before it.
            extras = [] if route.installer == "pip" and option.syntax in ("lines", "yaml") else extras
            default = [classify(option, route.folders.get(option), matrix)]
        else:
            group = {"find-links": links, "extra-index-url": extras}.get(option.kind, fallbacks)
            group.append(classify(option, route.folders.get(option), matrix))
    found = (*links, *(() if no_index else (*default, *extras)))
    if no_index and not any(source.is_pytorch or source.files for source in links):
        found = (*found, Source("unknown", note="--no-index leaves the source to the command line"))
    return Sources(found, route.root.strategy, bound, tuple(fallbacks))


def _bound(option: InstallerOption, matrix: Matrix) -> Source:
    if option.setting == TORCH_BACKEND:
        if option.value == "auto":
            return Source("unknown", option, note="uv chooses the index from the driver's version")
        return classify(option._replace(value=f"{matrix.indexes.url}/{option.value}"), None, matrix)
    if host_and_path(option.value)[1].endswith((".whl", ".git")):
        return Source("files", option)
    source = classify(option, None, matrix)
    # Poetry reads a page of links as a source too.
    is_listing = option.flat or (source.page.endswith(".html") and source.kind == "empty")
    return classify(option._replace(kind="find-links"), None, matrix) if is_listing else source


def classify(option: InstallerOption, local_names: Sequence[str] | None, matrix: Matrix) -> Source:
    url = option.value
    path = host_and_path(url)[1]
    if option.kind == "find-links" and (local_names is not None or path.endswith(".whl")):
        return Source("files", option, files=tuple([file_name(url)] if local_names is None else local_names))
    if matrix.indexes.is_unrelated(url):
        return Source("files", option)
    if (source := pytorch_source(option, matrix)) is not None:
        return source
    if _is_pypi(option, matrix):
        return Source("pypi", option)
    if local_names and option.kind == "extra-index-url" and not set(local_names) & set(matrix.tracked):
        return Source("files", option)
    note = f"{redacted(url)} is a source whose contents torchready cannot know"
    return Source("unknown", option, note=note if url else "its source names no index that the project defines")


def _is_pypi(option: InstallerOption, matrix: Matrix) -> bool:
    if option.kind == "find-links" or matrix.indexes.has_own_builds(option.value):
        return False
    return option.value == PYPI_BY_NAME or option.is_machine_default or matrix.indexes.is_pypi(option.value)


def pytorch_source(option: InstallerOption, matrix: Matrix) -> Source | None:
    """What an address on PyTorch's index, or on a mirror of it, holds. None for any other address."""
    host, path = host_and_path(option.value)
    if matrix.indexes.has_own_builds(option.value):
        return None
    official = host in matrix.indexes.hosts
    segments = list(_SEGMENT.finditer(path))
    names = [segment.group() for segment in segments]
    start = _start_of_index(host, names)
    if official and names[:1] != [ROOT_DIRECTORY]:
        return Source("empty", option, matrix.indexes.url, note="PyTorch's index has no such address")
    if official:
        start = 1
    if not host or start is None:
        return None
    before_path = option.value.index(path, option.value.index("://") + 3)
    base = option.value[: before_path + (segments[start - 1].end() if start else 0)]
    rest = [name for name in names[start:] if name not in ("simple", "+simple", "index.html")]
    page = rest.pop() if rest and (rest[-1].endswith(".html") or _is_package(rest, matrix)) else ""
    if not official and page and not _is_page_of_pytorchs(page, matrix):
        return None
    return _judged(Source("pytorch", option, base, "/".join(rest), page), official, matrix)


def _start_of_index(host: str, names: list[str]) -> int | None:
    """How many parts of a mirror's path stand before the layout of PyTorch's index begins.

    `/pytorch-wheels/cu124` and `mirror.example.org/whl/cu124` are mirrors. `/wheels/cu124/torch2.4`, with builds for a
    torch, is not. Nor is `/whl/cu124` on any host, since many projects publish their own wheels in that layout.
    """
    is_mirror = _MIRROR_HOST.search(host) is not None

    def says_torch(before: int) -> bool:
        return any("torch" in name.lower() for name in (host, *names[:before]))

    for place, name in enumerate(names):
        is_directory = accelerator(name) or name in (*_CHANNELS, "lts")
        after_root = is_mirror and place > 0 and names[place - 1] == ROOT_DIRECTORY
        if name == FROZEN_LISTING or (is_directory and (after_root or says_torch(place) or FROZEN_LISTING in names)):
            return place
    if ROOT_DIRECTORY in names and says_torch(len(names)):
        return names.index(ROOT_DIRECTORY) + 1
    return None


def _is_page_of_pytorchs(page: str, matrix: Matrix) -> bool:
    if page.endswith(".html"):
        return page.startswith("torch_")
    return page in (*matrix.family, *matrix.packages.needed_by_torch, *matrix.indexes.carried_in(""))


def _is_package(rest: list[str], matrix: Matrix) -> bool:
    above = "/".join(rest[:-1])
    return rest[-1] in matrix.family or (accelerator(above) is not None and not accelerator(rest[-1]))


def _judged(source: Source, official: bool, matrix: Matrix) -> Source:
    directory, known = source.directory, matrix.indexes.directories
    channel = directory.partition("/")[0]
    if channel in _CHANNELS:
        return source._replace(kind="unknown", note=f"the {channel} index changes from day to day")
    if directory and directory not in known:
        cuda = cuda_version(directory)
        newest = max(cuda_version(name) or () for name in known)
        if (
            not official
            or re.search(r"[$%{<*]|(?i:xx)", directory)
            or (cuda > newest if cuda else accelerator(directory))
        ):
            return source._replace(kind="unknown", note=f"the {directory} index is not in torchready's data")
        return source._replace(kind="empty", note=f"PyTorch has no {directory} index")
    if source.is_index and source.page:
        return source._replace(kind="empty", note="that page is not an index, and pip reads it only after -f")
    if official and not source.is_index and not source.page:
        return source._replace(kind="empty", note="that page lists packages, not wheels, so -f finds nothing there")
    return source
