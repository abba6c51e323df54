"""What a lock file has settled."""

import re
from collections.abc import Mapping, Sequence

from packaging.version import InvalidVersion

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.requirement import LockEntry, RequirementLine
from torchready.project.route import Route
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.sources import Sources


def locked_requirements(
    requirements: Mapping[str, MergedRequirement], locked: Sequence[LockEntry], sources: Sources, target: Target
) -> dict[str, MergedRequirement]:
    """An entry that no longer agrees with the project is stale, and the tool will lock again."""
    settled = {}
    for name, requirement in requirements.items():
        own = sources.for_package(name)
        entries = [entry for entry in locked if entry.name == name and _holds(entry, requirement, own, target)]
        if entries and not requirement.url:
            newest = max(entries, key=lambda entry: version(entry.version))
            settled[name] = requirement._replace(specifier=f"=={newest.version}", locked=True)
    return settled


def _is_admitted(entry: LockEntry, requirement: MergedRequirement) -> bool:
    try:
        return bool(entry.version) and requirement.admits(entry.version)
    except InvalidVersion:
        return False


def _holds(entry: LockEntry, requirement: MergedRequirement, sources: Sources, target: Target) -> bool:
    addresses = [source.option.value.rstrip("/") for source in sources.all if source.option]
    # uv keeps a locked release when only the index has changed, if the new one has that version too.
    fits_pypi = entry.source is None or "+" not in entry.version
    same_source = (fits_pypi and sources.has_pypi) or (entry.source or "").rstrip("/") in addresses
    is_for_here = not entry.markers or any(map(target.applies, entry.markers))
    return _is_admitted(entry, requirement) and same_source and is_for_here


def is_stale(requirement: MergedRequirement, route: Route, sources: Sources) -> bool:
    """Whether the lock has the package, but surely not in the version or from the index that the project asks for."""
    entries = [entry for entry in route.locked if entry.name == requirement.name and entry.version]
    if not entries or requirement.url or requirement.via:
        return False
    # Only Poetry's lock always says where a package is from.
    bound = sources.bound.get(requirement.name) if route.installer == "poetry" else None
    # Other addresses are passed over, as a lock may hold them with their variables filled in.
    if bound and bound.is_pytorch and bound.option and not re.search("[$@]", bound.option.value):
        entries = [entry for entry in entries if (entry.source or "").rstrip("/") == bound.option.value.rstrip("/")]
    return not any(_is_admitted(entry, requirement) for entry in entries)


def pulled_by_lock(
    lines: Sequence[RequirementLine], locked: Sequence[LockEntry], matrix: Matrix
) -> dict[str, RequirementLine]:
    """For each package of the family that the lock holds, a line that leads to it."""
    needs: dict[str, set[str]] = {}
    for entry in locked:
        needs.setdefault(entry.name, set()).update(entry.needs)
    reasons: dict[str, RequirementLine] = {}
    seen: set[str] = set()
    for line in lines:
        pending = [] if line.constraint else [line.name]
        while pending:
            name = pending.pop()
            if name in matrix.tracked and name in needs:
                reasons.setdefault(name, line)
            pending += needs.get(name, set()) - seen if name not in seen else ()
            seen.add(name)
    return reasons
