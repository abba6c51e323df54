"""What to install and from where, and the checks that keep such text from becoming an installer's option."""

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

VARIABLE = re.compile(r"\$\{([A-Z0-9_]+)\}")
"""What pip and uv expand in a requirements file."""
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?")
_HASH = re.compile(r"\w+:\w+")
_OPTION_VALUE = re.compile(r"(?!-)[\w.,:*\[\]${}-]*")
_LOCATION = re.compile(r"(?:-e |\w[\w.-]*(?:\[[\w.,-]+\])? @ )?(?:(?:git|hg|svn|bzr)\+\w+|https?|file):[^\s\\]+")
# pip splits a line as a shell does, and uv splits a list of sources at commas.
_URL_SAFE = "".join(set(string.punctuation) - set("\"'\\,"))
# Installers take a name that ends so for a file.
_ARCHIVES = (".whl", ".zip", ".tar", ".gz", ".tgz", ".bz2", ".tbz", ".xz", ".txz", ".lz", ".tlz", ".lzma", ".zst")


class InstallRequest(NamedTuple):
    """The packages that pip or uv is to install, their sources, and the project's rules for their dependencies."""

    requirements: tuple[str, ...] = ()
    """Such as `torch==2.5.1+cu124`, `numpy<2` or `name @ URL`, with no markers."""
    find_links: tuple[str, ...] = ()
    """URLs, or absolute paths. Any address may hold `${VARIABLES}`, which only the installer expands."""
    extra_index_urls: tuple[str, ...] = ()
    index_url: str | None = None
    """The index that replaces the installer's default one."""
    remove: tuple[str, ...] = ()
    """The names of the packages to uninstall. One that is also required is installed afresh."""
    mirror_links: tuple[str, ...] = ()
    """Pages of links that need not exist, since mirrors are laid out in different ways."""
    options: tuple[tuple[str, str], ...] = ()
    """Other options of a requirements file, such as `("no-index", "")` or `("trusted-host", "example.org")`."""
    constraints: tuple[str, ...] = ()
    constraint_files: tuple[str, ...] = ()
    """The addresses of constraints files that only the installer can read."""
    overrides: tuple[str, ...] = ()
    """Requirements that replace what any package asks. pip has no such thing, and takes them as constraints."""
    hashes: Mapping[str, tuple[str, ...]] = {}
    """By name, the hashes that a download may have."""
    only_from: Mapping[str, str] = {}
    """By name, the one index that a package may come from."""
    keep_working: tuple[str, ...] = ()
    """The names of installed packages whose requirements must still be met afterwards."""
    optional: tuple[str, ...] = ()
    """Requirements without dependencies, which are left out if the sources lack them."""
    merges_indexes: bool = True
    """Whether uv takes the best version of all indexes, as pip does, or stops at the first that has the name."""
    folder: str | None = None
    """Where the installer runs, which decides what relative paths mean and which uv.toml it reads."""
    reinstall: tuple[str, ...] = ()
    """Requirements for builds that are installed. Each is installed afresh, without its dependencies."""
    has_one_index: bool = False
    """Whether `index_url` comes before the extra indexes in the user's configuration, too."""
    locations: tuple[str, ...] = ()
    """Folders, archives and repositories to build and install: a URL, alone or after `-e ` or `name @ `."""
    holds_torch: bool = False
    """Torch and its companions stay as they are, so new packages may be added while a program runs."""

    @property
    def changed_names(self) -> list[str]:
        """The names of the packages that are removed, or installed in whichever version the installer chooses."""
        return [*self.remove, *(Requirement(text).name for text in self.requirements)]

    @property
    def reinstalled_names(self) -> list[str]:
        return [Requirement(text).name for text in self.reinstall]

    @property
    def addresses(self) -> list[str]:
        """Every index and page that the request names."""
        addresses = [*self.find_links, *self.mirror_links, *self.extra_index_urls]
        if self.index_url:
            addresses.append(self.index_url)
        return [*addresses, *self.only_from.values()]

    @property
    def checks_hashes(self) -> bool:
        return bool(self.hashes) or self.has_option("require-hashes")

    def has_option(self, name: str) -> bool:
        return any(option == name for option, _ in self.options)


