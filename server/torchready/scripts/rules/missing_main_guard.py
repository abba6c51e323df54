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
from torchready.scripts.events import Analysis, Site, Start
from torchready.scripts.rules.messages import method_clause, script_finding, subject, worker_severity

NAME = "missing-main-guard"

_GUARD = '`if __name__ == "__main__":`'
_ADVICE = f"Put it under {_GUARD}."


def check(analysis: Analysis, target: ScriptContext) -> Iterator[Finding]:
    source = analysis.source
    if starts := unguarded_starts(analysis):
        site, workers = min(starts, key=lambda start: (not start.workers.import_again, start.site.reach))
        through = f" ({source.place(site.node)})" if site.node.lineno != site.entry.lineno else ""
        fact = f"This starts {subject(workers)}{through} when the file is imported."
        span = source.headline(site.entry)
        if workers.import_again:
            fact += (
                f" {method_clause(workers, target)} each worker imports the file again, and fails when it gets here."
            )
            yield script_finding(NAME, worker_severity(site, workers, target), fact, _ADVICE, span)
        else:
            fact += " That works only under fork, which Windows, macOS, and Linux from Python 3.14 do not use."
            yield script_finding(NAME, "info", fact, _ADVICE, span)
        return
    started = [start for start in analysis.starts if start.workers.import_again and start.site.statement]
    if started and (calls := unguarded_method_calls(analysis)):
        start = min(started, key=lambda start: start.site.reach)
        site = calls[0]._replace(reach=max(calls[0].reach, start.site.reach))
        fact = 'Each worker imports the file again, and this call then fails with "context has already been set".'
        severity = worker_severity(site, start.workers, target)
        yield script_finding(NAME, severity, fact, "Pass `force=True`.", source.headline(site.node))


def is_failing_guard(finding: Finding) -> bool:
    return finding.rule == NAME and finding.fails


def advice_by_hand(reason: str, remedy: str) -> str:
    """For where a guard alone would change what the script does. Both are clauses."""
    return f"A guard alone is not safe here: {reason}. First {remedy}, and then put the code under {_GUARD}."


def unguarded_starts(analysis: Analysis) -> list[Start]:
    """Those that would fail here or on another platform. A script that asks for fork gets it or nothing."""
    if not _is_imported_again(analysis):
        return []
    unguarded = (start for start in analysis.starts if not start.site.guarded)
    return [start for start in unguarded if start.workers.import_again or not start.workers.chosen]


def unguarded_method_calls(analysis: Analysis) -> list[Site]:
    return [site for site in analysis.start_method_calls if not site.guarded] if _is_imported_again(analysis) else []


def _is_imported_again(analysis: Analysis) -> bool:
    """Workers never import a notebook, nor a package's `__main__.py`."""
    source = analysis.source
    return not source.is_notebook and source.documents[0].path.rpartition("/")[2] != "__main__.py"
