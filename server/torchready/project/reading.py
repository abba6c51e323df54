"""The installs that a file describes, whichever its format. Each reader is imported when it is first needed."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

from torchready.formats.file_names import is_launcher
from torchready.formats.limits import within_limits, without_long_lines
from torchready.formats.registry import Kind
from torchready.matrix.matrix import Matrix
from torchready.model.errors import UserError
from torchready.model.paths import is_within, parent
from torchready.model.requirement import InstallerOption, Manifest, UvConfiguration
from torchready.model.text import Document, LineMap
from torchready.project.files import Files, Unreadable, try_read

if TYPE_CHECKING:
    from torchready.formats.pyproject import PyprojectFolder
    from torchready.formats.toml_positions import Toml

_MAY_INSTALL = {
    "shell": r"(?i)pip|conda|mamba|uv ",
    # Most READMEs only install a file that is found by its name, which says no more than the file does.
    "prose": r"(?:install|add) (?:[\\^`][ \t]*\r?\n|[^\n]){0,2000}?(?:[Tt]orch|index|links| -[fi] |-r (?!\S*req))",
}
_ENDS_LINES_AT_CR = ("setup.cfg", "conda", "shell", "prose", "inline-script")
"""Their readers know only LF and CRLF. TOML forbids a bare CR."""


class ReaderContext(NamedTuple):
    """What is needed to read a workspace's files."""

    folder: str
    files: Files
    matrix: Matrix
    configured: tuple[InstallerOption, ...] = ()
    """pip's own configuration."""
    uses_uv: bool = False
    """Whether uv made the environment, so that requirement files are likely to be installed with it."""
    uv: UvConfiguration = UvConfiguration()


def manifests_of(path: str, kind: Kind, context: ReaderContext) -> Sequence[Manifest]:
    """Raises Unreadable."""
    try:
        return within_limits(_read(path, kind, context), context.matrix.family)
    except UserError as error:
        raise Unreadable(f"it is {str(error).partition(': ')[2]}") from error


def _read(path: str, kind: Kind, context: ReaderContext) -> Sequence[Manifest]:
    if kind == "notebook" and (cells := context.files.cells_of(path)):
        from torchready.formats.notebook_commands import parse_open_cells

        return parse_open_cells(path, [context.files.read(cell) for cell in cells])
    document = context.files.read(path)
    if kind not in ("shell", "prose") and "\0" in document.text:
        raise Unreadable(_has_nul(document))
    if kind in _ENDS_LINES_AT_CR and "\r" in document.text:
        # One character for another, so that every position stays.
        document = document._replace(text=re.sub("\r(?!\n)", "\n", document.text))
    if kind in ("dockerfile", "shell", "prose"):
        document = without_long_lines(document)
    return _pyproject(document, context) if kind == "pyproject" else _parsed(document, kind, context.matrix)


def _has_nul(document: Document) -> str:
    line = LineMap(document.text).position(document.text.index("\0"))[0] + 1
    return f"line {line} has NUL bytes, as UTF-16 without a byte-order mark does, and it must be saved as UTF-8"


@lru_cache(maxsize=32)
def _parsed(document: Document, kind: Kind, matrix: Matrix) -> Sequence[Manifest]:
    if kind == "requirements":
        from torchready.formats.requirements_txt import parse_requirements

        return [parse_requirements(document)]
    if kind == "conda":
        from torchready.formats.environment_yml import parse_environment_yml

        return parse_environment_yml(document) if "dependencies" in document.text else []
    if kind == "dockerfile":
        from torchready.formats.dockerfile import parse_dockerfile
        from torchready.matrix.images import Images

        return parse_dockerfile(document, Images(matrix.data("images")))
    if kind in ("shell", "prose"):
        if not re.search(_MAY_INSTALL[kind], document.text):
            return []
        from torchready.formats.command_files import parse_prose, parse_script

        return parse_script(document) if kind == "shell" else parse_prose(document)
    if kind in ("setup.py", "setup.cfg"):
        from torchready.formats.setup_files import parse_setup_cfg, parse_setup_py

        return parse_setup_py(document) if kind == "setup.py" else parse_setup_cfg(document)
    if kind == "notebook":
        from torchready.formats.notebook_commands import parse_notebook

        return parse_notebook(document)
    if kind == "launcher":
        from torchready.formats.launcher import parse_launcher

        return parse_launcher(document, is_launcher=is_launcher(document.path))
    if kind == "inline-script":
        from torchready.formats.inline_script import parse_inline_script

        return parse_inline_script(document)
    return _from_toml(toml_of(document), kind)


def _from_toml(toml: "Toml", kind: Kind) -> Sequence[Manifest]:
    from torchready.formats.lockfiles import parse_pylock
    from torchready.formats.pipfile import parse_pipfile
    from torchready.formats.pixi import parse_pixi

    return parse_pipfile(toml) if kind == "pipfile" else parse_pixi(toml) if kind == "pixi" else parse_pylock(toml)


def toml_of(document: Document) -> "Toml":
    from torchready.formats import toml_positions

    return toml_positions.toml_of(document)


def _pyproject(document: Document, context: ReaderContext) -> Sequence[Manifest]:
    from torchready.formats.pyproject import parse_pyproject

    toml = toml_of(document)
    manifests = parse_pyproject(toml, neighbours(document.path, context))
    if toml.get("tool", "pixi") is None:
        return manifests
    from torchready.formats.pixi import parse_pixi

    return [*manifests, *parse_pixi(toml, "tool", "pixi")]


def neighbours(path: str, context: ReaderContext) -> "PyprojectFolder":
    from torchready.formats.pyproject import PyprojectFolder

    folder = parent(path)
    return PyprojectFolder(context.files.names_in(folder) or (), uv_workspace(folder, context), context.uses_uv)


def uv_workspace(folder: str, context: ReaderContext) -> "Toml | None":
    from fnmatch import fnmatch

    above = folder
    while above != context.folder and is_within(above, context.folder):
        above = parent(above)
        toml = _optional_toml(f"{above}/pyproject.toml", context)
        members = [toml.text(*key) for key in toml.strings("tool", "uv", "workspace", "members")] if toml else []
        if any(fnmatch(folder, f"{above}/{member.removeprefix('./').rstrip('/')}") for member in members):
            return toml
    return None


def _optional_toml(path: str, context: ReaderContext) -> "Toml | None":
    document = try_read(context.files, path)
    try:
        return toml_of(document) if document else None
    except UserError:
        return None
