"""The cause of a pasted error, from the table of errors, the known issues and what a check finds here."""

from collections.abc import Mapping

from torchready.actions.explain.cures import cure_for
from torchready.actions.explain.diagnosis import ErrorDiagnosis
from torchready.actions.explain.issues import known_issue_elsewhere, known_issue_here
from torchready.actions.explain.scene import Scene, scene_of
from torchready.matrix.errors import Sighting, explanation_of, parse_errors, recognise
from torchready.model.error_text import readings
from torchready.model.finding import Finding
from torchready.rules.registry import Stage, rule_of
from torchready.session.session import Session

__all__ = ["ErrorDiagnosis", "diagnose_error"]


def diagnose_error(text: str, session: Session) -> ErrorDiagnosis | None:
    texts = readings(text)
    sighting = recognise(parse_errors(session.context.matrix.data("errors")), texts)
    scene = scene_of(sighting, session)
    diagnosis = known_issue_here(texts, sighting, scene)
    if diagnosis is None and (sighting is None or sighting.error.is_general or sighting.later_exception):
        diagnosis = known_issue_elsewhere(texts, sighting, scene)
    if diagnosis is None and sighting:
        diagnosis = _from_table(sighting, scene, texts[0].flat)
    return diagnosis


def _from_table(sighting: Sighting, scene: Scene, text: str) -> ErrorDiagnosis:
    facts = scene.facts(sighting)
    error = explanation_of(sighting.error, facts)
    finding = _same_fault(sighting, scene, facts, text)
    cure = cure_for(error.cure, facts, scene) if error.cure and finding is None else None
    return ErrorDiagnosis(
        name=error.name,
        cause=error.cause,
        next_step=finding.advice if finding else cure or error.next_step,
        source=error.source if error.source.startswith("https://") else "",
        confirmation=finding,
        other_system=scene.target.os if scene.is_elsewhere else None,
        later_exception=sighting.later_exception,
    )


def _same_fault(sighting: Sighting, scene: Scene, facts: Mapping[str, str], text: str) -> Finding | None:
    for rule in sighting.error.rules:
        for finding in scene.findings:
            if finding.rule == rule and finding.fails and _may_cause(finding, scene, facts, text):
                return finding
    return None


def _may_cause(finding: Finding, scene: Scene, facts: Mapping[str, str], text: str) -> bool:
    """Tell whether a finding can be behind an error. One about a package has to be about the package at fault."""
    package, suspect = finding.data.package, facts.get("package")
    if package is None:
        return True
    if scene.environment and package in scene.environment.contents.torch_and_needs:
        if rule_of(finding).stage in (Stage.ENVIRONMENT, Stage.ADD_ONS):
            return finding.severity == "error"
        return True
    if suspect and scene.are_related(package, suspect):
        return True
    # Other packages in a traceback are only on the way to the one at fault. A conflict of releases has two sides.
    may_be_any = (suspect is None or "release" in facts) and rule_of(finding).stage is not Stage.BUILDS
    return may_be_any and (package.replace("-", "_") in text.lower().replace("-", "_") or _lacks(package, scene, facts))


def _lacks(package: str, scene: Scene, facts: Mapping[str, str]) -> bool:
    """Tell whether an installed package's files show that it lacks the very library that the error names."""
    add_on = scene.environment.contents.add_on(package) if scene.environment else None
    return bool(add_on and add_on.failure and facts.get("library") in add_on.failure.missing_libraries)
