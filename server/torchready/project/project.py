"""A workspace's files, sorted into routes."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.model.paths import is_notebook, is_within, name_of, parent, suffix_of
from torchready.project.files import Files, optional
from torchready.project.mentions import Mention, find_mentions
from torchready.project.names import Kind, is_constraints_file, is_launcher, is_script, kind_of, project_folder
from torchready.project.reading import ReaderContext
from torchready.project.route import Route, decisive_lines
from torchready.project.routes import adds_something, blank_route, routes_of
from torchready.project.settings import Settings


class Project(NamedTuple):
    context: ReaderContext
    settings: Settings
    routes: tuple[Route, ...]
    """Shallow and plainly named ones first, and those that only give evidence last."""
    mentions: tuple[Mention, ...] = ()

    @property
    def folder(self) -> str:
        return self.context.folder

    @property
    def files(self) -> Files:
        return self.context.files

    def route(self, key: str) -> Route:
        return next(route for route in self.routes if route.key == key)

    def reloaded(self, files: Files, changed: Iterable[str]) -> "Project":
        """The same routes in the same order. One that an edit has destroyed is left with nothing to install."""
        context, touched = self.context._replace(files=files), set(changed)
        stale = {route.path: _blank(route) for route in self.routes if not touched.isdisjoint(route.paths)}
        fresh = {route.key: route for blank in stale.values() for route in routes_of(blank, context)}
        emptied = {route.key: _blank(route)._replace(root=route.root) for route in self.routes if route.path in stale}
        return self._replace(
            context=context, routes=tuple({**emptied, **fresh}.get(one.key, one) for one in self.routes)
        )


def _blank(route: Route) -> Route:
    return blank_route(route.path, route.kind, route.project, named=route.named)


def load_project(
    context: ReaderContext,
    settings: Settings,
    found: Iterable[str],
    named: Collection[str] = (),
    known: dict[str, list[Route]] | None = None,
) -> Project:
    """`found` may hold scripts and notebooks that install something. The user asked for the files in `named`.

    `known` has the routes of files that need not be read again, and is given those of the others.
    """
    known = {} if known is None else known
    paths = (path for path in {*found, *named} if path in named or not _is_only_included(path))
    kinds = {path: _kind(path, context.files) for path in paths}
    blanks = [blank_route(path, kind, project_folder(path), named=path in named) for path, kind in kinds.items()]
    projects = {blank.project for blank in blanks if blank.role == "manifest"}
    blanks = [_in_project(blank, projects, context.folder) for blank in blanks]
    blanks.sort(key=lambda blank: (blank.role != "manifest", blank.path.count("/"), len(blank.path), blank.path))
    known.update({blank.path: routes_of(blank, context) for blank in blanks if blank.path not in known})
    routes = _without_repeats([route for blank in blanks for route in known[blank.path]], context.matrix)
    includers = [route for route in routes if route.role == "manifest" and len(route.manifests) > 1]
    kept = [route for route in routes if route.named or not _is_fragment(route, includers)]
    candidates = (blank for blank in blanks if not is_script(blank.path) or is_launcher(blank.path))
    return Project(context, settings, tuple(kept), tuple(find_mentions(candidates, kept, context)))


def _without_repeats(routes: list[Route], matrix: Matrix) -> list[Route]:
    """Drops the commands that say no more of torch than the other routes do.

    `pip install -r deps.txt` stays if no other route reads that file, and `pip install timm` if none has torch.
    """
    commands = (route for route in routes if route.role == "command" and route.lines)
    plain = {route.key for route in commands if not adds_something(route, matrix)}
    if not plain:
        return routes
    others = [route for route in routes if route.key not in plain]
    read = {path for route in others if route.role != "image" for path in route.paths}
    with_torch = {route.project for route in others if decisive_lines(route, matrix)}

    def is_news(command: Route) -> bool:
        lines = [line for line in decisive_lines(command, matrix) if line.span.path not in read and not line.constraint]
        if command.project in with_torch:
            return any(line.name in matrix.family for line in lines)
        return bool(lines)

    return [route for route in routes if route.key not in plain or is_news(route)]


def _kind(path: str, files: Files) -> Kind:
    if kind := kind_of(path):
        return kind
    if is_notebook(path):
        return "notebook"
    if is_script(path):
        document = optional(files, path)
        return "launcher" if document and "# /// script" not in document.text else "inline-script"
    suffix = suffix_of(path)
    return "conda" if suffix in ("yml", "yaml") else "prose" if suffix in ("md", "rst") else "requirements"


def _is_only_included(path: str) -> bool:
    return is_constraints_file(path) and kind_of(path) == "requirements"


def _in_project(blank: Route, projects: Collection[str], workspace: str) -> Route:
    """A document or a script speaks of the nearest project above it."""
    if blank.role in ("manifest", "image"):
        return blank
    around = [folder for folder in projects if is_within(blank.path, folder)]
    top = workspace if is_within(blank.path, workspace) else parent(blank.path)
    return blank._replace(project=max(around, key=len, default=top))


def _is_fragment(route: Route, includers: Sequence[Route]) -> bool:
    """Whether the file is only ever a part of others. The plain file and one for some hardware never are."""
    if (
        route.kind != "requirements"
        or route.intended_for.accelerator
        or name_of(route.path).lower() == "requirements.txt"
    ):
        return False
    return any(route.path in other.paths and other.path not in route.paths for other in includers)
