"""A workspace's files, sorted into routes and sub-projects, and kept up to date as files are edited."""

from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain, compress
from operator import is_not
from typing import NamedTuple, TypeVar, cast

from torchready.formats.file_names import is_constraints_file, project_folder
from torchready.formats.registry import kind_of
from torchready.model.paths import ancestors, is_within, parent
from torchready.project.files import Files, Listings, RecordingFiles
from torchready.project.mentions import Mention, find_mentions
from torchready.project.reading import ReaderContext
from torchready.project.redundancy import Includes, without_redundant
from torchready.project.reverse_index import ReverseIndex
from torchready.project.route import Route
from torchready.project.routes import RouteFile, blank_route, file_kind, read_route_file
from torchready.project.settings import Settings

_T = TypeVar("_T")


class SubProject(NamedTuple):
    """The routes that are alternatives to one another, because they install the same folder."""

    folder: str
    routes: tuple[Route, ...]
    mentions: tuple[Mention, ...]


class Lookups(NamedTuple):
    """What lets a project be searched and updated without a walk through all of it."""

    positions: Mapping[str, int]
    """The place of each route file in the project's order."""
    paths_by_folder: Mapping[str, Sequence[str]]
    """The route files of each sub-project."""
    route_files: Mapping[str, RouteFile]
    listings: Listings
    includes: Includes = Includes()
    inputs: ReverseIndex = ReverseIndex()
    """The paths that were read for each sub-project, whether or not they exist."""
    route_keys: ReverseIndex = ReverseIndex()
    """The keys of each route file's routes."""


