"""Paths as values: absolute, with `/` as separator on every OS."""

import posixpath
import re
from collections.abc import Iterator

_ROOT = re.compile(r"[A-Za-z]:(?=/|$)|//[^/]+/[^/]+")


def root_of(path: str) -> str:
    """The drive or the network share, as "C:" or "//server/share". Empty where there is none."""
    found = _ROOT.match(path)
    return found[0] if found else ""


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
    return posixpath.basename(path)


def suffix_of(path: str) -> str:
    """In lower case and without its dot: "ipynb" for "Train.IPYNB"."""
    return path.rpartition(".")[2].lower() if "." in path.rpartition("/")[2] else ""


def is_notebook(path: str) -> bool:
    return suffix_of(path) == "ipynb"


def joined(folder: str, path: str) -> str:
    path = path.replace("\\", "/")
    if not root_of(path):
        path = root_of(folder) + path if path.startswith("/") else f"{folder.rstrip('/')}/{path}"
    # Taken apart so that ".." stops at the top of a drive.
    root = root_of(path)
    return root + posixpath.normpath(path[len(root) :] or "/")


def is_within(path: str, folder: str) -> bool:
    return (path + "/").startswith(folder.rstrip("/") + "/")


def relative(path: str, folder: str) -> str:
    """`path` itself where the two are on different drives."""
    if root_of(path) != root_of(folder):
        return path
    own, other = path.split("/"), folder.rstrip("/").split("/")
    shared = next((n for n, (a, b) in enumerate(zip(own, other, strict=False)) if a != b), min(len(own), len(other)))
    return "/".join([".."] * (len(other) - shared) + own[shared:]) or "." if shared else path
