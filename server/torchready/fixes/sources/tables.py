"""What the editors of uv and Poetry share. Both declare an explicit index in TOML, and bind packages to it."""

from abc import abstractmethod
from collections.abc import Iterator

from torchready.backends.target import Target
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import (
    EVERYWHERE,
    MarkerSplit,
    from_python,
    split_by_board,
    split_by_processor,
    split_by_system,
)
from torchready.fixes.sources.addresses import has_index, index_address
from torchready.fixes.sources.base import SourceEdit, SourceEditor, index_builds, index_packages, unedited_sources
from torchready.fixes.sources.dependencies import dependencies_to_bind
from torchready.fixes.sources.repoint import with_table_repointed
from torchready.fixes.syntax import NotEditable, insert_after, insert_before
from torchready.fixes.toml_edits import TomlEditor
from torchready.formats.toml_positions import Key, Toml
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.numbers import dotted
from torchready.model.requirement import InstallerOption
from torchready.model.text import Edit
from torchready.resolve.requirements import active_lines
from torchready.resolve.solution import Solution
from torchready.resolve.sources import sources_of
from torchready.rules.messages import listed


class TableSourceEditor(SourceEditor):
    """Decides which packages to bind to which index, and leaves the writing to a subclass."""

    description: str
    """What a fix's title calls a new source."""

    @abstractmethod
    def bind(self, draft: Draft, packages: list[str], url: str, split: MarkerSplit) -> list[Edit]:
        """Return the edits that take these packages from the index at `url`, on the changed side of the split."""

    @abstractmethod
    def unbind(self, draft: Draft, packages: list[str], split: MarkerSplit) -> list[Edit]:
        """Return the edits that take these packages from PyPI, on the changed side of the split."""

    @abstractmethod
    def make_explicit(self, draft: Draft, url: str) -> Edit:
        """Return the edit after which the index at `url` serves only the packages that are bound to it."""

    def edits_for(self, draft: Draft, solution: Solution, *, as_index: bool) -> Iterator[SourceEdit]:
        target = draft.install.target
        packages = [build.package for build in index_builds(draft, solution)]
        splits = [split.single_quoted() for split in _splits(draft, solution.torch)]
        if unedited := unedited_sources(draft, solution):
            yield unedited._replace(drops_labels=True)

        if solution.on_pypi and target.os == "macos":
            for split in splits:
                yield SourceEdit(draft.edited(self.unbind(draft, packages, split)), from_pypi=True)
            return
        if solution.on_pypi and target.arch != "x86_64":
            yield SourceEdit(draft.edited(self.unbind(draft, packages, splits[-1])), from_pypi=True)

        is_pulled_in = any(requirement.via for requirement in draft.install.requirements.values())
        if is_pulled_in and draft.install.unused_sources:
            # The source may be there already, and unused only because its package is not listed.
            yield SourceEdit(draft.edited(direct_dependency_edits(draft, packages)))

        if not has_index(solution.torch, draft.matrix.indexes):
            return
        if repointed := with_table_repointed(draft, solution):
            yield from self._bound_to_index(repointed, solution, splits[0])
        for split in splits:
            yield from self._bound_to_index(draft, solution, split)

    def keep_pypi(self, draft: Draft, index: InstallerOption) -> Iterator[DraftEdit]:
        packages = index_packages(draft)
        if index.span is None or not packages:
            return
        explicit = draft.edited([self.make_explicit(draft, index.value)])
        bound = explicit.edited(self.bind(explicit, packages, index.value.rstrip("/"), EVERYWHERE))
        yield DraftEdit(f"Make the index explicit, and take only {listed(packages)} from it", bound)

    def _bound_to_index(self, draft: Draft, solution: Solution, split: MarkerSplit) -> Iterator[SourceEdit]:
        """Bind to the solution's index each package that does not get its build from an index of its own."""
        unserved = []
        for build in index_builds(draft, solution):
            sources = draft.install.prediction.sources.for_package(build.package)
            # An index that is merged with PyPI loses to its newer releases, so that one does not count.
            if sources.has_pypi or not sources.offering(build):
                unserved.append(build.package)
        url = index_address(draft, solution.torch, TomlEditor(draft).toml.source.path)
        bound = draft.edited(self.bind(draft, unserved, url, split))
        dependencies = []
        limited = split if "torch" in unserved else None
        for name, targets, marker in dependencies_to_bind(bound, solution):
            dependency_split = MarkerSplit(marker, limited.unchanged if limited else "")
            if lacking := [target for target in targets if not _has_source(bound, name, solution.torch, target)]:
                dependencies.append(name)
                there = bound.with_context(bound.context._replace(target=lacking[0]))
                bound = self._with_dependency_bound(there, name, url, dependency_split).with_context(draft.context)
        if unserved:
            yield SourceEdit(bound, f" with {self.description}", drops_labels=True, split=limited)
        else:
            added = listed(dependencies) if len(dependencies) < 3 else "its dependencies"
            yield SourceEdit(bound, f" with {added}" if dependencies else "")
            yield SourceEdit(bound, drops_labels=True)

    def _with_dependency_bound(self, draft: Draft, name: str, url: str, split: MarkerSplit) -> Draft:
        """List and bind a dependency that PyPI lacks, such as triton-rocm. An explicit index serves no others."""
        torch = draft.install.requirements["torch"]
        beside = next((line for line in torch.lines if not line.constraint), torch.line)
        is_listed = any(line.name == name and not line.constraint for line in draft.install.prediction.lines)
        if beside and not is_listed:
            if beside.syntax == "array":
                text = f"{name}; {split.changed}" if split.changed else name
                draft = draft.edited([insert_after(draft, beside.entry_span, "array", [text])])
            split = split._replace(unchanged="")
        return draft.edited(self.bind(draft, [name], url, split))


