"""What a lock file has settled."""

from collections.abc import Mapping, Sequence
from functools import lru_cache

from packaging.version import InvalidVersion

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.requirement import LockEntry, RequirementLine
from torchready.project.route import Route
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.sources import Sources


def with_locked_versions(
    requirements: Mapping[str, MergedRequirement], locked: Sequence[LockEntry], sources: Sources, target: Target
) -> Mapping[str, MergedRequirement]:
    """Return the requirements, each narrowed to its locked version where it has one."""
    if not locked:
        return requirements
    return {**requirements, **locked_requirements(requirements, locked, sources, target)}


def locked_requirements(
    requirements: Mapping[str, MergedRequirement], locked: Sequence[LockEntry], sources: Sources, target: Target
) -> dict[str, MergedRequirement]:
    """Return those requirements that the lock settles. An entry that disagrees with the project settles nothing."""
    entries = _entries_by_name(_Lock(locked))
    settled = {}
    for name, requirement in requirements.items():
        if requirement.url or name not in entries:
            continue
        own_sources = sources.for_package(name)
        versions = [entry.version for entry in entries[name] if _still_holds(entry, requirement, own_sources, target)]
        if versions:
            settled[name] = requirement._replace(specifier=f"=={max(versions, key=version)}", locked=True)
    return settled


def is_stale(requirement: MergedRequirement, route: Route, sources: Sources) -> bool:
    """Tell whether the lock has the package, but surely not in the version or from the index that is asked for."""
    entries = [entry for entry in _entries_by_name(_Lock(route.locked)).get(requirement.name, ()) if entry.version]
    if not entries or requirement.url or requirement.via:
        return False
    address = _literal_pytorch_address(requirement.name, sources)
    if address is not None and route.profile.lock_names_source:
        entries = [entry for entry in entries if _address_of(entry) == address]
    return not any(_is_admitted(entry, requirement) for entry in entries)


def pulled_by_lock(
    lines: Sequence[RequirementLine], locked: Sequence[LockEntry], matrix: Matrix
) -> dict[str, RequirementLine]:
    """Return the first line that leads to each of torch, torchvision and torchaudio, by the lock's dependencies."""
    if not locked:
        return {}
    entries = _entries_by_name(_Lock(locked))
    pulled: dict[str, RequirementLine] = {}
    seen: set[str] = set()
    for line in lines:
        if line.constraint:
            continue
        pending = [line.name]
        while pending:
            name = pending.pop()
            if name in seen or name not in entries:
                continue
            seen.add(name)
            pending += [dependency for entry in entries[name] for dependency in entry.needs]
            if name in matrix.packages.with_index_builds:
                pulled[name] = line
    return pulled


class _Lock:
    """A lock's entries as a cache key. They are too many to hash, so their identity stands in."""

    def __init__(self, entries: Sequence[LockEntry]) -> None:
        self.entries = entries

    def __hash__(self) -> int:
        return id(self.entries)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Lock) and self.entries is other.entries


@lru_cache(maxsize=8)
def _entries_by_name(lock: _Lock) -> Mapping[str, list[LockEntry]]:
    """Index a lock once, though every member of a workspace shares it."""
    entries: dict[str, list[LockEntry]] = {}
    for entry in lock.entries:
        entries.setdefault(entry.name, []).append(entry)
    return entries


def _still_holds(entry: LockEntry, requirement: MergedRequirement, sources: Sources, target: Target) -> bool:
    if entry.markers and not any(map(target.applies, entry.markers)):
        return False
    return _is_admitted(entry, requirement) and _is_from(entry, sources)


def _is_admitted(entry: LockEntry, requirement: MergedRequirement) -> bool:
    try:
        return bool(entry.version) and requirement.admits(entry.version)
    except InvalidVersion:
        return False


def _is_from(entry: LockEntry, sources: Sources) -> bool:
    # uv keeps a locked release when only the index has changed, if the new one has that version too.
    may_be_on_pypi = entry.source is None or "+" not in entry.version
    if may_be_on_pypi and sources.has_pypi:
        return True
    return any(source.option.value.rstrip("/") == _address_of(entry) for source in sources.all if source.option)


def _address_of(entry: LockEntry) -> str:
    return entry.source.rstrip("/") if entry.source else ""


def _literal_pytorch_address(name: str, sources: Sources) -> str | None:
    """Return the address of a package's own PyTorch index, unless a lock could spell it differently."""
    source = sources.bound.get(name)
    if source is None or source.option is None or not source.is_pytorch:
        return None
    address = source.option.value
    # A lock may hold it with its variables filled in, or without its credentials.
    if "$" in address or "@" in address:
        return None
    return address.rstrip("/")
