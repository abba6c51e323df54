"""Phrases and severities that several script rules share."""

import ast

from torchready.model.finding import Finding, Severity
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.numbers import dotted
from torchready.model.text import Span
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Site, Workers
from torchready.scripts.interpreter.values import Class, Const, Function

_SUBJECTS = {
    "Process": "a new process",
    "Queue": "another process",
    "Manager": "the Manager's process",
    "mp.spawn": "the workers of `mp.spawn`",
    "num_proc": "the workers that `num_proc` asks for",
}


def script_finding(rule: str, severity: Severity, fact: str, advice: str, span: Span) -> Finding:
    return Finding(rule, severity, fact, advice, span, topic="script")


def worker_severity(site: Site, workers: Workers, target: ScriptContext) -> Severity:
    """A fault in the use of workers is an error only where the script surely gets there."""
    if site.is_remote:
        return "info"
    return "error" if site.runs_by_default and not site.caught and not _assumed(workers, target) else "warning"


def subject(workers: Workers) -> str:
    """Such as "the DataLoader's 4 workers"."""
    if workers.loader is None:
        return _SUBJECTS.get(workers.what, f"the {workers.what}'s workers")
    count = workers.loader.count
    if not isinstance(count, Const):
        return "the DataLoader's workers"
    return "the DataLoader's worker" if count.value == 1 else f"the DataLoader's {count.value} workers"


def method_clause(workers: Workers, target: ScriptContext) -> str:
    """Why the start method is what it is, as the start of a sentence."""
    if workers.chosen:
        return f"With the {workers.method} start method"
    if target.os != "linux" or target.python is None:
        return f"On {SYSTEM_NAMES[target.os]}"
    assumed = f", assumed from {target.python.assumed_from}" if _assumed(workers, target) else ""
    return f"On Linux with Python {dotted(target.python.version[:2])} ({workers.method}{assumed})"


def torch_name(target: ScriptContext) -> str:
    return f"torch {dotted(target.torch)}" if target.torch else "torch"


def definition_name(definition: Function | Class) -> str:
    """Such as "class `Rows`"."""
    if isinstance(definition.node, ast.Lambda):
        return "lambda"
    return f"{'class' if isinstance(definition, Class) else 'function'} `{definition.node.name}`"


def _assumed(workers: Workers, target: ScriptContext) -> bool:
    return target.os == "linux" and not workers.chosen and bool(target.python and target.python.assumed_from)
