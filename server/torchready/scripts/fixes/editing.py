"""Small edits of Python source that keep its style."""

import ast
import sys
from collections.abc import Iterable

from torchready.model.text import Edit
from torchready.scripts.library.platforms import SYS_PLATFORM
from torchready.scripts.source import Located, ScriptSource, first_line, last_line
from torchready.scripts.syntax import IMPORTS, bound_names


def platform_test(os: str) -> str:
    return f'sys.platform == "{SYS_PLATFORM[os]}"'


def only_on(source: ScriptSource, os: str, node: ast.expr, value: str) -> Edit:
    """Give an expression another value on one OS. The old one stays as it is written."""
    return Edit(source.point(node.lineno, node.col_offset), f"{value} if {platform_test(os)} else ")


def add_keyword(source: ScriptSource, call: ast.Call, keyword: str) -> Edit:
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
    """One level of the file's own indentation."""
    for statement in source.body:
        body = getattr(statement, "body", None)
        if body and (indent := indentation(source, body[0])):
            return indent
    return "    "


def indentation(source: ScriptSource, statement: ast.stmt) -> str | None:
    """None when something else comes before the statement on its line."""
    line = source.lines[statement.lineno - 1]
    before = line.encode()[: statement.col_offset].decode(errors="ignore")
    return None if before.strip() else before.rpartition("\f")[2]


def insert_before(source: ScriptSource, node: Located, lines: Iterable[str]) -> Edit | None:
    """Put statements ahead of the innermost statement that holds the node and starts a line."""
    holders = [
        statement
        for top in source.body
        if _holds(top, node)
        for statement in ast.walk(top)
        if isinstance(statement, ast.stmt) and _holds(statement, node)
    ]
    for statement in reversed(holders):
        indent = indentation(source, statement)
        if indent is not None and not source.lines[statement.lineno - 1].lstrip().startswith("elif"):
            line = line_with_comments(source, statement)
            newline = source.document(line).newline
            return Edit(source.point(line), "".join(f"{indent}{text}{newline}" for text in lines))
    return None


def line_with_comments(source: ScriptSource, statement: ast.stmt) -> int:
    """The statement's first line, or that of the comment directly above it."""
    line = first = first_line(statement)
    earlier = [last_line(top) for top in source.body if last_line(top) < first]
    floor = max(earlier, default=first)
    while line - 1 > floor and _is_own_comment(source.lines[line - 2]) and statement in source.body:
        line -= 1
    return line if source.document(line) is source.document(first) else first


def imports_for(source: ScriptSource, modules: Iterable[str], users: Iterable[Located]) -> list[Edit] | None:
    """Edits that make standard modules available to these nodes. None when a name means something else."""
    first_user = min(user.lineno for user in users)
    edits = []
    for module in sorted(modules):
        if _is_shadowed(source, module, first_user):
            return None
        if not any(_imports(top, module) and last_line(top) < first_user for top in source.body):
            line = _place_for_import(source, module, first_user)
            edits.append(Edit(source.point(line), f"import {module}{source.document(line).newline}"))
    return edits


def _is_own_comment(line: str) -> bool:
    """Markers of editor cells belong to the file, not to the statement below them."""
    return line.startswith("#") and not line.lstrip("# ").startswith(("%%", "In["))


def _holds(outer: Located, inner: Located) -> bool:
    starts = (outer.lineno, outer.col_offset) <= (inner.lineno, inner.col_offset)
    return starts and (last_line(inner), inner.end_col_offset or 0) <= (last_line(outer), outer.end_col_offset or 0)


def _imports(statement: ast.AST, module: str) -> bool:
    aliases = statement.names if isinstance(statement, ast.Import) else []
    return any(alias.asname is None and alias.name.partition(".")[0] == module for alias in aliases)


def _is_shadowed(source: ScriptSource, module: str, first_user: int) -> bool:
    for top in source.body:
        for node in ast.walk(top):
            if isinstance(node, IMPORTS) and module in bound_names([node]):
                # An import later in the same function would make the name local, and unbound at the edit.
                is_later_local = node is not top and top.lineno <= first_user < node.lineno
                if is_later_local or not _imports(node, module):
                    return True
            elif (isinstance(node, ast.arg) and node.arg == module) or (
                isinstance(node, ast.Name) and node.id == module and isinstance(node.ctx, ast.Store)
            ):
                return True
    return False


def _place_for_import(source: ScriptSource, module: str, first_user: int) -> int:
    """The line before which to import it: in order among the leading imports of the standard library."""
    for position, statement in enumerate(source.body):
        is_docstring = position == 0 and isinstance(getattr(statement, "value", None), ast.Constant)
        is_magic = source.is_notebook and source.lines[statement.lineno - 1].startswith("...")
        names = [alias.name for alias in statement.names] if isinstance(statement, ast.Import) else []
        sorts_before = bool(names) and names[0] in sys.stdlib_module_names and names[0] < module
        is_future = isinstance(statement, ast.ImportFrom) and statement.module == "__future__"
        skipped = (is_docstring and isinstance(statement, ast.Expr)) or is_magic or sorts_before or is_future
        if (not skipped or last_line(statement) >= first_user) and indentation(source, statement) is not None:
            previous = source.body[position - 1] if position else None
            follows_import = isinstance(previous, ast.Import) and not source.is_notebook
            return last_line(previous) + 1 if previous and follows_import else first_line(statement)
    return first_user
