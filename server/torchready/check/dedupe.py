"""From the findings of every route, of the environment and of every machine to the ones that are shown."""

from collections.abc import Iterable, Sequence

from torchready.model.finding import Finding
from torchready.project.files import try_read
from torchready.project.project import Project
from torchready.project.settings import is_silenced


def unsilenced(findings: Iterable[Finding], project: Project) -> list[Finding]:
    return [finding for finding in findings if not _is_silenced(finding, project)]


def _is_silenced(finding: Finding, project: Project) -> bool:
    document = try_read(project.files, finding.span.path) if finding.span else None
    in_comment = document and finding.span and is_silenced(finding.rule, document.text, finding.span.start)
    return finding.rule in project.settings.ignore or bool(in_comment)


def once_each(in_files: list[Finding], installed: list[Finding]) -> list[Finding]:
    """Routes share files, and a fault of the pins is usually installed too. The one that can be edited is kept."""
    kept: dict[object, Finding] = {}
    for finding in in_files:
        key = finding.rule if finding.topic == "machine" else (finding.rule, finding.span)
        if key not in kept or (finding.fails and not kept[key].fails):
            kept[key] = finding
    others = []
    for finding in installed:
        same = [key for key, other in kept.items() if other.rule == finding.rule and other.fails == finding.fails]
        twin = next((key for key in same if kept[key].span == finding.span), next(iter(same), None))
        if twin is None or (finding.rule in ("companion-mismatch", "known-issue") and kept[twin].span != finding.span):
            others.append(finding)
        elif finding.fails and "`torchready install`" in finding.advice:
            advice = f"{kept[twin].advice} The environment has this fault too: then run `torchready install`."
            kept[twin] = kept[twin]._replace(advice=advice)
    return [*kept.values(), *others]


def across_targets(own: Sequence[Finding], others: Iterable[Finding]) -> list[Finding]:
    """Of other machines only the faults are of interest, and one that reads the same everywhere is said once."""
    merged = {(finding.rule, finding.span, finding.fact): finding for finding in own}
    for finding in others:
        key = finding.rule, finding.span, finding.fact
        if finding.fails and (key not in merged or not merged[key].fails):
            merged[key] = finding
    return list(merged.values())
