"""Write the main guard: indent what the plan says, and change no other character."""

import ast
import io
import tokenize
from collections.abc import Iterator
from contextlib import suppress

from torchready.model.finding import Fix
from torchready.model.text import Edit
from torchready.scripts.events import ScriptAnalysis
from torchready.scripts.fixes.editing import add_keyword, indent_unit, line_with_comments
from torchready.scripts.fixes.guard_plan import GuardedBlock, GuardPlanner, NoSafeGuard
from torchready.scripts.fixes.importers import exported_names
from torchready.scripts.fixes.no_workers import no_workers_fixes
from torchready.scripts.fixes.tracing.program import ProgramTooLarge
from torchready.scripts.fixes.trial import FixTrial
from torchready.scripts.rules.missing_main_guard import unguarded_method_calls, unguarded_starts
from torchready.scripts.source import ScriptSource, last_line
from torchready.scripts.syntax import is_guard, keyword_value

_GUARD = 'if __name__ == "__main__"'


def guard_fixes(trial: FixTrial) -> Iterator[Fix]:
    """Propose the guard or, where none is safe, the nearest alternatives."""
    if not unguarded_starts(trial.analysis):
        yield Fix("Pass force=True", tuple(_forcing_edits(trial)))
        return
    planner, reason = None, ""
    try:
        planner = _planner(trial.analysis)
        yield from _guard_fix(trial, planner.plan(), f"Add {_GUARD}")
    except NoSafeGuard as refusal:
        reason = f"no guard is safe: {refusal}"
    if planner and reason:
        with suppress(NoSafeGuard):
            title = "Add the guard, and let each worker repeat some prints"
            yield from _guard_fix(trial, planner.plan(allow_prints=True), title, changes_behaviour=True)
    if trial.finding.fails:
        yield from no_workers_fixes(trial, reason)


def why_no_guard(analysis: ScriptAnalysis) -> NoSafeGuard | None:
    """Return the reason why a guard would change what the script does, if there is one."""
    try:
        if unguarded_starts(analysis):
            _planner(analysis).plan()
    except NoSafeGuard as refusal:
        return refusal
    return None


def _planner(analysis: ScriptAnalysis) -> GuardPlanner:
    try:
        exported = exported_names(analysis.modules, analysis.source) if analysis.modules else {}
        return GuardPlanner(analysis, exported)
    except (ProgramTooLarge, RecursionError):
        reason = "the script and its modules are too large to tell what workers need"
        raise NoSafeGuard(reason, "see that they read only constants") from None


def _guard_fix(
    trial: FixTrial, blocks: list[GuardedBlock], title: str, *, changes_behaviour: bool = False
) -> Iterator[Fix]:
    """Yield the fix that guards these blocks, if the main process then runs the very same statements."""
    edits = tuple(_guard_edits(trial.source, blocks))
    edited = trial.edited(edits)
    if edited is not None and _main_program(edited) == _main_program(trial.source):
        yield Fix(title, edits, changes_behaviour=changes_behaviour)


def _guard_edits(source: ScriptSource, blocks: list[GuardedBlock]) -> Iterator[Edit]:
    indent, newline, in_strings = indent_unit(source), source.documents[0].newline, _lines_inside_strings(source)
    for statements in blocks:
        first = line_with_comments(source, statements[0])
        yield Edit(source.point(first), f"{_GUARD}:{newline}")
        for number in range(first, _end_with_comments(source, statements[-1]) + 1):
            line = source.lines[number - 1]
            if line.strip() and number not in in_strings and not line.startswith(("# %%", "#%%")):
                # A form feed resets the indentation, so the new level goes after it.
                yield Edit(source.point(number, len(line) - len(line.lstrip("\f"))), indent)


def _end_with_comments(source: ScriptSource, statement: ast.stmt) -> int:
    """Return a statement's last line, counting the indented comments after it, which are part of its block."""
    end = last_line(statement)
    while end < len(source.lines) and source.lines[end][:1].isspace() and source.lines[end].lstrip().startswith("#"):
        end += 1
    return end


def _forcing_edits(trial: FixTrial) -> Iterator[Edit]:
    """Let each `set_start_method` that stays outside the guard run again in the workers."""
    for call in dict.fromkeys(site.node for site in unguarded_method_calls(trial.analysis)):
        if not isinstance(call, ast.Call):
            continue
        force = keyword_value(call, "force")
        if force is None and len(call.args) > 1:
            force = call.args[1]
        if force is None:
            yield add_keyword(trial.source, call, "force=True")
        else:
            yield Edit(trial.source.span(force), "True")


def _lines_inside_strings(source: ScriptSource) -> set[int]:
    """Return the lines that begin inside a string, where indentation would change its value."""
    inside: set[int] = set()
    # From Python 3.12 an f-string is several tokens, and may hold another.
    open_strings: list[int] = []
    for token in tokenize.generate_tokens(io.StringIO("\n".join(source.lines) + "\n").readline):
        kind = tokenize.tok_name[token.type]
        if kind.endswith("STRING_START"):
            open_strings.append(token.start[0])
        elif kind.endswith("STRING_END"):
            inside.update(range(open_strings.pop() + 1, token.end[0] + 1))
        elif kind == "STRING":
            inside.update(range(token.start[0] + 1, token.end[0] + 1))
    return inside


def _main_program(source: ScriptSource) -> list[str]:
    """Return the statements that the main process runs, in a form that can be compared."""
    statements: list[ast.stmt] = []
    for statement in source.body:
        if isinstance(statement, ast.If) and is_guard(statement):
            statements += statement.body
        else:
            statements.append(statement)
    return [ast.dump(statement) for statement in statements]
