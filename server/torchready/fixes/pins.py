"""Edits that make a route's pins choose a solution."""

from collections.abc import Mapping
from enum import IntEnum

from torchready.fixes.draft import Draft
from torchready.fixes.markers import Split
from torchready.fixes.syntax import after, before, removal, requirement_edits, requirement_text
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.requirement import RequirementLine
from torchready.model.text import Edit
from torchready.model.variant import accelerator
from torchready.resolve.dependencies import Unmet, unmet_dependencies
from torchready.resolve.requirements import MergedRequirement, exact_version, merged_requirement
from torchready.resolve.solve import Solution
from torchready.rules.context import PredictedInstall


class PinStrictness(IntEnum):
    """How firmly a line names its build. A fix takes the loosest grip that works."""

    LEAVE = 0
    CAP = 1
    PIN = 2
    LABEL = 3


def pin_edits(draft: Draft, solution: Solution, grips: Mapping[str, PinStrictness], split: Split | None) -> list[Edit]:
    """Raises NotEditable."""
    edits = []
    install = draft.install
    stranded = {
        name: MergedRequirement(name, via=install.requirements["torch"].line) for name in sorted(install.stranded)
    }
    for name, requirement in {**install.requirements, **stranded}.items():
        build = solution.builds.get(name)
        if build and name not in draft.context.matrix.tracked and accelerator(requirement.label):
            build = build._replace(label=solution.torch.label)
        if build:
            edits += _edits(draft, requirement, build, grips.get(name, PinStrictness.LEAVE), split)
    return edits


def _edits(
    draft: Draft, requirement: MergedRequirement, build: Build, grip: PinStrictness, split: Split | None
) -> list[Edit]:
    edits = []
    for line in requirement.lines:
        wanted = _specifier(draft, line, build, grip if line == requirement.line else PinStrictness.LEAVE)
        if wanted is not None:
            unlabelled = (
                f"==={requirement.exact}"
                if build.label == "cpu" and requirement.exact and not requirement.label
                else None
            )
            kept = [requirement_text(draft, line, unlabelled, split.old)] if split else []
            edits += [after(draft, line.entry_span, line.syntax, kept)] if kept else []
            edits += requirement_edits(draft, line, wanted, split.new if split else None)
    if requirement.via and requirement.line == requirement.via and grip:
        wanted = (
            f"<={build.release}" if grip == PinStrictness.CAP else _exactly(build, labelled=grip == PinStrictness.LABEL)
        )
        edits.append(beside_its_dependent(draft, requirement, wanted, split.new if split else None))
    # An insertion at the end of a line must follow the marker that is inserted at the same place.
    return sorted(edits, key=lambda edit: edit.text.startswith(("\r", "\n", " ")))


def beside_its_dependent(draft: Draft, requirement: MergedRequirement, specifier: str, condition: str | None) -> Edit:
    """A line for a package that is only pulled in, with the marker of the line that pulls it."""
    assert requirement.via is not None
    _, _, marker = requirement_text(draft, requirement.via, "", condition).partition(";")
    return before(
        draft,
        requirement.via.entry_span,
        requirement.via.syntax,
        [f"{requirement.name}{specifier}{f';{marker}' if marker else ''}"],
    )


def _specifier(draft: Draft, line: RequirementLine, build: Build, grip: PinStrictness) -> str | None:
    """None to leave the pin as it is."""
    own = merged_requirement(line.name, [line])
    if grip == PinStrictness.LABEL and not build.label and not own.specifier.startswith("==="):
        return f"==={build.release}"
    if line.url or not own.admits(build.full_version) or (grip == PinStrictness.LABEL and build.label != own.label):
        return _exactly(build, labelled=bool(own.label) or grip == PinStrictness.LABEL)
    if grip == PinStrictness.LEAVE or own.exact:
        return None
    return _exactly(build, labelled=False) if grip > PinStrictness.CAP else capped(draft, line, f"<={build.release}")


def capped(draft: Draft, line: RequirementLine, ceiling: str) -> str:
    parts = draft.text(line.version_span).strip("()").split(",")
    return ",".join([*(part for part in parts if part.strip() not in ("", "*") and "<" not in part), ceiling])


def _exactly(build: Build, *, labelled: bool) -> str:
    return f"=={build.full_version if labelled else build.release}"


def unmet_in(draft: Draft, solution: Solution) -> list[Unmet]:
    """The dependencies of the solution's torch that the route lacks a source for, or pins to something else."""
    install = draft.install
    return unmet_dependencies(
        solution.torch, draft.route.lines, install.prediction.sources, install.target, install.matrix
    )


def repinning(draft: Draft, clashes: list[Unmet]) -> list[Edit]:
    lines = ((line, one.dependency) for one in clashes if one.clash for line in one.clash.lines if line.specifier)
    return [edit for line, needed in lines for edit in requirement_edits(draft, line, needed.specifier, None)]


def unfreezing(draft: Draft, solution: Solution, original: PredictedInstall) -> list[Edit]:
    """A freeze pins the libraries of the old build, and the new one asks for others."""
    packages, torch, old = draft.context.matrix.packages, solution.torch, original.requirements["torch"]
    moves = not satisfies(torch.release, old.public_specifier)
    changes_cuda = original.frozen_variant not in (None, torch.variant) and accelerator(torch.variant) == "cuda"
    edits = []
    for line in draft.route.lines if old.exact and (moves or changes_cuda) else ():
        pinned, triton = exact_version(str(line.specifier)), packages.triton_for(torch.release)
        if pinned and line.name == "triton" and triton:
            edits += requirement_edits(draft, line, f"=={triton}", None)
        elif pinned and packages.is_pinned_by_torch(line.name, release_changes=moves):
            edits.append(removal(draft, line.span._replace(end=line.marker_span.end), line.entry_span, line.syntax))
    return edits
