"""What the editors of uv and Poetry share. Both declare an explicit index in TOML, and bind packages to it."""

from abc import abstractmethod
from collections.abc import Iterator

from packaging.markers import Marker

from torchready.backends.target import platform_target
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.markers import EVERYWHERE, MarkerSplit, split_by_processor, split_by_system
from torchready.fixes.pins import unmet_by_route
from torchready.fixes.sources.addresses import index_base
from torchready.fixes.sources.base import SourceEdit, SourceEditor, index_builds, index_packages, unedited_sources
from torchready.fixes.sources.repoint import with_table_repointed
from torchready.fixes.syntax import NotEditable, insert_after, insert_before
from torchready.fixes.toml_edits import TomlEditor
from torchready.formats.requirement import parse_marker
from torchready.formats.toml_positions import Key, Toml
from torchready.model.requirement import InstallerOption
from torchready.model.text import Edit
from torchready.resolve.solve import Solution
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
        by_system, by_processor = split_by_system(target).single_quoted(), split_by_processor(target).single_quoted()
        if unedited := unedited_sources(draft, solution):
            yield unedited._replace(drops_labels=True)

        if solution.on_pypi and target.os == "macos":
            for split in (by_system, by_processor):
                yield SourceEdit(draft.edited(self.unbind(draft, packages, split)), from_pypi=True)
            return
        if solution.on_pypi and target.arch != "x86_64":
            yield SourceEdit(draft.edited(self.unbind(draft, packages, by_processor)), from_pypi=True)

        is_pulled_in = any(requirement.via for requirement in draft.install.requirements.values())
        if is_pulled_in and draft.install.unused_sources:
            # The source may be there already, and unused only because its package is not listed.
            yield SourceEdit(draft.edited(direct_dependency_edits(draft, packages)))

        if not solution.torch.directory:
            return
        if repointed := with_table_repointed(draft, solution):
            yield from self._bound_to_index(repointed, solution, by_system, by_processor)
        for split in (by_system, by_processor):
            yield from self._bound_to_index(draft, solution, split, by_processor)

    def keep_pypi(self, draft: Draft, index: InstallerOption) -> Iterator[DraftEdit]:
        packages = index_packages(draft)
        if index.span is None or not packages:
            return
        explicit = draft.edited([self.make_explicit(draft, index.value)])
        bound = explicit.edited(self.bind(explicit, packages, index.value.rstrip("/"), EVERYWHERE))
        yield DraftEdit(f"Make the index explicit, and take only {listed(packages)} from it", bound)

    def _bound_to_index(
        self, draft: Draft, solution: Solution, split: MarkerSplit, dependency_split: MarkerSplit
    ) -> Iterator[SourceEdit]:
        """Bind to the solution's index each package that does not get its build from an index of its own."""
        unserved = []
        for build in index_builds(draft, solution):
            sources = draft.install.prediction.sources.for_package(build.package)
            # An index that is merged with PyPI loses to its newer releases, so that one does not count.
            if sources.has_pypi or not sources.offering(build):
                unserved.append(build.package)
        url = f"{index_base(draft, TomlEditor(draft).toml.source.path)}/{solution.torch.directory}"
        bound = draft.edited(self.bind(draft, unserved, url, split))
        for unmet in unmet_by_route(bound, solution):
            if not unmet.clash:
                bound = self._with_dependency_bound(bound, unmet.dependency.name, url, dependency_split)
        if unserved:
            yield SourceEdit(bound, self.description, drops_labels=True)
        else:
            yield SourceEdit(bound)
            yield SourceEdit(bound, drops_labels=True)

    def _with_dependency_bound(self, draft: Draft, name: str, url: str, split: MarkerSplit) -> Draft:
        """List and bind a dependency that PyPI lacks, such as triton for Arm. An explicit index serves no others."""
        torch = draft.install.requirements["torch"].line
        is_listed = any(line.name == name and not line.constraint for line in draft.install.prediction.lines)
        if torch and not is_listed:
            if torch.syntax == "array":
                draft = draft.edited([insert_after(draft, torch.entry_span, "array", [f"{name}; {split.changed}"])])
            split = split._replace(unchanged="")
        return draft.edited(self.bind(draft, [name], url, split))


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


def holds_on_unchanged_side(draft: Draft, marker: Marker | None, split: MarkerSplit) -> bool:
    """Tell whether an entry with this marker also serves machines that the split leaves as they are."""
    if not split.unchanged:
        return False
    unchanged = parse_marker(split.unchanged)
    targets = (platform_target(platform, draft.install.target.python) for platform in draft.matrix.platforms)
    return any(target.applies(marker) and target.applies(unchanged) for target in targets)


def declared_index_name(toml: Toml, indexes: Key, url: str) -> str | None:
    """Return the name under which an array of tables declares an address."""
    for key in toml.items(*indexes):
        if toml.text(*key, "url").rstrip("/") == url and toml.text(*key, "name"):
            return toml.text(*key, "name")
    return None


def new_index_name(url: str) -> str:
    """Return a name such as "pytorch-cu124"."""
    return f"pytorch-{url.rstrip('/').rpartition('/')[2]}"


def index_table(toml: Toml, indexes: Key, url: str) -> Key:
    """Return the key of the table that declares exactly this address. Raises NotEditable."""
    for key in toml.items(*indexes):
        if toml.text(*key, "url") == url:
            return key
    raise NotEditable
