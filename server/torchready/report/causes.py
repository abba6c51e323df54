"""Findings that share a cause, so that the text report explains it once."""

from collections.abc import Iterable

from torchready.check.report import Report
from torchready.check.stack import BUILD_RULES
from torchready.model.finding import Finding

_ABOUT_THE_BUILD = {rule.NAME for rule in BUILD_RULES}


def by_cause(findings: Iterable[Finding], report: Report) -> list[list[Finding]]:
    """Sixty scripts that each get PyPI's CPU build of torch are one group, whichever package brings it."""
    builds = {result.install.route.key: result.install.stack.torch for result in report.routes if result.install.stack}
    groups: dict[object, list[Finding]] = {}
    for finding in findings:
        cause: object = finding.fact
        if finding.location is None or finding.topic == "script":
            # Each script has a fix of its own.
            cause = finding
        elif finding.rule in _ABOUT_THE_BUILD and finding.target is None and finding.route in builds:
            cause = builds[finding.route]
        key = finding.rule, finding.severity, finding.topic, finding.target, finding.advice, cause
        groups.setdefault(key, []).append(finding)
    return list(groups.values())
