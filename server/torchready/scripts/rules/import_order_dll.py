"""An import ahead of torch loads a C++ runtime that is too old for torch.

## What happens

`import torch` stops on Windows with "[WinError 1114] A dynamic link library (DLL) initialization routine failed",
naming `c10.dll`.

## Why

A process keeps the first `msvcp140.dll` that it loads. From 2.9, torch needs version 14.40 or later. PyQt5, and PyQt6
before 6.11, include version 14.26 and load it when they are imported.

Nothing is reported when an earlier import may already have loaded torch. In a file that defines things and shows no
sign of being run directly, the finding is `info`, since another file may import it after torch.

## Example

```python
from PyQt5 import QtWidgets
import torch

application = QtWidgets.QApplication([])
```

## What to do

Import torch first, in the file that starts the program. The fix does that.
"""

import sys
from collections.abc import Iterator

from torchready.matrix.scripts import OldRuntime
from torchready.model.finding import Finding, Severity
from torchready.model.numbers import parse_numbers
from torchready.model.text import Document
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import (
    ImportEvent,
    Reachability,
    ScriptAnalysis,
)
from torchready.scripts.interpreter.values import ClassValue, FunctionValue
from torchready.scripts.rules.messages import (
    script_finding,
    torch_name,
)

NAME = "import-order-dll"

# How far to follow the project's own modules in search of an import of torch.
_MAX_DEPTH = 2


def check(analysis: ScriptAnalysis, context: ScriptContext) -> Iterator[Finding]:
    clash = clashing_imports(analysis, context)
    if clash is None:
        return
    early, late = clash
    facts, source = context.facts, analysis.source
    through = "loads torch, which " if late.project_module else ""
    fact = (
        f"{early.package} loads its own msvcp140.dll {facts.old_runtimes[early.package].msvcp140}, and "
        f"{torch_name(context)} needs {facts.runtime_needed} or later. Importing {late.package} afterwards "
        f"({source.place(late.node)}) {through}will fail with WinError 1114."
    )
    severity: Severity = "warning" if _is_run_directly(analysis) else "info"
    yield script_finding(NAME, severity, fact, f"Import torch before {early.package}.", source.headline(early.node))


def clashing_imports(analysis: ScriptAnalysis, context: ScriptContext) -> tuple[ImportEvent, ImportEvent] | None:
    """Return the import that loads the old runtime, and the later one that loads torch."""
    if context.os != "windows" or context.torch is None or context.torch < context.facts.new_runtime_from:
        return None
    position = _old_runtime_position(analysis.imports, context)
    if position is None:
        return None
    for late in analysis.imports[position:]:
        loads_torch = _loads_torch(late.package, late.project_module, analysis, context)
        if loads_torch and late.reachability != Reachability.DOUBTFUL:
            return analysis.imports[position], late
    return None


def _old_runtime_position(imports: list[ImportEvent], context: ScriptContext) -> int | None:
    """Return the index of the import that loads an old runtime, unless an earlier one may have loaded torch."""
    facts = context.facts
    for position, event in enumerate(imports):
        if runtime := facts.old_runtimes.get(event.package):
            is_likely = event.reachability <= Reachability.POSSIBLE and event.statement is not None
            if is_likely and not _is_fixed(runtime, context):
                return position
        elif event.package not in sys.stdlib_module_names and event.package not in facts.never_imports_torch:
            return None
    return None


def _loads_torch(
    package: str, module: Document | None, analysis: ScriptAnalysis, context: ScriptContext, depth: int = _MAX_DEPTH
) -> bool:
    """Tell whether importing a package loads torch. `module` is its text, if it is the project's own."""
    if module is None or analysis.modules is None:
        return package in context.facts.imports_torch
    if not depth:
        return False
    imported = analysis.modules.imported_by(module.text)
    return any(_loads_torch(name, inner, analysis, context, depth - 1) for name, inner in imported)


def _is_run_directly(analysis: ScriptAnalysis) -> bool:
    source = analysis.source
    if analysis.is_program or source.is_notebook:
        return True
    # A file that defines nothing is of no use to an importer, unless it gathers a package's names.
    has_definitions = any(isinstance(value, (ClassValue, FunctionValue)) for value in analysis.defined.values())
    return not has_definitions and not source.documents[0].path.endswith("__init__.py")


def _is_fixed(runtime: OldRuntime, context: ScriptContext) -> bool:
    """Tell whether the project's release brings a new runtime. Where some release does, an unknown one counts as it."""
    if runtime.fixed_in is None:
        return False
    packages = context.packages or {}
    for package in runtime.packages:
        if version := parse_numbers(packages.get(package) or ""):
            return version >= runtime.fixed_in
    return True
