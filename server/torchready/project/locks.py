"""The file that has settled a route's versions: a lock file, or the compiled form of a `.in` file."""

from functools import lru_cache

from torchready.formats.errors import FormatError
from torchready.formats.registry import FORMATS, Kind, kind_of
from torchready.installers import PROFILES
from torchready.model.paths import name_of, parent, suffix_of
from torchready.model.requirement import LockEntry, Manifest
from torchready.model.text import Document
from torchready.project.files import Files, Unreadable, names_starting_with, try_read
from torchready.project.reading import ReaderContext, manifests_of, uv_workspace
from torchready.project.route import LockEntries


def lock_path(manifest: Manifest, context: ReaderContext) -> str | None:
    """Return where a manifest's lock would be, whether or not it exists."""
    kind = kind_of(manifest.path)
    if kind == "pipfile":
        return f"{manifest.path}.lock"
    if suffix_of(manifest.path) == "in":
        return _compiled_path(manifest.path, context.files)
    if kind != "pyproject" or not manifest.locks:
        return None
    folder = parent(manifest.path)
    if manifest.uv_interface and (workspace := uv_workspace(folder, context)):
        folder = parent(workspace.path)
    return f"{folder}/{PROFILES[manifest.installer].lock_file}"


def _compiled_path(path: str, files: Files) -> str:
    """Return requirements.txt for requirements.in, with the suffix in the case that the folder has it."""
    start = path.rpartition(".")[0] + "."
    for name in names_starting_with(files, parent(path), name_of(start)):
        suffix = name.removeprefix(name_of(start))
        if suffix.lower() == "txt":
            return start + suffix
    return start + "txt"


def locked_in(path: str | None, manifest: Manifest, context: ReaderContext) -> LockEntries:
    """Return the entries of a manifest's lock, or none if it is missing, cannot be read, or has no torch."""
    document = try_read(context.files, path) if path else None
    if document is None:
        return LockEntries()
    if suffix_of(document.path) == "txt":
        return _compiled_entries(document, context)
    kind = kind_of(manifest.path)
    return _lock_entries(document, kind) if kind else LockEntries()


def _compiled_entries(document: Document, context: ReaderContext) -> LockEntries:
    if "torch" not in document.text:
        return LockEntries()
    try:
        (manifest,) = manifests_of(document.path, "requirements", context)
    except Unreadable:
        return LockEntries()
    if not manifest.generator:
        return LockEntries()
    index = next((option.value for option in manifest.options if option.kind == "index-url"), None)
    return LockEntries(
        LockEntry(line.name, part.version, source=index, markers=(line.marker,) if line.marker else ())
        for line in manifest.lines
        for part in line.specifier
        if part.operator == "=="
    )


# The members of a workspace share one lock.
@lru_cache(maxsize=8)
def _lock_entries(document: Document, kind: Kind) -> LockEntries:
    if "torch" not in document.text:
        return LockEntries()
    try:
        return LockEntries(FORMATS[kind].read_lock(document))
    except FormatError:
        return LockEntries()
