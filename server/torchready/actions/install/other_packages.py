"""The part of a plan that brings the project's other requirements."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from torchready.actions.install.imports import imports_from_subfolder
from torchready.actions.install.project_rules import ProjectRules, project_rules
from torchready.actions.transaction.inspection import required_by_extra
from torchready.actions.transaction.install_request import InstallRequest
from torchready.checker.other_requirements import (
    is_present,
    missing_by_conda,
    not_for_this_machine,
    other_lines,
    routes_to_install,
    to_install_by_hand,
)
from torchready.checker.route import RouteResult
from torchready.formats.requirement import parse_marker
from torchready.formats.requirements_txt import nameless_lines
from torchready.model.environment import Environment
from torchready.model.paths import joined, parent, relative, suffix_of
from torchready.model.requirement import InstallerOption, RequirementLine
from torchready.model.text import Span
from torchready.model.urls import host_and_path, redacted
from torchready.project.route import LocalProject, Route
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.rules.messages import listed
from torchready.session.listed_packages import excluded_version
from torchready.session.session import Session
from torchready.system.dist_info import direct_url, linked_sources
from torchready.system.fs import names_in, resolved

_EDITABLE = re.compile(r"(?<!\S)(?:-e|--editable)")
_REPOSITORY = re.compile(r"(?:git|hg|svn|bzr)\+")


class WantedPackage(NamedTuple):
    """One of the project's other requirements, to be installed."""

    name: str
    """The package's name, or for a folder or an archive the words that stand for it."""
    text: str
    """Its line for the installer, which may hold a password."""
    route: Route
    is_location: bool = False
    """It is built from a folder, an archive or a repository."""
    replaces: str | None = None
    """The installed version, which the project does not admit."""

    def __str__(self) -> str:
        return self.name if self.text.startswith(("-e file:", "file:")) else redacted(self.text)


class OtherPackages(NamedTuple):
    """What a plan does about the requirements beside torch and its companions."""

    wanted: tuple[WantedPackage, ...] = ()
    left_out: Mapping[str, str] = {}
    """By name, why a requirement is not installed, and what to do."""
    requests: tuple[InstallRequest, ...] = ()
    """For each route, its packages and their sources. What holds torch is added once torch is there."""

    @property
    def names(self) -> list[str]:
        return [package.name for package in self.wanted]

    @property
    def requirements(self) -> list[str]:
        return [str(package) for package in self.wanted]


def find_others(
    session: Session, chosen: RouteResult | None, context: CheckContext, coming: Collection[str], *, is_synced: bool
) -> OtherPackages:
    """Find what the context's environment lacks. `coming` are the packages that the rest of the plan sees to."""
    own_routes, environment = session.report.own_routes, context.environment
    by_conda = next((result for result in own_routes if result.route.profile.uses_conda), None)
    if chosen is None and by_conda and environment and environment.kind == "conda":
        return OtherPackages(left_out=_left_to_conda(by_conda, environment))
    wanted: dict[str, WantedPackage] = {}
    left_out: dict[str, str] = {}
    requests = []
    results = routes_to_install(session.report, chosen, session.folder)
    for result in results[:1] if is_synced else results:
        rules = project_rules(result, context, session)
        finder = _Finder(result, rules, session)
        obstacles = {} if is_synced else finder.obstacles()
        for package in finder.packages():
            if package.name in obstacles:
                left_out[package.name] = obstacles[package.name]
            elif package.name not in coming:
                wanted.setdefault(package.name, package)
        for file in result.route.unreadable_files:
            left_out[file.name] = f"What {file.name} lists is not installed, as {file.reason}."
        if not is_synced and (own := [package for package in wanted.values() if package.route is result.route]):
            requests.append(with_packages(rules.empty_request(same_torch=rules.route_fits), own))
    return OtherPackages(tuple(wanted.values()), left_out, tuple(requests))


def with_packages(request: InstallRequest, wanted: Sequence[WantedPackage]) -> InstallRequest:
    return request._replace(
        requirements=tuple(package.text for package in wanted if not package.is_location),
        locations=tuple(package.text for package in wanted if package.is_location),
    )


def _left_to_conda(result: RouteResult, environment: Environment) -> dict[str, str]:
    missing, tool = missing_by_conda(result, environment), result.route.tool
    note = f"The environment lacks {listed(missing.names)}, which it is for {tool} to install. {missing.advice}"
    return {missing.names[0]: note} if missing.names else {}


def has_own_source(package: WantedPackage) -> bool:
    """Tell whether only the project's own tool can fetch a package. An index may have a stranger's of that name."""
    route = package.route
    if any(line.name == package.name and line.url and line.syntax in ("table", "fixed") for line in route.lines):
        return True
    # Of uv's sources, only an index has a name.
    bound = (option for option in route.options if option.kind == "bound-index" and option.package == package.name)
    return route.root.uv_interface == "project" and any(not option.name for option in bound)


