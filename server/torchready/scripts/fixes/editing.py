"""Small edits of Python source that keep its style."""

import ast
import sys
from collections.abc import Iterable

from torchready.model.text import Edit
from torchready.scripts.library.platforms import SYS_PLATFORM
from torchready.scripts.source import Located, ScriptSource, first_line, last_line
from torchready.scripts.syntax import IMPORTS, bound_names, walk_all

_DEFAULT_INDENT = "    "


def platform_test(os: str) -> str:
    return f'sys.platform == "{SYS_PLATFORM[os]}"'


def only_on(source: ScriptSource, os: str, node: ast.expr, value: str) -> Edit:
    """Give an expression another value on one OS. The old one stays as it is written."""
    return Edit(source.point(node.lineno, node.col_offset), f"{value} if {platform_test(os)} else ")


def add_keyword(source: ScriptSource, call: ast.Call, keyword: str) -> Edit:
    """Add an argument such as "force=True" after a call's others."""
    arguments: list[Located] = [*call.args, *call.keywords]
    closing = source.point(last_line(call), (call.end_col_offset or 1) - 1)
    if not arguments:
        return Edit(closing, keyword)
    end = max(source.span(argument).end for argument in arguments)
    between = source.document(call.lineno).text[end : closing.start]
    # A parenthesised argument ends before its own closing brackets.
    end += between.partition("#")[0].partition(",")[0].rfind(")") + 1
    return Edit(closing._replace(start=end, end=end), f", {keyword}")


def indent_unit(source: ScriptSource) -> str:
    """Return one level of the file's own indentation."""
    for statement in source.body:
        body = getattr(statement, "body", None)
        if body and (indent := _indentation(source, body[0])):
            return indent
    return _DEFAULT_INDENT


def insert_before(source: ScriptSource, node: Located, lines: Iterable[str]) -> Edit | None:
    """Put statements ahead of the innermost statement that holds the node and starts a line."""
    nearby = walk_all(statement for statement in source.body if _contains(statement, node))
    enclosing = [statement for statement in nearby if isinstance(statement, ast.stmt) and _contains(statement, node)]
    for statement in reversed(enclosing):
        indent = _indentation(source, statement)
        if indent is not None and not source.lines[statement.lineno - 1].lstrip().startswith("elif"):
            line = line_with_comments(source, statement)
            newline = source.document(line).newline
            return Edit(source.point(line), "".join(f"{indent}{text}{newline}" for text in lines))
    return None


def line_with_comments(source: ScriptSource, statement: ast.stmt) -> int:
    """Return a statement's first line or, for one at the top level, that of the comments directly above it."""
    first = first_line(statement)
    if statement not in source.body:
        return first
    # The comments above the file's first statement are the file's own.
    previous_end = max((last_line(other) for other in source.body if last_line(other) < first), default=first)
    line = first
    while line - 1 > previous_end and _is_statement_comment(source.lines[line - 2]):
        line -= 1
    return line if source.document(line) is source.document(first) else first


def imports_for(source: ScriptSource, modules: Iterable[str], users: Iterable[Located]) -> list[Edit] | None:
    """Return the edits that import standard modules ahead of these nodes, or None if a name means something else."""
    first_use = min(user.lineno for user in users)
    edits = []
    for module in sorted(modules):
        if _is_shadowed(source, module, first_use):
            return None
        if not any(_imports(statement, module) and last_line(statement) < first_use for statement in source.body):
            line = _line_for_import(source, module, first_use)
            edits.append(Edit(source.point(line), f"import {module}{source.document(line).newline}"))
    return edits


def _indentation(source: ScriptSource, statement: ast.stmt) -> str | None:
    """Return a statement's indentation, or None if something else comes before it on its line."""
    line = source.lines[statement.lineno - 1]
    before = line.encode()[: statement.col_offset].decode(errors="ignore")
    return None if before.strip() else before.rpartition("\f")[2]


def _is_statement_comment(line: str) -> bool:
    # Markers of editor cells belong to the file, not to the statement below them.
    return line.startswith("#") and not line.lstrip("# ").startswith(("%%", "In["))


def _contains(outer: Located, inner: Located) -> bool:
    if (outer.lineno, outer.col_offset) > (inner.lineno, inner.col_offset):
        return False
    return (last_line(inner), inner.end_col_offset or 0) <= (last_line(outer), outer.end_col_offset or 0)


def _imports(statement: ast.AST, module: str) -> bool:
    if not isinstance(statement, ast.Import):
        return False
    return any(alias.asname is None and alias.name.partition(".")[0] == module for alias in statement.names)


def _is_shadowed(source: ScriptSource, module: str, first_use: int) -> bool:
    for statement in source.body:
        for node in ast.walk(statement):
            if isinstance(node, ast.arg) and node.arg == module:
                return True
            if isinstance(node, ast.Name) and node.id == module and isinstance(node.ctx, ast.Store):
                return True
            if isinstance(node, IMPORTS) and module in bound_names([node]):
                # An import later in the same function would make the name local, and unbound at the edit.
                is_later_local = node is not statement and statement.lineno <= first_use < node.lineno
                if is_later_local or not _imports(node, module):
                    return True
    return False


def _line_for_import(source: ScriptSource, module: str, first_use: int) -> int:
    """Return the line before which to import a module: in order among the leading imports of the standard library."""
    previous = None
    for statement in source.body:
        stays_above = _comes_before_import(source, statement, module) and last_line(statement) < first_use
        if not stays_above and _indentation(source, statement) is not None:
            if isinstance(previous, ast.Import) and not source.is_notebook:
                return last_line(previous) + 1
            return first_line(statement)
        previous = statement
    return first_use


def _comes_before_import(source: ScriptSource, statement: ast.stmt, module: str) -> bool:
    """Tell whether this is a docstring, a magic, a `__future__` import, or a standard import that sorts earlier."""
    if source.is_notebook and source.lines[statement.lineno - 1].startswith("..."):
        return True
    if isinstance(statement, ast.Expr):
        return statement is source.body[0] and isinstance(statement.value, ast.Constant)
    if isinstance(statement, ast.Import):
        name = statement.names[0].name
        return name in sys.stdlib_module_names and name < module
    return isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