def validate_request(request: InstallRequest) -> InstallRequest:
    """Return the request in normal form, in which no item can start with `-` or hold a second line."""
    requirements = [parse_requirement(text) for text in request.requirements]
    names = [requirement.name for requirement in requirements]
    for name in names:
        if names.count(name) > 1:
            raise UserError(f"{name} is listed twice, so it is unclear which to install. Keep one requirement.")
    for hashes in request.hashes.values():
        for text in hashes:
            if not _HASH.fullmatch(text):
                raise _invalid(text, "a hash")
    for name, value in request.options:
        if not (_NAME.fullmatch(name) and _OPTION_VALUE.fullmatch(value)):
            raise _invalid(value, f"a value for --{name}")
    return request._replace(
        requirements=tuple(map(str, requirements)),
        find_links=tuple(map(normalize_address, request.find_links)),
        extra_index_urls=tuple(map(normalize_address, request.extra_index_urls)),
        index_url=None if request.index_url is None else normalize_address(request.index_url),
        remove=tuple(map(_normalize_name, request.remove)),
        mirror_links=tuple(map(normalize_address, request.mirror_links)),
        constraints=tuple(str(_parse_constraint(text)) for text in request.constraints),
        constraint_files=tuple(map(normalize_address, request.constraint_files)),
        overrides=tuple(str(_parse_constraint(text)) for text in request.overrides),
        only_from={_normalize_name(name): normalize_address(index) for name, index in request.only_from.items()},
        keep_working=tuple(map(_normalize_name, request.keep_working)),
        optional=tuple(str(parse_requirement(text)) for text in request.optional),
        reinstall=tuple(str(parse_requirement(text)) for text in request.reinstall),
        locations=tuple(map(_checked_location, request.locations)),
    )


def _checked_location(text: str) -> str:
    if not text.isprintable() or not _LOCATION.fullmatch(text):
        raise _invalid(text, "the address of a folder, an archive or a repository")
    return text


def parse_requirement(text: str) -> Requirement:
    """Parse a requirement that may be installed, and normalise its name."""
    requirement = _parse_constraint(text)
    if requirement.url and not (_is_url(requirement.url) or VARIABLE.match(requirement.url)):
        raise _invalid(text, "a plain requirement, with a version or an http, https or file URL")
    return requirement


def _parse_constraint(text: str) -> Requirement:
    """Parse a constraint. It may name a repository, as it counts only for a package that something needs."""
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        raise _invalid(text, "a requirement") from None
    url_is_an_option = requirement.url is not None and requirement.url.startswith("-")
    if requirement.marker or url_is_an_option or not text.isprintable() or text.endswith("\\"):
        raise _invalid(text, "a plain requirement, with a version or a URL")
    requirement.name = _normalize_name(requirement.name)
    return requirement


def _normalize_name(text: str) -> str:
    if not _NAME.fullmatch(text) or text.lower().endswith(_ARCHIVES):
        raise _invalid(text, "a package name")
    return canonicalize_name(text)


def normalize_address(text: str) -> str:
    """Return a URL or an absolute path as one word of a requirements file."""
    if VARIABLE.search(text) and _is_one_word(text) and not text.startswith("-"):
        return quote(text, safe=_URL_SAFE)
    if text.isprintable() and os.path.isabs(text):
        return Path(text).as_uri()
    if not _is_url(text):
        raise _invalid(text, "an http, https or file URL")
    return quote(text, safe=_URL_SAFE)


def expand_variables(text: str, environ: Mapping[str, str]) -> str:
    """Expand `${VARIABLES}` as pip does, which leaves one that is not set."""
    return VARIABLE.sub(lambda match: environ.get(match[1]) or match[0], text)


def _is_one_word(text: str) -> bool:
    return text.isprintable() and " " not in text


def _is_url(text: str) -> bool:
    if not _is_one_word(text):
        return False
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    if parts.scheme in ("http", "https"):
        return bool(parts.hostname)
    return parts.scheme == "file" and bool(parts.path)


def _invalid(text: str, expected: str) -> UserError:
    # Malformed text can hide a password from `redacted`, but that always lies before the last @.
    shown = redacted(re.sub(r"(?s)(?<=:)(//)?.*@", r"\1***@", text))
    return UserError(f"{shown!r} is not {expected}, so it is not passed to an installer. Correct it.")
