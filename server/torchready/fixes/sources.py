"""Sources in pip's form, for requirement files and commands. The smallest change comes first."""

import re
from collections.abc import Iterator

from torchready.fixes.addresses import index_base, is_private, own_pytorch_sources
from torchready.fixes.draft import Draft
from torchready.fixes.shadowing import demotions
from torchready.fixes.supply import SourceEdit, only_on_the_index, pypi_has, pypi_will_do, tracked_builds
from torchready.fixes.syntax import NotEditable, after, before, instead, option_text, removal
from torchready.model.requirement import InstallerOption, RequirementLine, Syntax
from torchready.model.text import Edit, Span
from torchready.model.variant import accelerator
from torchready.resolve.dependencies import may_hold
from torchready.resolve.solve import Solution
from torchready.resolve.sources import FROZEN_LISTING, Source
from torchready.rules.index_shadows_pypi import first_index


def pip_supplies(draft: Draft, solution: Solution, *, as_index: bool) -> Iterator[SourceEdit]:
    if draft.install.target.os == "macos" and pypi_will_do(draft, solution):
        yield from [SourceEdit(draft.edited(edits), from_pypi=True)] if (edits := demotions(draft)) else ()
        return
    if solution.torch.directory is None:
        return
    # ROCm and XPU builds depend on packages that only their own index has.
    as_index = as_index or accelerator(solution.torch.variant) in ("rocm", "xpu")
    own = own_pytorch_sources(draft)
    written = [source for source in own if source.option and source.option.syntax != "fixed" and source.option.span]
    if not written and (edits := _variable_edits(draft, solution)):
        yield SourceEdit(draft.edited(edits))
    # On Linux a build needs its CUDA libraries, which the index of another variant would hide.
    index = first_index(draft.install) if draft.install.target.os == "linux" else None
    hides_libraries = index in written and index is not None and index.directory != solution.torch.directory
    for attempt in (_corrected, _beside_the_old if hides_libraries else _added) if written else (_added,):
        try:
            edits, lines = attempt(draft, solution, written, as_index)
        except NotEditable:
            continue
        yield from [SourceEdit(draft.edited(edits), lines[0].split()[0] if lines else "")] if edits else ()


def _variable_edits(draft: Draft, solution: Solution) -> list[Edit]:
    """Where a variable gives the index, its one assignment is corrected."""
    source = next(iter(own_pytorch_sources(draft)), None)
    if source is None or not source.directory or draft.route.kind not in ("dockerfile", "shell"):
        return []
    document = draft.document(draft.route.path)
    found = list(re.finditer(rf"\w ?= ?[\"']?(?:\S{{0,200}}[/-])?({re.escape(source.directory)})\b", document.text))
    return [Edit(Span(document.path, *found[0].span(1)), solution.torch.directory or "")] if len(found) == 1 else []


def _added(draft: Draft, solution: Solution, _written: list[Source], as_index: bool) -> tuple[list[Edit], list[str]]:
    place = _place(draft)
    line = place.entry_span or place.span
    assert line is not None
    lines = _lines(draft, solution, as_index, own_pytorch_sources(draft), line.path)
    syntax = _syntax_of_root(draft) if place.syntax == "fixed" else place.syntax
    # A library's build would refuse an option in the file that it reads.
    if syntax not in ("lines", "yaml", "command", "notebook") or (
        isinstance(place, RequirementLine) and place.published
    ):
        raise NotEditable
    return [before(draft, line, syntax, lines)] if lines else [], lines


def _beside_the_old(
    draft: Draft, solution: Solution, written: list[Source], as_index: bool
) -> tuple[list[Edit], list[str]]:
    """The index is corrected, and the old variant stays as pages, for the platforms that must keep it."""
    index = first_index(draft.install)
    assert index and index.option and index.option.entry_span
    if accelerator(index.directory) in ("rocm", "xpu") and not is_private(draft):
        # Such a build needs its whole index, so PyPI is put beside that.
        edits, lines = _added(draft, solution, written, as_index)
        return [*edits, *demotions(draft)], lines
    if index.kind != "pytorch" or accelerator(index.directory) not in ("cuda", "cpu"):
        raise NotEditable
    edits, lines = _corrected(draft, solution, written, as_index)
    names = [name for name in draft.install.requirements if _comes_from_pytorch(draft, name)]
    pages = [option_text("-f", f"{index.base}/{index.directory}/{name}/") for name in names]
    return [*edits, after(draft, index.option.entry_span, index.option.syntax, pages)], lines


def _comes_from_pytorch(draft: Draft, name: str) -> bool:
    candidate = draft.install.prediction.selected.get(name)
    return name in draft.context.matrix.tracked or bool(candidate and candidate.source and candidate.source.is_pytorch)


