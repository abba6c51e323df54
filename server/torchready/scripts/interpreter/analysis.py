"""Run a script in the abstract, as the main program on the target, and gather its events."""

import ast
import re
from functools import partial

from torchready.scripts.context import ScriptContext
from torchready.scripts.events import AnalysisLimit, Reachability, ScriptAnalysis
from torchready.scripts.interpreter.calls import call_own
from torchready.scripts.interpreter.dispatch import Interpreter
from torchready.scripts.interpreter.pickling import pickled_contents
from torchready.scripts.interpreter.run import AbstractRun, ControlFlow
from torchready.scripts.interpreter.values import AbstractCall, FunctionValue, Instance
from torchready.scripts.library import loaders
from torchready.scripts.modules import ProjectModules
from torchready.scripts.prefilter import PROCESS_GROUP_WORDS
from torchready.scripts.source import ScriptSource, last_line
from torchready.scripts.syntax import IMPORTS, function_name

# A function that nothing in the file calls is worth following only if it holds one of these.
_WORTH_FOLLOWING = (*PROCESS_GROUP_WORDS, "num_workers", "Pool", "Process(", "spawn(")
_MAX_ENTRY_POINTS = 50


def analyse(source: ScriptSource, context: ScriptContext, modules: ProjectModules | None = None) -> ScriptAnalysis:
    """Return a script's events. This never raises: a script that is nested too deeply to follow has none."""
    run = Interpreter(source, context, modules)
    analysis = run.analysis
    analysis.globals = run.globals
    try:
        _run_top_level(run)
        # A file that gives up while it is imported has no functions that others could call.
        if run.flow is ControlFlow.NEXT or analysis.is_program:
            run.statement, run.is_guarded = None, True
            run.flow, run.reachability = ControlFlow.NEXT, Reachability.CERTAIN
            _run_entry_points(run)
            _run_lazy_imports(run)
    except RecursionError:
        analysis = ScriptAnalysis(source)
        analysis.limits.append(AnalysisLimit(run.statement, "its code is nested too deeply to follow"))
        return analysis
    analysis.gpu_compilations = [site for site, compiled in run.compilations if pickled_contents([compiled]).gpu]
    if run.globals.star_imports:
        analysis.has_hidden_names = True
    return analysis


def _run_top_level(run: AbstractRun) -> None:
    last_cell = None
    for statement in run.source.body:
        cell = run.source.document(statement.lineno) if run.source.is_notebook else None
        if cell is not last_cell:
            # A cell that fails does not keep the next one from being run.
            run.flow, run.reachability = ControlFlow.NEXT, Reachability.CERTAIN
            last_cell = cell
        run.statement = statement
        run.execute([statement])
    run.analysis.defined = dict(run.globals)


def _run_entry_points(run: AbstractRun) -> None:
    """Follow the public functions that only another module can call."""
    whole_text = "\n".join(run.source.lines)
    words = [word for word in _WORTH_FOLLOWING if word in whole_text]
    candidates = [function for function in run.functions if _may_be_entry_point(run, function, words)]
    if not candidates:
        return
    for function in candidates[_MAX_ENTRY_POINTS:]:
        clause = f"only {_MAX_ENTRY_POINTS} of the functions that it does not call itself are followed"
        run.note_limit(function.node, clause)
    del candidates[_MAX_ENTRY_POINTS:]
    # A function that the file names but did not reach may be for another platform.
    names = "|".join({re.escape(function_name(function.node)) for function in candidates})
    mentioned = set(re.findall(rf"""(?<![\w'"`])(?<!def )({names})(?![\w'"`])""", "\n".join(run.source.lines)))
    for function in candidates:
        if function_name(function.node) not in mentioned:
            run.run_and_undo(partial(_call_from_outside, run, function), Reachability.CERTAIN)


def _may_be_entry_point(run: AbstractRun, function: FunctionValue, words: list[str]) -> bool:
    node = function.node
    if run.call_counts[node] or function_name(node).startswith("_"):
        return False
    text = "\n".join(run.source.lines[node.lineno - 1 : last_line(node)])
    return any(map(text.__contains__, words))


def _call_from_outside(run: AbstractRun, function: FunctionValue) -> None:
    receiver = None
    if function.owner and "staticmethod" not in function.decorators:
        receiver = Instance(cls=function.owner)
        receiver.fully_built = False
    call = AbstractCall(ast.copy_location(ast.Name("caller"), function.node), [])
    call.more_args = call.more_keywords = True
    loaders.note_escape(run, call_own(run, function, call, receiver))


def _run_lazy_imports(run: AbstractRun) -> None:
    """Run the imports of uncalled functions, since a window's callbacks often import torch only when they run."""
    old_runtimes = run.context.facts.old_runtimes
    if not any(event.package in old_runtimes for event in run.analysis.imports):
        return
    for function in run.functions:
        if not run.call_counts[function.node] and not isinstance(function.node, ast.Lambda):
            run.run_and_undo(partial(run.execute, _imports_in(function.node.body)), Reachability.POSSIBLE)


def _imports_in(body: list[ast.stmt]) -> list[ast.stmt]:
    """Return the imports that stand directly in a body, or in a `try` there."""
    statements: list[ast.stmt] = []
    for statement in body:
        statements += statement.body if isinstance(statement, ast.Try) else [statement]
    return [statement for statement in statements if isinstance(statement, IMPORTS)]
