"""Phrases and severities that several script rules share."""

import ast

from torchready.model.finding import Finding, Severity
from torchready.model.machine import SYSTEM_NAMES
from torchready.model.numbers import dotted
from torchready.model.text import Span
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import EventSite, Workers
from torchready.scripts.interpreter.values import ClassValue, Const, FunctionValue

KEEP_DATASET_ON_CPU = "Keep the Dataset on the CPU, and move each batch to the GPU in the training loop."

_WORKERS_BY_API = {
    "Process": "a new process",
    "Queue": "another process",
    "Manager": "the Manager's process",
    "mp.spawn": "the workers of `mp.spawn`",
    "num_proc": "the workers that `num_proc` asks for",
}


def script_finding(rule: str, severity: Severity, fact: str, advice: str, span: Span) -> Finding:
    return Finding(rule, severity, fact, advice, span, topic="script")


def worker_severity(site: EventSite, workers: Workers, context: ScriptContext) -> Severity:
    """Grade a fault in the use of workers. It is an error only where the script surely gets there and fails."""
    if site.is_unlikely:
        return "info"
    if site.runs_by_default and not site.is_caught and not _rests_on_assumed_python(workers, context):
        return "error"
    return "warning"


def describe_workers(workers: Workers) -> str:
    """Return a phrase such as "the DataLoader's 4 workers"."""
    if workers.loader is None:
        return _WORKERS_BY_API.get(workers.api, f"the {workers.api}'s workers")
    count = workers.loader.count
    if not isinstance(count, Const):
        return "the DataLoader's workers"
    return "the DataLoader's worker" if count.value == 1 else f"the DataLoader's {count.value} workers"


def describe_definition(definition: FunctionValue | ClassValue) -> str:
    """Return a phrase such as "class `Rows`"."""
    if isinstance(definition.node, ast.Lambda):
        return "lambda"
    kind = "class" if isinstance(definition, ClassValue) else "function"
    return f"{kind} `{definition.node.name}`"


def method_clause(workers: Workers, context: ScriptContext) -> str:
    """Say why the start method is what it is, as the start of a sentence."""
    if workers.is_method_chosen:
        return f"With the {workers.method} start method"
    python = context.python
    if context.os != "linux" or python is None:
        return f"On {SYSTEM_NAMES[context.os]}"
    assumed = f", assumed from {python.assumed_from}" if python.assumed_from else ""
    return f"On Linux with Python {dotted(python.version[:2])} ({workers.method}{assumed})"


def torch_name(context: ScriptContext) -> str:
    return f"torch {dotted(context.torch)}" if context.torch else "torch"


def _rests_on_assumed_python(workers: Workers, context: ScriptContext) -> bool:
    """Tell whether the start method follows from a version of Python that is only a guess."""
    is_assumed = context.python is not None and context.python.assumed_from is not None
    return is_assumed and context.os == "linux" and not workers.is_method_chosen
