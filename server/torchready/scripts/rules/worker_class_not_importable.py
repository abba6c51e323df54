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
from torchready.scripts.events import (
    ScriptAnalysis,
    WorkerTransfer,
)
from torchready.scripts.interpreter.values import ClassValue, FunctionValue, is_local
from torchready.scripts.rules.messages import (
    describe_definition,
    describe_workers,
    method_clause,
    script_finding,
    worker_severity,
)
from torchready.scripts.source import Located

NAME = "worker-class-not-importable"


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    source = analysis.source
    if source.is_notebook:
        where, reason = "is defined in the notebook", "is a new Python process that cannot import a notebook"
        advice = "Move it to a .py file, and import it from there."
    else:
        where, reason = 'is defined only under `if __name__ == "__main__":`', "imports the file and skips that block"
        advice = "Define it above that block."
    for transfer in analysis.transfers:
        site, workers = transfer.site, transfer.workers
        if not workers.import_again or site.statement is None:
            continue
        for what, node in _missing_in_worker(analysis, transfer):
            fact = (
                f"The {what} {where}, but is needed by {describe_workers(workers)} ({source.place(site.node)}). "
                f"{method_clause(workers, context)} a worker {reason}, so it will fail."
            )
            yield script_finding(NAME, worker_severity(site, workers, context), fact, advice, source.headline(node))


def _missing_in_worker(analysis: ScriptAnalysis, transfer: WorkerTransfer) -> list[tuple[str, Located]]:
    """Return the definitions that cannot be unpickled, or else the first name that the worker's code will not find."""
    contents = transfer.contents
    missing = [definition for definition in contents.definitions if _is_missing(analysis, definition)]
    if missing:
        return [(describe_definition(definition), definition.node) for definition in missing]
    fails_to_pickle = contents.gpu is not None or any(is_local(definition) for definition in contents.definitions)
    if analysis.source.is_notebook or analysis.has_hidden_names or fails_to_pickle:
        return []
    for name in transfer.globals_read:
        if name.id not in analysis.importable and name.id != "__name__":
            return [(f"name `{name.id}`", name)]
    return []


def _is_missing(analysis: ScriptAnalysis, definition: FunctionValue | ClassValue) -> bool:
    """Tell whether a worker will not find a definition of the script under the name that pickle gives it."""
    node = definition.node
    if isinstance(definition, FunctionValue) and definition.owner:
        node = definition.owner.node
    if is_local(definition) or not analysis.source.owns(node) or isinstance(node, ast.Lambda):
        return False
    return analysis.source.is_notebook or (node.name in analysis.defined and node.name not in analysis.importable)
