"""Each thing that a build needs, with what was found."""

from collections.abc import Iterator

from torchready.actions.build.choice import BuildTools
from torchready.check.search_path import path_notes, pointers
from torchready.matrix.toolchain import can_target, limits_of, oldest_gpu_for_cudnn
from torchready.model.note import Note
from torchready.model.numbers import dotted, numbers
from torchready.model.shell import Shell
from torchready.model.variant import cuda_variant
from torchready.resolve.fit import driver_gap
from torchready.rules.compiler_unsupported import accepted, install_compiler
from torchready.rules.messages import listed, sm


def prerequisites(choice: BuildTools, shell: Shell) -> Iterator[Note]:
    yield _python(choice)
    if choice.cuda:
        yield from _gpu(choice)
        yield _toolkit(choice, shell)
        yield from pointers(choice.machine, shell)
    yield _compiler(choice)
    if choice.cuda:
        yield _cudnn(choice, shell)
        yield from path_notes(choice.machine, choice.toolkit, choice.cudnn, shell)
    yield from (_tools(choice), _disk(choice))
    yield from _mkl(choice, shell)
    if choice.machine.os == "windows":
        yield from _windows(choice)


def _python(choice: BuildTools) -> Note:
    python, oldest = choice.target.python, dotted(choice.recipe.python)
    if python is None:
        return Note("Python", "unknown", f"none was found; {oldest} or later is needed")
    if python.bits != 64 or python.version < choice.recipe.python:
        text = f"{python.bits}-bit {python} cannot build torch {choice.release}"
        return Note("Python", "problem", text, f"Use 64-bit Python {oldest} or later.")
    builds = choice.matrix.builds("torch", choice.target.platform).of(choice.release)
    newest = max((one.version for build in builds for one in build.supported_pythons()), default=None)
    if newest and python.version[:2] > newest:
        text = f"{python} is newer than torch {choice.release}, whose source may not compile for it"
        return Note("Python", "note", text, f"If it does not, use Python {dotted(newest)}.")
    return Note("Python", "ok", dotted(python.version))


def _gpu(choice: BuildTools) -> Iterator[Note]:
    assert choice.cuda is not None
    if not choice.capabilities:
        advice = "Set TORCH_CUDA_ARCH_LIST to those that will run it, or the build covers many and takes far longer."
        yield Note("GPU", "unknown", "no compute capability is known", advice)
    if gap := driver_gap(cuda_variant(choice.cuda), choice.target, choice.matrix):
        text = f"{choice.target.driver.version or 'it'} is too old to run CUDA {dotted(choice.cuda)}"
        yield Note("Driver", "problem", text, f"Update the driver to {gap.needed} or newer.")


def _toolkit(choice: BuildTools, shell: Shell) -> Note:
    assert choice.cuda is not None
    cuda, toolkit, machine = dotted(choice.cuda), choice.toolkit, choice.machine
    if toolkit:
        untried = "" if choice.cuda <= choice.supported[-1] else f", which is newer than torch {choice.release} knows"
        return Note("Toolkit", "ok", f"{cuda}{f' in {shell.native(toolkit.root)}' if toolkit.root else ''}{untried}")
    published = f"torch {choice.release} is made for CUDA {listed(map(dotted, choice.supported), 'or')}"
    if beyond := [one for one in choice.capabilities if can_target(choice.matrix, choice.cuda, one) is False]:
        text = f"{published}, and no such toolkit serves {listed(map(sm, beyond))} on this driver"
        return Note("Toolkit", "problem", text, "Loosen the pin on torch, so that another release can be chosen.")
    present = [dotted(one.version) for one in machine.toolchain.toolkits or () if one.version]
    if machine.toolkit is None and not present:
        return Note("Toolkit", "unknown", f"{published}; {cuda} suits this machine")
    stated = present or [one for one in [machine.toolkit] if one and one != "none"]
    text = f"{listed(stated)} will not do for this release, GPU and driver: {published}" if stated else "none was found"
    return Note("Toolkit", "problem", text, f"Install the CUDA {cuda} toolkit, and run this again.")


