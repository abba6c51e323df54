"""The packages and the machine match a combination that is known to fail.

These are faults that no installer sees: torch 2.4.0 on Windows lacks a DLL, basicsr imports a module that torchvision
0.17 removed, conda's older torch cannot load MKL 2024.1. torchready's data lists each with its conditions, the error
that users see, the remedy and its source.

```
torch==2.4.0    # on Windows
```

The project's own scripts and notebooks are searched too, for names that fail with its releases: torchaudio 2.9 removed
`list_audio_backends`, and torch 2.0 `torch._six`. Such a use is a warning, or `info` under an `if`. Tests are skipped,
and so is code that catches the error, tests the version or puts the name back. A package that needs a removed name, as
pyannote.audio 3 does `torchaudio.AudioMetaData`, is not reported if a script of the project puts that back.

Where a version solves it, the fix writes that version. A package that is taken from a URL or installed as editable is
not checked, because it may have been repaired; its makers' own wheel is. An issue that predicts an undefined symbol is
not reported if the installed libraries show otherwise.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from packaging.version import InvalidVersion

from torchready.matrix.builds import Build
from torchready.matrix.known_issues import (
    IssueConditions,
    KnownIssue,
    brought_by,
    issues_in_code,
    known_issues,
    newest_release,
)
from torchready.matrix.values import satisfies, specifier, version
from torchready.model.finding import Finding, FindingData
from torchready.model.machine import Gpu
from torchready.model.numbers import Numbers, dotted, parse_numbers
from torchready.model.requirement import RequirementLine
from torchready.model.text import Span
from torchready.model.variant import cuda_version, parse_variant
from torchready.resolve.requirements import MergedRequirement, merged_requirement
from torchready.resolve.solution import Solution
from torchready.rules.companion_mismatch import companions_agree
from torchready.rules.compile_need import brings_toolkit, compile_needs
from torchready.rules.context import RuleContext
from torchready.rules.messages import gpus_with_capability

NAME = "known-issue"

_HIGHEST = 9999
"""A part of a version that stands for "the last there is": 1.26.9999 is the top of numpy<1.27."""


class FailingName(NamedTuple):
    """A dotted name that the project's code cannot use with its packages, and the words of the finding."""

    name: str
    issue: str
    fact: str
    remedy: str


def check(context: RuleContext) -> Iterator[Finding]:
    # What a conda file's torch lacks is beside the point while that torch must go.
    if context.torch and context.torch.channel and context.torch_is_wrong:
        return
    for issue, finding in matches(context):
        if issue.severity == "info" and "variant" in issue.when and context.torch_is_wrong:
            continue
        # A companion that is for another torch has to change anyway.
        if companions_agree(context, among=issue.packages):
            yield finding


def matches(context: RuleContext) -> Iterator[tuple[KnownIssue, Finding]]:
    """Yield each known issue that holds, with its finding."""
    for issue, packages in _holding(known_issues(context.matrix), context):
        span = packages.first_span([*issue.packages, "torch"])
        fact, data = issue.fact(_values(issue, context, packages)), FindingData(known_issue=issue.name)
        yield issue, Finding(NAME, issue.severity, fact, issue.remedy, span, topic=context.topic, data=data)


def failing_names(context: RuleContext) -> list[FailingName]:
    """Return the names that would fail if the project's code used them."""
    names: list[FailingName] = []
    if not companions_agree(context):
        # That has a finding of its own, whose fix changes the releases.
        return names
    for issue, packages in _holding(issues_in_code(context.matrix), context):
        values = _values(issue, context, packages)
        for name in issue.when["uses"]:
            names.append(FailingName(name, issue.name, issue.fact({**values, "name": name}), issue.remedy))
    return names


def _holding(issues: Iterable[KnownIssue], context: RuleContext) -> Iterator[tuple[KnownIssue, "_Packages"]]:
    torch = context.torch
    if torch is None:
        return
    packages = _Packages(context)
    for issue in issues:
        if (
            packages.match(issue)
            and _torch_matches(issue.when, torch.variant, torch.channel)
            and _machine_matches(issue.when, context)
            and not _has_library(context, issue.when.get("without_library"))
        ):
            yield issue, packages


def issue_of(finding: Finding, context: RuleContext) -> KnownIssue | None:
    """Return the known issue that a finding reports, if it holds in this context."""
    for issue, _ in matches(context):
        if issue.name == finding.data.known_issue:
            return issue
    return None


