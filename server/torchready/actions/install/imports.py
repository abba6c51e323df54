"""What a project's scripts import, and which of that an environment lacks."""

import ast
import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

from packaging.utils import canonicalize_name

from torchready.actions._interpreter import child_environ, interpreter_of
from torchready.actions.transaction.programs import capture
from torchready.formats.file_names import is_test
from torchready.formats.notebook import read_notebook
from torchready.formats.python_source import PARSE_ERRORS, parse_python
from torchready.model.encoding import legible
from torchready.model.paths import is_notebook, is_within, name_of, parent, relative
from torchready.project.files import Unreadable
from torchready.rules.messages import listed
from torchready.session.session import Session
from torchready.system.fs import names_in, read_document

_MOST_SCRIPTS = 200
_PRINT_UNKNOWN = "import sys, importlib.util as u; print(*(name for name in sys.argv[1:] if not u.find_spec(name)))"


def imported_companions(session: Session) -> list[str]:
    """Return the main companions of torch that the scripts import. Each is imported under its own name."""
    imported = _imported(session)
    return [name for name in session.context.matrix.packages.companions_with_index_builds if name in imported]


def imports_from_subfolder(session: Session, folder: str, project: str) -> bool:
    """Tell whether a script imports the project's own package from where Python will not find that.

    `python demos/chat.py` cannot import `mingpt`, which lies beside `demos`, until the project is installed.
    """
    package = next((name for name in names_in(folder) if canonicalize_name(name) == project), None)
    below = (path for path in session.discovered.scripts if is_within(path, folder) and parent(path) != folder)
    return package is not None and any(package in _top_level_imports(path) for path in islice(below, _MOST_SCRIPTS))


def note_on_unmet_imports(session: Session, *, has_installed: bool) -> str | None:
    """Name the imports that the environment cannot meet.

    Where a file lists the requirements, such an import may be a demo's, so it is named only after an install.
    """
    environment = session.context.environment
    has_list = any(route.role == "manifest" and route.lines for route in session.project.routes)
    if environment is None or (has_list and not has_installed):
        return None
    imported = _imported(session)
    if not imported:
        return None
    python = interpreter_of(environment)
    environ = child_environ(environment, os.environ)
    # No module is imported, and the folder that it runs in has none of the project's.
    answer = capture([python, "-c", _PRINT_UNKNOWN, *imported], environ, environment.root)
    unmet = [name for name in answer.stdout.split() if name in imported]
    if not unmet:
        return None
    scripts = listed([relative(imported[name], session.folder) for name in unmet], most=3)
    fact = f"{scripts} will fail on importing {listed(unmet, most=12)}."
    if has_list:
        return f"{fact} If you need that, add the packages to the project's requirements, and run `torchready install`."
    return (
        f"{fact} An import does not say which package to install, "
        "so write the packages' names into a requirements.txt, and run `torchready install` again."
    )


def _imported(session: Session) -> dict[str, str]:
    """Return the modules from outside the project that scripts always import, each with the first such script."""
    scripts = session.discovered.scripts
    own = {part.removesuffix(".py") for path in scripts for part in relative(path, session.folder).split("/")}
    imported: dict[str, str] = {}
    elsewhere = [folder for folder in session.project.sub_projects if not is_within(session.folder, folder)]
    here = (path for path in scripts if not any(is_within(path, folder) for folder in elsewhere))
    for path in islice((path for path in here if not is_test(path) and name_of(path) != "setup.py"), _MOST_SCRIPTS):
        beside = {name.partition(".")[0] for name in names_in(parent(path)) if name.endswith((".so", ".pyd"))}
        for module in _top_level_imports(path):
            if module not in own and module not in beside:
                imported.setdefault(module, path)
    return imported


def _top_level_imports(path: str) -> Iterator[str]:
    """Yield the top modules of a script's imports. One in a `try`, an `if` or a function may never fail."""
    for source in _sources(path):
        with suppress(*PARSE_ERRORS):
            for node in parse_python(legible(source)).body:
                for module in _modules_of(node):
                    yield module.partition(".")[0]
                    if module.startswith("torch.utils.tensorboard"):
                        yield "tensorboard"


def _modules_of(node: ast.stmt) -> list[str]:
    if isinstance(node, ast.Import):
        return [alias.name for alias in node.names]
    if isinstance(node, ast.ImportFrom) and node.module and not node.level:
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return []


def _sources(path: str) -> Iterable[str]:
    try:
        document = read_document(path)
    except Unreadable:
        return []
    if not is_notebook(path):
        return [document.text]
    notebook = read_notebook(document)
    # A cell with a magic is no Python, so its imports are taken line by line.
    return [line for cell in notebook.cells for line in cell.text.splitlines()] if notebook else []
