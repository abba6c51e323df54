"""What can be typed next on a line of a requirements file, limited to what fits the machine."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from torchready.backends.registry import required_backend
from torchready.matrix.values import version
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, fitting

_BEFORE_A_VERSION = re.compile(
    r"""
    (?: .* [\[,] \s* (?=["']) )?    # earlier items of a TOML array
    [\s"']* (?P<name> [\w.-]+ ) \s*
    (?: \[ [^\]]* \] )?             # extras
    (?: [^;\#]* , )? \s*            # earlier specifiers
    (?P<operator> ===? | [<>~]= ) \s* (?P<typed> [\w.+]* )
    """,
    re.VERBOSE,
)
_BEFORE_AN_ADDRESS = re.compile(r"\s*(?P<flag>-f|--find-links|-i|--index-url|--extra-index-url)[ =]\s*(?P<typed>\S*)")
_REST_OF_VERSION = re.compile(r"[\w.+*]+")
_REST_OF_ADDRESS = re.compile(r"\S+")


class Suggestion(NamedTuple):
    """One completion."""

    text: str
    detail: str
    before: int
    """How many characters it replaces before the cursor."""
    after: int
    """How many it replaces after the cursor. The whole word goes, or its end would be left stuck to the new one."""


def suggestions(
    before_cursor: str, after_cursor: str, torch: MergedRequirement | None, context: CheckContext
) -> list[Suggestion]:
    """Return the completions at the cursor, best first. `torch` is what the file already asks for.

    Enter accepts a suggestion, so there are none for what could be meant as it stands, such as `2.5` or a whole
    address, and each one starts with what was typed.
    """
    pinned = [MergedRequirement("torch", torch.public_specifier)] if torch and torch.specifier else []
    if match := _BEFORE_AN_ADDRESS.fullmatch(before_cursor):
        if not _is_half_an_address(match["typed"], context.matrix.indexes.url):
            return []
        addresses = _addresses(pinned, context, as_pages=match["flag"] in ("-f", "--find-links"))
        return _completing(match["typed"], _REST_OF_ADDRESS.match(after_cursor), addresses)
    if match := _BEFORE_A_VERSION.fullmatch(before_cursor):
        name = canonicalize_name(match["name"])
        if name not in context.matrix.family or _is_version(match["typed"]):
            return []
        versions = _versions(name, [] if name == "torch" else pinned, context, with_labels=match["operator"] == "==")
        return _completing(match["typed"], _REST_OF_VERSION.match(after_cursor), versions)
    return []


def _completing(typed: str, rest_of_word: re.Match[str] | None, options: Iterable[tuple[str, str]]) -> list[Suggestion]:
    """Turn the texts that start with what was typed into suggestions, each with its first detail."""
    after = rest_of_word.end() if rest_of_word else 0
    by_text: dict[str, Suggestion] = {}
    for text, detail in options:
        if text.startswith(typed) and text not in by_text:
            by_text[text] = Suggestion(text, detail, before=len(typed), after=after)
    return list(by_text.values())


def _is_half_an_address(typed: str, index: str) -> bool:
    """Tell whether an address is unfinished, as "https://down" and ".../whl/cu" are, and ".../whl/cu124" is not."""
    return (index.startswith(typed) and typed != index) or typed in (f"{index}/c", f"{index}/cu")


def _is_version(typed: str) -> bool:
    try:
        version(typed)
    except InvalidVersion:
        return False
    return True


def _solutions(context: CheckContext, pinned: list[MergedRequirement], *wanted: MergedRequirement) -> list[Solution]:
    """Return what fits the machine, newest first: within the file's pin on torch, or without it if nothing does."""
    solutions = list(fitting(context.target, context.matrix, *pinned, *wanted))
    if not solutions:
        solutions = list(fitting(context.target, context.matrix, *wanted))
    return sorted(
        solutions, key=lambda solution: (not solution.is_inferred, version(solution.torch.release)), reverse=True
    )


def _versions(
    name: str, pinned: list[MergedRequirement], context: CheckContext, *, with_labels: bool
) -> Iterator[tuple[str, str]]:
    fits = f", fits your {context.target.gpu_names}" if required_backend(context.target) else ""
    for solution in _solutions(context, pinned, MergedRequirement(name)):
        build, torch = solution.builds.get(name), solution.torch
        if build is None:
            continue
        for_torch = "" if name == "torch" else f" for torch {torch.release}"
        source = "PyPI" if solution.on_pypi else f"the {torch.directory} index"
        yield build.release, f"{torch.variant}{for_torch} from {source}{fits}"
        if with_labels and build.label:
            yield build.full_version, f"from the {torch.directory} index{for_torch}{fits}"


def _addresses(pinned: list[MergedRequirement], context: CheckContext, *, as_pages: bool) -> Iterator[tuple[str, str]]:
    """Yield the indexes that have a fitting build, or for `-f` their pages for each package."""
    for solution in _solutions(context, pinned):
        if not solution.torch.directory:
            continue
        index = f"{context.matrix.indexes.url}/{solution.torch.directory}"
        detail = f"has torch {solution.torch.full_version}"
        if as_pages:
            for name in context.matrix.packages.with_index_builds:
                yield f"{index}/{name}/", detail
        else:
            yield index, detail
