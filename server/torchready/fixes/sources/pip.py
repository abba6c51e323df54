"""Sources in pip's form: the options of a requirements file or of an install command."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.registry import backend_of
from torchready.backends.target import platform_target
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.pins import PinStrictness, pin_edits
from torchready.fixes.regression import build_fault, is_meant_for
from torchready.fixes.sources.addresses import (
    has_index,
    index_address,
    keeps_to_private_sources,
    needs_own_index,
    page_address,
    project_torch_sources,
    torch_sources,
)
from torchready.fixes.sources.base import (
    FOR_ALL_PACKAGES,
    SourceEdit,
    SourceEditor,
    comes_from_pypi,
    index_builds,
    index_packages,
    pypi_suffices,
)
from torchready.fixes.sources.dependencies import index_only_dependencies
from torchready.fixes.sources.repoint import repoint_edit
from torchready.fixes.syntax import NotEditable, insert_after, insert_before, option_text, remove_entry, replace_entry
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM
from torchready.model.requirement import InstallerOption, RequirementLine, Syntax
from torchready.model.text import Edit, Span
from torchready.project.route import Route
from torchready.resolve.dependencies import may_hold
from torchready.resolve.requirements import active_lines
from torchready.resolve.solution import Solution
from torchready.resolve.sources import FROZEN_LISTING, Source, classify
from torchready.rules.index_shadows_pypi import first_index
from torchready.rules.messages import listed

_FLAG = re.compile(r"^(?:--[\w-]+|-i)[ \t=]*")
_MOST_PAGES = 12
"""A build with kernels for every GPU has some thirty dependencies, which nobody wants a line each for."""


class PipSourceEditor(SourceEditor):
    """Edits --index-url, --extra-index-url and -f."""

    def edits_for(self, draft: Draft, solution: Solution, *, as_index: bool) -> Iterator[SourceEdit]:
        if draft.install.target.os == "macos" and pypi_suffices(draft, solution):
            if edits := _extra_index_edits(draft):
                yield SourceEdit(draft.edited(edits), from_pypi=True)
        elif solution.torch.is_vendors and not _can_win_beside_pypi(draft, solution):
            yield from _edits_without_pypi(draft, solution)
        elif has_index(solution.torch, draft.matrix.indexes):
            needs_index = needs_own_index(solution.torch)
            if needs_index and _index_has_other_builds(draft, solution):
                if not as_index:
                    yield from _OptionWriter(draft, solution, as_index=False).source_edits()
                return
            yield from _OptionWriter(draft, solution, as_index=as_index or needs_index).source_edits()
            if needs_index and not as_index and draft.route.root.strategy != "merge":
                # uv would look for torch on that index alone, on a Mac too. It does merge pages with PyPI.
                yield from _OptionWriter(draft, solution, as_index=False).source_edits()

    def keep_pypi(self, draft: Draft, index: InstallerOption) -> Iterator[DraftEdit]:
        if index.span is None or index.syntax == "table":
            return
        if edits := _extra_index_edits(draft):
            yield _with_same_releases(draft, DraftEdit("Search PyPI as well as this index", draft.edited(edits)))
        if any(
            source.vendor or backend_of(source.directory).needs_own_index for source in project_torch_sources(draft)
        ):
            return
        if pages := [option_text("-f", page_address(index.value, name)) for name in index_packages(draft)]:
            with_pages = draft.edited([replace_entry(draft, index.span, index.syntax, pages)])
            yield _with_same_releases(
                draft, DraftEdit("Use this index only for torch, and PyPI for the rest", with_pages)
            )


def _index_has_other_builds(draft: Draft, solution: Solution) -> bool:
    """Tell whether a fix for another system would let Linux take a package such as torchao from the whole index."""
    matrix, torch, route = draft.matrix, solution.torch, draft.route
    if draft.install.target.os == "linux" or not is_meant_for(route, EVERY_RELEASE_PLATFORM):
        return False
    linux = platform_target(EVERY_RELEASE_PLATFORM, draft.install.target.python)
    names = {line.name for line in active_lines(route.lines, linux) if matrix.packages.has_gpu_code(line.name)}
    if vendor := matrix.indexes.vendor_index_of(torch):
        return any(map(vendor.carries, names))
    return not names.isdisjoint(matrix.indexes.carried_in(torch.directory or ""))


def _can_win_beside_pypi(draft: Draft, solution: Solution) -> bool:
    """Tell whether a vendor's builds lie in an index, and have the labels by which a line can ask for them."""
    builds = index_builds(draft, solution)
    return has_index(solution.torch, draft.matrix.indexes) and all(build.label for build in builds)


