"""The fix for `compile-needs-triton`, which lies in the project's requirements and not in the script."""

from torchready.checker.report import Report
from torchready.fixes.draft import Draft
from torchready.fixes.editable import is_editable
from torchready.fixes.syntax import NotEditable, insert_after, requirement_edits
from torchready.model.finding import Finding, Fix
from torchready.model.paths import name_of
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.rules.context import PredictedInstall
from torchready.scripts.context import script_context
from torchready.scripts.rules import compile_needs_triton
from torchready.scripts.rules.compile_needs_triton import PACKAGE, matching_triton


def triton_fixes(finding: Finding, project: Project, report: Report, context: CheckContext) -> list[Fix]:
    """Write the triton-windows that fits into the manifest that names torch, or else offer to install it."""
    if finding.rule != compile_needs_triton.NAME:
        return []
    requirement = matching_triton(script_context(report, context))
    if requirement is None:
        return []
    manifests = [result.install for result in report.own_routes if result.install.route.role == "manifest"]
    if manifests and (fix := _manifest_fix(requirement, manifests[0], project, context)):
        return [fix]
    return [Fix(f"Install {requirement}", (), command=f'pip install "{requirement}"')]


def _manifest_fix(requirement: str, install: PredictedInstall, project: Project, context: CheckContext) -> Fix | None:
    torch = install.requirements["torch"].line
    if torch is None or install.route.profile.uses_conda:
        return None
    original = Draft(project, install.route.key, context)
    listed = [line for line in install.prediction.lines if line.name == PACKAGE]
    try:
        if listed:
            changes = requirement_edits(original, listed[0], requirement.removeprefix(PACKAGE))
        else:
            new_line = f'{requirement}; sys_platform == "win32"'
            changes = [insert_after(original, torch.entry_span, torch.syntax, [new_line])]
        draft = original.edited(changes)
    except NotEditable:
        return None
    edits = draft.edits()
    if not edits or not is_editable(original, edits[0].span.path) or draft.faults - original.faults:
        return None
    verb = "Write" if listed else "Add"
    return Fix(f"{verb} {requirement} in {name_of(edits[0].span.path)}", edits, changes_version=bool(listed))
