"""The installed packages, judged as they are and against the pins."""

from torchready.check.route import LINE_RULES, RouteResult
from torchready.check.stack import BUILD_RULES, check_stack
from torchready.model.finding import Finding
from torchready.resolve.context import CheckContext
from torchready.rules import broken_environment, index_shadows_pypi, installed_mismatch, numpy_abi, unknown_build
from torchready.rules.context import InstalledEnvironment

_BUILD_RULE_NAMES = {rule.NAME for rule in BUILD_RULES}
_LINE_RULE_NAMES = {rule.NAME for rule in LINE_RULES}


def check_environment(environment: InstalledEnvironment, context: CheckContext) -> list[Finding]:
    has_damaged_torch = any(damage.kind != "base-python-gone" for damage in environment.environment.damage)
    if not (environment.stack or environment.routes or has_damaged_torch):
        return []
    findings = list(broken_environment.check(environment))
    if any(finding.fails for finding in findings) or environment.stack is None:
        return findings
    findings += check_stack(environment)
    verification = context.verification
    if verification and verification.passed and verification.device == "cuda":
        disproved = {*_BUILD_RULE_NAMES, unknown_build.NAME, "library-path-shadowing"}
        if not verification.proves_device:
            disproved -= {"gpu-unsupported", unknown_build.NAME}
        findings = [finding for finding in findings if finding.rule not in disproved]
    if not any(finding.fails and finding.rule in _BUILD_RULE_NAMES for finding in findings):
        findings += installed_mismatch.check(environment)
    if verification and not verification.passed and not any(finding.fails for finding in findings):
        findings = [broken_environment.failed_verification(environment, verification)]
    return findings


def downgrade_if_installed_works(
    result: RouteResult, environment: InstalledEnvironment, installed_faults: list[Finding]
) -> list[Finding]:
    """A route's findings, of which those that only a fresh install would meet are `info` if what is there works."""
    stack, faults = environment.stack, {finding.rule for finding in installed_faults if finding.fails}
    if stack is None or environment.unmet(result.install, stack):
        return list(result.findings)
    torch_works = not faults & {*_BUILD_RULE_NAMES, broken_environment.NAME}

    def is_settled(finding: Finding) -> bool:
        if finding.rule == index_shadows_pypi.NAME:
            return all(name in environment.environment.packages for name in index_shadows_pypi.shadowed(result.install))
        if finding.rule == numpy_abi.NAME:
            return finding.severity == "warning" and "numpy" in environment.environment.packages
        lines = {requirement.span: name for name, requirement in result.install.requirements.items()}
        is_installed = lines.get(finding.span, "torch") in stack.packages
        return finding.topic == "pins" and finding.rule not in _LINE_RULE_NAMES and is_installed

    matters = (
        "when uv syncs, as `uv run` does"
        if result.install.route.root.command[:2] == ("uv", "sync")
        else "to a fresh install"
    )
    note = f"The installed {stack.torch} satisfies the file, so this matters only {matters}."
    return [
        finding._replace(severity="info", fact=f"{finding.fact} {note}")
        if finding.fails and torch_works and finding.rule not in faults and is_settled(finding)
        else finding
        for finding in result.findings
    ]