def _edits_without_pypi(draft: Draft, solution: Solution) -> Iterator[SourceEdit]:
    """Yield the index in PyPI's place, which serves only one kind of machine, and then the wheels' own addresses."""
    indexes = draft.matrix.indexes
    is_on_index = has_index(solution.torch, indexes)
    if is_on_index:
        yield from _OptionWriter(draft, solution, as_index=True).in_place_of_pypi()
    # uv refuses NVIDIA's loose wheels, whose names and metadata state different versions.
    is_readable = is_on_index or not draft.route.profile.has_own_requirements_reader
    has_files = all(map(indexes.file_address_of, index_builds(draft, solution)))
    if is_readable and has_files and not keeps_to_private_sources(draft):
        yield SourceEdit(draft, names_files=True)


class _OptionEdits(NamedTuple):
    edits: list[Edit]
    new_options: list[str]
    """The options that the edits add, such as "-f URL"."""


class _OptionWriter:
    """The ways to make one route's options offer one solution from PyTorch's index or a vendor's."""

    def __init__(self, draft: Draft, solution: Solution, *, as_index: bool) -> None:
        self._draft = draft
        self._solution = solution
        self._torch = solution.torch
        self._as_index = as_index
        self._project_sources = project_torch_sources(draft)
        self._editable_sources = [source for source in self._project_sources if _is_written_out(source)]

    def source_edits(self) -> Iterator[SourceEdit]:
        if not self._editable_sources:
            if edit := self._correct_variable():
                yield SourceEdit(self._draft.edited([edit]))
            strategies = [self._add_options]
        elif self._index_hides_libraries():
            strategies = [self._correct_options, self._correct_and_keep_old_pages]
        else:
            strategies = [self._correct_options, self._add_options]
        for strategy in strategies:
            try:
                edits, new_options = strategy()
            except NotEditable:
                continue
            if edits:
                flag = new_options[0].split()[0] if new_options else ""
                yield SourceEdit(self._draft.edited(edits), FOR_ALL_PACKAGES if flag == "--extra-index-url" else "")

    def in_place_of_pypi(self) -> Iterator[SourceEdit]:
        """Yield the edit after which the solution's index is the only one that has torch."""
        draft = self._draft
        options = [source.option for source in self._editable_sources if source.option]
        neighbour = options[0] if options else _entry_to_precede(draft)
        try:
            assert neighbour.span is not None
            option = option_text("--index-url", index_address(draft, self._torch, neighbour.span.path))
            edits = _replacing_edits(draft, options, [option]) if options else [_insertion(draft, neighbour, [option])]
        except NotEditable:
            return
        yield SourceEdit(draft.edited(edits), " in place of PyPI")

    def _is_solutions_index(self, source: Source) -> bool:
        if source.vendor or self._torch.is_vendors:
            return source._replace(page="").offers(self._torch)
        return source.directory == self._torch.directory

    def _index_hides_libraries(self) -> bool:
        """Tell whether the index of another variant would hide the libraries that a build needs on Linux."""
        if self._draft.install.target.os != "linux":
            return False
        index = self._index_in_place_of_pypi()
        return index is not None and index in self._editable_sources and not self._is_solutions_index(index)

    def _index_in_place_of_pypi(self) -> Source | None:
        install = self._draft.install
        vendors = [source for source in install.prediction.sources.vendors if source.is_default_index]
        return first_index(install) or next(iter(vendors), None)

    def _correct_variable(self) -> Edit | None:
        """Correct the one assignment, such as `ARG CUDA=cu121`, of a variable that gives the index."""
        route = self._draft.route
        if not self._project_sources or route.kind not in ("dockerfile", "shell"):
            return None
        old_directory, directory = self._project_sources[0].directory, self._torch.directory
        if not old_directory or not directory or self._project_sources[0].vendor:
            return None
        document = self._draft.document(route.path)
        assignment = rf"\w ?= ?[\"']?(?:\S{{0,200}}[/-])?({re.escape(old_directory)})\b"
        matches = list(re.finditer(assignment, document.text))
        if len(matches) != 1:
            return None
        return Edit(Span(document.path, *matches[0].span(1)), directory)

    def _add_options(self) -> _OptionEdits:
        """Add what is missing, and leave the options that are there."""
        neighbour = _entry_to_precede(self._draft)
        assert neighbour.span is not None
        new_options = self._missing_options(self._project_sources, neighbour.span.path)
        insertion = _insertion(self._draft, neighbour, new_options)
        return _OptionEdits([insertion] if new_options else [], new_options)

    def _correct_options(self) -> _OptionEdits:
        """Point each index and page at the solution's directory. Listings and dead pages give way to new options."""
        draft = self._draft
        kept: list[Source] = []
        obsolete: list[InstallerOption] = []
        edits = []
        for source in self._editable_sources:
            assert source.option is not None
            repointed = self._repointed(source)
            if repointed and not any((other.base, other.page) == (repointed.base, repointed.page) for other in kept):
                kept.append(repointed)
                edits.append(repoint_edit(draft, source, self._torch))
            else:
                obsolete.append(source.option)

        neighbour = obsolete[0] if obsolete else self._editable_sources[-1].option
        assert neighbour and neighbour.span
        new_options = self._missing_options(kept, neighbour.span.path)
        if obsolete:
            edits += _replacing_edits(draft, obsolete, new_options)
        elif new_options and neighbour.entry_span:
            edits.append(insert_after(draft, neighbour.entry_span, neighbour.syntax, new_options))
        return _OptionEdits(edits, new_options)

    def _repointed(self, source: Source) -> Source | None:
        """Return what a source will be once it names the solution's index, or None if it has to go."""
        assert source.option and source.option.span
        if not source.vendor and self._torch.directory:
            return (
                source._replace(kind="pytorch", directory=self._torch.directory) if self._can_repoint(source) else None
            )
        if not source.is_index or source.page or (not self._as_index and not source.is_default_index):
            return None
        address = index_address(self._draft, self._torch, source.option.span.path)
        return classify(source.option._replace(value=address), None, self._draft.matrix)

    def _can_repoint(self, source: Source) -> bool:
        """Tell whether a source is a whole directory, or one package's page where pages are wanted."""
        if not source.page:
            return source.is_index or source.kind == "pytorch"
        return not (source.is_index or source.page.endswith(".html") or self._as_index)

    def _correct_and_keep_old_pages(self) -> _OptionEdits:
        """Correct the index, and keep the old variant as pages for the platforms that must stay with it."""
        draft = self._draft
        index = self._index_in_place_of_pypi()
        assert index and index.option and index.option.entry_span
        old_backend = backend_of(index.directory)
        if (index.vendor or old_backend.needs_own_index) and not keeps_to_private_sources(draft):
            # Pages would not do for such a build, so its index stays and PyPI is put beside it.
            edits, new_options = self._add_options()
            return _OptionEdits([*edits, *_extra_index_edits(draft)], new_options)
        if index.kind != "pytorch" or old_backend not in (CUDA, CPU):
            raise NotEditable
        edits, new_options = self._correct_options()
        names = [name for name in draft.install.requirements if _comes_from_pytorch(draft, name)]
        pages = [option_text("-f", f"{index.base}/{index.directory}/{name}/") for name in names]
        edits.append(insert_after(draft, index.option.entry_span, index.option.syntax, pages))
        return _OptionEdits(edits, new_options)

    def _missing_options(self, sources: list[Source], path: str) -> list[str]:
        """Return the options for what `sources` do not offer, as they may be written in the file at `path`."""
        names = self._missing_packages(sources)
        if not names:
            return []
        index = index_address(self._draft, self._torch, path)
        if self._as_index:
            return [option_text("--extra-index-url", index)]
        if len(names) > _MOST_PAGES:
            raise NotEditable
        return [option_text("-f", page_address(index, name)) for name in names]

    def _missing_packages(self, sources: list[Source]) -> list[str]:
        draft, torch = self._draft, self._solution.torch
        names = []
        for build in index_builds(draft, self._solution):
            if not comes_from_pypi(draft, build) and not any(source.offers(build) for source in sources):
                names.append(build.package)
        has_whole_directory = any(source.page in ("", FROZEN_LISTING) and source.offers(torch) for source in sources)
        if not has_whole_directory:
            pages = [source.page for source in sources if self._is_solutions_index(source)]
            names += [name for name in draft.install.requirements if name not in pages and self._needs_page(name)]
        for name in index_only_dependencies(draft, self._solution):
            # Another variant's directory may list that name too, but not in the version that this torch pins.
            if not any(may_hold(source, name, torch) and self._is_solutions_index(source) for source in sources):
                names.append(name)
        return names

    def _needs_page(self, name: str) -> bool:
        """Tell whether a companion such as xformers needs the index: it has a label, or PyPI has only its source."""
        install = self._draft.install
        directory = self._torch.directory
        if install.matrix.packages[name].has_index_builds or directory is None:
            return False
        requirement, candidate = install.requirements[name], install.prediction.selected.get(name)
        if requirement.label:
            return True
        if not requirement.exact or candidate is None or not candidate.build.from_source:
            return False
        return name in install.matrix.indexes.carried_in(directory)


