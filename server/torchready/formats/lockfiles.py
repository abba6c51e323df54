"""Lock files. They say which version is really installed, and are never edited."""

import json
import re
from collections.abc import Iterator

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from torchready.formats.requirement import parse_marker
from torchready.formats.source_text import SourceText
from torchready.formats.toml_positions import Toml
from torchready.model.requirement import PYPI_BY_NAME, InstallerOption, LockEntry, Manifest, RequirementLine
from torchready.model.text import Document
from torchready.model.urls import is_pypi_file

# The lists of files are nearly all of a lock's text, and parsing them would take most of a second.
_FILE_LIST = re.compile(r"(?m)^(?:wheels|files) = \[\r?\n(?:[ \t]+\{[^\n]*\n)*\]")
_NAME = re.compile(r"[A-Za-z0-9._-]*")


def parse_lock(document: Document) -> tuple[LockEntry, ...]:
    """uv's, Poetry's and PDM's, which have the same outline."""
    toml = Toml(SourceText.at(document.path, _FILE_LIST.sub("", document.text), 0))
    return tuple(
        LockEntry(
            canonicalize_name(toml.text(*item, "name")),
            toml.text(*item, "version"),
            toml.text(*item, "source", "registry") or toml.text(*item, "source", "url") or None,
            tuple(_markers(toml, *item)),
            tuple(map(canonicalize_name, _needs(toml, *item, "dependencies"))),
        )
        for item in toml.items("package")
    )


def _markers(toml: Toml, *item: str | int) -> Iterator[Marker]:
    for key in (*toml.strings(*item, "resolution-markers"), *toml.strings(*item, "markers")):
        try:
            # What turns on an extra is settled by the source that the extra has.
            if "extra" not in toml.text(*key):
                yield parse_marker(toml.text(*key))
        except ValueError:
            continue


def _needs(toml: Toml, *key: str | int) -> Iterator[str]:
    yield from (name for name in toml.names(*key) if not toml.get(*key, name, "optional"))
    for item in toml.items(*key) if isinstance(toml.get(*key), list) else ():
        named = _NAME.match(toml.text(*item, "name") or toml.text(*item))
        yield named.group() if named else ""


def parse_pipenv_lock(document: Document) -> tuple[LockEntry, ...]:
    try:
        data = json.loads(document.text)
        indexes = {source["name"]: str(source["url"]) for source in data.get("_meta", {}).get("sources", ())}
        return tuple(
            LockEntry(canonicalize_name(name), entry["version"].removeprefix("=="), indexes.get(entry.get("index")))
            for name, entry in data["default"].items()
            if "version" in entry
        )
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return ()


def parse_pylock(toml: Toml) -> list[Manifest]:
    """PEP 751's file is installed by itself, so it is a route of its own."""
    lines, options = [], []
    for item in toml.items("packages"):
        name, version = canonicalize_name(toml.text(*item, "name")), toml.text(*item, "version")
        try:
            marker = parse_marker(toml.text(*item, "marker")) if toml.text(*item, "marker") else None
            exact = SpecifierSet(f"=={version}")
        except ValueError:
            continue
        span = toml.span(*item, "version")
        lines.append(RequirementLine(name, exact, span, span, span, span, span, marker=marker, syntax="fixed"))
        wheel = next((toml.text(*one, "url") for one in toml.items(*item, "wheels")), "")
        names_a_place = any(toml.get(*item, key) for key in ("index", "wheels", "vcs", "directory", "archive"))
        index = toml.text(*item, "index") or wheel.rpartition("/")[0]
        index = PYPI_BY_NAME if is_pypi_file(wheel) or not names_a_place else index
        options.append(InstallerOption("bound-index", index, package=name, marker=marker))
    generator = toml.text("created-by") or "a locking tool"
    return [Manifest(toml.source.path, tuple(lines), tuple(options), generator=generator, installer="uv")]
