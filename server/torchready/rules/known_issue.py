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

from torchready.matrix.builds import Build
from torchready.matrix.known_issues import KnownIssue, Setup, brought_by, known_issues, newest_release
from torchready.matrix.values import specifier, version
from torchready.model.environment import InstalledPackage
from torchready.model.finding import Finding, FindingData
from torchready.model.numbers import dotted, parse_numbers
from torchready.model.requirement import RequirementLine
from torchready.model.text import Span
from torchready.model.urls import file_name
from torchready.model.variant import cuda_version
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.rules.compile_need import brings_toolkit, compile_needs
from torchready.rules.context import InstalledEnvironment, PredictedInstall, RuleContext
from torchready.rules.messages import gpus_with_capability

NAME = "known-issue"

_LAST = "9999"


def check(context: RuleContext) -> Iterator[Finding]:
    # What a conda file's torch lacks is beside the point while that torch must go.
    if context.stack and context.stack.torch.channel and context.torch_is_wrong:
        return
    for _, finding in matches(context):
        yield finding


def issue_of(finding: Finding, context: RuleContext) -> KnownIssue | None:
    """Return the known issue that a finding reports, if it holds in this context."""
    for issue, _ in matches(context):
        if issue.name == finding.data.known_issue:
            return issue
    return None


def rules_out(build: Build, context: RuleContext) -> bool:
    """Tell whether a known issue fails this wheel of torch on this machine, whatever is installed beside it."""
    setup = setup_of(context)._replace(
        cuda=cuda_version(build.variant),
        channel="none",
        libraries=frozenset(),
        has=lambda name: name == "torch",
        release_of=lambda _name: build.release,
    )
    return any(issue.severity != "info" and issue.holds(setup) for issue in known_issues(context.matrix))


def matches(context: RuleContext) -> Iterator[tuple[KnownIssue, Finding]]:
    if context.stack is None:
        return
    packages = _Packages(context)
    setup = setup_of(context, packages)
    for issue in known_issues(context.matrix):
        if issue.holds(setup) and not packages.is_patched(issue):
            values = {name: packages.described(name) for name in issue.packages}
            values |= {"python": dotted((setup.python or ())[:2]), "torch": str(context.stack.torch)}
            values |= {"toolkit": dotted(setup.toolkit or ()), "built_for": issue.other_torch(setup) or ""}
            values["gpus"] = gpus_with_capability(issue.affected(setup.gpus))
            span = next(filter(None, map(packages.span_of, [*issue.packages, "torch"])), None)
            finding = Finding(
                NAME, issue.severity, issue.fact(values), issue.remedy, span, data=FindingData(issue.name)
            )
            yield issue, finding if setup.fresh else finding._replace(topic="environment")


def setup_of(context: RuleContext, packages: "_Packages | None" = None) -> Setup:
    packages, target = packages or _Packages(context), context.target
    torch = context.stack.torch if context.stack else None
    return Setup(
        target.os,
        target.arch,
        target.python.version if target.python else None,
        target.gpus or (),
        cuda_version(torch.variant) if torch else None,
        parse_numbers(context.machine.toolkit or "") if _builds_with_toolkit(context) else None,
        (torch.channel if torch else None) or "none",
        isinstance(context, PredictedInstall),
        frozenset(library.name for library in context.machine.libraries or ()),
        packages.has,
        packages.release_of,
        packages.label_of,
        lambda: bool(context.compiling) or any(not need.optional or target.gpus for need in compile_needs(context)),
    )


def _builds_with_toolkit(context: RuleContext) -> bool:
    from_source = context.machine.toolkit and any(
        not need.in_script and need.prebuilt for need in compile_needs(context)
    )
    return bool(from_source) and not brings_toolkit(context)


class _Packages:
    """What is installed, or what a fresh install would bring."""

    def __init__(self, context: RuleContext) -> None:
        self._matrix = context.matrix
        self._members = context.stack.packages if context.stack else {}
        self._installed: Mapping[str, InstalledPackage] | None = None
        route: RuleContext | None = context
        if isinstance(context, InstalledEnvironment):
            self._installed, route = context.environment.packages, context.route
        self._lines = route.prediction.lines if isinstance(route, PredictedInstall) else []
        self._listed = {line.name: line for line in self._lines if not line.constraint}

    def has(self, name: str) -> bool:
        if self._installed is not None:
            return name in self._installed
        return name in self._members or self._line_of(name) is not None

    def is_patched(self, issue: KnownIssue) -> bool:
        installed = self._installed or {}
        return any(issue.name in installed[name].patched for name in issue.packages if name in installed)

    def span_of(self, name: str) -> Span | None:
        line = self._line_of(name)
        return line.span if line else None

    def release_of(self, name: str) -> str | None:
        if name in self._members:
            return self._members[name].release if self._members[name].official else None
        requirement = merged_requirement(name, self._lines)
        if requirement.url:
            return None
        if self._installed is not None:
            package = self._installed.get(name)
            return _valid(package.version) if package and not package.editable else None
        newest = newest_release(self._matrix, name)
        return requirement.exact or (newest if newest and requirement.admits(newest) else _top_of(requirement))

    def label_of(self, name: str) -> str:
        if self._installed is not None:
            return self._installed[name].version.partition("+")[2]
        requirement = merged_requirement(name, self._lines)
        wheel = file_name(requirement.url or "")
        return wheel.partition("+")[2].partition("-")[0] if wheel.endswith(".whl") else requirement.label

    def described(self, name: str) -> str:
        release = self.release_of(name) or ""
        return str(merged_requirement(name, self._lines)) if release.endswith(_LAST) else f"{name} {release}".rstrip()

    def _line_of(self, name: str) -> RequirementLine | None:
        return next((self._listed[one] for one in (name, *brought_by(self._matrix, name)) if one in self._listed), None)


def _top_of(requirement: MergedRequirement) -> str | None:
    """A version at the top of a range, where an installer picks. None for a range with no top."""
    if requirement.admits(_LAST):
        return None
    candidates = []
    for part in specifier(requirement.specifier):
        bound = list(parse_numbers(part.version) or (0,))
        candidates += [tuple(bound), *((*bound[:size], int(_LAST)) for size in range(1, len(bound) + 1))]
        while bound and not bound[-1]:
            bound.pop()
        candidates += [(*bound[:-1], bound[-1] - 1, int(_LAST))] if bound else []
    return next(filter(requirement.admits, map(dotted, sorted(candidates, reverse=True))), None)


def _valid(text: str) -> str | None:
    try:
        return version(text).public
    except InvalidVersion:
        return None
