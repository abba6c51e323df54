"""Import torch ahead of a package that loads an old C++ runtime."""

import ast
from collections.abc import Iterator

from torchready.model.finding import Fix
from torchready.model.text import Edit
from torchready.scripts.fixes.editing import imports_for, indent_unit, insert_before, platform_test
from torchready.scripts.fixes.trial import Trial
from torchready.scripts.rules.import_order_dll import clashing_imports
from torchready.scripts.source import ScriptSource, last_line
from torchready.scripts.syntax import IMPORTS


def torch_first_fixes(trial: Trial) -> Iterator[Fix]:
    clash = clashing_imports(trial.analysis, trial.target)
    if clash is None:
        return
    (early, late), source = clash, trial.source
    title = f"Import torch before {early.module}"
    between = [top for top in source.body if early.node.lineno < top.lineno < late.node.lineno]
    only_imports = all(isinstance(top, IMPORTS) for top in between)
    if only_imports and early.node in source.body and _is_lone_torch_import(source, late.node):
        line = late.node.lineno
        if moved := insert_before(source, early.node, [source.lines[line - 1]]):
            yield Fix(title, (moved, _delete_line(source, line)))
            return
    lines = [f"if {platform_test('windows')}:", f"{indent_unit(source)}import torch  # noqa: F401"]
    added, imports = insert_before(source, early.node, lines), imports_for(source, ["sys"], [early.node])
    if added and imports is not None:
        # torch reads some variables, and the search path, as it is imported.
        skipped = "\n".join(source.lines[last_line(early.node) : late.node.lineno])
        reorders_setup = "environ" in skipped or "sys.path" in skipped
        yield Fix(f"{title} on Windows", (*imports, added), changes_behaviour=reorders_setup)


def _is_lone_torch_import(source: ScriptSource, statement: ast.stmt) -> bool:
    line = source.lines[statement.lineno - 1]
    return statement in source.body and line.partition("#")[0].split() == ["import", "torch"]


def _delete_line(source: ScriptSource, line: int) -> Edit:
    start, text = source.point(line), source.document(line).text
    end = start.end + len(source.lines[line - 1])
    end += 2 if text.startswith("\r\n", end) else end < len(text)
    return Edit(start._replace(end=end), "")