class Project(NamedTuple):
    """Every way to install what is in one workspace folder.

    An update keeps a `Route` the same object unless it, or the text of one of its `paths`, has changed. It keeps a
    `SubProject` the same object unless one of its routes or mentions has changed.
    """

    context: ReaderContext
    settings: Settings
    sub_projects: Mapping[str, SubProject]
    """By folder, which is each route's `project`. A sub-project may have no routes."""
    routes_by_file: Mapping[str, tuple[Route, ...]]
    """By the file in which they start. Manifests come first, and among equals the shallow and plainly named."""
    lookups: Lookups

    @property
    def folder(self) -> str:
        return self.context.folder

    @property
    def files(self) -> Files:
        return self.context.files

    @property
    def routes(self) -> tuple[Route, ...]:
        return tuple(chain.from_iterable(self.routes_by_file.values()))

    @property
    def mentions(self) -> tuple[Mention, ...]:
        mentions = [mention for sub_project in self.sub_projects.values() for mention in sub_project.mentions]
        return tuple(sorted(mentions, key=lambda mention: self.position(mention.path)))

    def position(self, path: str) -> int:
        """Return the place of a route's or a mention's file in the project's order."""
        return self.lookups.positions[path]

    def route(self, key: str) -> Route:
        path = min(self.lookups.route_keys.keys_with(key), key=self.position)
        return next(route for route in self.routes_by_file[path] if route.key == key)

    def routes_in(self, path: str) -> tuple[Route, ...]:
        """Return the routes that start in a file."""
        return self.routes_by_file.get(path, ())

    def routes_using(self, path: str) -> list[Route]:
        """Return the routes that have a file among their `paths`."""
        sub_projects = [self.sub_projects[folder] for folder in self.lookups.inputs.keys_with(path)]
        routes = [route for sub_project in sub_projects for route in sub_project.routes if path in route.paths]
        return sorted(routes, key=lambda route: self.position(route.path))

    def routes_affected_by(self, paths: Iterable[str]) -> list[Route]:
        """Return the routes that `reloaded` reads again: all those of each file that has one which uses `paths`."""
        route_files = {route.path for path in paths for route in self.routes_using(path)}
        return [route for path in sorted(route_files, key=self.position) for route in self.routes_by_file[path]]

    def documents_for_add_ons(self, folder: str) -> list[Route]:
        """Return a blank route for each README, script and notebook of a sub-project that sees to some add-on."""
        files = (self.lookups.route_files[path] for path in self.lookups.paths_by_folder[folder])
        return [file.blank for file in files if file.supplied and file.blank.role == "command"]

    def changed_since(self, earlier: "Project") -> list[str]:
        """Return the folders whose sub-project is new, or is another object than in `earlier`."""
        # Without a loop in Python, because this runs on each keystroke.
        earlier_sub_projects = map(earlier.sub_projects.get, self.sub_projects)
        return list(compress(self.sub_projects, map(is_not, self.sub_projects.values(), earlier_sub_projects)))

    def updated(self, files: Files, changed: Collection[str]) -> "Project":
        """Return what `load_project` would, after a change to the content of the `changed` files alone."""
        lookups = self.lookups
        # The folders above a file's own may hold thousands of sub-projects. Any other is listed again.
        above = {folder for path in changed for folder in ancestors(parent(path))}
        listings = {folder: lookups.listings[folder] for folder in above if folder in lookups.listings}
        project = self._replace(context=self.context._replace(files=files), lookups=lookups._replace(listings=listings))

        folders = {folder for path in changed for folder in lookups.inputs.keys_with(path)}
        route_files = [lookups.route_files[path] for folder in folders for path in lookups.paths_by_folder[folder]]
        stale = [file for file in route_files if not file.inputs.isdisjoint(changed)]
        blanks = [file.blank._replace(kind=file_kind(file.path, files)) for file in stale]
        project, also_affected = _with_files_read(project, blanks, earlier=self)
        return _with_sub_projects(project, folders | also_affected, earlier=self)

    def reloaded(self, files: Files, changed: Iterable[str]) -> "Project":
        """Return the same routes in the same order, read from `files`, for comparing them before and after a fix.

        A route that the change has destroyed is left with nothing to install.
        """
        context, lookups = self.context._replace(files=files), self.lookups
        routes_by_file = {}
        inputs: dict[str, frozenset[str]] = {}
        for path in {route.path for route in self.routes_affected_by(changed)}:
            file = read_route_file(lookups.route_files[path].blank, context, lookups.listings)
            fresh = {route.key: route for route in file.routes}
            routes_by_file[path] = tuple(
                fresh.get(route.key, file.blank._replace(root=route.root))._replace(
                    supplied_elsewhere=route.supplied_elsewhere, built_by=route.built_by
                )
                for route in self.routes_by_file[path]
            )
            folder = file.blank.project
            inputs[folder] = inputs.get(folder, lookups.inputs.values_of(folder)) | file.inputs

        all_routes = _overlaid(self.routes_by_file, routes_by_file)
        sub_projects = {}
        for folder in inputs:
            routes = tuple(route for path in lookups.paths_by_folder[folder] for route in all_routes[path])
            sub_projects[folder] = self.sub_projects[folder]._replace(routes=routes)
        lookups = lookups._replace(inputs=lookups.inputs.updated(inputs))
        return Project(context, self.settings, _overlaid(self.sub_projects, sub_projects), all_routes, lookups)


def _overlaid(base: Mapping[str, _T], changed: dict[str, _T]) -> Mapping[str, _T]:
    """Return `base` with some values replaced. It is not copied, as each fix tries many drafts."""
    return ChainMap(changed, cast("dict[str, _T]", base))


def load_project(
    context: ReaderContext,
    settings: Settings,
    found: Iterable[str],
    named: Collection[str] = (),
    *,
    earlier: Project | None = None,
    checked_elsewhere: frozenset[str] = frozenset(),
) -> Project:
    """Read the files that were `found`, scripts and notebooks among them, and those that the user `named`.

    The routes and sub-projects of `earlier` that have not changed stay the same objects.
    """
    blanks = _blank_routes(found, set(named), context)
    paths_by_folder = defaultdict(list)
    for blank in blanks:
        paths_by_folder[blank.project].append(blank.path)
    positions = {blank.path: position for position, blank in enumerate(blanks)}
    includes = Includes(checked_elsewhere=checked_elsewhere)
    empty = Project(
        context=context,
        settings=settings,
        sub_projects={folder: SubProject(folder, (), ()) for folder in paths_by_folder},
        routes_by_file=dict.fromkeys(positions, ()),
        lookups=Lookups(positions, dict(paths_by_folder), route_files={}, listings={}, includes=includes),
    )
    if earlier is None:
        earlier = empty
    project, _ = _with_files_read(empty, blanks, earlier)
    return _with_sub_projects(project, paths_by_folder, earlier)


