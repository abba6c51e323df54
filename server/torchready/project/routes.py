"""The routes that start in one file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchready.formats.file_names import PASTED, is_script
from torchready.formats.registry import Kind, kind_of
from torchready.matrix.matrix import Matrix
from torchready.model.building import LocalBuild
from torchready.model.paths import is_notebook, name_of, parent, suffix_of
from torchready.model.requirement import DRIVER_CUDA, Installer, Manifest
from torchready.model.text import Document, Span
from torchready.model.toolchain import is_conda_cuda
from torchready.project.command_chains import with_command_chains
from torchready.project.files import Files, Listings, RecordingFiles, Unreadable, try_read
from torchready.project.includes import with_includes
from torchready.project.intended_platform import intended_platform
from torchready.project.local_builds import supplied_by
from torchready.project.reading import ReaderContext, manifests_of
from torchready.project.route import INCLUDING_OPTIONS, Route, UnreadableFile, decisive_lines

_LONGEST_CHAIN = 50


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
    supplied: frozenset[str] = frozenset()
    """The add-ons and local projects whose wheel or build its commands see to, even those that are not `routes`."""
    builds: frozenset[tuple[str, Installer]] = frozenset()
    """The folders of the local projects that its commands build, each with the command's installer."""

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
    context = context._replace(files=recorder)
    try:
        installs = list(_in_sequence(blank, manifests_of(blank.path, blank.kind, context), context))
    except Unreadable as error:
        installs, routes = [], [_unreadable_route(blank, error, context.files)]
    else:
        routes = _worth_keeping(blank, installs, context)
    steps = installs if blank.role in ("command", "image") else ()
    libraries = (line.name for step in steps for line in step.root.lines if is_library_wheel(line.name))
    commands = installs if blank.role == "command" else ()
    by_conda = (line.name for command in commands if command.profile.uses_conda for line in command.root.lines)
    supplied = supplied_by(steps, context.matrix).union(libraries, filter(is_conda_cuda, by_conda))
    documents = {path: recorder.documents.get(path) for route in routes for path in route.paths}
    inputs = frozenset([blank.path, *recorder.documents, *documents])
    builds = frozenset((local.folder, command.installer) for command in commands for local in _named_builds(command))
    return RouteFile(blank, tuple(routes), inputs, documents, supplied, builds)


def is_library_wheel(name: str) -> bool:
    """Tell whether a package is one of NVIDIA's, which documents often have their readers add by hand."""
    return name.startswith("nvidia-")


def _named_builds(command: Route) -> list[LocalBuild]:
    """Return the projects that a command itself names. One that a requirements file names is that file's matter."""
    return [local for local in command.local_builds if local.span and local.span.path == command.path]


def file_kind(path: str, files: Files) -> Kind:
    """Decide how to read a file, also one that the user named and whose name says nothing."""
    if kind := kind_of(path):
        return kind
    if name_of(path) == PASTED:
        from torchready.formats.pasted import has_commands

        return "pasted" if has_commands(files.read(path).text) else "requirements"
    if is_notebook(path):
        return "notebook"
    if is_script(path):
        document = try_read(files, path)
        return "launcher" if document and "# /// script" not in document.text else "inline-script"
    if suffix_of(path) in ("yml", "yaml"):
        return "conda"
    return "prose" if suffix_of(path) in ("md", "rst") else "requirements"


def blank_route(path: str, kind: Kind, project: str, *, requested_by_user: bool) -> Route:
    """Make the route of a file that has not been read yet."""
    return Route(Manifest(path), kind, project=project, requested_by_user=requested_by_user)


def _unreadable_route(blank: Route, error: Unreadable, files: Files) -> Route:
    span, harmless = Span(blank.path, 0, 0), _is_harmless_if_unreadable(blank, files)
    return blank._replace(unreadable_files=(UnreadableFile(span, name_of(blank.path), str(error), harmless),))


def _worth_keeping(blank: Route, routes: list[Route], context: ReaderContext) -> list[Route]:
    if blank.kind == "pasted":
        return routes
    if blank.role == "command":
        return _commands_about_torch(list(with_command_chains(routes, context)), context.matrix)
    if blank.role == "image":
        return [
            route for route in routes if route.lines or route.bad_lines or route.unreadable_files or route.local_builds
        ]
    return _without_idle_extras(routes, context.matrix)


def _is_harmless_if_unreadable(blank: Route, files: Files) -> bool:
    # A setup.py that does not parse may only be newer than our Python.
    if blank.kind == "setup.py":
        return True
    document = try_read(files, blank.path)
    if document is None:
        return blank.role == "command"
    # The NULs are those of UTF-16 without a byte-order mark.
    return "torch" not in document.text.lower().replace("\0", "")


