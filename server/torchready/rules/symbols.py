"""Words for what the system's loader will not find."""

import re

from torchready.model.contents import LoadFailure
from torchready.rules.messages import count_more, listed

_LONGEST_SYMBOL = 100
_MOST_LIBRARIES = 3
# What comes before the first name: "_Z", the mark of a class's tables or of a thread's variable, and qualifiers.
_ITANIUM_PREFIX = r"_Z(?:T[VISTHW]|GV)?(?P<nested>N[rVKRO]*)?"
_ITANIUM_LENGTH = r"[1-9][0-9]{0,2}"
# A constructor or a destructor has a digit in place of its own name.
_MICROSOFT_NAME = r"\?(?:\?[01]|\?\$)?((?:\w+@)+)"


def describe_missing(failure: LoadFailure) -> str:
    """Name the libraries that are not found, or else one of the symbols."""
    if failure.missing_libraries:
        return listed(failure.missing_libraries, most=_MOST_LIBRARIES)
    return describe_symbols(failure)


def describe_symbols(failure: LoadFailure) -> str:
    """Name one missing symbol and count the others, as in "c10::Error and 2 more symbols"."""
    if not failure.missing_symbols:
        return "some symbols"
    name = readable_symbol(failure.missing_symbols[0])
    others = failure.symbol_count - 1
    if others < 1:
        return f"the symbol {name}"
    return f"{name} and {count_more(others, 'symbol')}"


def readable_symbol(symbol: str) -> str:
    """Return the qualified name at the start of a C++ symbol: c10::cuda::check for _ZN3c104cuda5checkEi.

    Arguments, templates and operators are left out. Any other symbol stays as it is.
    """
    if microsoft := re.match(_MICROSOFT_NAME, symbol):
        names = microsoft[1].rstrip("@").split("@")[::-1]
    else:
        names = _itanium_names(symbol)
    readable = "::".join(names) if names else symbol
    return readable if len(readable) <= _LONGEST_SYMBOL else f"{readable[:_LONGEST_SYMBOL]}..."


def _itanium_names(symbol: str) -> list[str]:
    """Read the names that gcc and clang write one after another, each behind its length."""
    prefix = re.match(_ITANIUM_PREFIX, symbol)
    if prefix is None:
        return []
    names, rest = [], symbol[prefix.end() :]
    while length := re.match(_ITANIUM_LENGTH, rest):
        end = length.end() + int(length[0])
        names.append(rest[length.end() : end])
        rest = rest[end:]
        if not prefix["nested"]:
            break
    return names
