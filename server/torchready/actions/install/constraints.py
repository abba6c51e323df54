"""The versions and hashes that a project's files and its lock allow torch's dependencies."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from torchready.actions.install.project_options import Texts, without_comments
from torchready.actions.transaction import InstallRequest
from torchready.actions.transaction.install_request import expanded
from torchready.formats.requirements_txt import parse_requirements
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.paths import joined, name_of, parent, suffix_of
from torchready.model.requirement import RequirementLine
from torchready.model.text import Document
from torchready.model.urls import host_and_path
from torchready.rules.context import PredictedInstall

Hashes = dict[str, tuple[str, ...]]

_LOCKED_PACKAGE = re.compile(r'(?ms)^\[\[packages?\]\]\s+name = "([^"]+)"(.*?)(?=^\[\[packages?\]\]|\Z)')


def with_constraints(
    order: InstallRequest,
    install: PredictedInstall,
    texts: Texts,
    environment: Environment | None,
    environ: Mapping[str, str],
    *,
    same_torch: bool,
) -> InstallRequest:
    """`same_torch` says that the plan has the torch which the files would bring."""
    installed = environment.packages if environment else {}
    lines = [line for line in install.prediction.lines if line.name not in install.matrix.family]
    # Whether an installed package came from that URL is for the project's own install to settle.
    lines = [line for line in lines if not (_has_location(line) and line.name in installed)]
    if not same_torch:
        lines = [
            line for line in lines if not install.matrix.packages.is_pinned_by_torch(line.name, release_changes=True)
        ]
    overridden = {line.name for line in lines if line.override}
    constraints = [
        requirement_of(line, environ) for line in lines if line.name not in overridden and (line.specifier or line.url)
    ]
    hashes = _hashes_of(install.prediction.lines, texts)
    torch = install.prediction.selected.get("torch")
    if same_torch and torch and torch.requirement.locked:
        constraints += _locked_versions(install)
    if same_torch and not hashes:
        hashes = (
            _locked_hashes(install, texts)
            if torch and (torch.requirement.locked or install.route.kind == "pylock")
            else {}
        )
    return order._replace(
        constraints=tuple(dict.fromkeys(constraints)),
        overrides=tuple(requirement_of(line, environ) for line in lines if line.override),
        hashes=hashes,
    )


def requirement_of(line: RequirementLine, environ: Mapping[str, str]) -> str:
    """Without extras and marker. A URL keeps its `${VARIABLES}`, and a version does not."""
    if line.url is None:
        return f"{line.name}{line.specifier}"
    if not _has_location(line):
        return line.name + expanded(line.url, environ)
    if "://" in line.url or line.url.startswith("${"):
        return f"{line.name} @ {line.url}"
    location = host_and_path(line.url)[1].removeprefix("file:").partition("#")[0]
    return f"{line.name} @ {Path(joined(parent(line.span.path), location)).as_uri()}"


def _has_location(line: RequirementLine) -> bool:
    """The readers keep a version with a variable, such as `==${VERSION}`, as a URL."""
    return line.url is not None and not line.url.startswith(("=", "<", ">", "~=", "!="))


def _hashes_of(lines: Iterable[RequirementLine], texts: Texts) -> Hashes:
    """Where two lines give hashes for a package, pip takes only those that both have."""
    hashes: Hashes = {}
    for requirement_line in (requirement_line for requirement_line in lines if requirement_line.hashed):
        line = re.sub(
            r"\\\r?\n",
            "",
            texts(requirement_line.entry_span.path)[
                requirement_line.entry_span.start : requirement_line.entry_span.end
            ],
        )
        listed = re.findall(r"""--ha(?:sh?)?[=\s]+["']?(\w+:\w+)""", without_comments(line))
        hashes[requirement_line.name] = tuple(one for one in listed if one in hashes.get(requirement_line.name, listed))
        if not hashes[requirement_line.name]:
            raise UserError(
                f"The project's lines for {requirement_line.name} allow no hash, so nothing was installed. "
                "Correct them."
            )
    return hashes


def _locked_versions(install: PredictedInstall) -> list[str]:
    versions: dict[str, set[str]] = {}
    for entry in install.route.locked:
        applies = not entry.markers or any(map(install.target.applies, entry.markers))
        if entry.version and applies and entry.name not in install.matrix.family:
            versions.setdefault(entry.name, set()).add(entry.version)
    # Several are left where extras decide between them.
    return [f"{name}=={next(iter(found))}" for name, found in versions.items() if len(found) == 1]


def _locked_hashes(install: PredictedInstall, texts: Texts) -> Hashes:
    """Nothing for a lock without torch's, as some indexes publish no hashes."""
    path = install.route.path if install.route.kind == "pylock" else str(install.route.lock_path)
    text = texts(path)
    hashes: Hashes = {}
    if suffix_of(path) == "txt":
        lines = parse_requirements(Document(path, text)).lines
        hashes = _hashes_of((line for line in lines if install.target.applies(line.marker)), texts)
    elif name_of(path).lower() == "pipfile.lock":
        entries = json.loads(text)["default"].items()
        hashes = {canonicalize_name(name): tuple(entry.get("hashes", ())) for name, entry in entries}
    for name, entry in _LOCKED_PACKAGE.findall(text):
        digests = re.findall(r'sha256(?::| = ")([0-9a-f]{64})', entry)
        hashes[canonicalize_name(name)] = (*hashes.get(canonicalize_name(name), ()), *(f"sha256:{d}" for d in digests))
    return hashes if hashes.get("torch") else {}
