"""Which packages to ask about, and which indexes a project's installer would ask for each."""

from collections.abc import Iterator
from typing import NamedTuple

from torchready.matrix.matrix import Matrix
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption
from torchready.model.urls import host_and_path
from torchready.project.route import Route
from torchready.resolve.sources import classify, default_and_extra_indexes
from torchready.session.session import Session, Workspace, run_to_end
from torchready.system.python.pip_config import pip_options
from torchready.system.python.uv_config import uv_configuration

DEFAULT_INDEX = InstallerOption("index-url", PYPI_BY_NAME)
_FILE_ENDINGS = (".git", ".whl", ".zip", ".tar.gz")

Tiers = list[list[InstallerOption]]
"""Groups of indexes. The next group is asked only if none of the one before has the package."""


class Question(NamedTuple):
    """A package as one install asks for it."""

    name: str
    specifier: str
    extras: frozenset[str]
    route: Route

    def is_open(self, matrix: Matrix) -> bool:
        """Tell whether the bundled data, and what was remembered, may lack the answer."""
        packages, package = matrix.packages, matrix.packages[self.name]
        if self.name in matrix.family or self.name in packages.misnamed:
            return False
        if packages.is_plainly_apart(self.name) and not packages.is_followed(self.name):
            # That list says nothing of extras.
            return bool(self.extras)
        if packages.answer_on(self.name) or not packages.is_examined(self.name):
            return True
        return package.lacks_release(self.specifier)

    def tiers(self, matrix: Matrix) -> Tiers:
        """Return the indexes that the installer would ask for this package, and that can be read."""
        options = self.route.options
        if bound := [option for option in options if option.kind == "bound-index" and option.package == self.name]:
            return [[option for option in bound if _is_readable(option, matrix) and not option.flat]]
        if any(option.kind == "no-index" for option in options):
            return []
        named, extras = default_and_extra_indexes(self.route.options, self.route)
        default = named or DEFAULT_INDEX
        if self.route.root.strategy == "merge":
            tiers = [[*extras, default], *([option] for option in options if option.kind == "fallback-index")]
        else:
            tiers = [[option] for option in (*extras, default)]
        readable = []
        for tier in tiers:
            readable.append([option for option in tier if _is_readable(option, matrix)])
            if any(self._may_lie_in(option, matrix) for option in tier):
                break
        return readable

    def _may_lie_in(self, option: InstallerOption, matrix: Matrix) -> bool:
        """Tell whether an index that cannot be read may have the package, so that no later one would be asked."""
        if _is_readable(option, matrix) or classify(option, None, matrix).is_pytorch:
            return False
        return self.name in self.route.folders.get(option, [self.name])


def questions_of(session: Session) -> list[Question]:
    """Return what is to be asked for a workspace. This opens no connection."""
    if session.source.machine_file:
        session = _with_this_computers_indexes(session)
    matrix = session.base_context.matrix
    asked = [question for question in _every_question(session) if question.is_open(matrix)]
    # A file that gets its index from the command that installs it is also a route by itself, without that index.
    kept_private = {question.name for question in asked if _is_kept_private(question, matrix)}
    questions: dict[tuple[object, ...], Question] = {}
    for question in asked:
        if question.name not in kept_private or _is_kept_private(question, matrix):
            questions.setdefault((question.name, question.specifier, question.extras), question)
    return list(questions.values())


def _every_question(session: Session) -> Iterator[Question]:
    for partition in session.partitions:
        report = partition.report
        for result in (result for one in (report, *report.other_targets) for result in one.routes):
            if result.route.profile.uses_wheels and result.route.root.with_dependencies:
                for line in result.install.prediction.lines:
                    if not line.constraint and not line.url:
                        yield Question(line.name, str(line.specifier), line.extras, result.route)


def _with_this_computers_indexes(session: Session) -> Session:
    """Return a session that knows pip's and uv's settings here, which a check for a machine file leaves out."""
    context, environ = session.base_context, session.environ
    options = pip_options(environ, context.environment.root if context.environment else None)
    context = context._replace(pip_options=options, uv_configuration=uv_configuration(environ))
    workspace = Workspace(session.settings, session.discovered)
    twin = Session(session.folder, session.source, context, workspace)
    for path, document in session.buffers.items():
        twin.set_buffer(path, document)
    run_to_end(twin.read_scripts(list(session.script_texts.installing)))
    return twin


def _is_readable(option: InstallerOption, matrix: Matrix) -> bool:
    """Tell whether an option names an index on the web, other than PyTorch's, whose packages the matrix lists."""
    if option.value == PYPI_BY_NAME:
        return True
    is_on_the_web = option.value.lower().startswith(("http://", "https://"))
    if not is_on_the_web or host_and_path(option.value)[1].endswith(_FILE_ENDINGS):
        return False
    return not classify(option._replace(kind="index-url"), None, matrix).is_pytorch


def _is_kept_private(question: Question, matrix: Matrix) -> bool:
    """Tell whether a package comes from an index of the project's own, before any public one or in its place."""
    first = next((tier for tier in question.tiers(matrix) if tier), [])
    return bool(first) and all(classify(option, None, matrix).kind != "pypi" for option in first)
