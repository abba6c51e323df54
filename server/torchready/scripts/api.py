"""The entry point of the script analyser, and the only part of it that other layers import.

Importing this module is cheap. The parser, the interpreter, the rules and the fixes load when a file needs them.

A script is given as its path and its `Documents`. The other files that the analyser asks for, such as the modules
that the script imports, come from a `ModuleFinder`, since the analyser reads nothing itself.
"""

from torchready.checker.report import Report
from torchready.model.compile_site import CompileSite
from torchready.model.finding import Finding, Fix
from torchready.model.text import Document
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.scripts.context import Documents, ModuleFinder, ScriptContext, script_context, with_failing_names
from torchready.scripts.prefilter import imports_torch, is_relevant, may_compile, may_install, may_use_failing_name

__all__ = [
    "Documents",
    "ModuleFinder",
    "ScriptContext",
    "compile_sites",
    "imports_torch",
    "is_relevant",
    "may_compile",
    "may_install",
    "may_use_failing_name",
    "requirement_fixes",
    "script_context",
    "script_findings",
    "source_fixes",
    "syntax_findings",
    "with_failing_names",
]


def compile_sites(document: Document) -> tuple[CompileSite, ...]:
    """Return the places where a script or notebook compiles an extension of torch."""
    from torchready.scripts.compile_sites import find_compile_sites

    return find_compile_sites(document)


def script_findings(
    path: str, documents: Documents, context: ScriptContext, finder: ModuleFinder, *, skip_broken: bool = False
) -> tuple[Finding, ...] | None:
    """Return a script's findings, or None if it does not parse. `skip_broken` passes over the cells that do not."""
    from torchready.scripts.script_file import ScriptFile

    return ScriptFile(path, documents).findings(context, finder, skip_broken=skip_broken)


def names_restored_by(documents: Documents, names: frozenset[str]) -> frozenset[str]:
    """Return those of some removed names that a script puts back."""
    text = "\n".join(document.text for document in documents)
    if not any(name.rpartition(".")[2] in text for name in names):
        return frozenset()
    from torchready.scripts.restored_names import restored_names

    return names & restored_names(text)


def syntax_findings(path: str, documents: Documents) -> tuple[tuple[Finding, ...], str]:
    """Return the finding on a script that does not parse, unless it is silenced, and the text or cell at fault."""
    from torchready.scripts.script_file import ScriptFile

    return ScriptFile(path, documents).syntax_findings()


def source_fixes(
    finding: Finding, path: str, documents: Documents, context: ScriptContext, finder: ModuleFinder
) -> list[Fix]:
    """Return the fixes for a finding that edit its script, best first."""
    from torchready.scripts.script_file import ScriptFile

    return ScriptFile(path, documents).fixes(finding, context, finder)


def requirement_fixes(finding: Finding, project: Project, report: Report, context: CheckContext) -> list[Fix]:
    """Return the fixes for a script's finding that change what the project installs."""
    from torchready.scripts.fixes.triton import triton_fixes

    return triton_fixes(finding, project, report, context)
