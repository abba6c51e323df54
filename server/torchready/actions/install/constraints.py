"""The versions and hashes that a project's files and its lock allow for torch's dependencies."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchready.actions.install.project_options import TextReader, without_comments
from torchready.actions.transaction.install_request import InstallRequest, expand_variables
from torchready.formats.requirements_txt import parse_requirements
from torchready.matrix.add_on_labels import is_version
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.paths import joined, name_of, parent, suffix_of
from torchready.model.requirement import RequirementLine
from torchready.model.text import Document
from torchready.model.urls import host_and_path
from torchready.resolve.requirements import merged_requirement
from torchready.rules.context import PredictedInstall

Hashes = dict[str, tuple[str, ...]]

_HASH_OPTION = re.compile(r"""--ha(?:sh?)?[=\s]+["']?(\w+:\w+)""")
_LINE_CONTINUATION = re.compile(r"\\\r?\n")
_TOML_LOCK_ENTRY = re.compile(r'(?ms)^\[\[packages?\]\]\s+name = "([^"]+)"(.*?)(?=^\[\[packages?\]\]|\Z)')
_TOML_LOCK_DIGEST = re.compile(r'sha256(?::| = ")([0-9a-f]{64})')


def with_project_constraints(
    request: InstallRequest,
    install: PredictedInstall,
    read_text: TextReader,
    environment: Environment | None,
    environ: Mapping[str, str],
    *,
    same_torch: bool,
) -> InstallRequest:
    """Add the project's pins, overrides and hashes. `same_torch` says that the plan has the torch that they bring."""
    lines = [line for line in install.prediction.lines if _constrains(line, install, environment, same_torch)]
    overrides = [line for line in lines if line.override]
    overridden = {line.name for line in overrides}
    constraints = [
        plain_requirement(line, environ)
        for line in lines
        if line.name not in overridden and (line.specifier or line.url)
    ]
    hashes = _hashes_in_lines(install.prediction.lines, read_text)
    torch = install.prediction.selected.get("torch")
    if same_torch and torch:
        if not hashes and (torch.requirement.locked or install.route.kind == "pylock"):
            hashes = _locked_hashes(install, read_text)
        if torch.requirement.locked:
            constraints += _locked_versions(install, hashes)
    return request._replace(
        constraints=tuple(dict.fromkeys(constraints)),
        overrides=tuple(plain_requirement(line, environ) for line in overrides),
        hashes=hashes,
    )


def _constrains(
    line: RequirementLine, install: PredictedInstall, environment: Environment | None, same_torch: bool
) -> bool:
    """Tell whether a line of the project should hold for the planned torch's dependencies."""
    if line.name in install.matrix.family:
        return False
    if _has_location(line) and environment and line.name in environment.packages:
        # Whether an installed package came from that URL is for the project's own install to settle.
        return False
    return same_torch or not install.matrix.packages[line.name].is_pinned_by_torch(release_changes=True)


def plain_requirement(line: RequirementLine, environ: Mapping[str, str]) -> str:
    """Return a line without its extras and marker. A URL keeps its `${VARIABLES}`, and a version does not."""
    if line.url is None:
        return f"{line.name}{line.specifier}"
    if not _has_location(line):
        return line.name + expand_variables(line.url, environ)
    if "://" in line.url or line.url.startswith("${"):
        return f"{line.name} @ {line.url}"
    relative_path = host_and_path(line.url)[1].removeprefix("file:").partition("#")[0]
    return f"{line.name} @ {Path(joined(parent(line.span.path), relative_path)).as_uri()}"


def _has_location(line: RequirementLine) -> bool:
    """Tell whether a line names a URL or a path. The readers keep a version such as `==${VERSION}` as a URL too."""
    return line.url is not None and not line.url.startswith(("=", "<", ">", "~=", "!="))


def _hashes_in_lines(lines: Iterable[RequirementLine], read_text: TextReader) -> Hashes:
    hashes: Hashes = {}
    for line in lines:
        if not line.hashed:
            continue
        span = line.entry_span
        text = _LINE_CONTINUATION.sub("", read_text(span.path)[span.start : span.end])
        allowed = _HASH_OPTION.findall(without_comments(text))
        if line.name in hashes:
            # Where two lines give hashes for a package, pip takes only those that both have.
            allowed = [digest for digest in allowed if digest in hashes[line.name]]
        if not allowed:
            raise UserError(
                f"The project's lines for {line.name} have no hash in common, so nothing was installed. Correct them."
            )
        hashes[line.name] = tuple(allowed)
    return hashes


def _locked_versions(install: PredictedInstall, hashes: Hashes) -> list[str]:
    versions_by_name: dict[str, set[str]] = {}
    for entry in install.route.locked:
        applies = not entry.markers or any(map(install.target.applies, entry.markers))
        if entry.version and applies and entry.name not in install.matrix.family:
            versions_by_name.setdefault(entry.name, set()).add(entry.version)
    chosen = {name: _one_of(versions, name, install, hashes) for name, versions in versions_by_name.items()}
    return [f"{name}=={version}" for name, version in chosen.items() if version]


def _one_of(versions: set[str], name: str, install: PredictedInstall, hashes: Hashes) -> str | None:
    """Choose among a package's locked versions. Poetry 1 locks one for each Python, and does not mark which."""
    if len(versions) == 1:
        return next(iter(versions))
    requirement = merged_requirement(name, install.prediction.lines)
    admitted = sorted(filter(requirement.admits, filter(is_version, versions)), key=Version)
    # Several are left where extras decide between them. Beside a hash, pip wants one all the same.
    return admitted[-1] if len(admitted) == 1 or (admitted and name in hashes) else None


def _locked_hashes(install: PredictedInstall, read_text: TextReader) -> Hashes:
    """Return the lock's hashes, or none if it lacks torch's, as some indexes publish no hashes."""
    route = install.route
    path = route.path if route.kind == "pylock" else route.lock_path
    if path is None:
        return {}
    text = read_text(path)
    if suffix_of(path) == "txt":
        lines = parse_requirements(Document(path, text)).lines
        hashes = _hashes_in_lines([line for line in lines if install.target.applies(line.marker)], read_text)
    elif name_of(path).lower() == "pipfile.lock":
        entries = json.loads(text)["default"]
        hashes = {canonicalize_name(name): tuple(entry.get("hashes", ())) for name, entry in entries.items()}
    else:
        hashes = _hashes_in_toml_lock(text)
    return hashes if hashes.get("torch") else {}


def _hashes_in_toml_lock(text: str) -> Hashes:
    hashes: Hashes = {}
    for written_name, entry in _TOML_LOCK_ENTRY.findall(text):
        name = canonicalize_name(written_name)
        digests = [f"sha256:{digest}" for digest in _TOML_LOCK_DIGEST.findall(entry)]
        hashes[name] = (*hashes.get(name, ()), *digests)
    return hashes
