"""Requirements and indexes as the TOML formats write them."""

import re
from collections.abc import Iterator

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchready.formats.requirement import parse_marker, parse_requirement
from torchready.formats.requirements_txt import refused
from torchready.formats.toml_positions import Key, Toml
from torchready.model.requirement import BadLine, InstallerOption, OptionKind, RequirementLine

_MARKER_KEYS = ("sys_platform", "platform_system", "platform_machine", "os_name", "python_version")
_SHORTHAND = re.compile(r"(\^|~(?!=))\s*([0-9]+(?:\.[0-9]+)*)(\S*)")


def listed_requirements(toml: Toml, *key: str | int) -> Iterator[RequirementLine | BadLine]:
    """From a list of requirement strings."""
    for item in toml.strings(*key):
        source = toml.excerpt(*item)
        try:
            if line := parse_requirement(source, toml.span(*item)):
                yield line._replace(syntax="array")
        except ValueError as error:
            yield refused(source, error)._replace(statement=toml.span(*item), syntax="array")


def table_requirements(toml: Toml, *key: str | int) -> Iterator[tuple[RequirementLine, Key]]:
    """From `name = "version"` and `name = { version = ... }` entries, each with the key of its own value."""
    for name in toml.names(*key):
        for item in toml.items(*key, name):
            try:
                yield _table_pin(toml, (*key, name), item), item
            except ValueError:
                continue


def _table_pin(toml: Toml, entry: Key, item: Key) -> RequirementLine:
    version_key = item if isinstance(toml.get(*item), str) else (*item, "version")
    name_span, has_version = toml.key_span(*entry), isinstance(toml.get(*version_key), str)
    version_span = toml.excerpt(*version_key).span() if has_version else name_span
    span = toml.span(*item)
    if item == entry and toml.is_inline(*item):
        span = name_span._replace(end=span.end)
    location = next(filter(None, (toml.text(*item, kind) for kind in ("url", "file", "path", "git"))), None)
    extras = frozenset(toml.text(*extra) for extra in toml.strings(*item, "extras"))
    return RequirementLine(
        canonicalize_name(str(entry[-1])),
        SpecifierSet(as_specifier(toml.text(*version_key))),
        span,
        span,
        name_span,
        version_span,
        span._replace(start=span.end),
        extras,
        _marker(toml, item),
        location,
        syntax="table" if has_version else "fixed",
    )


def as_specifier(constraint: str) -> str:
    """Poetry's way of writing versions, in the standard's. Alternatives with `||` are not narrowed."""
    if "|" in constraint:
        return ""
    parts = re.split(r"[\s,]+", re.sub(r"(?<=[<>=~^])\s+", "", constraint).strip())
    return ",".join(filter(None, map(_standard, parts)))


def valid_or_any(specifier: str) -> str:
    try:
        return "" if "===" in specifier else str(SpecifierSet(specifier))
    except ValueError:
        return ""


def _standard(part: str) -> str:
    if shorthand := _SHORTHAND.fullmatch(part):
        numbers = list(map(int, shorthand[2].split(".")))
        first_nonzero = next((place for place, number in enumerate(numbers) if number), len(numbers) - 1)
        place = first_nonzero if shorthand[1] == "^" else min(1, len(numbers) - 1)
        ceiling = ".".join(map(str, [*numbers[:place], numbers[place] + 1]))
        return f">={shorthand[2]}{shorthand[3].partition('+')[0]},<{ceiling}"
    if part[:1].isdigit() or re.match("=[0-9]", part):
        return f"=={part.removeprefix('=')}"
    # Poetry allows a label after any operator.
    return "" if part == "*" else part if part.startswith(("==", "!=")) else part.partition("+")[0]


def _marker(toml: Toml, item: Key) -> Marker | None:
    conditions = [toml.text(*item, "markers")]
    conditions += [f"{name} {toml.text(*item, name)}" for name in _MARKER_KEYS if toml.text(*item, name)]
    if platform := toml.text(*item, "platform"):
        conditions.append(f"sys_platform {'!=' if platform.startswith('!=') else '=='} {platform.lstrip('!= ')!r}")
    for bound in SpecifierSet(as_specifier(toml.text(*item, "python"))):
        variable = "python_full_version" if bound.version.count(".") > 1 else "python_version"
        conditions.append(f"{variable} {bound.operator} {bound.version!r}")
    return all_of(*conditions)


def all_of(*conditions: str) -> Marker | None:
    text = " and ".join(f"({condition})" for condition in conditions if condition)
    return parse_marker(text) if text else None


def url_option(toml: Toml, kind: OptionKind, *key: str | int) -> InstallerOption:
    span = toml.excerpt(*key).span()
    return InstallerOption(kind, toml.text(*key), span, span, toml.span(*key), syntax="table")