def _compiler(choice: BuildTools) -> Note:
    compilers, system = choice.machine.toolchain.compilers, choice.machine.os
    limits = limits_of(choice.matrix, choice.cuda) if choice.cuda else None
    needs = (
        [f"torch needs GCC {dotted(choice.recipe.gcc)} or later"]
        if system == "linux" and any(choice.recipe.gcc)
        else []
    )
    needs += [f"CUDA {dotted(choice.cuda or ())} takes {accepted(limits, system)}"] if limits else []
    needed = listed(needs) or f"it must support {choice.recipe.standard.upper()}"
    if compilers is None or (choice.compiler and choice.compiler.version is None):
        return Note("Compiler", "unknown", needed)
    if choice.compiler:
        instead = "" if choice.compiler == compilers[0] else f", in place of {compilers[0]}: {needed}"
        return Note("Compiler", "ok", f"{choice.compiler}{instead}")
    text = f"{listed(map(str, compilers))} will not do: {needed}" if compilers else "none was found"
    advice = "Run `xcode-select --install`." if system == "macos" else install_compiler(limits, system)
    return Note("Compiler", "problem", text, advice)


def _cudnn(choice: BuildTools, shell: Shell) -> Note:
    found, oldest = choice.machine.toolchain.cudnn, dotted(choice.recipe.cudnn)
    if choice.cudnn:
        version = dotted(choice.cudnn.version) if choice.cudnn.version else "of unknown version"
        return Note("cuDNN", "ok", f"{version} in {shell.native(choice.cudnn.include.rpartition('/include')[0])}")
    caps = [
        row["cudnn_from"]
        for row in choice.matrix.data("toolchain")["cudnn_drops"]
        if any(one < oldest_gpu_for_cudnn(choice.matrix, numbers(row["cudnn_from"])) for one in choice.capabilities)
    ]
    wanted = f"cuDNN {oldest} or later{f', but before {caps[0]},' if caps else ''} for CUDA {(choice.cuda or (0,))[0]}"
    if found is None:
        return Note("cuDNN", "unknown", f"{wanted} is needed")
    versions = listed(dotted(one.version or ()) for one in found)
    text = (
        f"{versions} will not do for this release and GPU" if found else "none was found, so convolutions would be slow"
    )
    return Note("cuDNN", "problem", text, f"Install {wanted}, with its headers.")


def _tools(choice: BuildTools) -> Note:
    tools = choice.machine.toolchain.tools
    if tools is None:
        return Note("Tools", "unknown", "git is needed; the steps install cmake and ninja")
    if "git" not in tools:
        return Note("Tools", "problem", "git is not on PATH", "Install git.")
    return Note("Tools", "ok", f"{listed(tools)}; the steps install the cmake and ninja that this release takes")


def _disk(choice: BuildTools) -> Note:
    free, needed = choice.machine.toolchain.free_disk_gb, choice.matrix.data("toolchain")["build"]["disk_gb"]
    if free is None:
        return Note("Disk", "unknown", f"about {needed} GB is needed")
    if free < needed:
        text = f"{free} GB is free in the home folder, and a build takes about {needed}"
        return Note("Disk", "problem", text, f"Free {needed - free} GB, or build on another disk.")
    return Note("Disk", "ok", f"{free} GB is free in the home folder")


def _mkl(choice: BuildTools, shell: Shell) -> Iterator[Note]:
    toolchain, on_amd = choice.machine.toolchain, choice.matrix.data("toolchain")["mkl_on_amd"]
    if toolchain.mkl is None:
        if choice.target.arch == "x86_64" and choice.machine.os != "macos":
            yield Note("MKL", "-", "the steps install it")
    elif toolchain.cpu_vendor == "amd" and toolchain.mkl < numbers(on_amd["removed_in"]):
        text = f"{dotted(toolchain.mkl)} takes a slow path on this AMD processor"
        advice = "Set this wherever the built torch runs."
        yield Note("MKL", "note", text, advice, shell.set(on_amd["variable"], on_amd["value"]))
    else:
        yield Note("MKL", "ok", dotted(toolchain.mkl))


def _windows(choice: BuildTools) -> Iterator[Note]:
    toolchain = choice.machine.toolchain
    if toolchain.vc_runtime == "none":
        advice = "Install the latest Microsoft Visual C++ Redistributable (x64)."
        yield Note("C++ runtime", "problem", "none was found, so the built torch could not be imported", advice)
    elif toolchain.vc_runtime:
        yield Note("C++ runtime", "ok", f"Visual C++ {toolchain.vc_runtime}")
    if toolchain.long_paths is False:
        key = r"HKLM\SYSTEM\CurrentControlSet\Control\FileSystem"
        command = f"reg add {key} /v LongPathsEnabled /t REG_DWORD /d 1 /f"
        text = "are off, and the build's deepest files may pass 260 characters"
        yield Note("Long paths", "note", text, "Turn them on as an administrator.", command)
    elif toolchain.long_paths:
        yield Note("Long paths", "ok", "are on")
