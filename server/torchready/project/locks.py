"""The file that has settled a route's versions: a lock file, or the compiled form of a `.in` file."""

from functools import lru_cache

from torchready.model.errors import UserError
from torchready.model.paths import name_of, parent, suffix_of
from torchready.model.requirement import LockEntry, Manifest
from torchready.model.text import Document
from torchready.project.files import Unreadable, try_read
from torchready.project.reading import ReaderContext, manifests_of, uv_workspace


def lock_path(manifest: Manifest, context: ReaderContext) -> str | None:
    """Where it would be, whether or not it exists."""
    if manifest.installer == "pipenv":
        return f"{manifest.path}.lock"
    if suffix_of(manifest.path) == "in":
        compiled = f"{manifest.path[:-3]}.txt"
        beside = (f"{parent(compiled)}/{name}" for name in context.files.names_in(parent(compiled)) or ())
        return next((path for path in beside if path[:-3] == compiled[:-3] and suffix_of(path) == "txt"), compiled)
    if not manifest.locks or name_of(manifest.path).lower() != "pyproject.toml":
        return None
    workspace = uv_workspace(parent(manifest.path), context) if manifest.installer == "uv" else None
    return f"{parent(workspace.source.path if workspace else manifest.path)}/{manifest.installer}.lock"


def locked_in(path: str | None, context: ReaderContext) -> tuple[LockEntry, ...]:
    document = try_read(context.files, path) if path else None
    if document is None or "torch" not in document.text:
        return ()
    return _compiled(document.path, context) if suffix_of(document.path) == "txt" else _lock(document)


def _compiled(path: str, context: ReaderContext) -> tuple[LockEntry, ...]:
    try:
        manifest = manifests_of(path, "requirements", context)[0]
    except Unreadable:
        return ()
    index = next((option.value for option in manifest.options if option.kind == "index-url"), None)
    return tuple(
        LockEntry(line.name, part.version, index, (line.marker,) if line.marker else ())
        for line in (manifest.lines if manifest.generator else ())
        for part in line.specifier
        if part.operator == "=="
    )


@lru_cache(maxsize=8)
def _lock(document: Document) -> tuple[LockEntry, ...]:
    from torchready.formats.lockfiles import parse_lock, parse_pipenv_lock

    try:
        return parse_pipenv_lock(document) if name_of(document.path).lower() == "pipfile.lock" else parse_lock(document)
    except UserError:
        return ()