class _Finder:
    """Compares one route's other requirements with an environment."""

    def __init__(self, result: RouteResult, rules: ProjectRules, session: Session) -> None:
        self._result = result
        self._route = result.route
        self._rules = rules
        self._session = session
        self._environment = rules.context.environment
        self._matrix = rules.context.matrix

    def packages(self) -> Iterator[WantedPackage]:
        lines: dict[str, RequirementLine] = {}
        for line in other_lines(self._result):
            if line.url or line.name not in lines:
                lines[line.name] = line
        yield from filter(None, map(self._for_line, lines.values()))
        yield from self._archives()
        yield from filter(None, map(self._for_project, self._local_projects()))

    def obstacles(self) -> dict[str, str]:
        """Return, by name, why a package is not installed."""
        obstacles = to_install_by_hand(self._result) | not_for_this_machine(self._result.install)
        for build in self._route.local_builds:
            folder = relative(build.folder, self._session.folder) or "."
            command = (
                f"{self._route.profile.pip_command} install --no-build-isolation -e {self._argument(build.folder)}"
            )
            obstacles[self._name_of_folder(build.folder)] = (
                f"The project in {folder} is built with torch, which can take long, so it is left to you. "
                f"With the environment active, run `{command}`."
            )
        return obstacles

    def _argument(self, folder: str) -> str:
        argument = self._session.argument_for(folder) if folder != self._session.folder else "."
        return argument if "/" in argument or argument.startswith(".") else f"./{argument}"

    def _for_line(self, line: RequirementLine) -> WantedPackage | None:
        name, requirement = line.name, merged_requirement(line.name, self._rules.lines)
        text = self._rules.as_written(requirement)
        if self._environment and is_present(name, self._environment, self._matrix):
            version = excluded_version(requirement, self._environment, self._matrix)
            is_wanted = version or self._lacks_extra(requirement)
            return WantedPackage(name, text, self._route, replaces=version) if is_wanted else None
        address = text.partition(" @ ")[2]
        is_editable = bool(address) and self._is_editable(line.entry_span)
        if not is_editable and not _REPOSITORY.match(address):
            return WantedPackage(name, text, self._route)
        if self._is_installed_from(address):
            return None
        if is_editable or line.name_span == line.span:
            text = f"-e {address}" if is_editable and "egg=" in address else address
        return WantedPackage(name, text, self._route, is_location=True)

    def _lacks_extra(self, requirement: MergedRequirement) -> bool:
        """Tell whether a package is there without what the project's extra adds, as for `datasets[audio]`."""
        environment, package = self._environment, self._rules.installed.get(requirement.name)
        if environment is None or package is None or requirement.url:
            return False
        needs = (need for extra in requirement.extras for need in required_by_extra(environment, package, extra))
        return any(not is_present(need.name, environment, self._matrix) for need in needs)

    def _archives(self) -> Iterator[WantedPackage]:
        paths = [manifest.path for manifest in self._route.manifests if suffix_of(manifest.path) in ("txt", "in")]
        for path in dict.fromkeys(paths):
            for text in nameless_lines(self._session.document(path)):
                written, _, marker = text.partition("; ")
                if marker and not self._result.install.target.applies(parse_marker(marker)):
                    continue
                location = written.split()[0]
                address = location if "://" in location else Path(joined(parent(path), location)).as_uri()
                if not self._is_installed_from(address):
                    yield WantedPackage(redacted(location), address, self._route, is_location=True)

    def _local_projects(self) -> list[LocalProject]:
        """Return the folders that the route names, and its own if scripts cannot import that from where they lie."""
        route = self._route
        projects = [project for project in route.local_projects if not project.option.origin]
        folder, own = parent(route.path), route.root.own_build
        is_built = own is not None and any(line.published for line in route.root.lines)
        if own and is_built and ("src" in names_in(folder) or self._is_imported_from_subfolder(folder, own.name)):
            projects.append(LocalProject(folder, own.name, InstallerOption("project", ".")))
        return projects

    def _is_imported_from_subfolder(self, folder: str, name: str) -> bool:
        # Without a setup.py, a build may fail to tell the package from the folders beside it.
        return self._route.path == f"{folder}/setup.py" and imports_from_subfolder(self._session, folder, name)

    def _for_project(self, project: LocalProject) -> WantedPackage | None:
        address = Path(project.folder).as_uri()
        if project.name in self._rules.installed or self._is_installed_from(address) or self._is_linked(project.folder):
            return None
        option = project.option
        is_editable = option.span is None or self._is_editable(option.entry_span or option.span)
        # The lines of its extras are among the route's, if its files could be read.
        extras = "" if project.name else "".join(option.value.partition("[")[1:]).replace(" ", "")
        text = f"{'-e ' if is_editable else ''}{address}{extras}"
        return WantedPackage(self._name_of_folder(project.folder), text, self._route, is_location=True)

    def _name_of_folder(self, folder: str) -> str:
        return "the project itself" if folder == self._session.folder else f"./{relative(folder, self._session.folder)}"

    def _is_editable(self, span: Span) -> bool:
        return _EDITABLE.search(self._session.document(span.path).text[span.start : span.end]) is not None

    def _is_installed_from(self, address: str) -> bool:
        origins = (direct_url(package.path) for package in self._rules.installed.values())
        return any(origin and _place(origin) == _place(address) for origin in origins)

    def _is_linked(self, folder: str) -> bool:
        links = (package.path for package in self._rules.installed.values() if package.path.endswith(".egg-link"))
        return any(
            resolved(linked_sources(link) or link) in (resolved(folder), resolved(f"{folder}/src")) for link in links
        )


def _place(address: str) -> tuple[str, str]:
    """Return an address's host and path, without a repository's revision."""
    host, path = host_and_path(_REPOSITORY.sub("", address))
    return host.removeprefix("localhost"), re.sub(r"[@#?].*", "", path).rstrip("/").removesuffix(".git")
