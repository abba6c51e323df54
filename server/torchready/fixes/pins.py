"""Edits that make a route's pins choose a solution."""

from collections.abc import Mapping
from enum import IntEnum

from torchready.fixes.draft import Draft
from torchready.fixes.markers import Split
from torchready.fixes.syntax import after, before, removal, requirement_edits, requirement_text
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.requirement import Pin
from torchready.model.text import Edit
from torchready.model.variant import accelerator
from torchready.resolve.dependencies import Unmet, unmet_dependencies
from torchready.resolve.requirements import Want, exact_version, want_for
from torchready.resolve.solve import Solution
from torchready.rules.context import RouteScene


class Grip(IntEnum):
    """How firmly a line names its build. A fix takes the loosest grip that works."""

    LEAVE = 0
    CAP = 1
    PIN = 2
    LABEL = 3


def pin_edits(draft: Draft, solution: Solution, grips: Mapping[str, Grip], split: Split | None) -> list[Edit]:
    """Raises NotEditable."""
    edits = []
    scene = draft.scene
    stranded = {name: Want(name, via=scene.wants["torch"].pin) for name in sorted(scene.stranded)}
    for name, want in {**scene.wants, **stranded}.items():
        build = solution.builds.get(name)
        if build and name not in draft.context.matrix.tracked and accelerator(want.label):
            build = build._replace(label=solution.torch.label)
        if build:
            edits += _edits(draft, want, build, grips.get(name, Grip.LEAVE), split)
    return edits


def _edits(draft: Draft, want: Want, build: Build, grip: Grip, split: Split | None) -> list[Edit]:
    edits = []
    for pin in want.pins:
        wanted = _specifier(draft, pin, build, grip if pin == want.pin else Grip.LEAVE)
        if wanted is not None:
            unlabelled = f"==={want.exact}" if build.label == "cpu" and want.exact and not want.label else None
            kept = [requirement_text(draft, pin, unlabelled, split.old)] if split else []
            edits += [after(draft, pin.line, pin.syntax, kept)] if kept else []
            edits += requirement_edits(draft, pin, wanted, split.new if split else None)
    if want.via and want.pin == want.via and grip:
        wanted = f"<={build.release}" if grip == Grip.CAP else _exactly(build, labelled=grip == Grip.LABEL)
        edits.append(beside_its_dependent(draft, want, wanted, split.new if split else None))
    # An insertion at the end of a line must follow the marker that is inserted at the same place.
    return sorted(edits, key=lambda edit: edit.text.startswith(("\r", "\n", " ")))


def beside_its_dependent(draft: Draft, want: Want, specifier: str, condition: str | None) -> Edit:
    """A line for a package that is only pulled in, with the marker of the line that pulls it."""
    assert want.via is not None
    _, _, marker = requirement_text(draft, want.via, "", condition).partition(";")
    return before(draft, want.via.line, want.via.syntax, [f"{want.name}{specifier}{f';{marker}' if marker else ''}"])


def _specifier(draft: Draft, pin: Pin, build: Build, grip: Grip) -> str | None:
    """None to leave the pin as it is."""
    own = want_for(pin.name, [pin])
    if grip == Grip.LABEL and not build.label and not own.specifier.startswith("==="):
        return f"==={build.release}"
    if pin.url or not own.admits(build.full_version) or (grip == Grip.LABEL and build.label != own.label):
        return _exactly(build, labelled=bool(own.label) or grip == Grip.LABEL)
    if grip == Grip.LEAVE or own.exact:
        return None
    return _exactly(build, labelled=False) if grip > Grip.CAP else capped(draft, pin, f"<={build.release}")


def capped(draft: Draft, pin: Pin, ceiling: str) -> str:
    parts = draft.text(pin.version_span).strip("()").split(",")
    return ",".join([*(part for part in parts if part.strip() not in ("", "*") and "<" not in part), ceiling])


def _exactly(build: Build, *, labelled: bool) -> str:
    return f"=={build.full_version if labelled else build.release}"


def unmet_in(draft: Draft, solution: Solution) -> list[Unmet]:
    """The dependencies of the solution's torch that the route lacks a source for, or pins to something else."""
    scene = draft.scene
    return unmet_dependencies(solution.torch, draft.route.pins, scene.prediction.sources, scene.target, scene.matrix)


def repinning(draft: Draft, clashes: list[Unmet]) -> list[Edit]:
    pins = ((pin, one.dependency) for one in clashes if one.clash for pin in one.clash.pins if pin.specifier)
    return [edit for pin, needed in pins for edit in requirement_edits(draft, pin, needed.specifier, None)]


def unfreezing(draft: Draft, solution: Solution, original: RouteScene) -> list[Edit]:
    """A freeze pins the libraries of the old build, and the new one asks for others."""
    packages, torch, old = draft.context.matrix.packages, solution.torch, original.wants["torch"]
    moves = not satisfies(torch.release, old.public_specifier)
    changes_cuda = original.frozen_variant not in (None, torch.variant) and accelerator(torch.variant) == "cuda"
    edits = []
    for pin in draft.route.pins if old.exact and (moves or changes_cuda) else ():
        pinned, triton = exact_version(str(pin.specifier)), packages.triton_for(torch.release)
        if pinned and pin.name == "triton" and triton:
            edits += requirement_edits(draft, pin, f"=={triton}", None)
        elif pinned and packages.is_pinned_by_torch(pin.name, release_changes=moves):
            edits.append(removal(draft, pin.span._replace(end=pin.marker_span.end), pin.line, pin.syntax))
    return edits
