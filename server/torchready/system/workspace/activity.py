"""Tells an install that is under way from one that has ended."""

import os
from collections.abc import Iterable


def footprint(site_packages: Iterable[str], since: float) -> tuple[int, int]:
    """Return the number and size of the files in whatever has changed since a time. It grows while wheels unpack."""
    count = size = 0
    pending = [entry for folder in site_packages for entry in _entries(folder) if _changed_at(entry) >= since]
    while pending:
        entry = pending.pop()
        count += 1
        try:
            if entry.is_dir(follow_symlinks=False):
                pending += _entries(entry.path)
            else:
                # A directory entry's size is out of date on Windows while the file is open.
                size += os.lstat(entry.path).st_size
        except OSError:
            continue
    return count, size


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError:
        return []


def _changed_at(entry: os.DirEntry[str]) -> float:
    try:
        status = entry.stat(follow_symlinks=False)
    except OSError:
        return 0
    return max(status.st_mtime, status.st_ctime)
