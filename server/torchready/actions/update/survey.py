"""Reading PyTorch's index: which files lie in which of its directories.

The top has a page for each package that lists every directory's files, and each directory has pages of its own. Both
are read, because a mirror may have only one kind, or one flat page for each directory.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from torchready.actions.update.client import Client, host_of
from torchready.actions.update.draft import MatrixDraft, directories_of
from torchready.actions.update.pages import File, files_of, read_files, read_links
from torchready.matrix.builds import ROOT_DIRECTORY
from torchready.matrix.values import version
from torchready.model.errors import UserError
from torchready.model.variant import accelerator

_DIRECTORY = re.compile(r"cpu|xpu|cu[0-9]{2,4}|rocm[0-9]{1,3}(\.[0-9]{1,3}){1,2}")
# cu129 skipped a release and came back, so a directory is read for a while after its last one.
_RECENT_RELEASES = 8


class IndexListing(NamedTuple):
    files: dict[str, list[File]]
    """By directory. One that could not be found is left out."""
    active: list[str]
    """The known directories that may still get releases."""
    has_overview: bool
    """Whether a new directory would have been noticed."""


def survey_index(client: Client, url: str, draft: MatrixDraft, say: Callable[[str], None]) -> IndexListing:
    if _DIRECTORY.fullmatch(last := url.rpartition("/")[2]):
        # It would pass for an index that has lost every other directory.
        raise UserError(f"TORCHREADY_MIRROR names one directory of the index; leave /{last} off its end")
    say("  the top pages")
    names = {link.name for link in read_links(client, f"{url}/", "the list of directories") or ()}
    top = _package_pages(client, url, "", draft)
    names |= {file.link.folder for file in top}
    active, listed = _active(draft), set(filter(_DIRECTORY.fullmatch, names))
    directories = sorted({*active, *listed.difference(draft.base.indexes.directories)})
    found = [("", file) for file in top]
    for number, directory in enumerate(directories, 1):
        say(f"  [{number}/{len(directories)}] {directory}")
        files = _package_pages(client, url, directory, draft) or (
            [] if top else _flat_page(client, url, directory, draft)
        )
        found += [(directory, file) for file in files]
    placed = _by_directory(found, draft)
    if not any(file.name.package == "torch" for files in placed.values() for file in files):
        raise UserError(
            f"there is no PyTorch index at that address on {host_of(url)}; a mirror's has cpu/torch/ below it"
        )
    return IndexListing(placed, active, bool(top or listed))


def _package_pages(client: Client, url: str, directory: str, draft: MatrixDraft) -> list[File]:
    files: list[File] = []
    for package in draft.tracked:
        page = f"{directory}/{package}/".lstrip("/")
        seen = (row for _, row in draft.every_row(package) if row["evidence"] == "seen")
        expected = not directory or any(directory in directories_of(row) for row in seen)
        own = read_files(client, f"{url}/{page}", f"the page {page}", package, expected=expected)
        if own is None and package == "torch":
            break
        files += own or ()
    return files


def _flat_page(client: Client, url: str, directory: str, draft: MatrixDraft) -> list[File]:
    links = read_links(client, f"{url}/{directory}/", f"the page {directory}/") or []
    return [file for package in draft.tracked for file in files_of(links, package)]


def _active(draft: MatrixDraft) -> list[str]:
    recent = draft.releases("torch")[-_RECENT_RELEASES:]
    rows = [row for _, row in draft.every_row("torch") if version(row["version"]) >= recent[0]]
    return sorted({row["variant"] for row in rows if _DIRECTORY.fullmatch(row["variant"])})


def _by_directory(found: list[tuple[str, File]], draft: MatrixDraft) -> dict[str, list[File]]:
    """Every directory's page also lists the root's files, which are old and known, and are left out here."""
    at_root = {
        (package, version(row["version"]), platform)
        for package in draft.tracked
        for platform, row in draft.every_row(package)
        if ROOT_DIRECTORY in row["where"].split()
    }
    oldest = {package: draft.releases(package)[0] for package in draft.tracked}
    placed: dict[str, dict[str, File]] = {}
    for page, file in found:
        name, folder = file.name, file.link.folder
        if not name.platforms or name.version < oldest[name.package]:
            continue
        if accelerator(folder) or accelerator(name.label):
            # A mirror that rewrites the links hides the folder.
            directory = folder if accelerator(folder) else name.label
        else:
            directory = "" if (name.package, name.version, name.platforms[0]) in at_root else page
        is_misfiled = accelerator(name.label) and name.label != directory
        is_misfiled = is_misfiled or (name.platforms[0].startswith("macos") and directory != "cpu")
        if _DIRECTORY.fullmatch(directory) and not is_misfiled:
            placed.setdefault(directory, {}).setdefault(file.link.name, file)
    return {directory: list(files.values()) for directory, files in placed.items()}
