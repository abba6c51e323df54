"""Load data in the main process, which is always possible for a DataLoader, but slower."""

import ast
from collections.abc import Iterator, Sequence

from torchready.model.finding import Fix
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.text import Edit
from torchready.scripts.fixes.editing import imports_for, only_on
from torchready.scripts.fixes.trial import FixTrial
from torchready.scripts.interpreter.values import LoaderValue, truth
from torchready.scripts.library.loaders import NUM_WORKERS_POSITION

# DataLoader refuses any other value of these when it has no workers.
_WITHOUT_WORKERS = {
    "persistent_workers": "False",
    "prefetch_factor": "None",
    "multiprocessing_context": "None",
    "timeout": "0",
}
_MAX_TRIALS = 8


def no_workers_fixes(trial: FixTrial, reason: str = "") -> Iterator[Fix]:
    """Turn off the workers of as few loaders as clear the finding. `reason` is added to the title."""
    loaders = _editable_loaders(trial)
    if not loaders or not trial.passes(_edits(trial, loaders)):
        return
    for loader in loaders[:_MAX_TRIALS]:
        fewer = [other for other in loaders if other is not loader]
        if fewer and trial.passes(_edits(trial, fewer)):
            loaders = fewer
    title = "Use num_workers=0"
    if trial.context.os != "linux":
        title += f" on {SYSTEM_NAMES[trial.context.os]}"
    if reason:
        title += f" ({reason})"
    yield Fix(title, _edits(trial, loaders), changes_behaviour=True)


def _editable_loaders(trial: FixTrial) -> list[LoaderValue]:
    """Return the loaders whose count of workers is written in the script, one for each place."""
    loaders: dict[tuple[ast.expr, ast.expr], LoaderValue] = {}
    workers = [start.workers for start in trial.analysis.starts]
    workers += [transfer.workers for transfer in trial.analysis.transfers]
    for loader in (group.loader for group in workers if group.loader):
        count_node = _count_node(loader)
        if count_node and trial.source.owns(count_node):
            loaders[loader.call.node, count_node] = loader
    return list(loaders.values())


def _count_node(loader: LoaderValue) -> ast.expr | None:
    call = loader.call
    if "num_workers" in call.keywords:
        return call.keyword_nodes.get("num_workers")
    if len(call.arg_nodes) <= NUM_WORKERS_POSITION or any(isinstance(node, ast.Starred) for node in call.arg_nodes):
        return None
    return call.arg_nodes[NUM_WORKERS_POSITION]


def _replacements(loader: LoaderValue) -> Iterator[tuple[ast.expr | None, str]]:
    """Yield each argument that must change, or None where it is not written out, with its new value."""
    yield _count_node(loader), "0"
    for keyword, value in _WITHOUT_WORKERS.items():
        if keyword in loader.call.keywords and truth(loader.call.keywords[keyword]) is not False:
            yield loader.call.keyword_nodes.get(keyword), value


def _edits(trial: FixTrial, loaders: Sequence[LoaderValue]) -> tuple[Edit, ...]:
    """Return the edits that turn these loaders' workers off, or none if the script alone cannot."""
    source, os = trial.source, trial.context.os
    values: dict[ast.expr, str] = {}
    for loader in loaders:
        for node, value in _replacements(loader):
            if node is None or not source.owns(node):
                return ()
            values[node] = value
    if os == "linux":
        # The fault is not tied to this OS: the same script fails on the others.
        return tuple(Edit(source.span(node), value) for node, value in values.items())
    imports = imports_for(source, ["sys"], values)
    if imports is None:
        return ()
    return *imports, *(only_on(source, os, node, value) for node, value in values.items())
