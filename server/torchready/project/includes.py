"""Following one install through the files and projects that it includes."""

from collections.abc import Sequence

from torchready.formats.registry import Kind
from torchready.model.paths import is_within, name_of, parent
from torchready.model.requirement import InstallerOption, Manifest, RequirementLine, UvConfiguration
from torchready.model.text import Span
from torchready.model.urls import host_and_path, redacted
from torchready.project.encoding_problems import objections_to
from torchready.project.files import Unreadable, try_read
from torchready.project.libraries import build_files, is_published
from torchready.project.locating import Locator
from torchready.project.locks import lock_path, locked_in
from torchready.project.reading import ReaderContext, manifests_of, neighbours, toml_of
from torchready.project.route import Route, UnreadableFile

DEEPEST_INCLUDE = 50
_SETUP_FILES: tuple[Kind, ...] = ("setup.cfg", "setup.py")


def expanded(route: Route, context: ReaderContext) -> Route:
    root = _with_installer(route, context)
    reader = _Reader(root, route.kind, context)
    uses_pip = root.installer == "pip" and root.uv_interface is None
    for option in context.configured if uses_pip and route.role != "image" else ():
        reader.apply(option, (root.path,), constraint=False)
    reader.take(route.root, (), constraint=False, is_file=route.kind == "requirements")
    configured = reader.take_uv_settings(route) if root.uv_interface else []
    lock = lock_path(reader.locking, context)
    route = route._replace(
        root=reader.root,
        manifests=(route.root, *(one for one in reader.manifests if one is not route.root)),
        lines=tuple(reader.lines),
        options=_with_defaults_marked(reader.options, [*context.configured, *configured]),
        folders=reader.folders,
        unreadable_files=tuple(reader.unreadable_files),
        locked=locked_in(lock, context),
        lock_path=lock,
    )
    return route._replace(
        encoding_problems=tuple(objections_to(route, {**reader.kinds, route.path: route.kind}, context.files))
    )


def _with_installer(route: Route, context: ReaderContext) -> Manifest:
    """A file that pip could install is taken to be installed by `uv pip` where the project or its venv shows that."""
    root = route.root
    if route.kind in _SETUP_FILES and context.uses_uv:
        return root._replace(uv_interface="pip")
    if route.kind != "requirements":
        return root
    by_uv = root._replace(installer="uv", uv_interface="pip")
    if context.uses_uv or root.generator == "uv":
        return by_uv
    if not (documents := Locator(root, route.kind, context).uv_files(root)):
        return root
    from torchready.formats.uv_configuration import UvSettings

    return by_uv if UvSettings(by_uv, UvConfiguration(), documents).is_for_uv_pip else root


def _with_defaults_marked(
    options: Sequence[InstallerOption], configured: Sequence[InstallerOption]
) -> tuple[InstallerOption, ...]:
    """A project that names this machine's own default index means the same place."""
    defaults = {_place(one) for one in configured if one.kind == "index-url" and "://" in one.value}
    return tuple(one._replace(is_machine_default=True) if _place(one) in defaults else one for one in options)


def _place(option: InstallerOption) -> tuple[str, str]:
    host, path = host_and_path(option.value)
    return host, path.rstrip("/")


