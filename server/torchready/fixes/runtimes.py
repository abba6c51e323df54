"""Edits that give a package the CUDA libraries that it needs."""

from collections.abc import Iterator

from torchready.fixes.draft import Draft, DraftEdit
from torchready.model.finding import Finding


def supply_runtime(draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
    """Yield the edits that cure a `runtime-library-conflict` and leave torch as it is, the cheapest first."""
    yield from ()