def _insertion(draft: Draft, neighbour: RequirementLine | InstallerOption, options: list[str]) -> Edit:
    """Return the edit that puts options before an entry."""
    span = neighbour.entry_span or neighbour.span
    assert span is not None
    syntax = _root_syntax(draft.route) if neighbour.syntax == "fixed" else neighbour.syntax
    # A library's build would refuse an option in the file that it reads.
    is_published = isinstance(neighbour, RequirementLine) and neighbour.published
    if is_published or syntax not in ("lines", "yaml", "command", "notebook"):
        raise NotEditable
    return insert_before(draft, span, syntax, options)


def _replacing_edits(draft: Draft, old_options: list[InstallerOption], new_options: list[str]) -> list[Edit]:
    """Remove some options, and put the new ones where the first of them stood."""
    edits: list[Edit] = []
    for option in old_options:
        if option.span is None or option.entry_span is None:
            continue
        if new_options and not edits:
            span = option.entry_span if option.syntax == "yaml" else option.span
            edits.append(replace_entry(draft, span, option.syntax, new_options))
        else:
            edits.append(remove_entry(draft, option.span, option.entry_span, option.syntax))
    return edits


def _is_written_out(source: Source) -> bool:
    """Tell whether a source stands in a file as plain text, and does not come from a variable."""
    option = source.option
    return option is not None and option.span is not None and option.syntax != "fixed"


