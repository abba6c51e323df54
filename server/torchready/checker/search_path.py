"""What PATH lacks for compiling CUDA code, and what on it is stale or in the way."""

from collections.abc import Iterator

from torchready.model.machine import Machine
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.model.shell import Shell
from torchready.model.toolchain import Cudnn, Toolkit


def path_notes(machine: Machine, toolkit: Toolkit | None, cudnn: Cudnn | None, shell: Shell) -> list[Note]:
    """Return the report's lines on PATH, for a build with this toolkit and cuDNN."""
    if machine.toolchain.path is None:
        return []
    notes = list(_missing_folders(machine, toolkit, cudnn, shell)) if toolkit else []
    for folder in machine.toolchain.stale_path or ():
        text = f"{shell.native(folder)} does not exist"
        notes.append(Note("PATH", "note", text, command=shell.drop_from_path(folder)))
    if toolkit and not notes:
        return [Note("PATH", "ok", "has the folders that a build needs")]
    return notes


def pointers(machine: Machine, shell: Shell) -> Iterator[Note]:
    """Where the choice of toolkit is not obvious, list them all, and what each way of finding one points to."""
    toolchain = machine.toolchain
    toolkits = toolchain.toolkits or ()
    if not toolkits or (len(toolkits) == 1 and toolchain.toolkit):
        return
    yield Note("Installed", "-", ", ".join(_describe(toolkit, shell) for toolkit in toolkits))
    ways = [f"{name} is {machine.env[name]}" for name in ("CUDA_HOME", "CUDA_PATH") if machine.env.get(name)]
    ways.append(f"nvcc is from {shell.native(toolchain.nvcc)}" if toolchain.nvcc else "nvcc is not on PATH")
    yield Note("Chosen by", "-", "; ".join(ways))


def _describe(toolkit: Toolkit, shell: Shell) -> str:
    root = shell.native(toolkit.root)
    return f"{dotted(toolkit.version)} in {root}" if toolkit.version else root


def _missing_folders(machine: Machine, toolkit: Toolkit, cudnn: Cudnn | None, shell: Shell) -> Iterator[Note]:
    def add_to_path(folder: str, text: str) -> Note:
        return Note("PATH", "note", text, command=shell.prepend_to_path([folder]))

    nvcc, programs = machine.toolchain.nvcc, f"{toolkit.root}/bin"
    if not nvcc:
        yield add_to_path(programs, f"lacks the toolkit's {shell.native(programs)}")
    elif nvcc != toolkit.root:
        yield add_to_path(programs, f"{shell.native(nvcc)}'s nvcc comes first, and hides {shell.native(programs)}")
    # Linux finds libraries by other means than PATH.
    if machine.os != "windows":
        return
    present = {folder.casefold() for folder in (programs, *(machine.toolchain.path or ()))}
    if cudnn and cudnn.dlls and cudnn.dlls.casefold() not in present:
        yield add_to_path(cudnn.dlls, f"lacks cuDNN's {shell.native(cudnn.dlls)}")
    if toolkit.cupti and toolkit.cupti.casefold() not in present:
        yield add_to_path(toolkit.cupti, f"lacks CUPTI's {shell.native(toolkit.cupti)}, needed only to profile")