def rules_out(build: Build, context: RuleContext) -> bool:
    """Tell whether a fix or an install should pass over this wheel of torch.

    Only an issue of torch alone counts, since the others have a cure that leaves torch as it is, as has an old C++
    runtime. A library that this machine happens to have saves no build, because the project's files are for other
    machines too.
    """
    return any(
        issue.severity != "info"
        and list(issue.packages) == ["torch"]
        and "vc_runtime" not in issue.when
        and satisfies(build.release, issue.packages["torch"])
        and _torch_matches(issue.when, build.variant, channel=None)
        and _machine_matches(issue.when, context)
        for issue in known_issues(context.matrix)
    )


def calls_for_another_torch(solution: Solution, context: RuleContext) -> bool:
    """Tell whether a solution's packages have an issue with one another that only another torch cures.

    One that the solution moves a package into counts too, as with mmcv 2.2 beside mmdet.
    """
    moved = {choice.name for choice in solution.moved_others}
    releases = {name: choice.release for name, choice in solution.others.items() if choice.release}
    releases |= {name: build.release for name, build in solution.builds.items()}
    for issue in known_issues(context.matrix):
        if issue.severity == "info" or list(issue.packages) == ["torch"]:
            continue
        if (issue.patch or "torch" not in issue.fix) and moved.isdisjoint(issue.fix):
            continue
        if (
            all(name in releases and satisfies(releases[name], wanted) for name, wanted in issue.packages.items())
            and _torch_matches(issue.when, solution.torch.variant, channel=None)
            and _machine_matches(issue.when, context)
        ):
            return True
    return False


def _values(issue: KnownIssue, context: RuleContext, packages: "_Packages") -> dict[str, str]:
    """Return what stands for each placeholder of an issue's sentence."""
    python = context.target.python
    values = {name: packages.describe(name) for name in issue.packages}
    values["torch"] = str(context.torch)
    values["vc_runtime"] = context.machine.toolchain.vc_runtime or ""
    values["python"] = dotted(python.version[:2]) if python else ""
    values["toolkit"] = dotted(_toolkit_in_use(context) or ())
    values["gpus"] = gpus_with_capability(_affected_gpus(issue.when, context))
    return values


# The conditions on torch's build, on the machine and on the project's scripts


def _torch_matches(when: IssueConditions, variant: str | None, channel: str | None) -> bool:
    if "channel" in when and when["channel"] != (channel or "none"):
        return False
    if "variant" in when and when["variant"] != variant:
        return False
    if "rocm" in when and not _is_within(_rocm_version(variant), when["rocm"]):
        return False
    return "cuda" not in when or _is_within(cuda_version(variant), when["cuda"])


def _rocm_version(variant: str | None) -> Numbers | None:
    parsed = parse_variant(variant)
    return parsed.version if parsed and parsed.accelerator == "rocm" and parsed.version else None


def _machine_matches(when: IssueConditions, context: RuleContext) -> bool:
    target = context.target
    if when.get("lacks") in context.restored:
        return False
    if "os" in when and when["os"] != target.os:
        return False
    if "arch" in when and when["arch"] != target.arch:
        return False
    if "glibc" in when and not _is_within(parse_numbers(target.glibc or ""), when["glibc"]):
        return False
    if "unverified" in when and context.environment and context.verification and context.verification.passed:
        return False
    if "fresh" in when and when["fresh"] != (context.environment is None):
        return False
    if "python" in when and not (target.python and _is_within(target.python.version, when["python"])):
        return False
    if "capability" in when and not _affected_gpus(when, context):
        return False
    if "toolkit" in when and not _is_within(_toolkit_in_use(context), when["toolkit"]):
        return False
    if "vc_runtime" in when and not _is_within(_vc_runtime_in_use(context), when["vc_runtime"]):
        return False
    if "without_channel" in when and _names_channel(context, when["without_channel"]):
        return False
    return "compiles" not in when or _compiles(context)


def _is_within(value: Numbers | None, versions: str) -> bool:
    return value is not None and satisfies(dotted(value), versions)


def _has_library(context: RuleContext, name: str | None) -> bool:
    return any(library.name == name for library in context.machine.libraries or ())


def _vc_runtime_in_use(context: RuleContext) -> Numbers | None:
    """Return the version of Windows' own C++ runtime, unless conda brings another."""
    install = context.install
    if (context.environment and context.environment.conda) or (install and install.installer.uses_conda):
        return None
    return parse_numbers(context.machine.toolchain.vc_runtime or "")


def _names_channel(context: RuleContext, channel: str) -> bool:
    options = context.install.route.options if context.install else ()
    return any(option.kind == "channel" and channel in option.value for option in options)


def _affected_gpus(when: IssueConditions, context: RuleContext) -> list[Gpu]:
    return [gpu for gpu in context.target.gpus or () if _is_within(gpu.capability, when.get("capability", ""))]


