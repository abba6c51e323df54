"""Following one install through the files and projects that it includes."""

from collections.abc import Sequence

from torchready.model.paths import is_within, name_of, parent
from torchready.model.requirement import Manifest, Option, Pin, UvConfiguration
from torchready.model.text import Span
from torchready.model.urls import host_and_path, redacted
from torchready.project.files import Unreadable, optional
from torchready.project.libraries import build_files, is_published
from torchready.project.locating import Locator
from torchready.project.locks import lock_path, locked_in
from torchready.project.names import Kind
from torchready.project.objections import objections_to
from torchready.project.reading import Shelf, manifests_of, neighbours, toml_of
from torchready.project.route import Refusal, Route

DEEPEST_INCLUDE = 50
_SETUP_FILES: tuple[Kind, ...] = ("setup.cfg", "setup.py")


def expanded(route: Route, shelf: Shelf) -> Route:
    root = _with_installer(route, shelf)
    reader = _Reader(root, route.kind, shelf)
    uses_pip = root.installer == "pip" and root.uv_interface is None
    for option in shelf.configured if uses_pip and route.role != "image" else ():
        reader.apply(option, (root.path,), constraint=False)
    reader.take(route.root, (), constraint=False, is_file=route.kind == "requirements")
    configured = reader.take_uv_settings(route) if root.uv_interface else []
    lock = lock_path(reader.locking, shelf)
    route = route._replace(
        root=reader.root,
        manifests=(route.root, *(one for one in reader.manifests if one is not route.root)),
        pins=tuple(reader.pins),
        options=_with_defaults_marked(reader.options, [*shelf.configured, *configured]),
        folders=reader.folders,
        refusals=tuple(reader.refusals),
        locked=locked_in(lock, shelf),
        consulted=(*reader.consulted, *filter(None, [lock])),
    )
    return route._replace(objections=tuple(objections_to(route, {**reader.kinds, route.path: route.kind}, shelf.files)))


def _with_installer(route: Route, shelf: Shelf) -> Manifest:
    """A file that pip could install is taken to be installed by `uv pip` where the project or its venv shows that."""
    root = route.root
    if route.kind in _SETUP_FILES and shelf.uses_uv:
        return root._replace(uv_interface="pip")
    if route.kind != "requirements":
        return root
    by_uv = root._replace(installer="uv", uv_interface="pip")
    if shelf.uses_uv or root.generator == "uv":
        return by_uv
    if not (documents := Locator(root, route.kind, shelf).uv_files(root)):
        return root
    from torchready.project.uv import UvSettings

    return by_uv if UvSettings(by_uv, UvConfiguration(), documents).is_for_uv_pip else root


def _with_defaults_marked(options: Sequence[Option], configured: Sequence[Option]) -> tuple[Option, ...]:
    """A project that names this machine's own default index means the same place."""
    defaults = {_place(one) for one in configured if one.kind == "index-url" and "://" in one.value}
    return tuple(one._replace(is_machine_default=True) if _place(one) in defaults else one for one in options)


def _place(option: Option) -> tuple[str, str]:
    host, path = host_and_path(option.value)
    return host, path.rstrip("/")


