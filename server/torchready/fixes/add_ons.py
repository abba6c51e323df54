"""Edits that give an add-on the wheel for the project's torch, or a build that sees that torch."""

from collections.abc import Iterator

from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import MarkerSplit
from torchready.model.finding import Finding
from torchready.model.text import Edit
from torchready.resolve.solve import Solution


def supply_add_on(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    """Yield the edits that cure an add-on's finding and leave torch as it is, best first."""
    yield from ()


def add_on_edits(draft: Draft, solution: Solution, split: MarkerSplit | None) -> list[Edit]:
    """Make the add-ons' pages, labels and URLs those for a solution's torch. Raises NotEditable."""
    return []
