"""Edits that give a package the CUDA libraries that it needs."""

from collections.abc import Iterator

from torchready.backends.target import platform_target
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import SYS_PLATFORM, join_markers, split_by_system
from torchready.fixes.syntax import NotEditable, insert_after, remove_entry, remove_requirement, requirement_edits
from torchready.fixes.toml_edits import TomlEditor, inline_value
from torchready.matrix.runtimes import runtimes_named
from torchready.model.finding import Finding
from torchready.model.requirement import RequirementLine
from torchready.model.text import Edit, Span
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import merged_requirement
from torchready.resolve.runtimes import rivals_of
from torchready.rules.runtime_advice import plan_for_finding
from torchready.rules.runtime_cures import LineChange

_OVERRIDES = ("tool", "uv", "override-dependencies")


def supply_runtime(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    """Yield the edit that a runtime's finding advises, if that leaves torch as it is."""
    planned = plan_for_finding(draft.install, finding)
    if planned is None or (reported := planned[0].package.line) is None:
        return
    plan = planned[1]
    edits = [_removal(draft, line) for line in plan.removals]
    if plan.elsewhere_only:
        edits += _keep_from_this_system(draft, plan.elsewhere_only)
    changed = draft.edited([*edits, *(_change_edits(draft, plan.change) if plan.change else ())])
    # In a command the new entry and the changed one may touch, so each is an edit of its own.
    for wheel in plan.wheels:
        line = next(line for line in changed.install.prediction.lines if line.name == reported.name)
        marker = "" if draft.route.role == "image" else split_by_system(draft.install.target).changed
        changed = changed.edited([_addition(changed, line, wheel, "", marker)])
    yield DraftEdit(plan.title, changed, plan.changes_version)


def _change_edits(draft: Draft, change: LineChange) -> list[Edit]:
    package, build, _ = change
    lines = merged_requirement(package.name, draft.install.prediction.lines).lines
    if not lines and package.line:
        return [_addition(draft, package.line, build.name, build.specifier, "")]
    edits = []
    for line in lines:
        if line.url or line.syntax == "fixed":
            raise NotEditable
        wanted = None if build.specifier == package.specifier else build.specifier
        if wanted == "" and _is_key(line):
            wanted = "*"
        edits += _renamed(draft, line, change, requirement_edits(draft, line, wanted))
    return edits


def _renamed(draft: Draft, line: RequirementLine, change: LineChange, edits: list[Edit]) -> list[Edit]:
    """Add another name or extra to the edits of a line. Those of a command rewrite its whole entry."""
    package, build, _ = change
    old_words = {draft.text(line.name_span): build.name} if build.name != package.name else {}
    if build.extra and build.extra not in line.extras:
        rows = runtimes_named(package.name, draft.matrix)
        old_words |= {extra: build.extra for extra in line.extras if any(row.applies_with([extra]) for row in rows)}
    for old, new in old_words.items():
        if edits and edits[0].span == line.entry_span:
            edits = [edits[0]._replace(text=_replaced(edits[0].text, old, new))]
            continue
        text = draft.text(line.entry_span)
        start = line.entry_span.start + _position(text, old)
        edits.append(Edit(Span(line.span.path, start, start + len(old)), new))
    return edits


def _position(text: str, word: str) -> int:
    """Find a name or an extra, however its dashes are spelled."""
    position = text.lower().replace("_", "-").find(word.lower().replace("_", "-"))
    if position < 0:
        raise NotEditable
    return position


def _replaced(text: str, old: str, new: str) -> str:
    start = _position(text, old)
    return text[:start] + new + text[start + len(old) :]


def _is_key(line: RequirementLine) -> bool:
    """Tell whether a line is a key of a TOML table, as in Poetry's dependencies and in a Pipfile."""
    return line.syntax == "table" and not line.span.path.endswith(".cfg")


def _addition(draft: Draft, beside: RequirementLine, name: str, specifier: str, marker: str) -> Edit:
    """Add a requirement that holds where another does, and under a further marker."""
    if not draft.route.profile.has_markers:
        marker = ""
    own = str(beside.marker or "")
    marker = own if own == marker else join_markers(own, marker)
    if not _is_key(beside):
        text = f"{name}{specifier}; {marker}" if marker else f"{name}{specifier}"
        syntax = "lines" if beside.syntax == "table" else beside.syntax
        indent = _indent(draft, beside.entry_span) if beside.syntax == "table" else ""
        return insert_after(draft, beside.entry_span, syntax, [indent + text])
    value = {"version": specifier or "*", "markers": marker.replace('"', "'")} if marker else specifier or "*"
    start = beside.name_span._replace(end=beside.name_span.start)
    newline = draft.document(start.path).newline
    return Edit(start, f"{name} = {inline_value(value)}{newline}{_indent(draft, start)}")


def _indent(draft: Draft, entry: Span) -> str:
    """Return the blanks before an entry, which must be the first thing on its line."""
    text = draft.document(entry.path).text
    lead = text[text.rfind("\n", 0, entry.start) + 1 : entry.start]
    if lead.strip():
        raise NotEditable
    return lead


def _removal(draft: Draft, line: RequirementLine) -> Edit:
    if line.syntax != "table":
        return remove_requirement(draft, line)
    _indent(draft, line.entry_span)
    return remove_entry(draft, line.entry_span, line.entry_span, "lines")


def _keep_from_this_system(draft: Draft, loser: OtherPackage) -> list[Edit]:
    """Leave a package to the systems that do not get its rival, or drop it if they all do."""
    rivals = [line for line in draft.install.prediction.lines if line.name in rivals_of(loser.name, draft.matrix)]
    python = draft.install.target.python
    without_rival = [
        f'sys_platform == "{name}"'
        for system, name in SYS_PLATFORM.items()
        if rivals and not any(platform_target(f"{system}-x86_64", python).applies(line.marker) for line in rivals)
    ]
    marker = " or ".join(without_rival)
    if loser.required_by:
        return _override(draft, f"{loser.name}; " + (marker or 'sys_platform == "never"').replace('"', "'"))
    lines = merged_requirement(loser.name, draft.install.prediction.lines).lines
    if not marker:
        return [_removal(draft, line) for line in lines]
    return [edit for line in lines for edit in requirement_edits(draft, line, marker=marker)]


def _override(draft: Draft, requirement: str) -> list[Edit]:
    editor = TomlEditor(draft)
    if editor.toml.get(*_OVERRIDES) is None:
        return [editor.add_to_table(_OVERRIDES[:-1], [f"{_OVERRIDES[-1]} = {inline_value([requirement])}"])]
    items = editor.toml.items(*_OVERRIDES)
    return editor.insert_before(items[0], requirement) if items else [editor.replace(_OVERRIDES, [requirement])]
