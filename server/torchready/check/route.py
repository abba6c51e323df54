"""One route, judged as a fresh install."""

from typing import NamedTuple

from torchready.backends.target import possible_pythons
from torchready.check.stack import BUILD_RULES, check_stack
from torchready.check.toolchain import check_toolchain
from torchready.model.finding import Finding
from torchready.project.route import Route
from torchready.resolve.candidates import Candidate
from torchready.resolve.context import CheckContext, allows_python
from torchready.resolve.failures import INSTALL_FAILURES
from torchready.rules import (
    companion_mismatch,
    driver_too_old,
    ignored_option,
    index_shadows_pypi,
    invalid_requirement,
    known_issue,
    numpy_abi,
    platform_unsupported_package,
    unreadable_file,
    wrong_package_name,
)
from torchready.rules.context import PredictedInstall
from torchready.rules.torch_lines import names_torch_itself

LINE_RULES = (
    unreadable_file,
    invalid_requirement,
    ignored_option,
    wrong_package_name,
    index_shadows_pypi,
    platform_unsupported_package,
)
"""Their faults stay, whatever is installed."""
BUILD_FAULTS = frozenset([*INSTALL_FAILURES, *(rule.NAME for rule in (*BUILD_RULES, companion_mismatch))])
"""Each is cured by other builds, or by other sources for them."""
_RULES_OF_OTHER_PACKAGES = (
    known_issue.NAME,
    "toolkit-missing",
    "toolkit-mismatch",
    "toolkit-too-old-for-gpu",
    "compiler-unsupported",
)
"""By name, because the toolchain's rules are loaded only where they can matter."""


class RouteResult(NamedTuple):
    install: PredictedInstall
    findings: tuple[Finding, ...]
    selected: dict[str, Candidate]
    """Only those that do not depend on a Python that is unknown."""
    inherits_fault: bool = False
    """It keeps a torch that does not fit, which is reported where that was installed."""

    @property
    def fails(self) -> bool:
        return any(finding.fails for finding in self.findings)

    @property
    def fits(self) -> bool:
        """Nothing speaks against it, which is also so for a nightly or a private index."""
        return bool(self.install.requirements) and not self.inherits_fault and not self.fails

    @property
    def is_known_to_fit(self) -> bool:
        """Its build of torch is known, and was judged."""
        stack = self.install.stack
        if not self.fits or stack is None or stack.torch.variant is None:
            return False
        return stack.kernels is not None or stack.torch.accelerator != "cuda" or not self.install.target.gpus


def check_route(route: Route, context: CheckContext) -> RouteResult:
    route_context = context.for_route(route)
    installed, target = context.installed if route.role in ("manifest", "command") else None, route_context.target
    if target.python is None and route.lines and (pythons := possible_pythons(target, context.matrix)):
        allowed = [python for python in pythons if allows_python(route, python)] or pythons
        contexts = [route_context.with_python(python) for python in allowed]
        return _for_every_python([PredictedInstall(one, route, installed) for one in contexts])
    return _judged(PredictedInstall(route_context, route, installed))


def _for_every_python(installs: list[PredictedInstall]) -> RouteResult:
    """What holds for each Python that the pins allow, as it reads for the newest of them."""
    allowed = [install for install in installs if not _fails_on_python(install)] or installs[:1]
    newest, *others = map(_judged, allowed)
    rules = [{finding.rule for finding in other.findings} for other in others]
    findings = tuple(finding for finding in newest.findings if all(finding.rule in found for found in rules))
    selected = {
        name: candidate
        for name, candidate in newest.selected.items()
        if all(name in other.selected and other.selected[name].build[:4] == candidate.build[:4] for other in others)
    }
    return newest._replace(findings=findings, selected=selected)


def _fails_on_python(install: PredictedInstall) -> bool:
    failure = install.prediction.failure
    return failure is not None and failure.kind == "python-unsupported"


def _judged(install: PredictedInstall) -> RouteResult:
    findings = [finding for rule in LINE_RULES for finding in rule.check(install)]
    findings += driver_too_old.check_image(install)
    if install.requirements and not _is_obscured(install, findings):
        failures = _failures(install)
        findings += [_with_assumption(finding, install) for finding in failures or check_stack(install)]
    elif not install.requirements and install.stack:
        # What a later step adds meets the torch that is there.
        own = {line.span for line in install.prediction.lines}
        found = [
            *numpy_abi.check(install),
            *known_issue.check(install),
            *check_toolchain(install, torch_is_wrong=False),
        ]
        findings += [finding for finding in found if finding.span in own]
    inherits_fault = any(one.fails and one.rule in BUILD_FAULTS and _is_inherited(one, install) for one in findings)
    named = tuple(
        finding._replace(route=install.route.key) for finding in findings if not _is_inherited(finding, install)
    )
    return RouteResult(install, named, dict(install.prediction.selected), inherits_fault)


def _failures(install: PredictedInstall) -> list[Finding]:
    if install.prediction.failure is None and install.target.glibc != "musl":
        return []
    from torchready.rules import libc_unsupported, missing_index, no_such_build, python_unsupported, wrong_index

    rules = (no_such_build, python_unsupported, libc_unsupported, missing_index, wrong_index)
    return [finding for rule in rules for finding in rule.check(install)]


def _is_inherited(finding: Finding, install: PredictedInstall) -> bool:
    """Whether it is about a package that an earlier install brought, where it is reported."""
    inherited = install.prediction.inherited
    own_lines = {requirement.span for name, requirement in install.requirements.items() if name not in inherited}
    if finding.rule in (companion_mismatch.NAME, *(rule.NAME for rule in (*LINE_RULES, numpy_abi))):
        return finding.rule == companion_mismatch.NAME and finding.span not in own_lines
    torch = install.requirements.get("torch")
    if torch is None or "torch" not in inherited:
        return False
    is_on_its_own_package = torch.via and finding.rule in _RULES_OF_OTHER_PACKAGES
    return finding.span is None or (finding.span == torch.span and not is_on_its_own_package)


def _is_obscured(install: PredictedInstall, findings: list[Finding]) -> bool:
    """Whether a bad line was meant to decide the build, so that any fault in the build is that line's doing."""
    reported = {finding.span: finding.rule for finding in findings if finding.fails}
    if wrong_package_name.NAME in reported.values() and install.requirements["torch"].via:
        return True
    for line in install.route.bad_lines:
        was_meant_for_torch = names_torch_itself(line) and install.requirements["torch"].via is not None
        names_a_source = line.kind != "ignored-requirement" and "://" in line.text and not line.text.startswith("http")
        if line.span in reported and (was_meant_for_torch or names_a_source):
            return True
    return False


def _with_assumption(finding: Finding, install: PredictedInstall) -> Finding:
    python = install.target.python
    rests_on_python = finding.rule in ("python-unsupported", numpy_abi.NAME) or not install.requirements["torch"].exact
    if not (python and python.assumed_from and rests_on_python and finding.fails and finding.topic == "pins"):
        return finding
    return finding._replace(fact=f"{finding.fact} This assumes Python {python}, from {python.assumed_from}.")
