"""The releases that an installer keeps if it can: those that are installed or locked, with their requirements."""

from collections.abc import Iterable, Mapping
from functools import lru_cache

from packaging.version import InvalidVersion

from torchready.backends.target import Target, platform_target
from torchready.matrix.matrix import Matrix
from torchready.matrix.published import ReleaseGroup
from torchready.matrix.values import satisfies, version
from torchready.model.contents import DeclaredRelease
from torchready.model.machine import Python
from torchready.model.requirement import LockEntry
from torchready.project.route import LockEntries, Route
from torchready.resolve.demands import group_of, parse_demand
from torchready.resolve.others import OtherPackage


def recorded_releases(
    route: Route,
    installed: Iterable[DeclaredRelease],
    earlier: Mapping[str, OtherPackage],
    target: Target,
    matrix: Matrix,
) -> Mapping[str, ReleaseGroup]:
    """Return the one release of each package outside torch's family that the route's installer tries first."""
    if route.locked:
        return _locked(_Lock(route.locked), target.platform, target.python, matrix)
    if route.root.locks or route.root.replaces == "all":
        return {}
    recorded = {}
    for package in installed:
        if release := _public(package.version):
            recorded[package.name] = ReleaseGroup((release,), package.requires)
    for name, other in earlier.items():
        if other.release and other.release not in recorded.get(name, ReleaseGroup(())).versions:
            group = group_of(name, other.release, matrix) if other.from_index else None
            recorded[name] = (group or ReleaseGroup((), None))._replace(versions=(other.release,))
    if route.root.replaces == "unsatisfied":
        return recorded
    named = {line.name for line in route.lines if not line.constraint}
    return {name: kept for name, kept in recorded.items() if name not in named and not route.root.upgrades_dependencies}


def names_directly(group: ReleaseGroup, name: str) -> bool:
    """Tell whether some releases require a package, on any machine and with any extra."""
    return any(one.name == name for one in filter(None, map(parse_demand, group.requires or ())))


class _Lock:
    """The key under which a lock is remembered. Its entries are too many to hash, so their identity stands in."""

    def __init__(self, entries: LockEntries) -> None:
        self.entries = entries

    def __hash__(self) -> int:
        return id(self.entries)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Lock) and self.entries is other.entries


@lru_cache(maxsize=64)
def _locked(lock: _Lock, platform: str, python: Python | None, matrix: Matrix) -> Mapping[str, ReleaseGroup]:
    locked, target = lock.entries, platform_target(platform, python)
    recorded = {}
    for name in _leading_to_the_stack(locked.by_name, matrix):
        if entries := [entry for entry in locked.by_name[name] if _holds(entry, target)]:
            entry = max(entries, key=lambda entry: version(entry.version))
            recorded[name] = ReleaseGroup((version(entry.version).public,), _requires(entry, locked, matrix))
    return recorded


def _requires(entry: LockEntry, locked: LockEntries, matrix: Matrix) -> tuple[str, ...] | None:
    """Return a locked release's requirements: the lock's own, and the matrix's for the ranges that uv leaves out."""
    is_from_index = entry.source is None or matrix.indexes.is_pypi(entry.source)
    known = group_of(entry.name, version(entry.version).public, matrix) if is_from_index else None
    own = entry.requires or entry.needs
    if known is None or known.requires is None:
        return own or None
    return (*(text for text in known.requires if _lock_obeys(text, locked)), *own)


def _lock_obeys(text: str, locked: LockEntries) -> bool:
    """Tell whether the lock meets a requirement. If not, the project has set it aside in a way of its own."""
    requirement = parse_demand(text)
    if requirement is None:
        return False
    versions = [entry.version for entry in locked.by_name.get(requirement.name, ())]
    # An entry without a version stands for one that is about to be locked again.
    return any(not _public(one) or satisfies(one, str(requirement.specifier)) for one in versions)


def _holds(entry: LockEntry, target: Target) -> bool:
    return _public(entry.version) is not None and (not entry.markers or any(map(target.applies, entry.markers)))


def _leading_to_the_stack(entries: Mapping[str, list[LockEntry]], matrix: Matrix) -> list[str]:
    """Return the locked packages outside torch's family that are followed, or require one of the two, however far."""
    needed_by: dict[str, list[str]] = {}
    for name, own in entries.items():
        for need in {need for entry in own for need in entry.needs}:
            needed_by.setdefault(need, []).append(name)
    pending = [name for name in entries if name in matrix.family or matrix.packages.is_followed(name)]
    found = set(pending)
    while pending:
        new = [name for name in needed_by.get(pending.pop(), ()) if name not in found]
        found.update(new)
        pending += new
    return [name for name in entries if name in found and name not in matrix.family]


def _public(text: str) -> str | None:
    try:
        return version(text).public
    except InvalidVersion:
        return None