def _comes_from_pytorch(draft: Draft, name: str) -> bool:
    if draft.matrix.packages[name].has_index_builds:
        return True
    candidate = draft.install.prediction.selected.get(name)
    return candidate is not None and candidate.source is not None and candidate.source.is_pytorch


def _entry_to_precede(draft: Draft) -> RequirementLine | InstallerOption:
    """Return the entry before which new options go.

    That is the first line that brings torch. If it is in an included file that other routes read too, which may have
    sources of their own, it is the first entry of the route's own file.
    """
    route = draft.route
    line = _first_torch_line(draft)
    if line in route.root.lines:
        return line
    if line.syntax == "lines" and all(other.path == route.path for other in draft.project.routes_using(line.span.path)):
        return line
    entries: list[RequirementLine | InstallerOption] = [*route.root.lines]
    entries += [option for option in route.root.options if option.span]
    if not entries:
        raise NotEditable
    return min(entries, key=lambda entry: entry.span or ())


def _first_torch_line(draft: Draft) -> RequirementLine:
    """Return the first line that asks for torch or a companion, or that pulls one in."""
    torch_lines = []
    for requirement in draft.install.requirements.values():
        torch_lines += [line for line in (*requirement.lines, requirement.via) if line and not line.constraint]
    spans = {line.span for line in torch_lines}
    return next((line for line in draft.route.lines if line.span in spans), torch_lines[0])


def _root_syntax(route: Route) -> Syntax:
    """Return the syntax of a new entry in the route's own file."""
    root = route.root
    if root.as_json:
        return "fixed"
    # A notebook that is open in an editor is read cell by cell, as plain commands.
    if route.kind == "notebook" and root.lines and root.lines[0].span.path == route.path:
        return "notebook"
    if route.kind == "requirements":
        return "lines"
    return "yaml" if route.kind == "conda" else "command"


def _extra_index_edits(draft: Draft) -> list[Edit]:
    """Turn each --index-url of PyTorch's or a vendor's into --extra-index-url, which puts PyPI back beside it."""
    edits = []
    for source in torch_sources(draft.install.prediction.sources):
        option = source.option
        if option and option.kind == "index-url" and option.span and option.syntax not in ("table", "fixed"):
            edits.append(Edit(option.span, _FLAG.sub("--extra-index-url ", draft.text(option.span))))
    return edits


def _with_same_releases(original: Draft, step: DraftEdit) -> DraftEdit:
    """Cap the packages for which PyPI, once it is back, would win with a newer release than the index gave."""
    old, new = original.install.prediction.selected, step.draft.install.prediction.selected
    overtaken = {
        name: old[name].build
        for name in original.matrix.packages.with_index_builds
        if name in old and name in new and old[name].build.release != new[name].build.release
    }
    if "torch" not in overtaken or build_fault(original.result):
        return step
    old_builds = Solution(overtaken, on_pypi=False, moves=False)
    edits = pin_edits(step.draft, old_builds, dict.fromkeys(overtaken, PinStrictness.CAP))
    caps = listed(f"{name} at {build.release}" for name, build in overtaken.items())
    return DraftEdit(f"{step.title}, and cap {caps}", step.draft.edited(edits), changes_version=True)
