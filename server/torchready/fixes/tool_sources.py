"""What the source fixes of uv, Poetry and the other TOML tools share."""

import re
from collections.abc import Callable, Iterator

from packaging.markers import Marker

from torchready.backends.target import platform_target
from torchready.fixes.addresses import index_base
from torchready.fixes.draft import Draft
from torchready.fixes.markers import Split, splits
from torchready.fixes.pins import unmet_in
from torchready.fixes.sources import repointed
from torchready.fixes.supply import SourceEdit, tracked_builds, unchanged
from torchready.fixes.syntax import NotEditable, after, before
from torchready.fixes.toml_edits import TomlFile
from torchready.formats.requirement import parse_marker
from torchready.model.text import Edit, Span
from torchready.resolve.solve import Solution

Bindings = Callable[[Draft, list[str], str | None, Split], list[Edit]]
"""Edits that bind packages to an index on the machines that a split names, or with no index free them there."""


def tool_supplies(draft: Draft, solution: Solution, bindings: Bindings, how: str) -> Iterator[SourceEdit]:
    target, builds = draft.install.target, tracked_builds(draft, solution)
    by_system, by_processor = (Split(*(part.replace('"', "'") for part in split)) for split in splits(target)[-2:])
    if as_it_is := unchanged(draft, solution):
        yield as_it_is._replace(drops_labels=True)
    if solution.on_pypi and (target.os == "macos" or target.arch != "x86_64"):
        for split in (by_system, by_processor) if target.os == "macos" else (by_processor,):
            freed = bindings(draft, [build.package for build in builds], None, split)
            yield SourceEdit(draft.edited(freed), from_pypi=True)
    if solution.on_pypi and target.os == "macos":
        return
    if any(requirement.via for requirement in draft.install.requirements.values()) and draft.install.unused_sources:
        # The source may be there already, and idle only because its package is not listed.
        yield SourceEdit(draft.edited(listings(draft, [build.package for build in builds])))
    attempts = ((with_index_repointed(draft, solution), by_system), (draft, by_system), (draft, by_processor))
    for start, split in attempts if solution.torch.directory else ():
        if start is None:
            continue
        sources = start.install.prediction.sources
        # An index that is merged with PyPI loses to its newer releases, so that one does not count.
        own = {build.package: sources.for_package(build.package) for build in builds}
        lacking = [one.package for one in builds if own[one.package].has_pypi or not own[one.package].offering(one)]
        url = f"{index_base(start, TomlFile(start).toml.source.path)}/{solution.torch.directory}"
        bound = start.edited(bindings(start, lacking, url, split))
        for unmet in unmet_in(bound, solution):
            bound = (
                bound if unmet.clash else _with_dependency(bound, unmet.dependency.name, url, bindings, by_processor)
            )
        supply = SourceEdit(bound, how if lacking else "")
        yield from (supply._replace(drops_labels=drops) for drops in ((True,) if lacking else (False, True)))


def _with_dependency(draft: Draft, name: str, url: str, bindings: Bindings, split: Split) -> Draft:
    """An explicit index serves only the packages that name it, and PyPI lacks this one, as it does triton for Arm."""
    torch = draft.install.requirements["torch"].line
    if torch and not any(line.name == name and not line.constraint for line in draft.install.prediction.lines):
        if torch.syntax == "array":
            draft = draft.edited([after(draft, torch.entry_span, "array", [f"{name}; {split.new}"])])
        split = split._replace(old="")
    return draft.edited(bindings(draft, [name], url, split))


def holds_elsewhere(draft: Draft, marker: Marker | None, split: Split) -> bool:
    """Whether an entry also serves machines that the split leaves as they are."""
    if not split.old:
        return False
    target, others = draft.install.target, parse_marker(split.old)
    machines = (platform_target(platform, target.python) for platform in draft.context.matrix.platforms)
    return any(machine.applies(marker) and machine.applies(others) for machine in machines)


def with_index_repointed(draft: Draft, solution: Solution) -> Draft | None:
    """The index that gives torch now, changed to the solution's. A name that says its variant changes with it."""
    source = next(iter(draft.install.prediction.sources.for_package("torch").pytorch), None)
    option, directory = source.option if source else None, solution.torch.directory
    if not (source and option and option.value_span and option.syntax == "table" and directory):
        return None
    if source.page and not source.page.endswith(".html"):
        return None
    renames = _renames(draft, option.value_span.path, source.directory, directory) if source.directory else ()
    return draft.edited([repointed(draft, source, directory), *renames])


def _renames(draft: Draft, path: str, old: str, new: str) -> Iterator[Edit]:
    text = draft.document(path).text
    names = re.findall(rf"""(?m)^[#\s]*name\s*=\s*["']([\w.-]*{re.escape(old)}[\w.-]*)["']""", text)
    if len(names) == 1 and names[0].replace(old, new) not in text:
        for found in re.finditer(rf"""\b(?:name|index|source)\s*=\s*["']({re.escape(names[0])})["']""", text):
            yield Edit(Span(path, *found.span(1)), names[0].replace(old, new))


def listings(draft: Draft, packages: list[str]) -> list[Edit]:
    """A source holds only for a direct dependency, so those that are only pulled in are listed."""
    edits = []
    for requirement in (draft.install.requirements[name] for name in packages if name in draft.install.requirements):
        if requirement.via and requirement.via.syntax != "array":
            raise NotEditable
        edits += [before(draft, requirement.via.entry_span, "array", [requirement.name])] if requirement.via else []
    return edits
