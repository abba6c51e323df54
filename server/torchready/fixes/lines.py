"""Fixes for the rules whose fault is cured by rewriting, adding or removing a line, with no search for a build."""

import re
from collections.abc import Iterator, Sequence

from torchready.backends.registry import runtime_version
from torchready.backends.target import platform_target
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import EVERYWHERE, ONLY_JETSONS, MarkerSplit, holds_on_unchanged_side
from torchready.fixes.pins import with_upper_bound
from torchready.fixes.syntax import (
    insert_after,
    remove_requirement,
    replace_entry,
    requirement_edits,
    requirement_text,
    rewrite_requirement,
)
from torchready.formats.toml_positions import toml_of
from torchready.matrix.values import version
from torchready.model.finding import Finding
from torchready.model.requirement import BadLine, RequirementLine
from torchready.model.text import Edit, Span
from torchready.model.urls import redacted
from torchready.model.variant import accelerator
from torchready.resolve.requirements import exact_version, merged_requirement
from torchready.rules import known_issue, numpy_abi
from torchready.rules.earlier_torch import KeptTorch
from torchready.rules.messages import listed


def correct_invalid_line(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    line = _bad_line(draft, finding)
    title = f"Write {redacted(line.rewritten[0])}" if len(line.rewritten) == 1 else "Give each part a line of its own"
    return _rewrites(draft, line, title)


def move_option(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    """Move an option from the end of a requirement to its own line. Where several lines have it, it is written once."""
    reported = _bad_line(draft, finding)
    options = reported.rewritten[:-1]
    with_same_options = [
        line
        for line in draft.route.bad_lines
        if line.kind == "ignored-option" and line.statement and line.rewritten[:-1] == options
    ]
    first = with_same_options[0] if with_same_options else reported
    removals = [Edit(line.statement, line.rewritten[-1]) for line in with_same_options[1:] if line.statement]
    return _rewrites(draft, first, "Give the option a line of its own", removals)


def _bad_line(draft: Draft, finding: Finding) -> BadLine:
    return next(line for line in draft.route.bad_lines if line.span == finding.span)


def _rewrites(draft: Draft, line: BadLine, title: str, other_edits: Sequence[Edit] = ()) -> Iterator[DraftEdit]:
    """Yield the line as its reader would rewrite it, and then with --extra-index-url for --index-url.

    On a line of its own --index-url holds for every package, which is often more than was meant.
    """
    if not line.statement or not line.rewritten:
        return
    written = draft.text(line.statement)
    if len(redacted(written).split()) != len(written.split()):
        # A password holds a space, and its parts would land on two lines.
        return
    with_extra_index = tuple(re.sub(r"^(--index-url|-i)\b", "--extra-index-url", text) for text in line.rewritten)
    for texts in dict.fromkeys((line.rewritten, with_extra_index)):
        yield DraftEdit(title, draft.edited([replace_entry(draft, line.statement, line.syntax, texts), *other_edits]))


def rename_package(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    line = next(line for line in draft.route.lines if line.name_span == finding.span)
    meant = draft.matrix.packages.misnamed[line.name]
    if any(other.name == meant and not other.constraint for other in draft.install.prediction.lines):
        yield DraftEdit(f"Remove it, as {meant} is listed too", draft.edited([remove_requirement(draft, line)]))
    yield DraftEdit(f"Rename it to {meant}", draft.edited([Edit(line.name_span, meant)]))


def limit_to_systems(draft: Draft, _finding: Finding) -> Iterator[DraftEdit]:
    """Add a marker to each package that exists only for other systems."""
    if not draft.route.profile.has_markers:
        return
    from torchready.fixes.other_systems import limited_to_their_systems

    yield limited_to_their_systems(draft)


def keep_earlier_torch(draft: Draft, kept: KeptTorch) -> Iterator[DraftEdit]:
    edits = []
    for line in draft.install.prediction.lines:
        if line.name in kept.caps and not line.constraint:
            edits += requirement_edits(draft, line, with_upper_bound(draft, line, f"<={kept.caps[line.name]}"))
    yield DraftEdit(kept.instruction, draft.edited(edits), changes_version=True)


def cap_numpy(draft: Draft, _finding: Finding) -> Iterator[DraftEdit]:
    numpy = merged_requirement("numpy", draft.install.prediction.lines)
    split = _split_of_torch(draft)
    edits = []
    for line in numpy.lines:
        if not numpy_abi.admits_major(merged_requirement("numpy", [line]), 1):
            edits += _edits_on_one_side(draft, line, "<2", split)
        elif line == numpy.line:
            edits += _edits_on_one_side(draft, line, with_upper_bound(draft, line, "<2"), split)
    if not numpy.line and (torch := draft.install.requirements["torch"].line):
        text = f"numpy<2; {split.changed}" if split.changed else "numpy<2"
        edits.append(insert_after(draft, torch.entry_span, torch.syntax, [text]))
    yield DraftEdit("Cap NumPy below 2", draft.edited(edits), changes_version=True)


def _split_of_torch(draft: Draft) -> MarkerSplit:
    """Return the machines that get this torch, if a marker keeps it to Jetsons. Its needs then concern no other."""
    install = draft.install
    source = install.prediction.sources.bound.get("torch")
    torch = install.requirements.get("torch")
    markers = [line.marker for line in torch.lines] if torch else []
    markers += [source.option.marker] if source and source.option else []
    without_board = platform_target(install.target.platform, install.target.python)
    return EVERYWHERE if all(map(without_board.applies, markers)) else ONLY_JETSONS


def _edits_on_one_side(draft: Draft, line: RequirementLine, specifier: str, split: MarkerSplit) -> list[Edit]:
    if not holds_on_unchanged_side(draft, line.marker, split):
        return requirement_edits(draft, line, specifier)
    texts = [
        requirement_text(draft, line, specifier, split.changed),
        requirement_text(draft, line, None, split.unchanged),
    ]
    return rewrite_requirement(draft, line, texts)


def avoid_known_issue(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    """Write the specifiers that the matrix gives as the cure. Only the first one may be added as a new line.

    A package that is only pulled in and must go back is capped rather than pinned, since a platform such as an Intel
    Mac may lack that release.
    """
    issue = known_issue.issue_of(finding, draft.install)
    torch = draft.install.requirements["torch"].line
    if issue is None or torch is None or finding.origin is not None:
        return
    edits: list[Edit] = []
    written: list[str] = []
    for name, specifier in issue.fix.items():
        requirement = merged_requirement(name, draft.install.prediction.lines)
        lines = requirement.lines
        if requirement.url:
            return
        if not lines and written:
            continue
        if not lines and _goes_back(draft, name, specifier):
            specifier = specifier.replace("==", "<=")
        if not lines:
            edits.append(insert_after(draft, torch.entry_span, torch.syntax, [name + specifier]))
        for line in lines:
            edits += requirement_edits(draft, line, _with_label_of(line, specifier))
        written.append(name + specifier)
    if edits:
        yield DraftEdit(f"Change to {listed(written)}", draft.edited(edits), changes_version=True)


def _goes_back(draft: Draft, name: str, specifier: str) -> bool:
    selected, release = draft.install.prediction.selected.get(name), exact_version(specifier)
    return selected is not None and release is not None and version(release) < selected.build.version


def _with_label_of(line: RequirementLine, specifier: str) -> str:
    label = merged_requirement(line.name, [line]).label
    return f"{specifier}+{label}" if label and specifier.startswith("==") else specifier


def declare_driver(draft: Draft) -> Iterator[DraftEdit]:
    """Add `[system-requirements]`, without which pixi's solver takes only CPU builds."""
    if not draft.route.profile.needs_declared_driver or draft.install.solution is None:
        return
    variant = draft.install.solution.torch.variant
    version = runtime_version(variant)
    if not version:
        return
    document = draft.document(draft.route.path)
    table: tuple[str, ...] = ("system-requirements",)
    if document.path.endswith("pyproject.toml"):
        table = ("tool", "pixi", *table)
    header, line = f"[{'.'.join(table)}]", f'{accelerator(variant)} = "{version[0]}"'
    if end_of_table := toml_of(document).end_of_table(*table):
        edit = Edit(end_of_table, document.newline + line)
    else:
        end = len(document.text.rstrip())
        edit = Edit(Span(document.path, end, end), document.newline.join(["", "", header, line]))
    yield DraftEdit(f"Add {line} under {header}", draft.edited([edit]))
