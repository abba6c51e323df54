"""What a lock file has settled."""

import re
from collections.abc import Mapping, Sequence

from packaging.version import InvalidVersion

from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.requirement import Locked, Pin
from torchready.project.route import Route
from torchready.resolve.requirements import Want
from torchready.resolve.sources import Sources
from torchready.resolve.target import Target


def locked_wants(
    wants: Mapping[str, Want], locked: Sequence[Locked], sources: Sources, target: Target
) -> dict[str, Want]:
    """An entry that no longer agrees with the project is stale, and the tool will lock again."""
    settled = {}
    for name, want in wants.items():
        own = sources.for_package(name)
        entries = [entry for entry in locked if entry.name == name and _holds(entry, want, own, target)]
        if entries and not want.url:
            newest = max(entries, key=lambda entry: version(entry.version))
            settled[name] = want._replace(specifier=f"=={newest.version}", locked=True)
    return settled


def _is_admitted(entry: Locked, want: Want) -> bool:
    try:
        return bool(entry.version) and want.admits(entry.version)
    except InvalidVersion:
        return False


def _holds(entry: Locked, want: Want, sources: Sources, target: Target) -> bool:
    addresses = [source.option.value.rstrip("/") for source in sources.all if source.option]
    # uv keeps a locked release when only the index has changed, if the new one has that version too.
    fits_pypi = entry.source is None or "+" not in entry.version
    same_source = (fits_pypi and sources.has_pypi) or (entry.source or "").rstrip("/") in addresses
    is_for_here = not entry.markers or any(map(target.applies, entry.markers))
    return _is_admitted(entry, want) and same_source and is_for_here


def is_stale(want: Want, route: Route, sources: Sources) -> bool:
    """Whether the lock has the package, but surely not in the version or from the index that the project asks for."""
    entries = [entry for entry in route.locked if entry.name == want.name and entry.version]
    if not entries or want.url or want.via:
        return False
    # Only Poetry's lock always says where a package is from.
    bound = sources.bound.get(want.name) if route.installer == "poetry" else None
    # Other addresses are passed over, as a lock may hold them with their variables filled in.
    if bound and bound.is_pytorch and bound.option and not re.search("[$@]", bound.option.value):
        entries = [entry for entry in entries if (entry.source or "").rstrip("/") == bound.option.value.rstrip("/")]
    return not any(_is_admitted(entry, want) for entry in entries)


def pulled_by_lock(pins: Sequence[Pin], locked: Sequence[Locked], matrix: Matrix) -> dict[str, Pin]:
    """For each package of the family that the lock holds, a line that leads to it."""
    needs: dict[str, set[str]] = {}
    for entry in locked:
        needs.setdefault(entry.name, set()).update(entry.needs)
    reasons: dict[str, Pin] = {}
    seen: set[str] = set()
    for pin in pins:
        pending = [] if pin.constraint else [pin.name]
        while pending:
            name = pending.pop()
            if name in matrix.tracked and name in needs:
                reasons.setdefault(name, pin)
            pending += needs.get(name, set()) - seen if name not in seen else ()
            seen.add(name)
    return reasons
