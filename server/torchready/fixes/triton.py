"""The one script finding whose fix lies in the project's requirements."""

from torchready.check.project import Report
from torchready.fixes.commands import is_locked
from torchready.fixes.draft import Draft
from torchready.fixes.syntax import NotEditable, after, requirement_edits
from torchready.model.finding import Finding, Fix
from torchready.model.paths import name_of
from torchready.model.script_target import ScriptTarget
from torchready.project.project import Project
from torchready.resolve.context import Context
from torchready.scripts.fixes import triton_requirement
from torchready.scripts.rules import compile_needs_triton

_PACKAGE = "triton-windows"


def triton_fixes(
    finding: Finding, project: Project, report: Report, context: Context, target: ScriptTarget
) -> list[Fix]:
    line = triton_requirement(target) if finding.rule == compile_needs_triton.NAME else None
    if line is None:
        return []
    requirement = line.partition(";")[0].strip()
    install = Fix(f"Install {requirement}", (), command=f'pip install "{requirement}"')
    scene = next((one.scene for one in report.own_routes if one.scene.route.role == "spec"), None)
    torch = scene.wants["torch"].pin if scene else None
    if scene is None or torch is None or scene.route.installer in ("conda", "pixi"):
        return [install]
    start = Draft(project, scene.route.key, context, {})
    listed = next((pin for pin in scene.prediction.pins if pin.name == _PACKAGE), None)
    try:
        if listed:
            draft = start.edited(requirement_edits(start, listed, requirement.removeprefix(_PACKAGE), None))
        else:
            draft = start.edited([after(start, torch.line, torch.syntax, [line])])
    except NotEditable:
        return [install]
    edits = draft.edits()
    if not edits or is_locked(start, edits[0].span.path) or draft.faults - start.faults:
        return [install]
    title = f"{'Write' if listed else 'Add'} {requirement} in {name_of(edits[0].span.path)}"
    return [Fix(title, edits, changes_version=listed is not None)]
