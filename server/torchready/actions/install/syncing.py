"""Installing through the project's own tool, where anything else would be undone by its next run."""

import os
import re
from collections.abc import Mapping, Sequence

from torchready.actions.transaction import Sync
from torchready.check.route import RouteResult
from torchready.model.errors import UserError
from torchready.model.paths import parent
from torchready.system.fs import search_path


def plan_sync(route: RouteResult, reinstall: Sequence[str], relock: bool, environ: Mapping[str, str]) -> Sync | None:
    """None for a project that neither uv nor Poetry manages, or where the tool is not installed."""
    own = route.install.route
    program = _find(own.installer, environ) if own.kind == "pyproject" and own.installer in ("uv", "poetry") else None
    if program is None or not own.root.locks:
        return None
    _, verb, *selection = own.root.command
    if own.root.extra and not re.fullmatch(r"[A-Za-z0-9][\w.-]*", own.root.extra[1]):
        raise UserError(
            f"{own.root.extra[1]!r} is not the name of an extra or a group, so it is not passed to {own.tool}"
        )
    names = list(route.install.requirements)
    if own.installer == "uv":
        locking = [program, "lock", *(f"--upgrade-package={name}" for name in names if relock)]
        installing = [program, verb, "--inexact", *selection, "--frozen"]
    else:
        # `poetry lock` keeps a locked build as long as its source has the same name, whatever that now points to.
        locked = {entry.name for entry in own.locked}
        stale = [name for name in names if name in locked and not _keeps_locked_build(name, route)]
        locking = [program, "update", "--lock", *stale] if stale else [program, "lock"]
        installing = [program, verb, *selection]
    lock = str(own.lock_path)
    addresses = [option.value for option in own.options if "://" in option.value]
    return Sync(own.installer, parent(own.path), lock, locking, installing, reinstall, addresses)


def _keeps_locked_build(name: str, route: RouteResult) -> bool:
    if candidate := route.selected.get(name):
        return candidate.requirement.locked
    # Of an unknown source nothing is predicted, so only its address can show that the entry is out of date.
    addresses = {option.value.rstrip("/") for option in route.install.route.options}
    entries = [entry for entry in route.install.route.locked if entry.name == name]
    return all(entry.version and (entry.source is None or entry.source.rstrip("/") in addresses) for entry in entries)


def _find(name: str, environ: Mapping[str, str]) -> str | None:
    home = environ.get("HOME") or environ.get("USERPROFILE") or ""
    folders = [*search_path(environ.get("PATH", "")), *search_path(f"{home}/.local/bin")]
    programs = (f"{folder}/{name}{'.exe' * (os.name == 'nt')}" for folder in folders)
    return next((path for path in programs if os.path.isfile(path) and os.access(path, os.X_OK)), None)
