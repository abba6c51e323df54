"""Leaving out the routes that only repeat others: a README's `pip install -r`, or a file that others include."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.model.paths import name_of
from torchready.model.requirement import Installer
from torchready.model.toolchain import is_conda_cuda
from torchready.project.reverse_index import ReverseIndex
from torchready.project.route import Route, decisive_lines
from torchready.project.routes import RouteFile, adds_to_its_files, is_library_wheel


class Includes(NamedTuple):
    """Which files install which others, across the whole workspace. The keys of both indexes are route files."""

    installed: ReverseIndex = ReverseIndex()
    """The files that take part in a route, other than an image's or a plain command's."""
    included: ReverseIndex = ReverseIndex()
    """The other files that a manifest includes."""
    checked_elsewhere: frozenset[str] = frozenset()
    """The files of the sub-projects that have an environment of their own, and are checked apart."""

    def updated(self, files: Mapping[str, RouteFile], matrix: Matrix) -> tuple["Includes", set[str]]:
        """Return the indexes with `files` read again, and the paths whose routes may be judged differently."""
        installed = {path: _installed_paths(file, matrix) for path, file in files.items()}
        included = {path: _included_paths(file) for path, file in files.items()}
        includes = self._replace(installed=self.installed.updated(installed), included=self.included.updated(included))
        toggled = {*self.installed.toggled_by(installed), *self.included.toggled_by(included)}
        return includes, toggled

    def is_installed(self, path: str) -> bool:
        return path in self.checked_elsewhere or bool(self.installed.keys_with(path))


def without_redundant(files: Sequence[RouteFile], includes: Includes, matrix: Matrix) -> dict[str, tuple[Route, ...]]:
    """Return, for each file of one sub-project, the routes that are worth checking by themselves."""
    routes = [route for file in files for route in file.routes]
    plain = _plain_commands(routes, matrix)
    has_torch = any(decisive_lines(route, matrix) for route in routes if route.key not in plain)

    def is_kept(route: Route) -> bool:
        if route.key in plain and route.kind != "pasted":
            return _installs_more(route, includes, matrix, project_has_torch=has_torch)
        return route.requested_by_user or not _is_fragment(route, includes)

    supplied = frozenset[str]().union(*(file.supplied for file in files))
    builds = frozenset[tuple[str, Installer]]().union(*(file.builds for file in files))
    return {
        file.path: tuple(
            _with_builders(_with_supplied(route, supplied), builds) for route in file.routes if is_kept(route)
        )
        for file in files
    }


def _with_builders(route: Route, builds: frozenset[tuple[str, Installer]]) -> Route:
    """Tell the route of a project's own setup.py or pyproject.toml which installers the commands build it with."""
    own = [local.folder for local in route.local_builds if local.span is None]
    installers = frozenset(installer for folder, installer in builds if folder in own) if own else None
    return route._replace(built_by=installers) if installers else route


def _with_supplied(route: Route, supplied: frozenset[str]) -> Route:
    """Tell a route what the sub-project's commands see to: its files' packages, and NVIDIA's libraries and toolkit."""
    if not supplied:
        return route
    own = frozenset(filter(is_library_wheel, supplied - {line.name for line in route.lines}))
    own |= frozenset(filter(is_conda_cuda, supplied))
    is_manifest = route.role == "manifest"
    in_files = {line.name for line in route.lines if is_manifest or line.span.path != route.path}
    own |= supplied & {name for name in in_files if not is_library_wheel(name)}
    if is_manifest:
        own |= supplied & {local.folder for local in route.local_builds}
    return route._replace(supplied_elsewhere=own) if own else route


def _plain_commands(routes: Iterable[Route], matrix: Matrix) -> set[str]:
    """Return the keys of the commands that name neither torch nor an index, such as `pip install -r deps.txt`."""
    return {
        route.key
        for route in routes
        if route.role == "command" and route.lines and not adds_to_its_files(route, matrix)
    }


def _installed_paths(file: RouteFile, matrix: Matrix) -> frozenset[str]:
    plain = _plain_commands(file.routes, matrix)
    routes = [route for route in file.routes if route.role != "image" and route.key not in plain]
    return frozenset(path for route in routes for path in route.paths)


def _included_paths(file: RouteFile) -> frozenset[str]:
    includers = [route for route in file.routes if route.role == "manifest" and len(route.manifests) > 1]
    return frozenset(path for route in includers for path in route.paths if path != file.path)


def _installs_more(command: Route, includes: Includes, matrix: Matrix, *, project_has_torch: bool) -> bool:
    """Tell whether a plain command says more about torch than the other routes do.

    `pip install -r deps.txt` does if no other route reads that file, and `pip install timm` if none has torch.
    """
    lines = [
        line
        for line in decisive_lines(command, matrix)
        if not line.constraint and not includes.is_installed(line.span.path)
    ]
    if project_has_torch:
        return any(line.name in matrix.family for line in lines)
    return bool(lines)


def _is_fragment(route: Route, includes: Includes) -> bool:
    """Tell whether a file is only ever a part of others. requirements.txt and a file for some hardware never are."""
    if route.kind != "requirements" or route.intended_for.accelerator:
        return False
    if name_of(route.path).lower() == "requirements.txt":
        return False
    # Files that include each other are both kept.
    return not includes.included.keys_with(route.path) <= set(route.paths)
