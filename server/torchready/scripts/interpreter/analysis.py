"""Run a script in the abstract, as the main program on the target, and gather what it does."""

import ast
import re
from collections import Counter
from functools import partial

from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Analysis, Reach
from torchready.scripts.interpreter.pickling import inspect
from torchready.scripts.interpreter.run import Flow
from torchready.scripts.interpreter.statements import Interpreter
from torchready.scripts.interpreter.values import Call, Function, Instance, Value
from torchready.scripts.library import loaders
from torchready.scripts.modules import ProjectModules
from torchready.scripts.prefilter import PROCESS_GROUP_WORDS
from torchready.scripts.source import ScriptSource, last_line
from torchready.scripts.syntax import IMPORTS

# A function that nothing in the file calls is worth following only if it holds one of these.
_WORTH_FOLLOWING = (*PROCESS_GROUP_WORDS, "num_workers", "Pool", "Process(", "spawn(")
_MOST_ENTRY_POINTS = 50


def analyse(source: ScriptSource, target: ScriptContext, modules: ProjectModules | None = None) -> Analysis:
    """Never raises. Nothing is known of a script that is nested too deeply to follow."""
    run = Interpreter(source, target, modules)
    try:
        _run_module(run)
        # A file that gives up while it is imported has no functions that others could call.
        if run.flow is Flow.NEXT or run.analysis.is_program:
            run.statement, run.guarded, run.flow, run.reach = None, True, Flow.NEXT, Reach.CERTAIN
            _run_entry_points(run)
            _run_lazy_imports(run)
    except RecursionError:
        analysis = Analysis(source)
        analysis.gaps.append((run.statement, "its code is nested too deeply to follow"))
        return analysis
    analysis = run.analysis
    analysis.gpu_compilations = [entry.site for entry in run.compilations if inspect([entry.compiled]).gpu]
    analysis.has_hidden_names = analysis.has_hidden_names or bool(run.globals.stars)
    analysis.modules = modules
    return analysis


def _run_module(run: Interpreter) -> None:
    cell = None
    for statement in run.source.body:
        if run.source.is_notebook and cell is not (cell := run.source.document(statement.lineno)):
            # A cell that fails does not keep the next one from being run.
            run.flow, run.reach = Flow.NEXT, Reach.CERTAIN
        run.statement = statement
        run.execute([statement])
    run.analysis.defined = dict(run.globals)


def _run_entry_points(run: Interpreter) -> None:
    """Follow what only another module can call. What the file names but did not reach may be for another platform."""
    lines = run.source.lines
    candidates = []
    for function in run.functions:
        node = function.node
        if not run.runs[node] and not isinstance(node, ast.Lambda) and not node.name.startswith("_"):
            text = "\n".join(lines[node.lineno - 1 : last_line(node)])
            if any(word in text for word in _WORTH_FOLLOWING):
                candidates.append((node.name, function))
    if not candidates:
        return
    for _, function in candidates[_MOST_ENTRY_POINTS:]:
        clause = f"only {_MOST_ENTRY_POINTS} of the functions that it does not call itself are followed"
        run.analysis.gaps.append((function.node, clause))
    del candidates[_MOST_ENTRY_POINTS:]
    names = "|".join({re.escape(name) for name, _ in candidates})
    mentions = Counter(re.findall(rf"""(?<![\w'"`])(?<!def )({names})(?![\w'"`])""", "\n".join(lines)))
    for name, function in candidates:
        if not mentions[name]:
            run.aside(partial(_call_from_outside, run, function), Reach.CERTAIN)


def _call_from_outside(run: Interpreter, function: Function) -> None:
    receiver: Value | None = None
    if function.owner and "staticmethod" not in function.decorators:
        receiver = instance = Instance(cls=function.owner)
        instance.fully_built = False
    call = Call(ast.copy_location(ast.Name("caller"), function.node), [])
    call.more_args = call.more_keywords = True
    loaders.let_go(run, [run.call_own(function, call, receiver)])


def _run_lazy_imports(run: Interpreter) -> None:
    """A window's callbacks are called by its toolkit, and often import torch only then."""
    if not any(entry.module in run.target.facts.old_runtimes for entry in run.analysis.imports):
        return
    for function in run.functions:
        if not run.runs[function.node] and not isinstance(function.node, ast.Lambda):
            imports = [inner for step in function.node.body for inner in _tried(step) if isinstance(inner, IMPORTS)]
            run.aside(partial(run.execute, imports), Reach.POSSIBLE)


def _tried(statement: ast.stmt) -> list[ast.stmt]:
    return statement.body if isinstance(statement, ast.Try) else [statement]
