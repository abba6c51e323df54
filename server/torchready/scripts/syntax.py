"""Questions that the syntax answers without running anything."""

import ast
from collections.abc import Iterable, Iterator, Mapping

from torchready.scripts.source import ScriptSource

FunctionNode = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def last_name(node: ast.expr) -> str:
    """Return the `c` of `a.b.c` or of `a.b.c(...)`."""
    if isinstance(node, ast.Call):
        node = node.func
    if isinstance(node, ast.Attribute):
        return node.attr
    return node.id if isinstance(node, ast.Name) else "?"


def root_name(node: ast.expr) -> str | None:
    """Return the `a` of `a.b[c].d`."""
    while isinstance(node, (ast.Attribute, ast.Subscript)):
        node = node.value
    return node.id if isinstance(node, ast.Name) else None


def imported_names(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Yield each name that a node imports, with the dotted name that it stands for."""
    if isinstance(node, ast.Import):
        for alias in node.names:
            package = alias.name.partition(".")[0]
            yield (alias.asname, alias.name) if alias.asname else (package, package)
    elif isinstance(node, ast.ImportFrom) and not node.level:
        for alias in node.names:
            yield alias.asname or alias.name, f"{node.module}.{alias.name}"


def dotted_name(node: ast.expr, imports: Mapping[str, str]) -> str | None:
    """Return "torch.nn.Linear" for `nn.Linear`, given what each imported name stands for."""
    if isinstance(node, ast.Name):
        return imports.get(node.id)
    if isinstance(node, ast.Attribute) and (owner := dotted_name(node.value, imports)):
        return f"{owner}.{node.attr}"
    return None


def function_name(node: FunctionNode) -> str:
    return "lambda" if isinstance(node, ast.Lambda) else node.name


def decorator_names(node: FunctionNode) -> list[str]:
    if isinstance(node, ast.Lambda):
        return []
    return [last_name(decorator) for decorator in node.decorator_list]


def positional_parameters(node: FunctionNode) -> list[str]:
    return [parameter.arg for parameter in (*node.args.posonlyargs, *node.args.args)]


def all_parameters(node: FunctionNode) -> list[ast.arg]:
    return [child for child in ast.iter_child_nodes(node.args) if isinstance(child, ast.arg)]


def parameter_defaults(node: FunctionNode) -> list[tuple[str, ast.expr]]:
    """Return each parameter that has a default, with that default."""
    positional = zip(reversed(positional_parameters(node)), reversed(node.args.defaults), strict=False)
    keyword_only = zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)
    return [*positional, *((parameter.arg, default) for parameter, default in keyword_only if default)]


def keyword_value(call: ast.Call, name: str) -> ast.expr | None:
    """Return the expression that a call passes under a keyword."""
    for keyword in call.keywords:
        if keyword.arg == name:
            return keyword.value
    return None


def walk_all(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes and all below them."""
    for node in nodes:
        yield from ast.walk(node)


def in_scope(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Yield the nodes and all below them, without entering a function or a class."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        yield node
        if not isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            pending.extend(ast.iter_child_nodes(node))


def bound_names(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names that these statements bind in their own scope."""
    names: set[str] = set()
    comprehension_targets: set[ast.AST] = set()
    for node in in_scope(nodes):
        if isinstance(node, ast.comprehension):
            comprehension_targets.update(ast.walk(node.target))
        elif isinstance(node, ast.Name):
            if not isinstance(node.ctx, ast.Load) and node not in comprehension_targets:
                names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, (*DEFINITIONS, ast.ExceptHandler, ast.MatchAs, ast.MatchStar)) and node.name:
            names.add(node.name)
    return names


def declared_global(nodes: Iterable[ast.AST]) -> set[str]:
    """Return the names in the `global` statements among these nodes."""
    return {name for node in nodes if isinstance(node, ast.Global) for name in node.names}


def string_constants(nodes: Iterable[ast.AST]) -> list[str]:
    return [node.value for node in nodes if isinstance(node, ast.Constant) and isinstance(node.value, str)]


def is_generator(node: FunctionNode, source: ScriptSource) -> bool:
    if isinstance(node, ast.Lambda) or "yield" not in "".join(source.lines_of(node)):
        return False
    return any(isinstance(inner, (ast.Yield, ast.YieldFrom)) for inner in in_scope(node.body))


def is_star_import(node: ast.ImportFrom) -> bool:
    return node.names[0].name == "*"


def is_guard(statement: ast.stmt) -> bool:
    """Tell whether a statement is plainly `if __name__ == "__main__":`."""
    if not isinstance(statement, ast.If) or not isinstance(statement.test, ast.Compare):
        return False
    test = statement.test
    sides = [test.left, *test.comparators]
    words = {side.id if isinstance(side, ast.Name) else getattr(side, "value", None) for side in sides}
    return isinstance(test.ops[0], ast.Eq) and words == {"__name__", "__main__"}
