"""Joins the reports on a workspace's environments, each of which was checked by itself."""

from collections.abc import Hashable, Iterable

from torchready.model.finding import Finding
from torchready.rules.registry import Stage, rule_of


def is_said_once(finding: Finding) -> bool:
    """Tell whether a finding is about the machine or the matrix, and so the same for every environment."""
    return finding.topic == "machine" or rule_of(finding).stage is Stage.PROJECT


def merge_environments(findings: Iterable[Finding]) -> list[Finding]:
    """Keep one finding for a fault of the machine or of a shared file. Each environment keeps its own faults."""
    kept: dict[Hashable, Finding] = {}
    for finding in findings:
        cause = _cause(finding)
        if cause not in kept or (finding.fails and not kept[cause].fails):
            kept[cause] = finding
    # An image's finding gives way to the same fault in the file that the image installs.
    faults = {(finding.rule, finding.span) for finding in kept.values() if finding.fails and finding.route}
    return [finding for finding in kept.values() if not finding.origin or (finding.rule, finding.origin) not in faults]


def _cause(finding: Finding) -> Hashable:
    if is_said_once(finding):
        return finding.rule, finding.target
    return finding.rule, finding.span, finding.message
