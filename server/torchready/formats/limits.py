"""How much one file may hold. Each limit lies far above what real projects bring."""

import re
from collections.abc import Collection, Sequence

from torchready.model.errors import UserError
from torchready.model.requirement import Manifest
from torchready.model.text import Document

MOST_REQUIREMENTS = 10_000
MOST_INSTALLS = 500
MOST_TORCH_LINES = 200
LONGEST_LINE = 4_000


def at_most(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise UserError(f"a limit: past the limit of {limit:,} {what}")


def within_limits(manifests: Sequence[Manifest], family: Collection[str]) -> Sequence[Manifest]:
    at_most(len(manifests), MOST_INSTALLS, "installs in one file")
    for manifest in manifests:
        at_most(len(manifest.lines) + len(manifest.options), MOST_REQUIREMENTS, "requirements")
        at_most(sum(line.name in family for line in manifest.lines), MOST_TORCH_LINES, "lines about torch")
    return manifests


def without_long_lines(document: Document) -> Document:
    """Such a line is an embedded picture or archive. A comment of the same length keeps every position."""
    if len(document.text) < LONGEST_LINE:
        return document
    lines = re.split("(\r?\n)", document.text)
    for line in lines:
        if " install " in line and " torch" in line:
            at_most(len(line), LONGEST_LINE, "characters in a line that installs torch")
    return document._replace(text="".join(line if len(line) <= LONGEST_LINE else "#" * len(line) for line in lines))
