"""The one script finding whose fix lies in the project's requirements."""

from torchready.check.project import Report
from torchready.fixes.commands import is_locked
from torchready.fixes.draft import Draft
from torchready.fixes.syntax import NotEditable, after, requirement_edits
from torchready.model.finding import Finding, Fix
from torchready.model.paths import name_of
from torchready.model.script_target import ScriptTarget
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.scripts.fixes import triton_requirement
from torchready.scripts.rules import compile_needs_triton

_PACKAGE = "triton-windows"


def triton_fixes(
    finding: Finding, project: Project, report: Report, context: CheckContext, target: ScriptTarget
) -> list[Fix]:
    line = triton_requirement(target) if finding.rule == compile_needs_triton.NAME else None
    if line is None:
        return []
    requirement = line.partition(";")[0].strip()
    install = Fix(f"Install {requirement}", (), command=f'pip install "{requirement}"')
    predicted = next((one.install for one in report.own_routes if one.install.route.role == "manifest"), None)
    torch = predicted.requirements["torch"].line if predicted else None
    if predicted is None or torch is None or predicted.route.installer in ("conda", "pixi"):
        return [install]
    start = Draft(project, predicted.route.key, context, {})
    listed = next(
        (requirement_line for requirement_line in predicted.prediction.lines if requirement_line.name == _PACKAGE), None
    )
    try:
        if listed:
            draft = start.edited(requirement_edits(start, listed, requirement.removeprefix(_PACKAGE), None))
        else:
            draft = start.edited([after(start, torch.entry_span, torch.syntax, [line])])
    except NotEditable:
        return [install]
    edits = draft.edits()
    if not edits or is_locked(start, edits[0].span.path) or draft.faults - start.faults:
        return [install]
    title = f"{'Write' if listed else 'Add'} {requirement} in {name_of(edits[0].span.path)}"
    return [Fix(title, edits, changes_version=listed is not None)]
