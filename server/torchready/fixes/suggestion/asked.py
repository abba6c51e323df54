"""The packages as a person types them after `suggest`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from torchready.formats.requirement import parse_requirement
from torchready.formats.source_text import SourceText
from torchready.model.errors import UserError
from torchready.model.requirement import RequirementLine
from torchready.model.shell import is_portable
from torchready.model.urls import redacted
from torchready.resolve.context import CheckContext

MOST_PACKAGES = 100
_LONGEST = 500
_COMMAND_WORDS = (["pip", "install"], ["pip3", "install"], ["uv", "pip"], ["conda", "install"])


class Asked(NamedTuple):
    """The requirements that hold on a machine, and what was made of the others."""

    lines: list[RequirementLine]
    renamed: dict[str, str]
    """The package that each wrong name, such as "pytorch", stands for."""
    for_other_machines: list[str]


def read_packages(packages: Sequence[str], context: CheckContext) -> Asked:
    """Read requirements, or raise UserError for a word that is none, or that a shell could take for more."""
    if len(packages) > MOST_PACKAGES:
        raise UserError(f"that is past the limit of {MOST_PACKAGES} packages; put them in a file, and check that")
    if list(packages[:2]) in _COMMAND_WORDS:
        raise UserError("name only the packages; to judge a whole command, pipe it into `torchready check -`")
    # People also write "torch, torchvision".
    lines = [_line(text.strip().rstrip(",")) for text in packages]
    misnamed = context.matrix.packages.misnamed
    held = [line for line in lines if context.target.applies(line.marker)]
    return Asked(
        lines=[line._replace(name=misnamed.get(line.name, line.name)) for line in held],
        renamed={line.name: misnamed[line.name] for line in held if line.name in misnamed},
        for_other_machines=[line.name for line in lines if line not in held],
    )


def _line(text: str) -> RequirementLine:
    shown = repr(redacted(text[:_LONGEST]))
    line = _parsed(text) if len(text) <= _LONGEST else None
    if line is None:
        one_sign = re.fullmatch(r"([\w.-]+)=([0-9][\w.+]*)", text)
        example = f"{one_sign[1]}=={one_sign[2]}" if one_sign else "torch, torch==2.5.1 or vllm[audio]"
        raise UserError(f"{shown} is not a package; write one as pip takes it, such as {example}")
    if line.url and redacted(line.url) != line.url:
        raise UserError(f"{shown} holds a password or a token, which is never printed; leave that package out")
    if not is_portable(line.url or f"{line.name}{line.specifier}"):
        raise UserError(f"{shown} has a character that a shell would not take as text")
    return line


def _parsed(text: str) -> RequirementLine | None:
    source = SourceText.at("", text, 0)
    try:
        line = parse_requirement(source, source.span())
    except ValueError:
        return None
    # A path means nothing on another machine, and an installer takes a name that ends in .zip for one.
    return line if line and (line.url is None or "://" in line.url) else None
