"""Judges the installed packages, by themselves and against the project's files."""

from collections.abc import Collection

from torchready.checker.dedupe import merge_by_package
from torchready.checker.route import RouteResult
from torchready.model.contents import Contents
from torchready.model.finding import Finding
from torchready.resolve.context import CheckContext
from torchready.rules import index_shadows_pypi, numpy_abi
from torchready.rules.context import PredictedInstall
from torchready.rules.failed_verification import failed_verification
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.registry import RULES, Stage, rule_of
from torchready.rules.stages import check_stack, run_stage


def check_environment(environment: InstalledEnvironment, context: CheckContext) -> list[Finding]:
    has_damaged_torch = any(damage.kind != "base-python-gone" for damage in environment.environment.damage)
    if not (environment.stack or environment.installs or has_damaged_torch):
        return []
    verification = context.verification
    # Where the files show nothing, the rules on them need not be imported.
    has_contents = environment.environment.contents != Contents()
    findings = []
    if has_contents or environment.environment.damage:
        findings += run_stage(Stage.ENVIRONMENT, environment)
    if environment.stack is None or environment.is_unusable:
        return findings

    findings += [finding for finding in check_stack(environment) if not environment.disproves(finding)]
    has_gpu_code = any(map(context.matrix.packages.has_gpu_code, environment.environment.packages))
    if has_contents or has_gpu_code or (verification and verification.add_ons):
        findings = merge_by_package([*findings, *run_stage(Stage.ADD_ONS, environment)])
    if not environment.torch_is_rejected:
        findings += run_stage(Stage.PINS, environment)
    if verification is None or verification.passed:
        return findings
    faults = [finding for finding in findings if finding.fails]
    if any(_may_stop_torch(fault, environment) for fault in faults):
        return findings
    return [failed_verification(environment, verification), *faults]


def _may_stop_torch(finding: Finding, environment: InstalledEnvironment) -> bool:
    """Tell whether a finding can be the reason why torch failed its test. One about an add-on cannot."""
    package = finding.data.package
    return package is None or package in environment.environment.contents.torch_and_needs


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
    if _needs_fresh_install(context, installed_faults):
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


def _needs_fresh_install(context: CheckContext, installed_faults: Collection[str]) -> bool:
    """Tell whether the installed torch has to go. One that only lacks files or requirements is mended in place."""
    assert context.environment is not None
    stages = {RULES[name].stage for name in installed_faults}
    if Stage.TORCH in stages:
        return True
    failed_test = context.verification is not None and not context.verification.passed
    return Stage.ENVIRONMENT in stages and (failed_test or any(damage.fatal for damage in context.environment.damage))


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
    if finding.data.package and finding.data.package not in context.matrix.family:
        return any(name in packages for name in _names_that_serve(finding.data.package, install))
    names_by_span = {requirement.span: name for name, requirement in install.requirements.items()}
    return names_by_span.get(finding.span, "torch") in context.installed.packages


def _names_that_serve(name: str, install: PredictedInstall) -> list[str]:
    """Return a package and, if it is only pulled in, those that take its place, such as onnxruntime-gpu."""
    if any(line.name == name for line in install.prediction.lines):
        return [name]
    return [name, *(other for group in install.matrix.packages.alternatives if name in group for other in group)]
