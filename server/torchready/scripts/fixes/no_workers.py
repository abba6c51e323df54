"""Load data in the main process: always possible for a DataLoader, but slower."""

import ast
from collections.abc import Iterator, Sequence

from torchready.model.finding import Fix
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.text import Edit
from torchready.scripts.fixes.editing import imports_for, only_on
from torchready.scripts.fixes.trial import Trial
from torchready.scripts.interpreter.values import Loader, truth

# DataLoader refuses the others when it has no workers.
_WITHOUT_WORKERS = {
    "num_workers": "0",
    "persistent_workers": "False",
    "prefetch_factor": "None",
    "multiprocessing_context": "None",
    "timeout": "0",
}
_COUNT_POSITION = 5
_MOST_TRIALS = 8


def no_workers_fixes(trial: Trial, reason: str = "") -> Iterator[Fix]:
    """Turn off the workers of as few loaders as clear the finding."""
    analysis = trial.analysis
    workers = [start.workers for start in analysis.starts] + [handover.workers for handover in analysis.handovers]
    counted = [(each.loader, node) for each in workers if each.loader and (node := _count_node(each.loader))]
    loaders = list({(one.call.node, node): one for one, node in counted if trial.source.owns(node)}.values())
    if not loaders or not trial.passes(_edits(trial, loaders)):
        return
    for loader in loaders[:_MOST_TRIALS]:
        fewer = [other for other in loaders if other is not loader]
        if fewer and trial.passes(_edits(trial, fewer)):
            loaders = fewer
    where = "" if trial.target.os == "linux" else f" on {SYSTEM_NAMES[trial.target.os]}"
    title = f"Use num_workers=0{where}" + (f" ({reason})" if reason else "")
    yield Fix(title, _edits(trial, loaders), changes_behaviour=True)


def _count_node(loader: Loader) -> ast.expr | None:
    call = loader.call
    if "num_workers" in call.keywords:
        return call.keyword_nodes.get("num_workers")
    written = call.node.args if isinstance(call.node, ast.Call) else []
    is_plain = len(written) > _COUNT_POSITION and not any(isinstance(node, ast.Starred) for node in written)
    return written[_COUNT_POSITION] if is_plain else None


def _edits(trial: Trial, loaders: Sequence[Loader]) -> tuple[Edit, ...]:
    source, os = trial.source, trial.target.os
    values: dict[ast.expr, str] = {}
    for loader in loaders:
        for keyword, value in _WITHOUT_WORKERS.items():
            if keyword == "num_workers":
                node = _count_node(loader)
            elif keyword in loader.call.keywords and truth(loader.call.keywords[keyword]) is not False:
                node = loader.call.keyword_nodes.get(keyword)
            else:
                continue
            if node is None or not source.owns(node):
                return ()
            values[node] = value
    if os == "linux":
        # The fault is not tied to this OS: the same script fails on the others.
        return tuple(Edit(source.span(node), value) for node, value in values.items())
    imports = imports_for(source, ["sys"], values)
    return () if imports is None else (*imports, *(only_on(source, os, node, value) for node, value in values.items()))
