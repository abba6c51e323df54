"""From the files on PyTorch's index to rows: what was seen replaces what was guessed.

A file that is listed exists. One that is not listed may only be missing from a mirror, so absence counts as evidence
only in a directory that is whole, and for a release that the index has reached.
"""

from collections.abc import Callable
from itertools import pairwise

from packaging.version import Version

from torchready.actions.update.client import Client
from torchready.actions.update.draft import FROM_EARLIER, FROM_INDEX, MatrixDraft, directories_of
from torchready.actions.update.pages import File
from torchready.actions.update.pairings import Wheels, add_pairing
from torchready.actions.update.pypi import by_release
from torchready.actions.update.survey import IndexListing
from torchready.matrix.builds import PYPI, ROOT_DIRECTORY
from torchready.matrix.values import Json, version

# Files are sometimes withdrawn, and a few rows rest on names that users pasted.
WHOLE_SHARE = 0.9

_Key = tuple[str, str, Version, str]
"""Package, platform, release and label."""


class IndexCoverage:
    """How far the index's silence can be trusted. It is measured before the draft takes the new files."""

    def __init__(self, survey: IndexListing, draft: MatrixDraft) -> None:
        known: dict[str, set[_Key]] = {}
        for package in draft.tracked:
            for platform, row in draft.every_row(package):
                for directory in directories_of(row) if row["evidence"] == "seen" else ():
                    known.setdefault(directory, set()).add(_key(package, platform, row))
        self.whole = {
            directory
            for directory, files in survey.files.items()
            if _has_most(known.get(directory, set()), set(_builds(files)))
        }
        # Every release has a CPU build, so that directory shows best how fresh a mirror is.
        witnesses = survey.files.get("cpu") or [file for files in survey.files.values() for file in files]
        self.newest = {
            package: max((name.version for _, name in witnesses if name.package == package), default=Version("0"))
            for package in draft.tracked
        }

    def settles(self, package: str, release: Version, directory: str) -> bool:
        return directory in self.whole and release <= self.newest[package]


def add_index_rows(
    draft: MatrixDraft, survey: IndexListing, reach: IndexCoverage, client: Client, say: Callable[[str], None]
) -> None:
    unreadable = _add_pairings(draft, survey, client, say)
    known = {
        (directory, _key(package, platform, row)): row
        for package in draft.tracked
        for platform, row in draft.every_row(package)
        for directory in directories_of(row)
    }
    for directory, listed in survey.files.items():
        for key, files in _builds(listed).items():
            if (key[0], key[2]) not in unreadable:
                _add_build(draft, key, directory, files, known.get((directory, key)))
    for package in draft.tracked:
        _drop_disproved(draft, package, reach)
        _guess_unsettled(draft, package, reach)


def _add_pairings(
    draft: MatrixDraft, survey: IndexListing, client: Client, say: Callable[[str], None]
) -> set[tuple[str, Version]]:
    """For companions that the package index lacks. Returns those whose needs cannot be read."""
    unreadable = set()
    for package in draft.tracked[1:]:
        own = (file for files in survey.files.values() for file in files if file.name.package == package)
        for release, files in by_release(own).items():
            if add_pairing(draft, package, release, Wheels(client, files, say), FROM_INDEX) is None:
                unreadable.add((package, release))
    return unreadable


def _add_build(draft: MatrixDraft, key: _Key, directory: str, files: list[File], known: Json) -> None:
    package, platform, _, label = key
    seen = {**draft.described(files), "evidence": "seen", "source": FROM_INDEX}
    if known is None:
        place = {"variant": directory, "where": f"{ROOT_DIRECTORY}/{directory}", **({"label": label} if label else {})}
        draft.rows(package, platform).append(seen | place)
    elif known["evidence"] == "seen":
        draft.add_pythons(known, files)
    else:
        known.pop("glibc", None)
        known.update(seen)


def _drop_disproved(draft: MatrixDraft, package: str, reach: IndexCoverage) -> None:
    def is_disproved(row: Json) -> bool:
        release = version(row["version"])
        return row["evidence"] != "seen" and any(reach.settles(package, release, one) for one in directories_of(row))

    for platform in draft.platforms:
        rows = draft.rows(package, platform)
        rows[:] = [row for row in rows if not is_disproved(row)]


def _guess_unsettled(draft: MatrixDraft, package: str, reach: IndexCoverage) -> None:
    """With only PyPI's row, a pin beside a CUDA index would seem to get PyPI's build, and raise a false alarm."""
    releases, old = draft.releases(package), {version(one) for one in _base_releases(draft, package)}
    for before, release in pairwise(releases):
        if release in old or release <= draft.complete_through(package):
            continue
        for platform in draft.platforms:
            rows = draft.rows(package, platform)
            own = [row for row in rows if version(row["version"]) == release]
            present = {directory for row in own for directory in directories_of(row)}
            pythons = next(({"pythons": row["pythons"]} for row in own if row["where"] == PYPI), {})
            rows += [
                row | pythons | {"version": str(release), "evidence": "inferred", "source": FROM_EARLIER}
                for row in rows
                if version(row["version"]) == before
                and directories_of(row) == [row["variant"]] == [row.get("label", row["variant"])]
                and row["variant"] not in present
                and not reach.settles(package, release, row["variant"])
            ]


def _base_releases(draft: MatrixDraft, package: str) -> set[str]:
    return {release for platform in draft.base.platforms for release in draft.base.builds(package, platform).releases}


def _has_most(known: set[_Key], listed: set[_Key]) -> bool:
    return len(known & listed) >= WHOLE_SHARE * len(known)


def _builds(files: list[File]) -> dict[_Key, list[File]]:
    builds: dict[_Key, list[File]] = {}
    for file in files:
        for platform in file.name.platforms:
            builds.setdefault((file.name.package, platform, file.name.version, file.name.label), []).append(file)
    return builds


def _key(package: str, platform: str, row: Json) -> _Key:
    return package, platform, version(row["version"]), row.get("label", "")
