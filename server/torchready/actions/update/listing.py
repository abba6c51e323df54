"""Reads PyTorch's index: which files lie in which of its directories.

The top has a page for each package that lists every directory's files, and each directory has pages of its own. Both
are read, because a mirror may have only one kind, or one flat page for each directory.
"""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from packaging.version import Version

from torchready.actions.update.client import IndexClient, host_of
from torchready.actions.update.draft import MatrixDraft, directories_of
from torchready.actions.update.pages import ListedFile, files_of, read_files, read_links
from torchready.matrix.builds import ROOT_DIRECTORY
from torchready.matrix.values import version
from torchready.model.errors import UserError
from torchready.model.variant import accelerator

_DIRECTORY = re.compile(r"cpu|xpu|cu[0-9]{2,4}|rocm[0-9]{1,3}(\.[0-9]{1,3}){1,2}")
_TOP = ""
# cu129 skipped a release and came back, so a directory is read for a while after its last one.
_RECENT_RELEASES = 8


class IndexListing(NamedTuple):
    """What PyTorch's index, or a mirror of it, was found to hold."""

    files: dict[str, list[ListedFile]]
    """The files in each directory. A directory that could not be found is left out."""
    active: list[str]
    """The known directories that may still get releases."""
    has_overview: bool
    """Whether a new directory would have been noticed."""


def read_pytorch_index(client: IndexClient, url: str, draft: MatrixDraft, say: Callable[[str], None]) -> IndexListing:
    last_segment = url.rpartition("/")[2]
    if _DIRECTORY.fullmatch(last_segment):
        # It would pass for an index that has lost every other directory.
        raise UserError(f"TORCHREADY_MIRROR names one directory of the index; leave /{last_segment} off its end")

    say("  the top pages")
    top_links = read_links(client, f"{url}/", "the list of directories") or []
    top_files = _read_package_pages(client, url, _TOP, draft)
    names = {link.name for link in top_links} | {file.link.folder for file in top_files}
    mentioned = set(filter(_DIRECTORY.fullmatch, names))
    active = _active_directories(draft)
    directories = sorted({*active, *mentioned.difference(draft.base.indexes.directories)})

    files_by_page = {_TOP: top_files}
    for number, directory in enumerate(directories, start=1):
        say(f"  [{number}/{len(directories)}] {directory}")
        files = _read_package_pages(client, url, directory, draft)
        if not files and not top_files:
            files = _read_flat_page(client, url, directory, draft)
        files_by_page[directory] = files

    by_directory = _by_directory(files_by_page, draft)
    if not any(file.name.package == "torch" for files in by_directory.values() for file in files):
        raise UserError(
            f"there is no PyTorch index at that address on {host_of(url)}; a mirror's has cpu/torch/ below it"
        )
    return IndexListing(by_directory, active, has_overview=bool(top_files or mentioned))


def _read_package_pages(client: IndexClient, url: str, directory: str, draft: MatrixDraft) -> list[ListedFile]:
    files: list[ListedFile] = []
    for package in draft.index_packages:
        page = f"{directory}/{package}/".lstrip("/")
        expected = directory == _TOP or _was_seen_in(directory, package, draft)
        on_page = read_files(client, f"{url}/{page}", f"the page {page}", package, expected=expected)
        if on_page is not None:
            files += on_page
        elif package == "torch":
            break
    return files


def _was_seen_in(directory: str, package: str, draft: MatrixDraft) -> bool:
    return any(row["evidence"] == "seen" and directory in directories_of(row) for _, row in draft.every_row(package))


def _read_flat_page(client: IndexClient, url: str, directory: str, draft: MatrixDraft) -> list[ListedFile]:
    links = read_links(client, f"{url}/{directory}/", f"the page {directory}/") or []
    return [file for package in draft.index_packages for file in files_of(links, package)]


def _active_directories(draft: MatrixDraft) -> list[str]:
    oldest_recent = draft.releases("torch")[-_RECENT_RELEASES:][0]
    variants = {row["variant"] for _, row in draft.every_row("torch") if version(row["version"]) >= oldest_recent}
    return sorted(filter(_DIRECTORY.fullmatch, variants))


def _by_directory(files_by_page: Mapping[str, list[ListedFile]], draft: MatrixDraft) -> dict[str, list[ListedFile]]:
    """Sort the wheels into the directories that they lie in, each wheel once, whichever pages list it."""
    at_root = {
        (package, version(row["version"]), platform)
        for package in draft.index_packages
        for platform, row in draft.every_row(package)
        if ROOT_DIRECTORY in row["where"].split()
    }
    oldest = {package: draft.releases(package)[0] for package in draft.index_packages}
    by_directory: dict[str, dict[str, ListedFile]] = {}
    for page, files in files_by_page.items():
        for file in files:
            if not file.name.platforms or file.name.version < oldest[file.name.package]:
                continue
            directory = _directory_of(file, page, at_root)
            if _DIRECTORY.fullmatch(directory) and not _is_misfiled(file, directory):
                by_directory.setdefault(directory, {}).setdefault(file.link.name, file)
    return {directory: list(files.values()) for directory, files in by_directory.items()}


def _directory_of(file: ListedFile, page: str, at_root: set[tuple[str, Version, str]]) -> str:
    if accelerator(file.link.folder):
        return file.link.folder
    # A mirror that rewrites the links hides the folder.
    if accelerator(file.name.label):
        return file.name.label
    # Every directory's page also lists the root's files, which are old and known.
    if (file.name.package, file.name.version, file.name.platforms[0]) in at_root:
        return _TOP
    return page


def _is_misfiled(file: ListedFile, directory: str) -> bool:
    """Tell whether a wheel lies in a directory of another variant than its own. A Mac's are all CPU builds."""
    if accelerator(file.name.label) and file.name.label != directory:
        return True
    return file.name.platforms[0].startswith("macos") and directory != "cpu"
