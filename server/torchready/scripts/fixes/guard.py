"""Write the main guard: indent what the plan says, and change no other character."""

import ast
import io
import tokenize
from collections.abc import Iterator
from contextlib import suppress

from torchready.model.finding import Fix
from torchready.model.text import Edit
from torchready.scripts.events import Analysis
from torchready.scripts.fixes.editing import add_keyword, indent_unit, line_with_comments
from torchready.scripts.fixes.guard_plan import Block, NoSafeGuard, Planner
from torchready.scripts.fixes.importers import exported_names
from torchready.scripts.fixes.no_workers import no_workers_fixes
from torchready.scripts.fixes.tracing.program import TooLarge
from torchready.scripts.fixes.trial import Trial
from torchready.scripts.rules.missing_main_guard import unguarded_method_calls, unguarded_starts
from torchready.scripts.source import ScriptSource, last_line
from torchready.scripts.syntax import is_guard

_GUARD = 'if __name__ == "__main__":'


def guard_fixes(trial: Trial) -> Iterator[Fix]:
    if not unguarded_starts(trial.analysis):
        yield Fix("Pass force=True", tuple(_forcing_edits(trial)))
        return
    planner, reason = None, ""
    try:
        planner = _planner(trial.analysis)
        yield from _fix(trial, planner.plan(), f"Add {_GUARD[:-1]}")
    except NoSafeGuard as refusal:
        reason = f"no guard is safe: {refusal}"
    if planner and reason:
        with suppress(NoSafeGuard):
            title = "Add the guard, and let each worker repeat some prints"
            yield from _fix(trial, planner.plan(allows_prints=True), title, changes_behaviour=True)
    if trial.finding.fails:
        yield from no_workers_fixes(trial, reason)


def why_no_guard(analysis: Analysis) -> NoSafeGuard | None:
    """None where a guard keeps what the script does."""
    try:
        if unguarded_starts(analysis):
            _planner(analysis).plan()
    except NoSafeGuard as refusal:
        return refusal
    return None


def _planner(analysis: Analysis) -> Planner:
    try:
        return Planner(analysis, exported_names(analysis.modules, analysis.source) if analysis.modules else {})
    except (TooLarge, RecursionError):
        raise NoSafeGuard(
            "the script and its modules are too large to tell what workers need", "see that they read only constants"
        ) from None


def _fix(trial: Trial, blocks: list[Block], title: str, *, changes_behaviour: bool = False) -> Iterator[Fix]:
    edits = tuple(_guard_edits(trial.source, blocks))
    edited = trial.edited(edits)
    if edited is not None and _without_guards(edited) == _without_guards(trial.source):
        yield Fix(title, edits, changes_behaviour=changes_behaviour)


def _guard_edits(source: ScriptSource, blocks: list[Block]) -> Iterator[Edit]:
    indent, newline, in_strings = indent_unit(source), source.documents[0].newline, _lines_inside_strings(source)
    for statements in blocks:
        first = line_with_comments(source, statements[0])
        yield Edit(source.point(first), _GUARD + newline)
        for number in range(first, _end_with_comments(source, statements[-1]) + 1):
            line = source.lines[number - 1]
            if line.strip() and number not in in_strings and not line.startswith(("# %%", "#%%")):
                # A form feed resets the indentation, so the new level goes after it.
                yield Edit(source.point(number, len(line) - len(line.lstrip("\f"))), indent)


def _end_with_comments(source: ScriptSource, statement: ast.stmt) -> int:
    """Indented comments after a block are still part of it."""
    end = last_line(statement)
    while end < len(source.lines) and source.lines[end][:1].isspace() and source.lines[end].lstrip().startswith("#"):
        end += 1
    return end


def _forcing_edits(trial: Trial) -> Iterator[Edit]:
    """Let each `set_start_method` that stays outside the guard run again in the workers."""
    for call in {site.node: None for site in unguarded_method_calls(trial.analysis)}:
        if isinstance(call, ast.Call):
            force = next(iter([word.value for word in call.keywords if word.arg == "force"] + call.args[1:]), None)
            yield Edit(trial.source.span(force), "True") if force else add_keyword(trial.source, call, "force=True")


def _lines_inside_strings(source: ScriptSource) -> set[int]:
    """The lines that begin inside a string, where indentation would change its value."""
    inside: set[int] = set()
    opened: list[int] = []
    for token in tokenize.generate_tokens(io.StringIO("\n".join(source.lines) + "\n").readline):
        kind = tokenize.tok_name[token.type]
        if kind.endswith("STRING_START"):
            opened.append(token.start[0])
        elif kind.endswith("STRING_END"):
            inside.update(range(opened.pop() + 1, token.end[0] + 1))
        elif kind == "STRING":
            inside.update(range(token.start[0] + 1, token.end[0] + 1))
    return inside


def _without_guards(source: ScriptSource) -> list[str]:
    """The program as the main process sees it."""
    flat = [
        inner for top in source.body for inner in (top.body if isinstance(top, ast.If) and is_guard(top) else [top])
    ]
    return [ast.dump(statement) for statement in flat]
