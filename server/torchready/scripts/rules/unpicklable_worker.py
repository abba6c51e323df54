"""A lambda, or a function or class defined inside a function, must be pickled for a worker.

## What happens

Starting the workers fails with "Can't pickle local object" or "Can't pickle <function <lambda>>", often followed by
"EOFError: Ran out of input".

## Why

Pickle stores a function or a class as its name, and these have no name that another process can import. With the
`spawn` and `forkserver` start methods (Windows, macOS, and Linux from Python 3.14) a DataLoader's dataset, with its
transforms, and its `collate_fn` and `worker_init_fn` are pickled, as is the target of a `Process`. The function
given to a `Pool` or a `ProcessPoolExecutor` is pickled on every platform. A main guard does not help.

## Example

```python
from torch.utils.data import DataLoader

if __name__ == "__main__":
    for batch in DataLoader(range(8), num_workers=2, collate_fn=lambda group: group[0]):
        print(batch)
```

## What to do

Define it with `def` or `class` at the top level of the file. Bind the values that it closed over with
`functools.partial`. For a DataLoader, `num_workers=0` also works, and the editor offers it.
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
from torchready.scripts.source import ScriptSource

NAME = "unpicklable-worker"


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    for transfer in analysis.transfers:
        if not transfer.is_pickled:
            continue
        for definition in filter(is_local, transfer.contents.definitions):
            yield _finding(analysis.source, transfer, definition, context)


def _finding(
    source: ScriptSource, transfer: WorkerTransfer, definition: FunctionValue | ClassValue, context: ScriptContext
) -> Finding:
    site, workers, name = transfer.site, transfer.workers, describe_definition(definition)
    if source.owns(definition.node):
        subject, span = f"this {name}", source.headline(definition.node)
        home = "in a .py file that the notebook imports" if source.is_notebook else "at the top level of the file"
    else:
        subject, span = f"the {name} on {source.place(definition.node)}", source.headline(site.script_node)
        home = "at the top level of that file"
    if isinstance(definition.node, ast.Lambda):
        kind, advice = "a lambda", f"Replace it with a function defined {home}."
    else:
        kind, advice = "what is defined inside a function", f"Define it {home}."
    # What goes through a queue is pickled whatever the start method.
    opening = subject[0].upper() + subject[1:] if transfer.is_queued else f"{method_clause(workers, context)} {subject}"
    fact = (
        f"{opening} is pickled for {describe_workers(workers)} ({source.place(site.node)}). "
        f"Pickle cannot store {kind}, so that will fail."
    )
    return script_finding(NAME, worker_severity(site, workers, context), fact, advice, span)
