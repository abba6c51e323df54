"""Fixes for a PyTorch index that stands in PyPI's way."""

import re
from collections.abc import Iterator

from torchready.check.route import BUILD_FAULTS
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.pins import PinStrictness, pin_edits
from torchready.fixes.syntax import instead, option_text
from torchready.model.finding import Finding
from torchready.model.text import Edit
from torchready.resolve.solve import Solution
from torchready.rules.index_shadows_pypi import first_index
from torchready.rules.messages import listed


def demotions(draft: Draft) -> list[Edit]:
    """Edits that put PyPI back beside a PyTorch index which has replaced it."""
    options = [source.option for source in draft.install.prediction.sources.pytorch if source.option]
    return [
        Edit(option.span, re.sub(r"^(?:--[\w-]+|-i)[ \t=]*", "--extra-index-url ", draft.text(option.span)))
        for option in options
        if option.kind == "index-url" and option.span and option.syntax not in ("table", "fixed")
    ]


def keep_pypi(draft: Draft, _finding: Finding) -> Iterator[DraftEdit]:
    index = first_index(draft.install)
    option = index.option if index else None
    if option is None or option.span is None:
        return
    packages = [name for name in draft.install.requirements if name in draft.context.matrix.tracked]
    if option.syntax != "table":
        if edits := demotions(draft):
            yield _with_the_same_builds(
                draft, DraftEdit("Use --extra-index-url, which keeps PyPI", draft.edited(edits))
            )
        pages = [option_text("-f", f"{option.value.rstrip('/')}/{name}/") for name in packages]
        if pages:
            with_pages = draft.edited([instead(draft, option.span, option.syntax, pages)])
            yield _with_the_same_builds(draft, DraftEdit("Use -f, which keeps PyPI", with_pages))
    elif draft.route.installer in ("uv", "poetry") and packages:
        from torchready.fixes import poetry_sources, uv_sources
        from torchready.fixes.markers import EVERYWHERE

        form = poetry_sources if draft.route.installer == "poetry" else uv_sources
        explicit = draft.edited(form.made_explicit(draft, option.value))
        bound = explicit.edited(form.bindings(explicit, packages, option.value.rstrip("/"), EVERYWHERE))
        yield DraftEdit(f"Make the index explicit, and take only {listed(packages)} from it", bound)


def _with_the_same_builds(before: Draft, step: DraftEdit) -> DraftEdit:
    """With PyPI back, its newer releases would win over the ones that the index gave."""
    old, new, tracked = (
        before.install.prediction.selected,
        step.draft.install.prediction.selected,
        before.context.matrix.tracked,
    )
    lost = {
        name: old[name].build
        for name in tracked
        if name in old and name in new and old[name].build.release != new[name].build.release
    }
    if "torch" not in lost or before.faults.keys() & BUILD_FAULTS:
        return step
    caps = pin_edits(
        step.draft, Solution(lost, on_pypi=False, moves=False), dict.fromkeys(lost, PinStrictness.CAP), None
    )
    capped = listed(f"{name} at {build.release}" for name, build in lost.items())
    return DraftEdit(f"{step.title}, and cap {capped}", step.draft.edited(caps), changes_version=True)
