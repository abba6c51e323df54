"""Module-level code starts worker processes that will import the file, and run that code, again.

## What happens

The script stops with "An attempt has been made to start a new process before the current process has finished its
bootstrapping phase", often followed by a broken pipe or "DataLoader worker exited unexpectedly". A `Pool` prints
that error without end.

## Why

With the `spawn` and `forkserver` start methods a worker is a new Python that imports the main file. Windows and
macOS use `spawn`, and Linux uses `forkserver` from Python 3.14. Whatever is outside `if __name__ == "__main__":` runs
again in each worker, and there it tries to start workers of its own. Under `fork` the script works, so the finding
is `info`.

A DataLoader starts its workers when it is iterated, so building one at module level is fine. A module-level
`set_start_method` without `force=True` fails in each worker too, and is reported by this rule.

## Example

```python
from torch.utils.data import DataLoader

loader = DataLoader(range(8), num_workers=2)
for batch in loader:
    print(batch)
```

## What to do

Put the code that starts workers under `if __name__ == "__main__":`. Leave classes, functions and the variables that
they read outside, because workers need them. The fix does this, and guards all else that is not known to be harmless.
It makes no edit where workers read a global that could be another in their process, such as an unseeded shuffle, or
where another file needs a name that would move. The message then says why. Pass such a value to the Dataset's
constructor or as an argument of the task, or use `num_workers=0`.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import (
    EventSite,
    ScriptAnalysis,
    WorkerStart,
)
from torchready.scripts.rules.messages import (
    describe_workers,
    method_clause,
    script_finding,
    worker_severity,
)

NAME = "missing-main-guard"

_GUARD = '`if __name__ == "__main__":`'
_ADVICE = f"Put this code under {_GUARD}."


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    if starts := unguarded_starts(analysis):
        surest = min(starts, key=lambda start: (not start.workers.import_again, start.site.reachability))
        yield _unguarded_start(analysis, surest, context)
        return
    starts = [start for start in analysis.starts if start.workers.import_again and start.site.statement]
    if starts and (calls := unguarded_method_calls(analysis)):
        surest = min(starts, key=lambda start: start.site.reachability)
        yield _repeated_method_call(analysis, calls[0], surest, context)


def is_failing_guard(finding: Finding) -> bool:
    return finding.rule == NAME and finding.fails


def advice_by_hand(reason: str, remedy: str) -> str:
    """Word the advice for where a guard alone would change what the script does. Both arguments are clauses."""
    return f"Only moving the code is not safe here: {reason}. First {remedy}, and then put the code under {_GUARD}."


def unguarded_starts(analysis: ScriptAnalysis) -> list[WorkerStart]:
    """Return the starts that would fail here or on another platform. A script that asks for fork gets it or nothing."""
    if not _is_imported_by_workers(analysis):
        return []
    unguarded = (start for start in analysis.starts if not start.site.is_guarded)
    return [start for start in unguarded if start.workers.import_again or not start.workers.is_method_chosen]


def unguarded_method_calls(analysis: ScriptAnalysis) -> list[EventSite]:
    """Return the calls of `set_start_method` that would fail in a worker."""
    if not _is_imported_by_workers(analysis):
        return []
    return [site for site in analysis.start_method_calls if not site.is_guarded]


def _unguarded_start(analysis: ScriptAnalysis, start: WorkerStart, context: ScriptContext) -> Finding:
    (site, workers), source = start, analysis.source
    through = f" ({source.place(site.node)})" if site.node.lineno != site.entry.lineno else ""
    fact = f"This starts {describe_workers(workers)}{through} when the file is imported."
    span = source.headline(site.entry)
    if not workers.import_again:
        fact += (
            ' That works only with the "fork" start method, which Windows, macOS, and Linux from Python 3.14 do not'
            " use."
        )
        return script_finding(NAME, "info", fact, _ADVICE, span)
    fact += f" {method_clause(workers, context)} each worker imports the file again, and fails when it gets here."
    return script_finding(NAME, worker_severity(site, workers, context), fact, _ADVICE, span)


def _repeated_method_call(
    analysis: ScriptAnalysis, call: EventSite, start: WorkerStart, context: ScriptContext
) -> Finding:
    # It fails only where both the call and the start are reached.
    site = call._replace(reachability=max(call.reachability, start.site.reachability))
    fact = 'Each worker imports the file again, and this call then fails with "context has already been set".'
    severity = worker_severity(site, start.workers, context)
    return script_finding(NAME, severity, fact, "Pass `force=True`.", analysis.source.headline(site.node))


def _is_imported_by_workers(analysis: ScriptAnalysis) -> bool:
    # Workers never import a notebook, nor a package's `__main__.py`.
    source = analysis.source
    return not source.is_notebook and source.documents[0].path.rpartition("/")[2] != "__main__.py"
