"""Following one install through the files and projects that it includes."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from torchready.formats.errors import FormatError
from torchready.formats.file_names import PASTED
from torchready.formats.registry import Kind
from torchready.installers import PROFILES
from torchready.model.building import NO_SETTINGS, LocalBuild
from torchready.model.paths import is_within, name_of, parent
from torchready.model.requirement import InstallerOption, Manifest, RequirementLine, UvConfiguration
from torchready.model.text import Document, Span
from torchready.model.urls import host_and_path, redacted
from torchready.project.encoding_problems import find_encoding_problems
from torchready.project.files import Unreadable, is_listed, try_read
from torchready.project.libraries import is_published
from torchready.project.local_builds import local_build
from torchready.project.locating import Locator
from torchready.project.locks import lock_path, locked_in
from torchready.project.reading import ReaderContext, manifests_of, pyproject_folder
from torchready.project.route import LocalProject, Route, UnreadableFile

if TYPE_CHECKING:
    from torchready.formats.uv_configuration import UvSettings

_DEEPEST_INCLUDE = 50
_NOT_YET_NAMED = r"[$`%!{<]"
"""The sign of a variable, of a command's output or of a placeholder among extras."""
_SETUP_FILES: tuple[Kind, ...] = ("setup.cfg", "setup.py")


def with_includes(route: Route, context: ReaderContext) -> Route:
    """Complete a route that has only its root: add what that includes, its installer's settings and its lock."""
    root = _with_installer(route, context)
    collector = _Collector(root, route.kind, context)
    if PROFILES[root.installer].reads_pip_configuration and not root.uv_interface and route.role != "image":
        for option in context.configured:
            collector.add_option(option, (root.path,))
    collector.add_manifest(route.root, (), is_requirements_file=route.kind == "requirements")
    from_machine = collector.add_uv_settings(route) if root.uv_interface else []
    if root.own_build and route.role == "manifest":
        collector.add_own_build()

    lock = lock_path(collector.locked_manifest, context)
    route = route._replace(
        root=collector.root,
        manifests=(route.root, *(manifest for manifest in collector.manifests if manifest is not route.root)),
        lines=tuple(collector.lines),
        options=_with_defaults_marked(collector.options, [*context.configured, *from_machine]),
        folders=collector.folders,
        unreadable_files=tuple(collector.unreadable_files),
        locked=locked_in(lock, collector.locked_manifest, context),
        lock_path=lock,
        building=collector.building,
        local_builds=tuple(collector.local_builds),
        local_projects=tuple(collector.local_projects),
    )
    kinds = {**collector.kinds, route.path: route.kind}
    return route._replace(encoding_problems=tuple(find_encoding_problems(route, kinds, context.files)))


def _with_installer(route: Route, context: ReaderContext) -> Manifest:
    """Take a file that pip could install to be installed by `uv pip`, where the project or its venv shows that."""
    root = route.root
    if route.kind in _SETUP_FILES and context.uses_uv:
        return root._replace(uv_interface="pip")
    if route.kind != "requirements":
        return root
    by_uv = root._replace(installer="uv", uv_interface="pip")
    if context.uses_uv or root.generator == "uv":
        return by_uv
    uv_files = Locator(root, route.kind, context).uv_files(root)
    if uv_files and _uv_settings(by_uv, UvConfiguration(), uv_files).is_for_uv_pip:
        return by_uv
    return root


def _uv_settings(
    manifest: Manifest, machine: UvConfiguration, project: Sequence[Document], script: Document | None = None
) -> "UvSettings":
    from torchready.formats.uv_configuration import UvSettings

    return UvSettings(manifest, machine, project, script)


def _with_defaults_marked(
    options: Sequence[InstallerOption], from_machine: Sequence[InstallerOption]
) -> tuple[InstallerOption, ...]:
    """Mark the options that name this machine's own default index, whoever wrote them."""
    defaults = {_address(option) for option in from_machine if option.kind == "index-url" and "://" in option.value}
    return tuple(
        option._replace(is_machine_default=True) if _address(option) in defaults else option for option in options
    )


