"""The installs that a file describes, whichever its format. Each reader is imported when it is first needed."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from torchready.formats.errors import FormatError
from torchready.formats.limits import check_manifests, without_long_lines
from torchready.formats.pyproject_folder import TELLING_FILES, PyprojectFolder
from torchready.formats.registry import FORMATS, Format, Kind
from torchready.matrix.matrix import Matrix
from torchready.model.paths import ancestors, is_within, parent
from torchready.model.requirement import InstallerOption, Manifest, UvConfiguration
from torchready.model.text import Document, LineMap
from torchready.project.files import Files, Unreadable, is_listed, try_read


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
    """Read a file as the format `kind`, or raise Unreadable."""
    try:
        manifests = _read(path, FORMATS[kind], context)
        check_manifests(manifests, context.matrix.family)
    except FormatError as error:
        raise Unreadable(f"it is {error.reason}") from error
    return manifests


def _read(path: str, file_format: Format, context: ReaderContext) -> Sequence[Manifest]:
    if file_format.cells_reader and (cells := context.files.cells_of(path)):
        return file_format.read_cells(path, [context.files.read(cell) for cell in cells])

    document = _prepared(context.files.read(path), file_format)
    if file_format.reader_takes == "folder":
        return file_format.read(document, pyproject_folder(path, context))
    return _parsed(document, file_format, context.matrix)


def _prepared(document: Document, file_format: Format) -> Document:
    """Return the text as the format's reader needs it. Every position stays."""
    if not file_format.allows_nul and "\0" in document.text:
        line, _ = LineMap(document.text).position(document.text.index("\0"))
        raise Unreadable(
            f"line {line + 1} has NUL bytes, as UTF-16 without a byte-order mark does, and it must be saved as UTF-8"
        )
    if file_format.converts_bare_cr and "\r" in document.text:
        document = document._replace(text=re.sub("\r(?!\n)", "\n", document.text))
    if file_format.skips_long_lines:
        document = without_long_lines(document)
    return document


# A file that many others include is parsed once.
@lru_cache(maxsize=32)
def _parsed(document: Document, file_format: Format, matrix: Matrix) -> Sequence[Manifest]:
    if file_format.prefilter and not re.search(file_format.prefilter, document.text):
        return []
    if file_format.reader_takes == "matrix":
        return file_format.read(document, matrix)
    return file_format.read(document)


def pyproject_folder(path: str, context: ReaderContext) -> PyprojectFolder:
    folder = parent(path)
    names = [name for name in TELLING_FILES if is_listed(context.files, folder, name)]
    return PyprojectFolder(names, uv_workspace(folder, context), context.uses_uv)


def uv_workspace(folder: str, context: ReaderContext) -> Document | None:
    """Return the pyproject.toml of the nearest uv workspace that has `folder` as a member."""
    from torchready.formats.uv_settings import is_workspace_member

    for above in ancestors(folder):
        if not is_within(above, context.folder):
            break
        root = try_read(context.files, f"{above}/pyproject.toml")
        if root and is_workspace_member(folder, root):
            return root
    return None