def _syntax_of_root(draft: Draft) -> Syntax:
    if draft.route.root.as_json:
        return "fixed"
    if (
        draft.route.kind == "notebook"
        and draft.route.root.lines
        and draft.route.root.lines[0].span.path == draft.route.path
    ):
        return "notebook"
    return "lines" if draft.route.kind == "requirements" else "yaml" if draft.route.kind == "conda" else "command"


def _lines(draft: Draft, solution: Solution, as_index: bool, offered: list[Source], path: str) -> list[str]:
    """The options for what `offered` lacks, to stand in the file at `path`."""
    tracked = draft.context.matrix.tracked
    builds = [build for build in tracked_builds(draft, solution) if not pypi_has(draft, build)]
    names = [build.package for build in builds if not any(source.offers(build) for source in offered)]
    if not any(source.page in ("", FROZEN_LISTING) and source.offers(solution.torch) for source in offered):
        paged = [source.page for source in offered if source.directory == solution.torch.directory]
        others = [name for name in draft.install.requirements if name not in (*tracked, *paged)]
        names += [name for name in others if _needs_the_index(draft, name, solution)]
    for name in only_on_the_index(draft, solution):
        names += [] if any(may_hold(source, name, solution.torch) for source in offered) else [name]
    if not names:
        return []
    index = f"{index_base(draft, path)}/{solution.torch.directory}"
    return (
        [option_text("--extra-index-url", index)] if as_index else [option_text("-f", f"{index}/{n}/") for n in names]
    )


def _needs_the_index(draft: Draft, name: str, solution: Solution) -> bool:
    """For a lesser companion: it has a label, or PyPI has only its source."""
    requirement, candidate = draft.install.requirements[name], draft.install.prediction.selected.get(name)
    is_carried = name in draft.context.matrix.indexes.carried_in(solution.torch.directory or "")
    return bool(requirement.label or (requirement.exact and candidate and candidate.build.from_source and is_carried))


def _corrected(draft: Draft, solution: Solution, written: list[Source], as_index: bool) -> tuple[list[Edit], list[str]]:
    """Each index and page is pointed at the solution's directory. Listings and dead pages give way to new lines."""
    directory = solution.torch.directory or ""
    kept: list[Source] = []
    edits, replaced = [], []
    for source in written:
        option = source.option
        assert option and option.span and option.value_span
        is_whole = not source.page and (source.is_index or source.kind == "pytorch")
        is_page = bool(source.page) and not source.is_index and not source.page.endswith(".html") and not as_index
        if (is_whole or is_page) and not any((one.page, one.base) == (source.page, source.base) for one in kept):
            kept.append(source._replace(kind="pytorch", directory=directory))
            edits.append(repointed(draft, source, directory))
        else:
            replaced.append(option)
    last = written[-1].option
    beside = replaced[0] if replaced else last
    assert beside and beside.span
    lines = _lines(draft, solution, as_index, kept, beside.span.path)
    if lines and replaced and (first := replaced.pop(0)).span:
        edits.append(
            instead(draft, (first.entry_span if first.syntax == "yaml" else None) or first.span, first.syntax, lines)
        )
    elif lines and last and last.entry_span:
        edits.append(after(draft, last.entry_span, last.syntax, lines))
    edits += [removal(draft, one.span, one.entry_span, one.syntax) for one in replaced if one.span and one.entry_span]
    return edits, lines


def repointed(draft: Draft, source: Source, directory: str) -> Edit:
    """Only the address's end is replaced, so that credentials keep their quotes and escapes."""
    assert source.option and source.option.value_span
    url, span = source.option.value, source.option.value_span
    if not url.startswith(source.base):
        return Edit(span, f"{source.base}/{directory}")
    end, old = url.removeprefix(source.base), f"/{source.directory}".rstrip("/")
    if not draft.text(span).endswith(end):
        raise NotEditable
    rest = end.removeprefix(old) if end.startswith(old) and not end.endswith(".html") else ""
    return Edit(span._replace(start=span.end - len(end)), f"/{directory}{rest}")


def _place(draft: Draft) -> RequirementLine | InstallerOption:
    """The first line that brings torch, unless other routes read that file and have sources of their own."""
    route = draft.route
    lines = [
        line
        for requirement in draft.install.requirements.values()
        for line in (*requirement.lines, requirement.via)
        if line and not line.constraint
    ]
    first = next((line for line in route.lines if line.span in {one.span for one in lines}), lines[0])
    shared = any(first.span.path in other.paths for other in draft.project.routes if other.path != route.path)
    if first in route.root.lines or (first.syntax == "lines" and not shared):
        return first
    entries: list[RequirementLine | InstallerOption] = [
        *route.root.lines,
        *(option for option in route.root.options if option.span),
    ]
    if not entries:
        raise NotEditable
    return min(entries, key=lambda entry: entry.span or ())
