"""Moving the release up to which a missing row means that there is no such wheel."""

from collections.abc import Mapping
from datetime import date, timedelta
from itertools import takewhile

from torchready.actions.update.draft import MatrixDraft
from torchready.actions.update.index_rows import WHOLE_SHARE, IndexCoverage
from torchready.actions.update.pypi import Releases
from torchready.actions.update.survey import IndexListing
from torchready.matrix.builds import PYPI
from torchready.matrix.values import version

# A release's wheels are not all uploaded on its first day.
_SETTLING = timedelta(days=7)


def advance_completeness(
    draft: MatrixDraft, survey: IndexListing, reach: IndexCoverage, pypi: Mapping[str, Releases], today: str
) -> None:
    """Only past releases that both indexes list, and only if neither shows a hole in what is already known."""
    if holes := [directory for directory in survey.active if directory not in reach.whole]:
        draft.notes.append(f"The index lacks known builds of {', '.join(holes)}, so what it omits stays unknown.")
    if holes or not survey.has_overview:
        return
    settled = (date.fromisoformat(today) - _SETTLING).isoformat()
    for package in draft.tracked:
        if not _pypi_is_whole(draft, package, pypi[package]):
            continue
        complete, listed = draft.complete_through(package), pypi[package]
        # A release that had to be left out ends the run.
        later = takewhile(set(draft.releases(package)).__contains__, (one for one in listed if one > complete))
        ripe = [
            release
            for release in later
            if release <= reach.newest[package] and all(file.link.uploaded <= settled for file in listed[release])
        ]
        draft.files["meta"]["complete_through"][package] = str(max(ripe, default=complete))


def _pypi_is_whole(draft: MatrixDraft, package: str, listed: Releases) -> bool:
    known = {(version(row["version"]), platform) for platform, row in draft.every_row(package) if row["where"] == PYPI}
    found = {(name.version, one) for files in listed.values() for _, name in files for one in name.platforms}
    return len(known & found) >= WHOLE_SHARE * len(known)
