"""An import ahead of torch loads a C++ runtime that is too old for torch.

## What happens

`import torch` stops on Windows with "[WinError 1114] A dynamic link library (DLL) initialization routine failed",
naming `c10.dll`.

## Why

A process keeps the first `msvcp140.dll` that it loads. From 2.9, torch needs version 14.40 or later. PyQt5, and PyQt6
before 6.11, bring version 14.26 and load it when they are imported.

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
from torchready.scripts.events import Analysis, Import, Reach
from torchready.scripts.interpreter.values import Class, Function
from torchready.scripts.rules.messages import script_finding, torch_name

NAME = "import-order-dll"


def check(analysis: Analysis, target: ScriptContext) -> Iterator[Finding]:
    if (clash := clashing_imports(analysis, target)) is None:
        return
    early, late = clash
    facts, source = target.facts, analysis.source
    through = "loads torch, which " if late.own else ""
    fact = (
        f"{early.module} loads its own msvcp140.dll {facts.old_runtimes[early.module].msvcp140}, and "
        f"{torch_name(target)} needs {facts.runtime_needed} or later. Importing {late.module} afterwards "
        f"({source.place(late.node)}) {through}will fail with WinError 1114."
    )
    severity: Severity = "warning" if _is_run_directly(analysis) else "info"
    yield script_finding(NAME, severity, fact, f"Import torch before {early.module}.", source.headline(early.node))


def clashing_imports(analysis: Analysis, target: ScriptContext) -> tuple[Import, Import] | None:
    """The import that loads the old runtime, and the later one that loads torch."""
    facts = target.facts
    if target.os != "windows" or target.torch is None or target.torch < facts.new_runtime_from:
        return None
    for position, early in enumerate(analysis.imports):
        if runtime := facts.old_runtimes.get(early.module):
            if early.reach > Reach.POSSIBLE or early.statement is None or _is_mended(runtime, target):
                continue
            later = (
                late for late in analysis.imports[position:] if _loads_torch(late.module, late.own, analysis, target)
            )
            return next(((early, late) for late in later if late.reach != Reach.DOUBTFUL), None)
        if early.module not in sys.stdlib_module_names and early.module not in facts.never_imports_torch:
            return None
    return None


def _loads_torch(package: str, own: Document | None, analysis: Analysis, target: ScriptContext, depth: int = 2) -> bool:
    if own is None or analysis.modules is None:
        return package in target.facts.imports_torch
    inner = analysis.modules.imported_by(own.text) if depth else ()
    return any(_loads_torch(name, module, analysis, target, depth - 1) for name, module in inner)


def _is_run_directly(analysis: Analysis) -> bool:
    """A file that defines nothing is of no use to an importer, unless it gathers a package's names."""
    source = analysis.source
    if analysis.is_program or source.is_notebook:
        return True
    defines = any(isinstance(value, (Class, Function)) for value in analysis.defined.values())
    return not defines and not source.documents[0].path.endswith("__init__.py")


def _is_mended(runtime: OldRuntime, target: ScriptContext) -> bool:
    """Where some release has a new runtime, an unknown version counts as that one."""
    if runtime.fixed_in is None:
        return False
    versions = (parse_numbers((target.packages or {}).get(package) or "") for package in runtime.packages)
    return next(filter(None, versions), runtime.fixed_in) >= runtime.fixed_in
