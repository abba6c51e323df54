"""The versions and hashes that a project's files and its lock allow torch's dependencies."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from packaging.utils import canonicalize_name

from torchready.actions.install.project_options import Texts, without_comments
from torchready.actions.transaction import Order
from torchready.actions.transaction.install_request import expanded
from torchready.formats.requirements_txt import parse_requirements
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.paths import joined, name_of, parent, suffix_of
from torchready.model.requirement import Pin
from torchready.model.text import Document
from torchready.model.urls import host_and_path
from torchready.rules.context import RouteScene

Hashes = dict[str, tuple[str, ...]]

_LOCKED_PACKAGE = re.compile(r'(?ms)^\[\[packages?\]\]\s+name = "([^"]+)"(.*?)(?=^\[\[packages?\]\]|\Z)')


def with_constraints(
    order: Order,
    scene: RouteScene,
    texts: Texts,
    environment: Environment | None,
    environ: Mapping[str, str],
    *,
    same_torch: bool,
) -> Order:
    """`same_torch` says that the plan has the torch which the files would bring."""
    installed = environment.packages if environment else {}
    pins = [pin for pin in scene.prediction.pins if pin.name not in scene.matrix.family]
    # Whether an installed package came from that URL is for the project's own install to settle.
    pins = [pin for pin in pins if not (_has_location(pin) and pin.name in installed)]
    if not same_torch:
        pins = [pin for pin in pins if not scene.matrix.packages.is_pinned_by_torch(pin.name, release_changes=True)]
    overridden = {pin.name for pin in pins if pin.override}
    constraints = [
        requirement_of(pin, environ) for pin in pins if pin.name not in overridden and (pin.specifier or pin.url)
    ]
    hashes = _hashes_of(scene.prediction.pins, texts)
    torch = scene.prediction.picks.get("torch")
    if same_torch and torch and torch.want.locked:
        constraints += _locked_versions(scene)
    if same_torch and not hashes:
        hashes = _locked_hashes(scene, texts) if torch and (torch.want.locked or scene.route.kind == "pylock") else {}
    return order._replace(
        constraints=tuple(dict.fromkeys(constraints)),
        overrides=tuple(requirement_of(pin, environ) for pin in pins if pin.override),
        hashes=hashes,
    )


def requirement_of(pin: Pin, environ: Mapping[str, str]) -> str:
    """Without extras and marker. A URL keeps its `${VARIABLES}`, and a version does not."""
    if pin.url is None:
        return f"{pin.name}{pin.specifier}"
    if not _has_location(pin):
        return pin.name + expanded(pin.url, environ)
    if "://" in pin.url or pin.url.startswith("${"):
        return f"{pin.name} @ {pin.url}"
    location = host_and_path(pin.url)[1].removeprefix("file:").partition("#")[0]
    return f"{pin.name} @ {Path(joined(parent(pin.span.path), location)).as_uri()}"


def _has_location(pin: Pin) -> bool:
    """The readers keep a version with a variable, such as `==${VERSION}`, as a URL."""
    return pin.url is not None and not pin.url.startswith(("=", "<", ">", "~=", "!="))


def _hashes_of(pins: Iterable[Pin], texts: Texts) -> Hashes:
    """Where two lines give hashes for a package, pip takes only those that both have."""
    hashes: Hashes = {}
    for pin in (pin for pin in pins if pin.hashed):
        line = re.sub(r"\\\r?\n", "", texts(pin.line.path)[pin.line.start : pin.line.end])
        listed = re.findall(r"""--ha(?:sh?)?[=\s]+["']?(\w+:\w+)""", without_comments(line))
        hashes[pin.name] = tuple(one for one in listed if one in hashes.get(pin.name, listed))
        if not hashes[pin.name]:
            raise UserError(
                f"The project's lines for {pin.name} allow no hash, so nothing was installed. Correct them."
            )
    return hashes


def _locked_versions(scene: RouteScene) -> list[str]:
    versions: dict[str, set[str]] = {}
    for entry in scene.route.locked:
        applies = not entry.markers or any(map(scene.target.applies, entry.markers))
        if entry.version and applies and entry.name not in scene.matrix.family:
            versions.setdefault(entry.name, set()).add(entry.version)
    # Several are left where extras decide between them.
    return [f"{name}=={next(iter(found))}" for name, found in versions.items() if len(found) == 1]


def _locked_hashes(scene: RouteScene, texts: Texts) -> Hashes:
    """Nothing for a lock without torch's, as some indexes publish no hashes."""
    path = scene.route.path if scene.route.kind == "pylock" else scene.route.consulted[-1]
    text = texts(path)
    hashes: Hashes = {}
    if suffix_of(path) == "txt":
        pins = parse_requirements(Document(path, text)).pins
        hashes = _hashes_of((pin for pin in pins if scene.target.applies(pin.marker)), texts)
    elif name_of(path).lower() == "pipfile.lock":
        entries = json.loads(text)["default"].items()
        hashes = {canonicalize_name(name): tuple(entry.get("hashes", ())) for name, entry in entries}
    for name, entry in _LOCKED_PACKAGE.findall(text):
        digests = re.findall(r'sha256(?::| = ")([0-9a-f]{64})', entry)
        hashes[canonicalize_name(name)] = (*hashes.get(canonicalize_name(name), ()), *(f"sha256:{d}" for d in digests))
    return hashes if hashes.get("torch") else {}
