"""Leaves one finding for each cause, where routes, the environment or several machines report the same."""

from collections.abc import Iterable, Sequence

from torchready.model.finding import Finding
from torchready.model.text import Span
from torchready.rules.registry import Stage, rule_of

_Cause = tuple[str, Span | None, str | None]
"""A rule, a line and a package. One line may bring several packages, each with a fault of its own."""


def dedupe_routes(in_files: Iterable[Finding], in_images: Iterable[Finding]) -> list[Finding]:
    """Keep one finding for a line that several routes share, and one for a fault of the machine.

    The first that fails is kept. An image's finding is dropped if the file that it installs has the same fault here.
    """
    kept: dict[_Cause, Finding] = {}
    _keep_first_failure(kept, in_files)
    not_in_files = []
    for finding in in_images:
        in_file = kept.get((finding.rule, finding.origin or finding.span, finding.data.package))
        if in_file is None or not in_file.fails:
            not_in_files.append(finding)
    _keep_first_failure(kept, not_in_files)
    return list(kept.values())


def _keep_first_failure(kept: dict[_Cause, Finding], findings: Iterable[Finding]) -> None:
    for finding in findings:
        cause = finding.rule, None if finding.topic == "machine" else finding.span, finding.data.package
        first = kept.setdefault(cause, finding)
        if first is not finding and finding.fails and not first.fails:
            kept[cause] = finding


def merge_by_package(findings: Sequence[Finding]) -> list[Finding]:
    """Keep one finding for a companion that both its version and its files condemn, under the version's rule.

    A version that is sure to fail is the cause of the rest. One that only may fail gives way to what the files show.
    """
    merged = list(findings)
    for by_version in findings:
        if not by_version.fails or rule_of(by_version).stage is not Stage.COMPANIONS:
            continue
        package = by_version.data.package
        by_files = [other for other in findings if other.data.package == package and other is not by_version]
        by_binary = [other for other in by_files if other.fails and rule_of(other).stage is Stage.ADD_ONS]
        if by_version.severity != "error" and by_binary:
            merged[merged.index(by_version)] = by_binary[0]._replace(rule=by_version.rule)
        # The companion's right build takes the place of all its files.
        merged = [finding for finding in merged if finding not in by_files]
    return merged


def merge_installed(in_files: Sequence[Finding], installed: Sequence[Finding]) -> list[Finding]:
    """Add the environment's findings. Where the files have the same fault, theirs is kept, as it can be edited."""
    merged, only_installed = list(in_files), []
    for finding in installed:
        index = _index_of_same_fault(finding, merged)
        if index is None:
            only_installed.append(finding)
        elif finding.fails and finding.remedy == "install":
            advice = (
                f"{merged[index].advice} Then run `torchready install`, because the installed packages have this"
                " problem too."
            )
            merged[index] = merged[index].with_advice(advice, "install")
        elif finding.fails and rule_of(finding).install_cures and finding.advice != merged[index].advice:
            # `install` cannot cure it here, as where conda owns torch, so the environment has advice of its own.
            advice = f"{merged[index].advice} The installed packages have this problem too. {finding.advice}"
            merged[index] = merged[index].with_advice(advice)
    return merged + only_installed


def _index_of_same_fault(installed: Finding, in_files: Sequence[Finding]) -> int | None:
    """Find the files' finding of the same rule for the same package or line, or else on any if the rule allows."""
    on_another_line = None
    for index, finding in enumerate(in_files):
        if finding.rule != installed.rule or finding.fails != installed.fails:
            continue
        if finding.data.package and installed.data.package:
            # Of two packages with the same files, one finding names the one to keep and the other the one to go.
            removed = installed.data.repair.remove if installed.data.repair else ()
            if finding.data.package in (installed.data.package, *removed):
                return index
            continue
        if finding.span == installed.span:
            return index
        if on_another_line is None:
            on_another_line = index
    return None if rule_of(installed).per_package else on_another_line


def merge_targets(own: Iterable[Finding], others: Iterable[Finding]) -> list[Finding]:
    """Add the faults on other machines. One that reads the same on several machines is said once."""
    merged = {(finding.rule, finding.span, finding.fact): finding for finding in own}
    for finding in others:
        key = finding.rule, finding.span, finding.fact
        if finding.fails and (key not in merged or not merged[key].fails):
            merged[key] = finding
    return list(merged.values())
