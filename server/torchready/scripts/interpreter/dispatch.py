"""The interpreter, put together from its parts."""

import ast
from collections.abc import Sequence

from torchready.scripts.interpreter import bindings, calls, expressions, imports, statements
from torchready.scripts.interpreter.run import AbstractRun, ControlFlow
from torchready.scripts.interpreter.values import UNKNOWN, AbstractValue

_EVALUATORS = {**expressions.EVALUATORS, ast.Call: calls.evaluate_call}
_EXECUTORS = {**bindings.EXECUTORS, **imports.EXECUTORS, **statements.EXECUTORS}


class Interpreter(AbstractRun):
    """A run that sends each kind of node to the function that handles it. It passes over any other kind."""

    assign = bindings.assign
    invoke = calls.invoke
    invoke_method = calls.invoke_method
    iterate = calls.iterate

    def evaluate(self, node: ast.expr) -> AbstractValue:
        evaluator = _EVALUATORS.get(type(node))
        return evaluator(self, node) if evaluator else UNKNOWN

    def execute(self, body: Sequence[ast.stmt]) -> None:
        for statement in body:
            if self.flow is not ControlFlow.NEXT:
                return
            if executor := _EXECUTORS.get(type(statement)):
                executor(self, statement)
