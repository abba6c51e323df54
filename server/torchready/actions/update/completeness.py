"""Moves the release up to which a missing row means that there is no such wheel."""

from collections.abc import Mapping
from datetime import date, timedelta

from packaging.version import Version

from torchready.actions.update.draft import MatrixDraft
from torchready.actions.update.index_rows import IndexCoverage, is_whole
from torchready.actions.update.listing import IndexListing
from torchready.actions.update.pages import FilesByRelease
from torchready.matrix.builds import PYPI
from torchready.matrix.values import version

# A release's wheels are not all uploaded on its first day.
_UPLOAD_PERIOD = timedelta(days=7)


def advance_completeness(
    draft: MatrixDraft,
    listing: IndexListing,
    coverage: IndexCoverage,
    on_pypi: Mapping[str, FilesByRelease],
    today: str,
) -> None:
    """Move it past the releases that both indexes list, unless either shows a hole in what is already known."""
    if holes := [directory for directory in listing.active if directory not in coverage.whole]:
        draft.notes.append(f"The index lacks known builds of {', '.join(holes)}, so what it omits stays unknown.")
        return
    if not listing.has_overview:
        return
    uploaded_by = (date.fromisoformat(today) - _UPLOAD_PERIOD).isoformat()
    for package in draft.index_packages:
        if _pypi_is_whole(draft, package, on_pypi[package]):
            release = _newest_complete(draft, package, on_pypi[package], coverage.newest[package], uploaded_by)
            draft.set_complete_through(package, release)


def _newest_complete(
    draft: MatrixDraft, package: str, on_pypi: FilesByRelease, newest_on_index: Version, uploaded_by: str
) -> Version:
    complete = draft.complete_through(package)
    with_rows = set(draft.releases(package))
    for release, files in on_pypi.items():
        if release <= complete:
            continue
        if release not in with_rows:
            # It had to be left out, so the data is not complete beyond it.
            break
        if release <= newest_on_index and all(file.link.uploaded <= uploaded_by for file in files):
            complete = release
    return complete


def _pypi_is_whole(draft: MatrixDraft, package: str, on_pypi: FilesByRelease) -> bool:
    known = {(version(row["version"]), platform) for platform, row in draft.every_row(package) if row["where"] == PYPI}
    listed = {
        (release, platform) for release, files in on_pypi.items() for file in files for platform in file.name.platforms
    }
    return is_whole(known, listed)
