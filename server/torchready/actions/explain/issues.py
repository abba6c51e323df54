"""An error's cause among the known issues, and among the names that a release removed."""

from collections.abc import Sequence

from torchready.actions.explain.diagnosis import ErrorDiagnosis
from torchready.actions.explain.scene import Scene
from torchready.matrix.errors import Sighting
from torchready.matrix.known_issues import KnownIssue, issues_in_code, known_issues, source_of
from torchready.matrix.values import satisfies
from torchready.model.error_text import ErrorText
from torchready.rules import known_issue

_UNSEEN = {
    "gpus": "GPU",
    "python": "of that version",
    "toolkit": "that it found",
    "vc_runtime": "an older one",
}
"""What stands in a known issue's text for the values of a set-up that is not this one."""


def known_issue_here(texts: Sequence[ErrorText], sighting: Sighting | None, scene: Scene) -> ErrorDiagnosis | None:
    for install in scene.installs:
        for issue, finding in known_issue.matches(install):
            if _tells(texts, issue) and not _points_elsewhere(sighting, issue, scene):
                return ErrorDiagnosis(issue.name, finding.fact, finding.advice, _address(issue, scene))
    return None


def known_issue_elsewhere(texts: Sequence[ErrorText], sighting: Sighting | None, scene: Scene) -> ErrorDiagnosis | None:
    """Recognise a removed name, or a known issue whose conditions are not seen here."""
    told = [issue for issue in known_issues(scene.matrix) if _tells(texts, issue)]
    issues = [issue for issue in told if not _points_elsewhere(sighting, issue, scene)]
    removed = next((issue for issue in issues_in_code(scene.matrix) if _tells(texts, issue)), None)
    # A removed name is the surer answer, unless the traceback shows the very package that is known to use it.
    is_named = bool(issues and sighting and _packages_in(sighting) & _outside_family(issues[0], scene))
    if removed and not is_named:
        return _removed_name(removed, texts[0].flat, sighting, scene)
    if not issues:
        return None
    issue = issues[0]
    fact = issue.fact({name: f"{name}{versions}" for name, versions in issue.packages.items()} | _UNSEEN)
    cause = f"This is a known issue, although torchready does not see it in this project or on this machine. {fact}"
    return ErrorDiagnosis(issue.name, cause, issue.remedy, _address(issue, scene))


def _removed_name(issue: KnownIssue, text: str, sighting: Sighting | None, scene: Scene) -> ErrorDiagnosis:
    values = dict(_UNSEEN)
    for package, versions in issue.packages.items():
        release = scene.release_of(package)
        values[package] = f"{package} {release}" if release and satisfies(release, versions) else f"{package}{versions}"
    facts = scene.facts(sighting) if sighting and sighting.error.is_general else {}
    values["name"] = _name_in(text, issue.when["uses"], facts.get("parent"), facts.get("attribute"))
    cause, next_step = issue.fact(values), issue.remedy
    if "file" in facts:
        cause += f" The project's own code uses it, in {facts['file']}."
    elif facts.get("package", "torch") not in scene.matrix.family:
        cause += f" It is used by {facts['who']}."
        next_step = f"Upgrade {facts['package']}. If that does not help: {issue.remedy}"
    return ErrorDiagnosis(issue.name, cause, next_step, _address(issue, scene))


def _name_in(text: str, names: Sequence[str], parent: str | None, attribute: str | None) -> str:
    if parent and attribute:
        return f"{parent}.{attribute}"
    return next((name for name in names if name in text), " or ".join(names))


def _address(issue: KnownIssue, scene: Scene) -> str:
    """Return where to read more. A source without an address has only a description."""
    source = source_of(scene.matrix, issue)
    return source if "/" in source.partition(" ")[0] else ""


def _tells(texts: Sequence[ErrorText], issue: KnownIssue) -> bool:
    return any(issue.is_told_by(text.flat) for text in texts)


def _points_elsewhere(sighting: Sighting | None, issue: KnownIssue, scene: Scene) -> bool:
    """Tell whether the traceback shows other code than the issue's package, as for a name that many use."""
    if sighting is None or not sighting.error.is_general or not sighting.callers:
        return False
    packages = _outside_family(issue, scene)
    return bool(packages) and not packages & _packages_in(sighting)


def _outside_family(issue: KnownIssue, scene: Scene) -> set[str]:
    return set(issue.packages).difference(scene.matrix.family)


def _packages_in(sighting: Sighting) -> set[str]:
    return {name for caller in sighting.callers for name in caller.names}
