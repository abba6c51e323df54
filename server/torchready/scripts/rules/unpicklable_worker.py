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
from torchready.scripts.events import Analysis
from torchready.scripts.interpreter.values import is_local
from torchready.scripts.rules.messages import definition_name, method_clause, script_finding, subject, worker_severity

NAME = "unpicklable-worker"


def check(analysis: Analysis, target: ScriptContext) -> Iterator[Finding]:
    source = analysis.source
    own_home = "in a .py file that the notebook imports" if source.is_notebook else "at the top level of the file"
    for handover in analysis.handovers:
        site, workers = handover.site, handover.workers
        for definition in filter(is_local, handover.cargo.definitions if handover.pickled else ()):
            is_lambda = isinstance(definition.node, ast.Lambda)
            name, is_own = definition_name(definition), source.owns(definition.node)
            what = f"this {name}" if is_own else f"the {name} on {source.place(definition.node)}"
            opening = f"T{what[1:]}" if handover.queued else f"{method_clause(workers, target)} {what}"
            kind = "a lambda" if is_lambda else "what is defined inside a function"
            fact = (
                f"{opening} is pickled for {subject(workers)} "
                f"({source.place(site.node)}). Pickle cannot store {kind}, so that will fail."
            )
            home = own_home if is_own else "at the top level of that file"
            advice = f"Replace it with a function defined {home}." if is_lambda else f"Define it {home}."
            severity = worker_severity(site, workers, target)
            yield script_finding(
                NAME, severity, fact, advice, source.headline(definition.node if is_own else site.mark)
            )
