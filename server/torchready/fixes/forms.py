"""Which form a route's sources are written in."""

from collections.abc import Iterator

from torchready.fixes.draft import Draft
from torchready.fixes.pins import pin_edits
from torchready.fixes.sources import pip_supplies
from torchready.fixes.supply import SourceEdit, unchanged
from torchready.fixes.syntax import NotEditable
from torchready.resolve.solve import Solution


def supplies(draft: Draft, solution: Solution, *, as_index: bool) -> Iterator[SourceEdit]:
    """Ways to make the route offer a solution's builds, smallest first."""
    yield from filter(None, [unchanged(draft, solution)])
    try:
        yield from _changes(draft, solution, as_index)
    except NotEditable:
        return


def _changes(draft: Draft, solution: Solution, as_index: bool) -> Iterator[SourceEdit]:
    route, line = draft.route, draft.install.requirements["torch"].line
    in_project = route.kind in ("pyproject", "inline-script") or (
        route.root.locks and line and line.syntax in ("array", "table")
    )
    if route.root.name.startswith("pixi") or route.installer in ("pdm", "pipenv"):
        from torchready.fixes.tool_sources import with_index_repointed

        yield from map(SourceEdit, filter(None, [with_index_repointed(draft, solution)]))
    elif in_project:
        from torchready.fixes import poetry_sources, uv_sources
        from torchready.fixes.tool_sources import tool_supplies

        form = poetry_sources if route.installer == "poetry" else uv_sources
        if solution.moves and route.installer == "poetry":
            # Its entries are about to be split by platform, and a version that is wrong everywhere would stay in some.
            moved = draft.edited(pin_edits(draft, solution.without_labels(), {}, None))
            yield from tool_supplies(moved, solution, form.bindings, form.NAME)
        yield from tool_supplies(draft, solution, form.bindings, form.NAME)
    else:
        yield from pip_supplies(draft, solution, as_index=as_index)