def _address(option: InstallerOption) -> tuple[str, str]:
    host, path = host_and_path(option.value)
    return host, path.rstrip("/")


def _in_order(manifest: Manifest, lines: Sequence[RequirementLine]) -> list[RequirementLine | InstallerOption]:
    """Put options and lines in the order in which they take effect: as written in a list, else the options first."""
    entries: list[RequirementLine | InstallerOption] = [*manifest.options, *lines]
    if all(option.syntax in ("lines", "yaml") or option.kind == "project" for option in manifest.options):
        entries.sort(key=lambda entry: entry.entry_span.start if entry.entry_span else 0)
    return entries


class _Collector:
    """Gathers the parts of one route. `includers` are the files that lead to a part, the root first."""

    def __init__(self, root: Manifest, kind: Kind, context: ReaderContext) -> None:
        self.root = root
        self.locked_manifest = root
        """The manifest whose lock holds: the root, or the project that a `uv sync` in it installs."""
        self.manifests: list[Manifest] = []
        self.lines: list[RequirementLine] = []
        self.options: list[InstallerOption] = []
        self.folders: dict[InstallerOption, Sequence[str]] = {}
        self.unreadable_files: list[UnreadableFile] = []
        self.building = NO_SETTINGS
        self.local_builds: list[LocalBuild] = []
        self.local_projects: list[LocalProject] = []
        self.kinds: dict[str, Kind] = {}
        """How each included file was read."""
        self._context = context
        self._locator = Locator(root, kind, context)
        self._is_pasted = name_of(root.path) == PASTED
        """Such a text may well be meant for another folder."""
        self._included: set[tuple[str, bool]] = set()
        """Each included path, and whether that was as constraints."""

    def add_manifest(
        self,
        manifest: Manifest,
        includers: tuple[str, ...],
        *,
        as_constraints: bool = False,
        is_requirements_file: bool = False,
    ) -> None:
        self.manifests.append(manifest)
        self.building = self.building.joined(manifest.building)
        lines = manifest.lines
        if is_requirements_file and is_published(manifest, self._context.files):
            lines = tuple(line._replace(published=True) for line in lines)
        for entry in _in_order(manifest, lines):
            if isinstance(entry, RequirementLine):
                self.lines.append(entry._replace(constraint=True) if as_constraints else entry)
            else:
                self.add_option(entry, (*includers, manifest.path))
        if manifest.uv_interface == "project":
            bound = {option.package for option in manifest.options if option.kind == "bound-index"}
            for line in lines:
                if line.extras and line.name in bound:
                    self._add_torch_of_dependency(line, manifest.path)

    def _add_torch_of_dependency(self, line: RequirementLine, path: str) -> None:
        """Add the torch that a local dependency chooses by its extra and its own sources, as with `core[xpu]`."""
        from torchready.formats.pyproject import parse_local_project
        from torchready.formats.uv_settings import local_folders

        context, family = self._context, self._context.matrix.family
        for location in local_folders(context.files.read(path), line.name):
            other = f"{self._locator.joined(parent(path), location).rstrip('/')}/pyproject.toml"
            document = try_read(context.files, other) if is_within(other, context.folder) else None
            if document is None:
                continue
            with suppress(FormatError):
                folder = pyproject_folder(other, context)
                manifest = parse_local_project(document, folder, "uv", sorted(line.extras), with_groups=False)
                if not any(option.package == "torch" for option in manifest.options):
                    continue
                # Torch's triton has a source too.
                names = {*family, *(option.package for option in manifest.options if "triton" in option.package)}
                asked = (one for one in manifest.lines if one.name in names and not one.constraint)
                self.manifests.append(manifest._replace(is_dependency=True))
                self.kinds[other] = "pyproject"
                self.lines += [one._replace(marker=one.marker or line.marker) for one in asked]
                self.options += [option for option in manifest.options if option.package in names]
                return

    def add_option(self, option: InstallerOption, includers: tuple[str, ...]) -> None:
        if option.kind == "project":
            self._add_project(option, includers)
        elif option.kind in ("requirement", "constraint", "override"):
            self._add_included_file(option, includers)
        elif option.kind == "build-setting":
            from torchready.formats.build_settings import from_pip_variables

            self.building = self.building.joined(from_pip_variables({option.setting: option.value}))
        else:
            self.options.append(option)
            self._list_local_folder(option, includers)

    def add_own_build(self) -> None:
        """Note how the root's own project is built, which its pyproject.toml and its setup.py say together."""
        folder, manifests = parent(self.root.path), [self.root]
        other = "pyproject.toml" if name_of(self.root.path) == "setup.py" else "setup.py"
        if is_listed(self._context.files, folder, other):
            with suppress(Unreadable):
                kind: Kind = "setup.py" if other == "setup.py" else "pyproject"
                manifests += manifests_of(f"{folder}/{other}", kind, self._context)[:1]
        self._add_local_build(folder, manifests, None)

    def _add_local_build(self, folder: str, manifests: Sequence[Manifest], span: Span | None) -> None:
        if build := local_build(folder, manifests, span):
            self.local_builds.append(build)

    def add_uv_settings(self, route: Route) -> list[InstallerOption]:
        """Apply uv's settings, and return the options among them that come from this machine."""
        script = self._context.files.read(route.path) if route.kind == "inline-script" else None
        machine = UvConfiguration() if route.role == "image" else self._context.uv
        settings = _uv_settings(self.root, machine, self._locator.uv_files(self.locked_manifest), script)
        options = settings.options()
        for option, path in options:
            self.add_option(option, (path or self.root.path,))
        if constraints := [line for line in settings.constraints_and_overrides if line not in self.lines]:
            self.add_manifest(Manifest(constraints[0].span.path, tuple(constraints)), ())
        self.options = settings.in_order(self.options)
        self.root = settings.applied_to(self.root)
        self.building = self.building.joined(settings.building)
        return [option for option, _ in options if option.span is None]

    def _list_local_folder(self, option: InstallerOption, includers: tuple[str, ...]) -> None:
        host, location = host_and_path(option.value)
        if host or not option.value or option.kind not in ("find-links", "extra-index-url", "index-url"):
            return
        folder = self._locator.joined(parent(includers[-1]), location)
        names = self._context.files.names_in(folder)
        if option.kind != "find-links":
            # A local index has a folder for each package, so its names say whether torch can be there.
            self.folders[option] = names or ()
        elif names is not None and not folder.endswith((".html", ".htm")):
            self.folders[option] = names

    def _add_included_file(self, option: InstallerOption, includers: tuple[str, ...]) -> None:
        host, location = host_and_path(option.value)
        if host:
            self._add_unreadable(option.span, redacted(option.value), "it is not on this disk", harmless=True)
            return
        path = self._locator.file(location, includers)
        if path is None:
            if self._locator.may_be_cloned:
                reason = "it seems to come from a repository that the image clones"
                self._add_unreadable(option.span, name_of(location), reason, harmless=True)
            return
        try:
            manifest = self._read_included(path, option, includers)
        except Unreadable as error:
            self._add_unreadable(option.span, name_of(path), str(error), harmless=self._is_pasted)
            return

        as_constraints = option.kind != "requirement"
        if (path, as_constraints) in self._included:
            return
        self._included.add((path, as_constraints))
        self.kinds[path] = "requirements"
        first_new = len(self.lines)
        self.add_manifest(manifest, includers, as_constraints=as_constraints, is_requirements_file=True)
        if option.kind == "override":
            self.lines[first_new:] = [line._replace(override=True) for line in self.lines[first_new:]]

    def _read_included(self, path: str, option: InstallerOption, includers: tuple[str, ...]) -> Manifest:
        # An option without a span is the user's configuration, which may well name the file that is being read.
        if option.span and path in includers:
            raise Unreadable("it includes itself")
        if len(includers) > _DEEPEST_INCLUDE:
            raise Unreadable(f"includes are nested more than {_DEEPEST_INCLUDE} deep")
        return manifests_of(path, "requirements", self._context)[0]

    def _add_unreadable(self, span: Span | None, name: str, reason: str, *, harmless: bool = False) -> None:
        """Note a file that cannot be read, unless only the user's configuration names it."""
        if span:
            self.unreadable_files.append(UnreadableFile(span, name, reason, harmless=harmless))

    def _add_project(self, option: InstallerOption, includers: tuple[str, ...]) -> None:
        """Add a local project such as `.[gpu]`. The option has an origin if the project's own tool installs it."""
        location, _, extras = option.value.removesuffix("]").partition("[")
        chosen = [name.strip() for name in extras.split(",") if name.strip()]
        if re.search(_NOT_YET_NAMED, extras):
            self.root = self.root._replace(has_unknown_extra=True)
            chosen = [name for name in chosen if re.fullmatch(r"\w[\w.-]*", name)]
        folders = self._locator.project_folders(location, includers)
        for folder in folders:
            if manifests := self._project_manifests(folder, chosen, by_own_tool=bool(option.origin)):
                for manifest in manifests:
                    self.add_manifest(manifest, includers)
                self._add_dependency_files(f"{folder}/pyproject.toml", chosen, includers)
                self._add_local_build(folder, manifests, option.span)
                names = (manifest.own_build.name for manifest in manifests if manifest.own_build)
                self.local_projects.append(LocalProject(folder, next(filter(None, names), ""), option))
                return
        self.local_projects += [LocalProject(folder, "", option) for folder in folders[:1]]
        if self._is_pasted:
            span = option.span or Span(self.root.path, self.root.offset, self.root.offset + 1)
            self._add_unreadable(span, f"The project in {location}", "there is none", harmless=True)

    def _add_dependency_files(self, pyproject: str, extras: Sequence[str], includers: tuple[str, ...]) -> None:
        """Add the requirement files from which a project's build takes its dependencies."""
        document = try_read(self._context.files, pyproject) if pyproject in self.kinds else None
        if document is None or "dynamic" not in document.text:
            return
        from torchready.formats.dynamic_dependencies import dependency_files

        # A build hands on a file's requirements, and none of its options.
        options = list(self.options)
        for option in dependency_files(document, extras):
            self._add_included_file(option, (*includers, pyproject))
        self.options = options

    def _project_manifests(self, folder: str, chosen: Sequence[str], *, by_own_tool: bool) -> list[Manifest]:
        """Read a project's files, up to the first that is broken."""
        context = self._context
        if not is_within(folder, context.folder):
            return []
        manifests = []
        with suppress(FormatError, Unreadable):
            has_pyproject = is_listed(context.files, folder, "pyproject.toml")
            if has_pyproject and (document := try_read(context.files, f"{folder}/pyproject.toml")):
                manifests.append(self._pyproject_manifest(document, chosen, by_own_tool=by_own_tool))
            for kind in _SETUP_FILES:
                if is_listed(context.files, folder, kind):
                    installs = manifests_of(f"{folder}/{kind}", kind, context)
                    manifests += [install for install in installs if not install.extra or install.extra[1] in chosen]
        return manifests

    def _pyproject_manifest(self, document: Document, chosen: Sequence[str], *, by_own_tool: bool) -> Manifest:
        """Read a project as `uv sync` does, or else as `pip install .` does, which knows neither groups nor locks."""
        from torchready.formats.pyproject import parse_local_project

        folder = pyproject_folder(document.path, self._context)
        installer = self.root.installer if by_own_tool or self.root.uv_interface else "pip"
        manifest = parse_local_project(document, folder, installer, chosen, with_groups=by_own_tool)
        self.kinds[document.path] = "pyproject"
        if by_own_tool:
            self.locked_manifest = manifest
            self.root = self.root._replace(strategy=manifest.strategy, locks=True, extra=manifest.extra)
        return manifest