def _blank_routes(found: Iterable[str], named: set[str], context: ReaderContext) -> list[Route]:
    """Return a blank route for each file in which routes may start, in the project's order."""
    paths = named | {path for path in found if not _is_only_included(path)}
    blanks = [
        blank_route(path, file_kind(path, context.files), project_folder(path), requested_by_user=path in named)
        for path in paths
    ]
    folders = {blank.project for blank in blanks if blank.role == "manifest"}
    blanks = [_in_nearest_project(blank, folders, context.folder) for blank in blanks]
    blanks.sort(key=lambda blank: (blank.role != "manifest", blank.path.count("/"), len(blank.path), blank.path))
    return blanks


def _is_only_included(path: str) -> bool:
    return is_constraints_file(path) and kind_of(path) == "requirements"


def _in_nearest_project(blank: Route, folders: set[str], workspace: str) -> Route:
    """Put a document or a script in the nearest sub-project above it."""
    if blank.role in ("manifest", "image"):
        return blank
    for folder in ancestors(blank.path):
        if folder in folders:
            return blank._replace(project=folder)
    return blank._replace(project=workspace if is_within(blank.path, workspace) else parent(blank.path))


def _with_files_read(project: Project, blanks: Iterable[Route], earlier: Project) -> tuple[Project, set[str]]:
    """Read route files into the look-ups. Also return the sub-projects whose redundant routes this may change."""
    lookups = project.lookups
    files = {}
    for blank in blanks:
        file = read_route_file(blank, project.context, lookups.listings)
        files[blank.path] = file.reusing(earlier.lookups.route_files.get(blank.path))
    route_files = {**lookups.route_files, **files}
    includes, toggled = lookups.includes.updated(files, project.context.matrix)

    affected: set[str] = set()
    for path in toggled:
        if path in route_files:
            affected.add(route_files[path].blank.project)
        if includes.is_installed(path) != lookups.includes.is_installed(path):
            affected |= lookups.inputs.keys_with(path)
    return project._replace(lookups=lookups._replace(route_files=route_files, includes=includes)), affected


def _with_sub_projects(project: Project, folders: Iterable[str], earlier: Project) -> Project:
    """Work out the routes and mentions of the sub-projects in `folders` from their route files."""
    lookups = project.lookups
    sub_projects, inputs = {}, {}
    routes_by_file: dict[str, tuple[Route, ...]] = {}
    for folder in folders:
        files = [lookups.route_files[path] for path in lookups.paths_by_folder[folder]]
        kept = without_redundant(files, lookups.includes, project.context.matrix)
        recorder = RecordingFiles(project.files, lookups.listings)
        mentions = find_mentions([file.blank for file in files], kept, project.context._replace(files=recorder))
        sub_project = SubProject(folder, tuple(chain.from_iterable(kept.values())), tuple(mentions))
        sub_projects[folder] = _reused(sub_project, earlier.sub_projects.get(folder))
        inputs[folder] = frozenset(recorder.documents).union(*(file.inputs for file in files))
        routes_by_file.update(kept)

    keys = {path: frozenset(route.key for route in routes) for path, routes in routes_by_file.items()}
    return project._replace(
        sub_projects={**project.sub_projects, **sub_projects},
        routes_by_file={**project.routes_by_file, **routes_by_file},
        lookups=lookups._replace(inputs=lookups.inputs.updated(inputs), route_keys=lookups.route_keys.updated(keys)),
    )


def _reused(sub_project: SubProject, earlier: SubProject | None) -> SubProject:
    """Return `earlier` if it has the very same routes, and equal mentions."""
    if earlier is None or earlier != sub_project or any(map(is_not, earlier.routes, sub_project.routes)):
        return sub_project
    return earlier
