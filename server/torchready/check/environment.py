"""Judges the installed packages, by themselves and against the project's files."""

from collections.abc import Collection

from torchready.backends.registry import backend_named
from torchready.check.route import RouteResult
from torchready.model.finding import Finding
from torchready.model.verification import Verification
from torchready.resolve.context import CheckContext
from torchready.rules import broken_environment, index_shadows_pypi, numpy_abi
from torchready.rules.context import InstalledEnvironment, PredictedInstall
from torchready.rules.registry import RULES, Stage, rule_of
from torchready.rules.stages import check_stack, run_stage


def check_environment(environment: InstalledEnvironment, context: CheckContext) -> list[Finding]:
    has_damaged_torch = any(damage.kind != "base-python-gone" for damage in environment.environment.damage)
    if not (environment.stack or environment.installs or has_damaged_torch):
        return []
    findings = run_stage(Stage.ENVIRONMENT, environment)
    if environment.stack is None or any(finding.fails for finding in findings):
        return findings

    verification = context.verification
    findings += check_stack(environment)
    findings = [finding for finding in findings if not _is_disproved(finding, verification)]
    if not any(finding.fails and rule_of(finding).stage is Stage.TORCH for finding in findings):
        findings += run_stage(Stage.PINS, environment)
    if verification and not verification.passed and not any(finding.fails for finding in findings):
        return [broken_environment.failed_verification(environment, verification)]
    return findings


def _is_disproved(finding: Finding, verification: Verification | None) -> bool:
    """Tell whether a run of `verify` on the GPU has shown the finding to be wrong."""
    if verification is None or not verification.passed or not backend_named(verification.device).judges_builds:
        return False
    disproved_by = rule_of(finding).disproved_by
    if disproved_by == "kernels":
        return verification.proves_device
    return disproved_by == "start"


def downgrade_if_installed_works(
    result: RouteResult, context: CheckContext, installed_faults: Collection[str]
) -> list[Finding]:
    """Return a route's findings, with `info` for those that only a fresh install would meet.

    That needs an installed torch which works and satisfies the route. `installed_faults` are the names of the rules
    that the environment fails.
    """
    stack, install = context.installed, result.install
    if stack is None or not result.fails or install.unmet_by(stack):
        return list(result.findings)
    if any(RULES[name].stage in (Stage.TORCH, Stage.ENVIRONMENT) for name in installed_faults):
        return list(result.findings)

    is_uv_sync = install.route.root.command[:2] == ("uv", "sync")
    when = "when uv syncs, as `uv run` does" if is_uv_sync else "to a fresh install"
    note = f"The installed {stack.torch} satisfies the file, so this matters only {when}."
    findings = []
    for finding in result.findings:
        if finding.fails and finding.rule not in installed_faults and _is_already_installed(finding, install, context):
            finding = finding._replace(severity="info", fact=f"{finding.fact} {note}")
        findings.append(finding)
    return findings


def _is_already_installed(finding: Finding, install: PredictedInstall, context: CheckContext) -> bool:
    """Tell whether the environment has the packages that a finding is about, so that the installer will keep them."""
    assert context.environment and context.installed
    packages = context.environment.packages
    if finding.rule == index_shadows_pypi.NAME:
        return all(name in packages for name in index_shadows_pypi.shadowed(install))
    if finding.rule == numpy_abi.NAME:
        return finding.severity == "warning" and "numpy" in packages
    if finding.topic != "pins" or rule_of(finding).stage is Stage.LINES:
        return False
    names_by_span = {requirement.span: name for name, requirement in install.requirements.items()}
    return names_by_span.get(finding.span, "torch") in context.installed.packages