class _Reader:
    def __init__(self, root: Manifest, kind: Kind, shelf: Shelf) -> None:
        self.root = self.locking = root
        self._shelf = shelf
        self._locator = Locator(root, kind, shelf)
        self._seen: set[tuple[str, bool]] = set()
        self.manifests: list[Manifest] = []
        self.pins: list[Pin] = []
        self.options: list[Option] = []
        self.folders: dict[Option, Sequence[str]] = {}
        self.refusals: list[Refusal] = []
        self.kinds: dict[str, Kind] = {}
        """How each included file was read."""
        self.consulted: list[str] = []

    def take(self, manifest: Manifest, includers: tuple[str, ...], *, constraint: bool, is_file: bool = False) -> None:
        """`is_file` is for a requirements file."""
        self.manifests.append(manifest)
        pins = manifest.pins
        if is_file and (builders := build_files(manifest.path, self._shelf)):
            self.consulted += builders
            pins = tuple(pin._replace(published=True) for pin in pins) if is_published(manifest, self._shelf) else pins
        entries: list[Pin | Option] = [*manifest.options, *pins]
        if all(option.syntax in ("lines", "yaml") or option.kind == "project" for option in manifest.options):
            entries.sort(key=lambda entry: entry.line.start if entry.line else 0)
        for entry in entries:
            if isinstance(entry, Pin):
                self.pins.append(entry._replace(constraint=True) if constraint else entry)
            else:
                self.apply(entry, (*includers, manifest.path), constraint=constraint)

    def take_uv_settings(self, route: Route) -> list[Option]:
        """Returns the options that this machine adds."""
        from torchready.formats.inline_script import inline_toml
        from torchready.project.uv import UvSettings

        script = inline_toml(self._shelf.files.read(route.path)) if route.kind == "inline-script" else None
        machine = UvConfiguration() if route.role == "image" else self._shelf.uv
        settings = UvSettings(self.root, machine, self._locator.uv_files(self.locking), script)
        added = list(settings.options())
        for option, path in added:
            self.apply(option, (path or self.root.path,), constraint=False)
        if steering := [pin for pin in settings.steering if pin not in self.pins]:
            self.take(Manifest(steering[0].span.path, tuple(steering)), (), constraint=False)
        self.options = settings.in_order(self.options)
        self.root = settings.applied_to(self.root)
        return [option for option, _ in added if option.span is None]

    def apply(self, option: Option, includers: tuple[str, ...], *, constraint: bool) -> None:
        host, location = host_and_path(option.value)
        if option.kind == "project":
            self._include_project(option, includers)
        elif option.kind not in ("requirement", "constraint", "override"):
            self.options.append(option)
            if not host and option.value and option.kind in ("find-links", "extra-index-url", "index-url"):
                self._list(option, self._locator.joined(parent(includers[-1]), location))
        elif host and option.span:
            self.refusals.append(Refusal(option.span, redacted(option.value), "it is not on this disk", harmless=True))
        elif not host and (path := self._locator.file(location, includers)):
            start = len(self.pins)
            self._include(path, option.span, includers, constraint=option.kind != "requirement")
            if option.kind == "override":
                self.pins[start:] = [pin._replace(override=True) for pin in self.pins[start:]]
        elif option.span and self._locator.may_be_cloned:
            reason = "it seems to come from a repository that the image clones"
            self.refusals.append(Refusal(option.span, name_of(location), reason, harmless=True))

    def _include(self, path: str, named_at: Span | None, includers: tuple[str, ...], *, constraint: bool) -> None:
        try:
            if named_at and path in includers:
                raise Unreadable("it includes itself")
            if len(includers) > DEEPEST_INCLUDE:
                raise Unreadable(f"includes are nested more than {DEEPEST_INCLUDE} deep")
            manifest = manifests_of(path, "requirements", self._shelf)[0]
        except Unreadable as error:
            self.refusals += [Refusal(named_at, name_of(path), str(error))] if named_at else []
            return
        if (path, constraint) not in self._seen:
            self._seen.add((path, constraint))
            self.kinds[path] = "requirements"
            self.take(manifest, includers, constraint=constraint, is_file=True)

    def _include_project(self, option: Option, includers: tuple[str, ...]) -> None:
        location, _, extras = option.value.removesuffix("]").partition("[")
        chosen = [name.strip() for name in extras.split(",") if name.strip()]
        for folder in self._locator.project_folders(location, includers):
            if found := self._project_manifests(folder, chosen, option.origin):
                for manifest in found:
                    self.take(manifest, includers, constraint=False)
                return

    def _project_manifests(self, folder: str, chosen: list[str], installer: str) -> list[Manifest]:
        """`installer` is empty for `pip install .`, which knows nothing of the project's own tool."""
        from torchready.formats.pyproject import Choice, install_of
        from torchready.model.errors import UserError

        shelf, found = self._shelf, []
        names = (shelf.files.names_in(folder) or ()) if is_within(folder, shelf.folder) else ()
        try:
            if "pyproject.toml" in names and (document := optional(shelf.files, f"{folder}/pyproject.toml")):
                toml = toml_of(document)
                self.kinds[document.path] = "pyproject"
                groups = [*toml.names("dependency-groups"), *toml.names("tool", "poetry", "group")]
                choices: list[Choice] = [
                    ("group" if name in groups and installer else "extra", name) for name in chosen
                ]
                tool = self.root.installer if installer or self.root.installer == "uv" else "pip"
                own = install_of(toml, neighbours(document.path, shelf), tool, choices)
                found.append(own)
                if installer:
                    self.locking = own
                    self.root = self.root._replace(strategy=own.strategy, locks=True, extra=own.extra)
            for kind in (kind for kind in _SETUP_FILES if kind in names):
                described = manifests_of(f"{folder}/{kind}", kind, shelf)
                found += [one for one in described if one.extra is None or one.extra[1] in chosen]
        except (UserError, Unreadable):
            return found
        return found

    def _list(self, option: Option, folder: str) -> None:
        files = self._shelf.files
        if option.kind != "find-links":
            # A local index has a folder for each package, so its names say whether torch can be there.
            self.folders[option] = files.names_in(folder) or ()
        elif not folder.endswith((".html", ".htm")) and (names := files.names_in(folder)) is not None:
            self.folders[option] = names
