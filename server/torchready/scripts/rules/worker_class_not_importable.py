"""A worker needs a class, a function or a variable that exists only under the main guard or in a notebook.

## What happens

The worker stops with "Can't get attribute 'Name' on <module '__mp_main__'>" or a `NameError`. In a notebook the cell
hangs or says "DataLoader worker exited unexpectedly", and the real error goes to Jupyter's console.

## Why

With the `spawn` and `forkserver` start methods (Windows, macOS, and Linux from Python 3.14) a worker finds classes
and functions by importing the main file. That import skips `if __name__ == "__main__":`, and a notebook cannot be
imported at all. Indenting a whole script under the guard is the usual cause.

## Example

```python
from torch.utils.data import DataLoader, Dataset

if __name__ == "__main__":

    class Squares(Dataset):
        def __len__(self):
            return 8

        def __getitem__(self, index):
            return index * index

    for batch in DataLoader(Squares(), num_workers=2):
        print(batch)
```

## What to do

Move the definition, and whatever it reads, above the guard. In a notebook, move it to a .py file and import it. For
a DataLoader, `num_workers=0` also works, and the editor offers it.
"""

import ast
from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Analysis, Handover
from torchready.scripts.interpreter.values import Class, Function, is_local
from torchready.scripts.rules.messages import definition_name, method_clause, script_finding, subject, worker_severity
from torchready.scripts.source import Located

NAME = "worker-class-not-importable"


def check(analysis: Analysis, target: ScriptContext) -> Iterator[Finding]:
    source = analysis.source
    for handover in analysis.handovers:
        site, workers = handover.site, handover.workers
        if not workers.import_again or site.statement is None:
            continue
        if source.is_notebook:
            where, reason = "is defined in the notebook", "is a new Python that cannot import a notebook"
            advice = "Move it to a .py file, and import it from there."
        else:
            where, reason = "is defined only under the main guard", "imports the file and skips the guard"
            advice = "Define it above the guard."
        for what, node in _missing(analysis, handover):
            fact = (
                f"The {what} {where}, but is needed by {subject(workers)} ({source.place(site.node)}). "
                f"{method_clause(workers, target)} a worker {reason}, so it will fail."
            )
            yield script_finding(NAME, worker_severity(site, workers, target), fact, advice, source.headline(node))


def _missing(analysis: Analysis, handover: Handover) -> list[tuple[str, Located]]:
    """The definitions that cannot be unpickled, or else the first name that the worker's code will not find."""
    cargo = handover.cargo
    lost = [definition for definition in cargo.definitions if _is_lost(analysis, definition)]
    if lost:
        return [(definition_name(definition), definition.node) for definition in lost]
    never_runs = cargo.gpu is not None or any(map(is_local, cargo.definitions))
    if analysis.source.is_notebook or analysis.has_hidden_names or never_runs:
        return []
    names = [name for name in handover.globals_read if name.id not in analysis.importable and name.id != "__name__"]
    return [(f"name `{name.id}`", name) for name in names[:1]]


def _is_lost(analysis: Analysis, definition: Function | Class) -> bool:
    owner = definition.owner if isinstance(definition, Function) else None
    node = (owner or definition).node
    if is_local(definition) or not analysis.source.owns(node) or isinstance(node, ast.Lambda):
        return False
    is_global = analysis.defined.get(node.name) is not None
    return analysis.source.is_notebook or (is_global and node.name not in analysis.importable)