def _is_deep_in_a_package(blank: Route, context: ReaderContext) -> bool:
    """Tell whether a requirements file came with code that was copied in, as `app/models/dover/requirements.txt` did.

    Its folder and the two above it are packages, and the top folder has a manifest that builds them.
    """
    folders = [blank.project, parent(blank.project), parent(parent(blank.project))]
    if blank.kind != "requirements" or not folders[-1].startswith(f"{context.folder}/"):
        return False
    if not all(try_read(context.files, f"{folder}/__init__.py") for folder in folders):
        return False
    return any(try_read(context.files, f"{context.folder}/{name}") for name in ("pyproject.toml", "setup.py"))


def _in_sequence(blank: Route, manifests: Sequence[Manifest], context: ReaderContext) -> Iterator[Route]:
    """Yield a route for each manifest. Its `before` is the last one in the same environment that brought torch."""
    # For a file that the user names, neither its name nor its folders count.
    path = f"{context.folder}/file" if blank.requested_by_user else blank.path
    is_copy = not blank.requested_by_user and _is_deep_in_a_package(blank, context)
    chain: list[Route] = []
    for manifest in manifests:
        if not manifest.follows:
            chain = []
        intended_for = intended_platform(path, blank.kind, manifest.platform_words, context.folder)
        if is_copy:
            intended_for = intended_for._replace(vendored=True)
        route = blank._replace(root=manifest, intended_for=intended_for, before=chain[-1] if chain else None)
        route = with_includes(route, context)
        # Conda or an image may bring a CUDA toolkit, with or without torch.
        if not route.profile.uses_wheels or decisive_lines(route, context.matrix):
            chain.append(route)
        if len(chain) > _LONGEST_CHAIN:
            raise Unreadable(f"it is past the limit of {_LONGEST_CHAIN} installs of torch in a row")
        yield route


def _commands_about_torch(commands: Sequence[Route], matrix: Matrix) -> list[Route]:
    """Keep the commands that bear on torch, each with the files that the other commands install."""
    installed = [command.paths[1:] for command in commands]
    kept = []
    for position, command in enumerate(commands):
        if not adds_to_its_files(command, matrix) and not decisive_lines(command, matrix):
            continue
        later = dict.fromkeys(path for paths in installed[position + 1 :] for path in paths)
        earlier = [path for paths in installed[:position] for path in paths if path not in later]
        kept.append(command._replace(comes_after=tuple(earlier), comes_before=tuple(later)))
    return kept


def adds_to_its_files(command: Route, matrix: Matrix) -> bool:
    """Tell whether a command says more than the files that it installs.

    It does if it names torch itself, gives an index, or runs where torch is installed already.
    """
    root = command.root
    if any(line.name in matrix.family or line.name in matrix.packages.misnamed for line in root.lines):
        return True
    if any("torch" in line.text for line in root.bad_lines):
        return True
    if command.before is not None and any(matrix.packages.has_gpu_code(line.name) for line in root.lines):
        return True
    options = list(root.options)
    if root.uv_interface:
        # uv's settings count for its command, though the file by itself is taken to be pip's.
        options += [option for option in command.options if option.span is None]
    gives_source = any(option.kind not in INCLUDING_OPTIONS for option in options)
    return (gives_source or command.before is not None) and bool(decisive_lines(command, matrix))


def _without_idle_extras(routes: list[Route], matrix: Matrix) -> list[Route]:
    """Drop the extras and groups that cannot have other findings than the project has without them."""
    if not any(route.root.extra for route in routes):
        return routes
    plain = [_outline(route, matrix) for route in routes if route.root.extra is None]
    return [route for route in routes if route.root.extra is None or _outline(route, matrix) not in plain]


def _outline(route: Route, matrix: Matrix) -> object:
    """Return the parts of a route on which its findings can depend."""
    packages, family = matrix.packages, matrix.family
    notable = (*family, *packages.misnamed, "numpy", DRIVER_CUDA)
    spans = [line.span for line in route.lines if line.name in notable or packages[line.name].only_systems()]
    others = [line for line in route.lines if line.name not in family]
    spans += [line.span for line in others if packages.has_gpu_code(line.name)]
    pulled_in = {name for line in others for name in packages[line.name].pulls_in(line.extras)}
    if any(line.name == "torch" for line in route.lines):
        pulled_in.discard("torch")
    options = [option for option in route.options if option.package in ("", *family)]
    return route.installer, spans, pulled_in, options, route.bad_lines
