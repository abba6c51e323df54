"""What can be typed next on a line of a requirements file, limited to what fits the machine."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from torchready.matrix.values import version
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, fitting

_VERSION = re.compile(
    r"(?:.*[\[,]\s*(?=[\"']))?[\s\"']*(?P<name>[\w.-]+)\s*(?:\[[^\]]*\])?(?:[^;#]*,)?\s*(?P<operator>===?|[<>~]=)\s*(?P<typed>[\w.+]*)"
)
_ADDRESS = re.compile(r"\s*(?P<flag>-f|--find-links|-i|--index-url|--extra-index-url)[ =]\s*(?P<typed>\S*)")
_REST_OF_VERSION = re.compile(r"^[\w.+*]*")
_REST_OF_ADDRESS = re.compile(r"^\S*")


class Suggestion(NamedTuple):
    text: str
    detail: str
    before: int
    after: int
    """How many characters it replaces on each side of the cursor."""


def suggestions(
    before_cursor: str, after_cursor: str, torch: MergedRequirement | None, context: CheckContext
) -> list[Suggestion]:
    """`torch` is what the file already asks for. Best first.

    Enter accepts a suggestion, so there are none for what could be meant as it stands, such as `2.5` or a whole
    address, and each one starts with what was typed.
    """
    pinned = [MergedRequirement("torch", torch.public_specifier)] if torch and torch.specifier else []
    if found := _ADDRESS.fullmatch(before_cursor):
        if not _is_half_an_address(found["typed"], context.matrix.indexes.url):
            return []
        offered = _addresses(found["flag"] in ("-f", "--find-links"), pinned, context)
        rest = _REST_OF_ADDRESS
    elif (found := _VERSION.fullmatch(before_cursor)) and (
        name := canonicalize_name(found["name"])
    ) in context.matrix.family:
        if _is_version(found["typed"]):
            return []
        offered = _versions(name, found["operator"] == "==", [] if name == "torch" else pinned, context)
        rest = _REST_OF_VERSION
    else:
        return []
    details: dict[str, str] = {}
    for text, detail in offered:
        if text.startswith(found["typed"]):
            details.setdefault(text, detail)
    # The whole word goes, or its end would be left stuck to the new one.
    after = len(after_cursor) - len(rest.sub("", after_cursor))
    return [Suggestion(text, detail, len(found["typed"]), after) for text, detail in details.items()]


def _is_half_an_address(typed: str, index: str) -> bool:
    """As "https://down" and ".../whl/cu" are. ".../whl/" and ".../whl/cu124" are addresses in their own right."""
    return (index.startswith(typed) and typed != index) or typed in (f"{index}/c", f"{index}/cu")


def _is_version(typed: str) -> bool:
    try:
        version(typed)
    except InvalidVersion:
        return False
    return True


def _solutions(context: CheckContext, pinned: list[MergedRequirement], *more: MergedRequirement) -> list[Solution]:
    target, matrix = context.target, context.matrix
    found = list(fitting(target, matrix, *pinned, *more)) or list(fitting(target, matrix, *more))
    return sorted(found, key=lambda one: (not one.is_inferred, version(one.torch.release)), reverse=True)


def _versions(
    name: str, exact: bool, pinned: list[MergedRequirement], context: CheckContext
) -> Iterator[tuple[str, str]]:
    fits = f", fits your {context.target.gpu_names}" if context.target.gpus else ""
    for solution in _solutions(context, pinned, MergedRequirement(name)):
        if build := solution.builds.get(name):
            pairs = "" if name == "torch" else f" for torch {solution.torch.release}"
            place = "PyPI" if solution.on_pypi else f"the {solution.torch.directory} index"
            yield build.release, f"{solution.torch.variant}{pairs} from {place}{fits}"
            if exact and build.label:
                yield build.full_version, f"from the {solution.torch.directory} index{pairs}{fits}"


def _addresses(pages: bool, pinned: list[MergedRequirement], context: CheckContext) -> Iterator[tuple[str, str]]:
    matrix = context.matrix
    for solution in _solutions(context, pinned):
        if directory := solution.torch.directory:
            for page in [f"/{name}/" for name in matrix.tracked] if pages else [""]:
                yield f"{matrix.indexes.url}/{directory}{page}", f"has torch {solution.torch.full_version}"
