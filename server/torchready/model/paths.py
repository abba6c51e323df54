"""Paths as values: absolute, with `/` as separator on every OS."""

import posixpath
import re
from collections.abc import Iterator

_ROOT = re.compile(r"[A-Za-z]:(?=/|$)|//[^/]+/[^/]+")


def root_of(path: str) -> str:
    """Return the drive or the network share, as "C:" or "//server/share", or "" where there is none."""
    root = _ROOT.match(path)
    return root[0] if root else ""


def parent(path: str) -> str:
    above = posixpath.dirname(path)
    # To Windows, "D:" alone is the current folder of that drive and not its top.
    return above + "/" if above[1:] == ":" and above[0].isalpha() else above


def ancestors(path: str) -> Iterator[str]:
    """Yield the folders above a path, nearest first."""
    while (folder := parent(path)) != path:
        yield folder
        path = folder


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def suffix_of(path: str) -> str:
    """Return the suffix in lower case and without its dot: "ipynb" for "Train.IPYNB"."""
    _, dot, suffix = path.rpartition("/")[2].rpartition(".")
    return suffix.lower() if dot else ""


def is_notebook(path: str) -> bool:
    return suffix_of(path) == "ipynb"


def joined(folder: str, path: str) -> str:
    """Return the absolute form of a path that is written in `folder`, with either kind of slash."""
    path = path.replace("\\", "/")
    if not root_of(path):
        path = root_of(folder) + path if path.startswith("/") else f"{folder.rstrip('/')}/{path}"
    # Taken apart so that ".." stops at the top of a drive.
    root = root_of(path)
    return root + posixpath.normpath(path[len(root) :] or "/")


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def relative(path: str, folder: str) -> str:
    """Return the way from `folder` to `path`, or `path` itself where the two are on different drives."""
    if root_of(path) != root_of(folder):
        return path
    path_parts, folder_parts = path.split("/"), folder.rstrip("/").split("/")
    shared = 0
    for path_part, folder_part in zip(path_parts, folder_parts, strict=False):
        if path_part != folder_part:
            break
        shared += 1
    if shared == 0:
        return path
    parts = [".."] * (len(folder_parts) - shared) + path_parts[shared:]
    return "/".join(parts) or "."
