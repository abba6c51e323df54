"""The routes that start in one file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchready.formats.file_names import is_script
from torchready.formats.registry import Kind, kind_of
from torchready.matrix.matrix import Matrix
from torchready.model.paths import is_notebook, name_of, suffix_of
from torchready.model.requirement import DRIVER_CUDA, Manifest
from torchready.model.text import Document, Span
from torchready.project.command_chains import with_followers
from torchready.project.files import Files, Listings, RecordingFiles, Unreadable, try_read
from torchready.project.includes import expanded
from torchready.project.intended_platform import IntendedPlatform, intended_platform
from torchready.project.reading import ReaderContext, manifests_of
from torchready.project.route import Route, UnreadableFile, decisive_lines

_LONGEST_CHAIN = 50
_BRING_MORE = ("image", "conda", "pixi")
"""These may bring a CUDA toolkit, with or without torch."""


class RouteFile(NamedTuple):
    """A file in which routes may start, as it was read."""

    blank: Route
    """Its path, kind and sub-project, and nothing that was read from it."""
    routes: tuple[Route, ...]
    """With those that only repeat the routes of other files."""
    inputs: frozenset[str]
    """Every path whose content bears on the routes, whether or not it exists."""
    documents: dict[str, Document | None]
    """The text of the routes' `paths`."""

    @property
    def path(self) -> str:
        return self.blank.path

    def reusing(self, earlier: "RouteFile | None") -> "RouteFile":
        """Take the route objects of an earlier reading, if neither they nor their text has changed."""
        if earlier and earlier.documents == self.documents and earlier.routes == self.routes:
            return self._replace(routes=earlier.routes)
        return self


def read_route_file(blank: Route, context: ReaderContext, listings: Listings) -> RouteFile:
    recorder = RecordingFiles(context.files, listings)
    routes = tuple(routes_of(blank, context._replace(files=recorder)))
    documents = {path: recorder.documents.get(path) for route in routes for path in route.paths}
    return RouteFile(blank, routes, frozenset([blank.path, *recorder.documents, *documents]), documents)


def file_kind(path: str, files: Files) -> Kind:
    """Decide how to read a file, also one that the user named and whose name says nothing."""
    if kind := kind_of(path):
        return kind
    if is_notebook(path):
        return "notebook"
    if is_script(path):
        document = try_read(files, path)
        return "launcher" if document and "# /// script" not in document.text else "inline-script"
    if suffix_of(path) in ("yml", "yaml"):
        return "conda"
    return "prose" if suffix_of(path) in ("md", "rst") else "requirements"


def routes_of(blank: Route, context: ReaderContext) -> list[Route]:
    """`blank` has the file's path, kind and project, and nothing that was read from it."""
    path, kind = blank.path, blank.kind
    try:
        routes = list(_chained(blank, manifests_of(path, kind, context), context))
        if blank.role == "command":
            routes = list(with_followers(routes, context))
        return _worth_checking(routes, kind, context.matrix)
    except Unreadable as error:
        document = try_read(context.files, path)
        harmless = "torch" not in document.text.lower().replace("\0", "") if document else blank.role == "command"
        # A setup.py that does not parse may only be newer than our Python.
        harmless = harmless or kind == "setup.py"
        return [
            blank._replace(unreadable_files=(UnreadableFile(Span(path, 0, 0), name_of(path), str(error), harmless),))
        ]


def _chained(blank: Route, manifests: Sequence[Manifest], context: ReaderContext) -> Iterator[Route]:
    """Each with the last one before it that brought torch."""
    chain: list[Route] = []
    for manifest in manifests:
        # Of a file that the user names, only its own hints still count.
        named = intended_platform(
            f"{context.folder}/file" if blank.named else blank.path, blank.kind, manifest.platform_words, context.folder
        )
        chain = chain if manifest.follows else []
        route = expanded(
            blank._replace(root=manifest, intended_for=named, before=chain[-1] if chain else None), context
        )
        chain += [route] if decisive_lines(route, context.matrix) or manifest.installer in _BRING_MORE else []
        if len(chain) > _LONGEST_CHAIN:
            raise Unreadable(f"it is past the limit of {_LONGEST_CHAIN} installs of torch in a row")
        yield route


def blank_route(path: str, kind: Kind, project: str, *, named: bool) -> Route:
    return Route(Manifest(path), kind, IntendedPlatform(), project, named=named)


def _worth_checking(routes: list[Route], kind: Kind, matrix: Matrix) -> list[Route]:
    if routes and routes[0].role == "command":
        kept = [route for route in routes if adds_something(route, matrix) or decisive_lines(route, matrix)]
        return [_placed(route, routes) for route in kept]
    if kind == "dockerfile":
        return [route for route in routes if route.lines or route.bad_lines or route.unreadable_files]
    plain = [_outline(route, matrix) for route in routes if route.root.extra is None]
    return [route for route in routes if route.root.extra is None or _outline(route, matrix) not in plain]


def adds_something(route: Route, matrix: Matrix) -> bool:
    """A command that only installs a file says no more than the file does, unless torch is there already."""
    names_torch = any(
        requirement_line.name in (*matrix.family, *matrix.packages.misnamed) for requirement_line in route.root.lines
    )
    # uv's settings count for its command, though the file by itself is taken to be pip's.
    options = [one for one in route.options if one.span is None] if route.root.uv_interface else []
    has_source = any(
        one.kind not in ("requirement", "constraint", "project") for one in (*route.root.options, *options)
    )
    return (
        names_torch
        or any("torch" in line.text for line in route.root.bad_lines)
        or ((has_source or route.before is not None) and bool(decisive_lines(route, matrix)))
    )


def _placed(route: Route, routes: Sequence[Route]) -> Route:
    """With the files that the other commands of its document install."""
    place = next(place for place, other in enumerate(routes) if other is route)
    later = dict.fromkeys(path for other in routes[place + 1 :] for path in other.paths[1:])
    earlier = tuple(path for other in routes[:place] for path in other.paths[1:] if path not in later)
    return route._replace(comes_after=earlier, comes_before=tuple(later))


def _outline(route: Route, matrix: Matrix) -> object:
    """What could make an extra's findings differ from those of the project without it."""
    packages = matrix.packages
    notable = (*matrix.family, *packages.misnamed, "numpy", DRIVER_CUDA)
    has_torch = any(line.name == "torch" for line in route.lines)
    lines = [line for line in route.lines if line.name in notable or packages.systems_of(line.name)]
    pulled = {name for line in route.lines for name in packages.pulled_in_by(line.name, line.extras)}
    bound = [option for option in route.options if option.package in ("", *matrix.family)]
    return (
        route.installer,
        [line.span for line in lines],
        pulled - ({"torch"} if has_torch else set()),
        bound,
        route.bad_lines,
    )
