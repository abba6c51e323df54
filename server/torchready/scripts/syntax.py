"""Questions that the syntax answers without running anything."""

import ast
from collections.abc import Iterable, Iterator

from torchready.scripts.interpreter.values import FunctionNode
from torchready.scripts.source import ScriptSource

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def last_name(node: ast.expr) -> str:
    """The `c` of `a.b.c` or of `a.b.c(...)`."""
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else "?"


def root_name(node: ast.expr) -> str | None:
    """The `a` of `a.b[c].d`."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """The nodes and all below them, without entering a function or a class."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            pending.extend(ast.iter_child_nodes(node))


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """The names that these statements bind in their own scope."""
    names: set[str] = set()
    private: set[ast.AST] = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.comprehension):
            private.update(ast.walk(node.target))
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and node not in private:
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
            names.add(node.name)
    return names


def is_generator(node: FunctionNode, source: ScriptSource) -> bool:
    if isinstance(node, ast.Lambda) or "yield" not in "".join(source.lines_of(node)):
        return False
    return any(isinstance(inner, (ast.Yield, ast.YieldFrom)) for inner in in_scope(node.body))


def is_guard(statement: ast.stmt) -> bool:
    """Whether this is plainly `if __name__ == "__main__":`."""
    if not isinstance(statement, ast.If) or not isinstance(test := statement.test, ast.Compare):
        return False
    sides = {getattr(side, "id", None) or getattr(side, "value", None) for side in (test.left, *test.comparators)}
    return isinstance(test.ops[0], ast.Eq) and sides == {"__name__", "__main__"}
