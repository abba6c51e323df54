"""The lines that only `doctor` adds to a readiness report: PATH, Windows' runtime and Jupyter's kernels."""

from collections.abc import Iterator

from torchready.checker.search_path import path_notes, pointers
from torchready.model.environment import Environment
from torchready.model.note import Note
from torchready.model.numbers import numbers
from torchready.model.paths import name_of, relative
from torchready.report.toolchain import need_of
from torchready.resolve.context import CheckContext
from torchready.session.session import Session
from torchready.session.survey import Survey

_RUNTIME_LABEL = "C++ runtime"


def surrounding_notes(session: Session, survey: Survey) -> Iterator[Note]:
    machine, toolchain, environment = survey.machine, survey.machine.toolchain, session.context.environment
    if need_of(session):
        cudnn = toolchain.cudnn[0] if toolchain.cudnn else None
        yield from pointers(machine, survey.shell)
        yield from path_notes(machine, toolchain.toolkit, cudnn, survey.shell)
    # conda puts a runtime of its own in each environment.
    if toolchain.vc_runtime and not (environment and environment.kind == "conda"):
        yield _runtime_note(toolchain.vc_runtime, session.context)
    if environment:
        yield from _kernel_notes(environment, session.folder, survey)


def _runtime_note(version: str, context: CheckContext) -> Note:
    advice = "Install the latest Microsoft Visual C++ Redistributable (x64)."
    if version == "none":
        return Note(_RUNTIME_LABEL, "note", "Windows has no Visual C++ runtime, which `import torch` needs", advice)
    needed = context.matrix.data("scripts")["runtime_needed"]
    torch_needs_it = context.installed and context.installed.torch.version.release >= numbers(needed["torch"])
    if torch_needs_it and numbers(version) < numbers(needed["msvcp140"]):
        # The finding on it has the advice.
        return Note(_RUNTIME_LABEL, "note", f"Visual C++ {version} is older than {needed['msvcp140']}")
    return Note(_RUNTIME_LABEL, "ok", f"Visual C++ {version}")


def _kernel_notes(environment: Environment, folder: str, survey: Survey) -> Iterator[Note]:
    """Yield a note for each notebook whose Jupyter kernel starts another Python than the environment's."""
    shell = survey.shell
    python = shell.program(environment.interpreter or "python")
    command = f"{python} -m ipykernel install --user --name {shell.quoted(name_of(folder) or 'project')}"
    first_step = "" if "ipykernel" in environment.packages else "install ipykernel there, then "
    advice = f"To use the environment, {first_step}add it as a notebook kernel and select that kernel."
    for kernel in survey.kernels:
        text = (
            f"{relative(kernel.notebook, folder)} uses the kernel {kernel.name}, which starts"
            f" {shell.native(kernel.python)}, so it does not get this environment's torch"
        )
        yield Note("Jupyter", "note", text, advice=advice, command=command)