class _Reader:
    def __init__(self, root: Manifest, kind: Kind, context: ReaderContext) -> None:
        self.root = self.locking = root
        self._context = context
        self._locator = Locator(root, kind, context)
        self._seen: set[tuple[str, bool]] = set()
        self.manifests: list[Manifest] = []
        self.lines: list[RequirementLine] = []
        self.options: list[InstallerOption] = []
        self.folders: dict[InstallerOption, Sequence[str]] = {}
        self.unreadable_files: list[UnreadableFile] = []
        self.kinds: dict[str, Kind] = {}
        """How each included file was read."""

    def take(self, manifest: Manifest, includers: tuple[str, ...], *, constraint: bool, is_file: bool = False) -> None:
        """`is_file` is for a requirements file."""
        self.manifests.append(manifest)
        lines = manifest.lines
        if is_file and build_files(manifest.path, self._context):
            lines = (
                tuple(line._replace(published=True) for line in lines)
                if is_published(manifest, self._context)
                else lines
            )
        entries: list[RequirementLine | InstallerOption] = [*manifest.options, *lines]
        if all(option.syntax in ("lines", "yaml") or option.kind == "project" for option in manifest.options):
            entries.sort(key=lambda entry: entry.entry_span.start if entry.entry_span else 0)
        for entry in entries:
            if isinstance(entry, RequirementLine):
                self.lines.append(entry._replace(constraint=True) if constraint else entry)
            else:
                self.apply(entry, (*includers, manifest.path), constraint=constraint)

    def take_uv_settings(self, route: Route) -> list[InstallerOption]:
        """Returns the options that this machine adds."""
        from torchready.formats.inline_script import inline_toml
        from torchready.formats.uv_configuration import UvSettings

        script = inline_toml(self._context.files.read(route.path)) if route.kind == "inline-script" else None
        machine = UvConfiguration() if route.role == "image" else self._context.uv
        settings = UvSettings(self.root, machine, self._locator.uv_files(self.locking), script)
        added = list(settings.options())
        for option, path in added:
            self.apply(option, (path or self.root.path,), constraint=False)
        if steering := [line for line in settings.steering if line not in self.lines]:
            self.take(Manifest(steering[0].span.path, tuple(steering)), (), constraint=False)
        self.options = settings.in_order(self.options)
        self.root = settings.applied_to(self.root)
        return [option for option, _ in added if option.span is None]

    def apply(self, option: InstallerOption, includers: tuple[str, ...], *, constraint: bool) -> None:
        host, location = host_and_path(option.value)
        if option.kind == "project":
            self._include_project(option, includers)
        elif option.kind not in ("requirement", "constraint", "override"):
            self.options.append(option)
            if not host and option.value and option.kind in ("find-links", "extra-index-url", "index-url"):
                self._list(option, self._locator.joined(parent(includers[-1]), location))
        elif host and option.span:
            self.unreadable_files.append(
                UnreadableFile(option.span, redacted(option.value), "it is not on this disk", harmless=True)
            )
        elif not host and (path := self._locator.file(location, includers)):
            start = len(self.lines)
            self._include(path, option.span, includers, constraint=option.kind != "requirement")
            if option.kind == "override":
                self.lines[start:] = [line._replace(override=True) for line in self.lines[start:]]
        elif option.span and self._locator.may_be_cloned:
            reason = "it seems to come from a repository that the image clones"
            self.unreadable_files.append(UnreadableFile(option.span, name_of(location), reason, harmless=True))

    def _include(self, path: str, named_at: Span | None, includers: tuple[str, ...], *, constraint: bool) -> None:
        try:
            if named_at and path in includers:
                raise Unreadable("it includes itself")
            if len(includers) > DEEPEST_INCLUDE:
                raise Unreadable(f"includes are nested more than {DEEPEST_INCLUDE} deep")
            manifest = manifests_of(path, "requirements", self._context)[0]
        except Unreadable as error:
            self.unreadable_files += [UnreadableFile(named_at, name_of(path), str(error))] if named_at else []
            return
        if (path, constraint) not in self._seen:
            self._seen.add((path, constraint))
            self.kinds[path] = "requirements"
            self.take(manifest, includers, constraint=constraint, is_file=True)

    def _include_project(self, option: InstallerOption, includers: tuple[str, ...]) -> None:
        location, _, extras = option.value.removesuffix("]").partition("[")
        chosen = [name.strip() for name in extras.split(",") if name.strip()]
        for folder in self._locator.project_folders(location, includers):
            if found := self._project_manifests(folder, chosen, option.origin):
                for manifest in found:
                    self.take(manifest, includers, constraint=False)
                return

    def _project_manifests(self, folder: str, chosen: list[str], installer: str) -> list[Manifest]:
        """`installer` is empty for `pip install .`, which knows nothing of the project's own tool."""
        from torchready.formats.pyproject import ExtraOrGroup, install_of
        from torchready.model.errors import UserError

        context, found = self._context, []
        names = (context.files.names_in(folder) or ()) if is_within(folder, context.folder) else ()
        try:
            if "pyproject.toml" in names and (document := try_read(context.files, f"{folder}/pyproject.toml")):
                toml = toml_of(document)
                self.kinds[document.path] = "pyproject"
                groups = [*toml.names("dependency-groups"), *toml.names("tool", "poetry", "group")]
                choices: list[ExtraOrGroup] = [
                    ("group" if name in groups and installer else "extra", name) for name in chosen
                ]
                tool = self.root.installer if installer or self.root.installer == "uv" else "pip"
                own = install_of(toml, neighbours(document.path, context), tool, choices)
                found.append(own)
                if installer:
                    self.locking = own
                    self.root = self.root._replace(strategy=own.strategy, locks=True, extra=own.extra)
            for kind in (kind for kind in _SETUP_FILES if kind in names):
                described = manifests_of(f"{folder}/{kind}", kind, context)
                found += [one for one in described if one.extra is None or one.extra[1] in chosen]
        except (UserError, Unreadable):
            return found
        return found

    def _list(self, option: InstallerOption, folder: str) -> None:
        files = self._context.files
        if option.kind != "find-links":
            # A local index has a folder for each package, so its names say whether torch can be there.
            self.folders[option] = files.names_in(folder) or ()
        elif not folder.endswith((".html", ".htm")) and (names := files.names_in(folder)) is not None:
            self.folders[option] = names