def _splits(draft: Draft, torch: Build) -> list[MarkerSplit]:
    """Return the markers under which a source may hold, the widest first."""
    target = draft.install.target
    splits = [split_by_board(target)] if target.jetson else [split_by_system(target), split_by_processor(target)]
    oldest = min((python.version for python in torch.supported_pythons()), default=None)
    if oldest and torch.is_vendors and satisfies(dotted((3, oldest[1] - 1, 99)), draft.route.root.requires_python):
        # The project allows a Python that the vendor builds nothing for, and that one keeps PyPI.
        return [from_python(split, oldest) for split in splits]
    return splits


def _has_source(draft: Draft, dependency: str, torch: Build, target: Target) -> bool:
    """Tell whether a platform's installer looks for one of torch's dependencies in the index that torch is on."""
    sources = sources_of(draft.route, target, draft.matrix)
    is_listed = any(line.name == dependency for line in active_lines(draft.route.lines, target))
    if dependency in sources.bound and not is_listed:
        return False
    return any(source.offers(torch) or source.kind == "unknown" for source in sources.for_package(dependency).all)


def direct_dependency_edits(draft: Draft, packages: list[str]) -> list[Edit]:
    """List those of the packages that are only pulled in, since a source holds only for a direct dependency."""
    edits = []
    for name in packages:
        requirement = draft.install.requirements.get(name)
        if requirement is None or requirement.via is None:
            continue
        if requirement.via.syntax != "array":
            raise NotEditable
        edits.append(insert_before(draft, requirement.via.entry_span, "array", [requirement.name]))
    return edits


def declared_index_name(toml: Toml, indexes: Key, url: str) -> str | None:
    """Return the name under which an array of tables declares an address."""
    for key in toml.items(*indexes):
        if toml.text(*key, "url").rstrip("/") == url.rstrip("/") and toml.text(*key, "name"):
            return toml.text(*key, "name")
    return None


def index_table(toml: Toml, indexes: Key, url: str) -> Key:
    """Return the key of the table that declares exactly this address. Raises NotEditable."""
    for key in toml.items(*indexes):
        if toml.text(*key, "url") == url:
            return key
    raise NotEditable
