"""The packages as a person types them after `suggest`."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from torchready.formats.registry import kind_of
from torchready.formats.requirement import parse_requirement
from torchready.formats.source_text import SourceText
from torchready.model.errors import UserError
from torchready.model.requirement import RequirementLine
from torchready.model.shell import is_portable
from torchready.model.urls import redacted
from torchready.resolve.context import CheckContext

MOST_PACKAGES = 100
_LONGEST = 500
_BETWEEN_PACKAGES = r"[\s,]+(?=[A-Za-z])(?![^\[]*\])"
"""As in "torch,torchvision" or "torch torchvision", but not in "torch>=2,<3" or "vllm[audio,video]"."""
_NOT_PACKAGES = {
    r"install|add": "is part of a command; name only the packages, or pipe the command into `torchready check -`",
    r"v?[0-9][0-9.]*": "is a version; join it to its package, as in torch==2.5.1",
    r"cpu|gpu|xpu|(?:cu|cuda|rocm)[0-9.]*": (
        "is a kind of build; leave it out to get the one that fits, or write it as in torch==2.5.1+cu124"
    ),
}
"""Words that pip would take for names, under which anyone may have published anything."""


class Asked(NamedTuple):
    """The requirements that hold on a machine, and what was made of the others."""

    lines: list[RequirementLine]
    renamed: dict[str, str]
    """The package that each wrong name, such as "pytorch", stands for."""
    for_other_machines: list[str]


def read_packages(packages: Sequence[str], context: CheckContext) -> Asked:
    """Read requirements, or raise UserError for a word that is none, or that a shell could take for more."""
    texts = [text for package in packages for text in _separated(package)]
    if len(texts) > MOST_PACKAGES:
        raise UserError(f"that is past the limit of {MOST_PACKAGES} packages; put them in a file, and check that")
    lines = [_line(text) for text in texts]
    misnamed = context.matrix.packages.misnamed
    held = [line for line in lines if context.target.applies(line.marker)]
    return Asked(
        lines=[line._replace(name=misnamed.get(line.name, line.name)) for line in held],
        renamed={line.name: misnamed[line.name] for line in held if line.name in misnamed},
        for_other_machines=[line.name for line in lines if line not in held],
    )


def _separated(text: str) -> list[str]:
    text = text.strip().rstrip(",")
    # A marker and an address have spaces and commas of their own.
    is_one = len(text) > _LONGEST or re.search(r"[;@/\n]", text)
    return [text] if is_one else re.split(_BETWEEN_PACKAGES, text)


def _line(text: str) -> RequirementLine:
    shown = repr(redacted(text[:_LONGEST]))
    if re.fullmatch(r"[\w-]+\.[\w.-]+", text) and (text.endswith((".txt", ".lock")) or kind_of(text)):
        raise UserError(f"{shown} is a file; name the packages, or run `torchready check` on it")
    for pattern, reason in _NOT_PACKAGES.items():
        if re.fullmatch(pattern, text, re.IGNORECASE):
            raise UserError(f"{shown} {reason}")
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
