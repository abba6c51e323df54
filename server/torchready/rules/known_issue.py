"""The packages and the machine match a combination that is known to fail.

These are faults that no installer sees: torch 2.4.0 on Windows lacks a DLL, basicsr imports a module that
torchvision 0.17 removed, conda's older torch cannot load MKL 2024.1. Each is a row of `known-issues.json` in the
matrix, with its conditions, the error that users see, the remedy and its source.

```
torch==2.4.0    # on Windows
```

Where a version cures it, the fix writes that version. A package that is taken from a URL or installed as editable
is not judged, because it may have been repaired.
"""

from collections.abc import Iterator, Mapping

from packaging.version import InvalidVersion

from torchready.matrix.known_issues import KnownIssue, Setup, brought_by, known_issues, newest_release
from torchready.matrix.values import specifier, version
from torchready.model.environment import Installed
from torchready.model.finding import Finding
from torchready.model.numbers import dotted, parse_numbers
from torchready.model.requirement import Pin
from torchready.model.text import Span
from torchready.model.urls import file_name
from torchready.model.variant import cuda_version
from torchready.resolve.requirements import Want, want_for
from torchready.rules.compile_need import brings_toolkit, compile_needs
from torchready.rules.context import EnvironmentScene, RouteScene, Scene
from torchready.rules.messages import gpus_with_capability

NAME = "known-issue"

_LAST = "9999"


def check(scene: Scene) -> Iterator[Finding]:
    return (finding for _, finding in matches(scene))


def matches(scene: Scene) -> Iterator[tuple[KnownIssue, Finding]]:
    if scene.stack is None:
        return
    packages = _Packages(scene)
    setup = setup_of(scene, packages)
    for issue in known_issues(scene.matrix):
        if issue.holds(setup) and not packages.is_patched(issue):
            values = {name: packages.described(name) for name in issue.packages}
            values |= {"python": dotted((setup.python or ())[:2]), "torch": str(scene.stack.torch)}
            values |= {"toolkit": dotted(setup.toolkit or ()), "built_for": issue.other_torch(setup) or ""}
            values["gpus"] = gpus_with_capability(issue.affected(setup.gpus))
            span = next(filter(None, map(packages.span_of, [*issue.packages, "torch"])), None)
            finding = Finding(NAME, issue.severity, issue.fact(values), issue.remedy, span)
            yield issue, finding if setup.fresh else finding._replace(topic="environment")


def setup_of(scene: Scene, packages: "_Packages | None" = None) -> Setup:
    packages, target = packages or _Packages(scene), scene.target
    torch = scene.stack.torch if scene.stack else None
    return Setup(
        target.os,
        target.arch,
        target.python.version if target.python else None,
        target.gpus or (),
        cuda_version(torch.variant) if torch else None,
        parse_numbers(scene.machine.toolkit or "") if _builds_with_toolkit(scene) else None,
        (torch.channel if torch else None) or "none",
        isinstance(scene, RouteScene),
        frozenset(library.name for library in scene.machine.libraries or ()),
        packages.has,
        packages.release_of,
        packages.label_of,
        lambda: bool(scene.compiling) or any(not need.optional or target.gpus for need in compile_needs(scene)),
    )


def _builds_with_toolkit(scene: Scene) -> bool:
    from_source = scene.machine.toolkit and any(not need.in_script and need.prebuilt for need in compile_needs(scene))
    return bool(from_source) and not brings_toolkit(scene)


class _Packages:
    """What is installed, or what a fresh install would bring."""

    def __init__(self, scene: Scene) -> None:
        self._matrix = scene.matrix
        self._members = scene.stack.members if scene.stack else {}
        self._installed: Mapping[str, Installed] | None = None
        route: Scene | None = scene
        if isinstance(scene, EnvironmentScene):
            self._installed, route = scene.environment.packages, scene.route
        self._pins = route.prediction.pins if isinstance(route, RouteScene) else []
        self._listed = {pin.name: pin for pin in self._pins if not pin.constraint}

    def has(self, name: str) -> bool:
        if self._installed is not None:
            return name in self._installed
        return name in self._members or self._line_of(name) is not None

    def is_patched(self, issue: KnownIssue) -> bool:
        installed = self._installed or {}
        return any(issue.name in installed[name].patched for name in issue.packages if name in installed)

    def span_of(self, name: str) -> Span | None:
        pin = self._line_of(name)
        return pin.span if pin else None

    def release_of(self, name: str) -> str | None:
        if name in self._members:
            return self._members[name].release if self._members[name].official else None
        want = want_for(name, self._pins)
        if want.url:
            return None
        if self._installed is not None:
            package = self._installed.get(name)
            return _valid(package.version) if package and not package.editable else None
        newest = newest_release(self._matrix, name)
        return want.exact or (newest if newest and want.admits(newest) else _top_of(want))

    def label_of(self, name: str) -> str:
        if self._installed is not None:
            return self._installed[name].version.partition("+")[2]
        want = want_for(name, self._pins)
        wheel = file_name(want.url or "")
        return wheel.partition("+")[2].partition("-")[0] if wheel.endswith(".whl") else want.label

    def described(self, name: str) -> str:
        release = self.release_of(name) or ""
        return str(want_for(name, self._pins)) if release.endswith(_LAST) else f"{name} {release}".rstrip()

    def _line_of(self, name: str) -> Pin | None:
        return next((self._listed[one] for one in (name, *brought_by(self._matrix, name)) if one in self._listed), None)


def _top_of(want: Want) -> str | None:
    """A version at the top of a range, where an installer picks. None for a range with no top."""
    if want.admits(_LAST):
        return None
    candidates = []
    for part in specifier(want.specifier):
        bound = list(parse_numbers(part.version) or (0,))
        candidates += [tuple(bound), *((*bound[:size], int(_LAST)) for size in range(1, len(bound) + 1))]
        while bound and not bound[-1]:
            bound.pop()
        candidates += [(*bound[:-1], bound[-1] - 1, int(_LAST))] if bound else []
    return next(filter(want.admits, map(dotted, sorted(candidates, reverse=True))), None)


def _valid(text: str) -> str | None:
    try:
        return version(text).public
    except InvalidVersion:
        return None
