"""Pins that hold other platforms to the builds that they had.

A source in pip's form has no marker. After `-f .../cu128/torch/` is added for Windows, Linux would take that build too,
so it gets a line of its own: `torch===2.7.1; sys_platform != "win32"`.
"""

from collections.abc import Iterator

from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import Split
from torchready.fixes.pins import beside_its_dependent, capped
from torchready.fixes.regression import PlatformOutcome, RegressionCheck
from torchready.fixes.syntax import NotEditable, after, requirement_edits, requirement_text
from torchready.formats.requirement import parse_marker
from torchready.matrix.builds import Build
from torchready.model.text import Edit
from torchready.resolve.requirements import MergedRequirement

_MOST_ROUNDS = 6
"""Each round keeps one platform from one build, and it may then take another."""


def can_spare(split: Split, harm: list[PlatformOutcome]) -> bool:
    """Whether all who are harmed are on the side that keeps what it had."""
    return all(outcome.before.target.applies(parse_marker(split.old)) for outcome in harm)


def with_others_kept(step: DraftEdit, bystanders: RegressionCheck, split: Split) -> DraftEdit | None:
    """`step` with the pins after which it harms nobody. None if there are none."""
    draft, narrows = step.draft, False
    for _ in range(_MOST_ROUNDS):
        harm = next(bystanders.harm_of(draft), None)
        if harm is None:
            break
        if draft.route.root.locks or not can_spare(split, [harm]):
            return None
        try:
            edits = list(_edits(draft, harm, list(bystanders.outcomes(draft)), split))
        except NotEditable:
            return None
        if not edits:
            return None
        draft, narrows = draft.edited(edits), narrows or harm.moves
    if not bystanders.passes(draft) or draft.faults - step.draft.faults:
        return None
    if draft is step.draft:
        return step
    return DraftEdit(f"{step.title}, while other platforms keep their build", draft, step.changes_version or narrows)


def _edits(draft: Draft, harm: PlatformOutcome, outcomes: list[PlatformOutcome], split: Split) -> Iterator[Edit]:
    for name, requirement in harm.after.requirements.items():
        had, gets = (install.prediction.selected.get(name) for install in harm)
        if not (had and gets and requirement.line) or had.build.full_version == gets.build.full_version:
            continue
        others = [
            one.before
            for one in outcomes
            if can_spare(split, [one]) and one.before.target.applies(requirement.line.marker)
        ]
        labels = {
            install.prediction.selected[name].build.label for install in others if name in install.prediction.selected
        }
        specifier = _keeping(draft, requirement, had.build, gets.build, labels)
        if requirement.line == requirement.via:
            yield beside_its_dependent(draft, requirement, specifier, split.old)
        elif draft.install.target.applies(requirement.line.marker):
            kept = after(
                draft,
                requirement.line.entry_span,
                requirement.line.syntax,
                [requirement_text(draft, requirement.line, specifier, split.old)],
            )
            yield from (*requirement_edits(draft, requirement.line, None, split.new), kept)
        else:
            yield from requirement_edits(draft, requirement.line, specifier, None)


def _keeping(draft: Draft, requirement: MergedRequirement, had: Build, gets: Build, labels: set[str]) -> str:
    """A specifier that admits `had` and not `gets`. `labels` are those of all the platforms that share the line."""
    own = None if requirement.line == requirement.via else requirement.line
    if requirement.exact and labels == {""}:
        return f"==={had.release}"
    if gets.version > had.version:
        return capped(draft, own, f"<={had.release}") if own else f"<={had.release}"
    if not gets.label or (own and own.url):
        raise NotEditable
    written = draft.text(own.version_span).strip("() ") if own else ""
    return f"{written},!={gets.full_version}".lstrip(",")
