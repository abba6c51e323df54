"""How much one file may hold. Each limit lies far above what real projects bring."""

import re
from collections.abc import Collection, Sequence

from torchready.formats.errors import FormatError
from torchready.model.requirement import Manifest
from torchready.model.text import Document

MOST_REQUIREMENTS = 10_000
MOST_INSTALLS = 500
MOST_TORCH_LINES = 200
LONGEST_LINE = 4_000


def check_limit(count: int, limit: int, what: str) -> None:
    if count > limit:
        raise FormatError("a limit", f"past the limit of {limit:,} {what}")


def check_install_count(count: int) -> None:
    check_limit(count, MOST_INSTALLS, "installs in one file")


def check_manifests(manifests: Sequence[Manifest], family: Collection[str]) -> None:
    check_install_count(len(manifests))
    for manifest in manifests:
        check_limit(len(manifest.lines) + len(manifest.options), MOST_REQUIREMENTS, "requirements")
        check_limit(sum(line.name in family for line in manifest.lines), MOST_TORCH_LINES, "lines about torch")


def without_long_lines(document: Document) -> Document:
    """Put a comment in place of each line that is an embedded picture or archive. Every position stays."""
    if len(document.text) < LONGEST_LINE:
        return document
    lines = re.split("(\r?\n)", document.text)
    for line in lines:
        if " install " in line and " torch" in line:
            check_limit(len(line), LONGEST_LINE, "characters in a line that installs torch")
    return document._replace(text="".join(line if len(line) <= LONGEST_LINE else "#" * len(line) for line in lines))
