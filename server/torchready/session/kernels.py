"""The environments of the kernels that open notebooks run on."""

import logging
import re
from collections.abc import Mapping, Sequence

from torchready.model.errors import UserError
from torchready.model.paths import ancestors, parent
from torchready.model.text import Document, Span
from torchready.project.settings import is_silenced
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.machines import MachineSource
from torchready.system.fs import resolved

logger = logging.getLogger(__name__)

_IMPORT = r"(?m)^[ \t]*(?:from|import(?: [\w. ]+,)*) +(torch)\b"

Kernels = Mapping[str, str | None]
"""For each open notebook, its kernel's environment or interpreter. None leaves that to the notebook's kernelspec."""


def load_kernel_contexts(
    source: MachineSource, top: CheckContext, below: Mapping[str, CheckContext], kernels: Kernels
) -> dict[str, CheckContext]:
    """Return, by notebook, the context of each kernel that is not in the environment of the notebook's folder."""
    contexts = {}
    for notebook, named in kernels.items():
        of_folder = next((below[folder] for folder in ancestors(notebook) if folder in below), top)
        python = named or _python_of_kernelspec(notebook, of_folder, source)
        if python is None:
            continue
        try:
            context = load_context(source, top, parent(notebook), python)
        except UserError as error:
            # A remote kernel's path means nothing here.
            logger.debug("the kernel of %s is passed over: %s", notebook, error)
            continue
        if _identity(context) != _identity(of_folder):
            contexts[notebook] = context
    return contexts


def place_of_import(cells: Sequence[Document], rule: str) -> Span | None:
    """Return where a notebook first imports torch, unless that line silences the rule."""
    for cell in cells:
        if match := re.search(_IMPORT, cell.text):
            return None if is_silenced(rule, cell.text, match.start(1)) else Span(cell.path, *match.span(1))
    return None


def _python_of_kernelspec(notebook: str, context: CheckContext, source: MachineSource) -> str | None:
    from torchready.system.python.jupyter import kernel_name, kernel_python

    name = kernel_name(notebook)
    root = context.environment.root if context.environment else parent(notebook)
    return kernel_python(name, root, context.machine.os, source.environ) if name else None


def _identity(context: CheckContext) -> tuple[str, ...]:
    """Return what tells environments apart. Two system Pythons may share a root, but not their packages."""
    environment = context.environment
    return tuple(map(resolved, (environment.root, *environment.site_packages))) if environment else ()
