"""Whether a file that a script writes may be one that it has read."""

import re

from torchready.scripts.fixes.tracing.heap import GAP
from torchready.scripts.fixes.tracing.trace import FileUse

_ABSOLUTE = re.compile(r"/|[a-z]:|~|\.\./")


def may_overlap(one: FileUse, other: FileUse) -> bool:
    """`data/train.csv` is not `out/{epoch}.pt`, but a listing of `out` holds it."""
    first, second = _normal(one.path), _normal(other.path)
    if not one.is_tree and not other.is_tree:
        endings = [path.rpartition(GAP)[2].rpartition("/")[2] for path in (first, second)]
        if not endings[0].endswith(endings[1]) and not endings[1].endswith(endings[0]):
            return False
    if bool(_ABSOLUTE.match(first)) != bool(_ABSOLUTE.match(second)):
        absolute, relative = (first, second) if _ABSOLUTE.match(first) else (second, first)
        return relative.partition(GAP)[0].partition("/")[0] in absolute or not absolute.strip("./")
    starts = [path.partition(GAP)[0] for path in (first, second)]
    return starts[0].startswith(starts[1]) or starts[1].startswith(starts[0])


def _normal(path: str) -> str:
    path = re.sub(r"[\\/]+", "/", re.sub(r"[*?]+|\[.*?\]", GAP, path.lower()))
    return re.sub(r"(?<![^/])\.(?:/|$)", "", path).rstrip("/")