def _toolkit_in_use(context: RuleContext) -> Numbers | None:
    """Return the version of the machine's toolkit, if a package such as flash-attn will ask for it as it installs."""
    if not context.machine.toolkit or brings_toolkit(context):
        return None
    if not any(need.prebuilt and not need.in_script for need in compile_needs(context)):
        return None
    return parse_numbers(context.machine.toolkit)


def _compiles(context: RuleContext) -> bool:
    """Tell whether anything builds an extension. Optional CUDA code is built only where there is a GPU."""
    if context.compiling:
        return True
    return any(context.target.gpus or not need.optional for need in compile_needs(context))


# The conditions on packages


class _Packages:
    """Any package of a context by its name, whether it is installed or a fresh install would bring it."""

    def __init__(self, context: RuleContext) -> None:
        self._matrix = context.matrix
        self._load_verdict = context.load_verdict
        self._environment = context.environment
        self._installed = context.installed_packages
        self._stack = context.stack.packages if context.stack else {}
        self._others = context.others
        self._lines = context.install.prediction.lines if context.install else []
        self._listed = {line.name: line for line in self._lines if not line.constraint}

    def match(self, issue: KnownIssue) -> bool:
        """Tell whether an issue's conditions on packages hold."""
        if not all(map(self._has, issue.packages)) or any(map(self._has, issue.when.get("without", ()))):
            return False
        for name, versions in issue.packages.items():
            if name in self._installed and issue.name in self._installed[name].patched:
                return False
            if versions and not self._has_release(name, versions):
                return False
        return not issue.predicts_load_failure or self._load_verdict(next(iter(issue.packages))) == "unknown"

    def describe(self, name: str) -> str:
        """Name a package with its release, or with the file's range if only the top of that is known."""
        release = self._release_of(name)
        if not release:
            return name
        if release.endswith(str(_HIGHEST)):
            return str(merged_requirement(name, self._lines))
        return f"{name} {release}"

    def first_span(self, names: list[str]) -> Span | None:
        for name in names:
            if line := self._line_of(name):
                return line.span
        return None

    def _has(self, name: str) -> bool:
        if self._environment:
            return name in self._installed
        return name in self._stack or self._line_of(name) is not None

    def _has_release(self, name: str, versions: str) -> bool:
        release = self._release_of(name)
        return release is not None and satisfies(release, versions)

    def _line_of(self, name: str) -> RequirementLine | None:
        """Return the line that lists a package, or else one that is known to pull it in."""
        for listed_name in (name, *brought_by(self._matrix, name)):
            if listed_name in self._listed:
                return self._listed[listed_name]
        return self._others[name].line if name in self._others else None

    def _release_of(self, name: str) -> str | None:
        """Return a package's release. None if that is not known, or if the package may have been repaired."""
        if name in self._stack:
            return self._stack[name].release if self._stack[name].official else None
        requirement = merged_requirement(name, self._lines)
        if requirement.url:
            from torchready.resolve.add_on_wheels import release_of_makers_wheel

            return release_of_makers_wheel(name, requirement.url, self._matrix)
        if self._environment:
            package = self._installed.get(name)
            return _public_version(package.version) if package and not package.editable else None
        if requirement.exact:
            return requirement.exact
        if name in self._others and (predicted := self._others[name].release):
            return predicted
        newest = newest_release(self._matrix, name)
        return newest if newest and requirement.admits(newest) else _top_of_range(requirement)


def _top_of_range(requirement: MergedRequirement) -> str | None:
    """Return a version at the top of a range, where an installer picks. None for a range with no top."""
    if requirement.admits(str(_HIGHEST)):
        return None
    bounds = [parse_numbers(part.version) or (0,) for part in specifier(requirement.specifier)]
    candidates = [candidate for bound in bounds for candidate in _versions_around(bound)]
    for candidate in sorted(candidates, reverse=True):
        if requirement.admits(dotted(candidate)):
            return dotted(candidate)
    return None


def _versions_around(bound: Numbers) -> Iterator[Numbers]:
    """Yield the versions that may be the highest within a bound. For 2.1: 2.1, 2.9999, 2.1.9999 and 2.0.9999."""
    yield bound
    for length in range(1, len(bound) + 1):
        yield (*bound[:length], _HIGHEST)
    while bound and bound[-1] == 0:
        bound = bound[:-1]
    if bound:
        yield (*bound[:-1], bound[-1] - 1, _HIGHEST)


def _public_version(text: str) -> str | None:
    try:
        return version(text).public
    except InvalidVersion:
        return None
