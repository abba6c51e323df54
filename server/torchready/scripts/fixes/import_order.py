"""Import torch ahead of a package that loads an old C++ runtime."""

import ast
from collections.abc import Iterator

from torchready.model.finding import Fix
from torchready.model.text import Edit
from torchready.scripts.fixes.editing import imports_for, indent_unit, insert_before, platform_test
from torchready.scripts.fixes.trial import FixTrial
from torchready.scripts.rules.import_order_dll import clashing_imports
from torchready.scripts.source import ScriptSource, last_line
from torchready.scripts.syntax import IMPORTS


def torch_first_fixes(trial: FixTrial) -> Iterator[Fix]:
    """Move `import torch` up where only imports lie between, or else add an import of torch for Windows."""
    clash = clashing_imports(trial.analysis, trial.context)
    if clash is None:
        return
    (early, late), source = clash, trial.source
    title = f"Import torch before {early.package}"
    if _can_move_up(source, late.node, above=early.node):
        line = late.node.lineno
        if insertion := insert_before(source, early.node, [source.lines[line - 1]]):
            yield Fix(title, (insertion, _delete_line(source, line)))
            return
    lines = [f"if {platform_test('windows')}:", f"{indent_unit(source)}import torch  # noqa: F401"]
    insertion, imports = insert_before(source, early.node, lines), imports_for(source, ["sys"], [early.node])
    if insertion and imports is not None:
        # torch reads some variables, and the search path, as it is imported.
        skipped = "\n".join(source.lines[last_line(early.node) : late.node.lineno])
        reorders_setup = "environ" in skipped or "sys.path" in skipped
        yield Fix(f"{title} on Windows", (*imports, insertion), changes_behaviour=reorders_setup)


def _can_move_up(source: ScriptSource, statement: ast.stmt, *, above: ast.stmt) -> bool:
    """Tell whether a statement is a top-level `import torch` alone on its line, with only imports to pass."""
    if statement not in source.body or above not in source.body:
        return False
    between = [other for other in source.body if above.lineno < other.lineno < statement.lineno]
    words = source.lines[statement.lineno - 1].partition("#")[0].split()
    return words == ["import", "torch"] and all(isinstance(other, IMPORTS) for other in between)


def _delete_line(source: ScriptSource, line: int) -> Edit:
    start, text = source.point(line), source.document(line).text
    end = start.end + len(source.lines[line - 1])
    if text.startswith("\r\n", end):
        end += len("\r\n")
    elif end < len(text):
        end += 1
    return Edit(start._replace(end=end), "")
