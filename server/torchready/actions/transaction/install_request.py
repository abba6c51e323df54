"""What to install and from where, and the checks that keep such text from becoming an option."""

import os
import re
import string
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchready.model.errors import UserError
from torchready.model.urls import redacted

_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
"""What pip and uv expand in a requirements file."""
_HASH = re.compile(r"\w+:\w+")
_OPTION_VALUE = re.compile(r"(?!-)[\w.,:*\[\]${}-]*")
_URL_SAFE = "".join(set(string.punctuation) - set("\"'\\,"))
# Installers take a name that ends so for a file.
_ARCHIVES = (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".lz", ".tlz", ".lzma", ".zst")


class InstallRequest(NamedTuple):
    requirements: tuple[str, ...] = ()
    """Such as `torch==2.5.1+cu124`, `numpy<2` or `name @ URL`, with no markers."""
    find_links: tuple[str, ...] = ()
    """URLs, or absolute paths. Any address may hold `${VARIABLES}`, which only the installer expands."""
    extra_index_urls: tuple[str, ...] = ()
    index_url: str | None = None
    """Stands in place of the installer's default index."""
    remove: tuple[str, ...] = ()
    """Names. One that is also required is installed afresh."""
    mirror_links: tuple[str, ...] = ()
    """Pages of links that need not exist, since mirrors are laid out in different ways."""
    options: tuple[tuple[str, str], ...] = ()
    """Other options of a requirements file, such as `("no-index", "")` or `("trusted-host", "example.org")`."""
    constraints: tuple[str, ...] = ()
    constraint_files: tuple[str, ...] = ()
    """Addresses of files that only the installer can read."""
    overrides: tuple[str, ...] = ()
    """These stand in place of what any package asks. pip has no such thing, and takes them as constraints."""
    hashes: Mapping[str, tuple[str, ...]] = {}
    """By name, the hashes that a download may have."""
    only_from: Mapping[str, str] = {}
    """By name, the one index that a package may come from."""
    working: tuple[str, ...] = ()
    """Installed packages whose requirements must still be met afterwards."""
    optional: tuple[str, ...] = ()
    """Requirements without dependencies, which are left out if the sources lack them."""
    merges_indexes: bool = True
    """Whether uv takes the best version of all indexes, as pip does, or stops at the first that has the name."""
    folder: str | None = None
    """Where the installer runs, which decides what relative paths mean and which uv.toml it reads."""

    @property
    def addresses(self) -> list[str]:
        indexes = [*self.extra_index_urls, *filter(None, [self.index_url]), *self.only_from.values()]
        return [*self.find_links, *self.mirror_links, *indexes]

    def has_option(self, name: str) -> bool:
        return any(option == name for option, _ in self.options)


def checked(order: InstallRequest) -> InstallRequest:
    """The order in normal form, in which no item can start with `-` or hold a second line."""
    requirements = [requirement(text) for text in order.requirements]
    names = [each.name for each in requirements]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"{name} is ordered twice, so it is unclear which to install. Keep one requirement.")
    for text in (one for hashes in order.hashes.values() for one in hashes):
        if not _HASH.fullmatch(text):
            raise _refused(text, "a hash")
    for name, value in order.options:
        if not (_NAME.fullmatch(name) and _OPTION_VALUE.fullmatch(value)):
            raise _refused(value, f"a value for --{name}")
    return order._replace(
        requirements=tuple(map(str, requirements)),
        find_links=tuple(map(source, order.find_links)),
        extra_index_urls=tuple(map(source, order.extra_index_urls)),
        index_url=None if order.index_url is None else source(order.index_url),
        remove=tuple(map(_name, order.remove)),
        mirror_links=tuple(map(source, order.mirror_links)),
        constraints=tuple(map(_constraint, order.constraints)),
        constraint_files=tuple(map(source, order.constraint_files)),
        overrides=tuple(map(_constraint, order.overrides)),
        only_from={_name(name): source(address) for name, address in order.only_from.items()},
        working=tuple(map(_name, order.working)),
        optional=tuple(str(requirement(text)) for text in order.optional),
    )


def requirement(text: str) -> Requirement:
    """With its name normalised."""
    parsed = _parsed(text)
    if parsed.url and not (_is_url(parsed.url) or VARIABLE.match(parsed.url)):
        raise _refused(text, "a plain requirement, with a version or an http, https or file URL")
    return parsed


def _constraint(text: str) -> str:
    """A constraint may name a repository, as it counts only for a package that something needs."""
    return str(_parsed(text))


def _parsed(text: str) -> Requirement:
    try:
        parsed = Requirement(text)
    except InvalidRequirement:
        raise _refused(text, "a requirement") from None
    if parsed.marker or not text.isprintable() or (parsed.url or "").startswith("-") or text.endswith("\\"):
        raise _refused(text, "a plain requirement, with a version or a URL")
    parsed.name = _name(parsed.name)
    return parsed


def _name(text: str) -> str:
    if not _NAME.fullmatch(text) or text.lower().endswith(_ARCHIVES):
        raise _refused(text, "a package name")
    return canonicalize_name(text)


def source(text: str) -> str:
    """An address as one word of a requirements file."""
    has_variables = VARIABLE.search(text) and text.isprintable() and " " not in text and not text.startswith("-")
    if not has_variables and text.isprintable() and os.path.isabs(text):
        return Path(text).as_uri()
    if not has_variables and not _is_url(text):
        raise _refused(text, "an http, https or file URL")
    # pip splits a line as a shell does, and uv splits a list of sources at commas.
    return quote(text, safe=_URL_SAFE)


def expanded(text: str, environ: Mapping[str, str]) -> str:
    """As pip does it, which leaves a variable that is not set."""
    return VARIABLE.sub(lambda found: environ.get(found[1]) or found[0], text)


def _is_url(text: str) -> bool:
    if not text.isprintable() or " " in text:
        return False
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return bool(parts.hostname if parts.scheme in ("http", "https") else parts.scheme == "file" and parts.path)


def _refused(text: str, expected: str) -> UserError:
    # Malformed text can hide a password from `redacted`, but that always lies before the last @.
    shown = redacted(re.sub(r"(?s)(?<=:)(//)?.*@", r"\1***@", text))
    return UserError(f"{shown!r} is not {expected}, so it is not passed to an installer. Correct it.")
