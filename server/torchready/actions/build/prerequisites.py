"""One note for each thing that a build from source needs, saying whether this machine has it."""

from collections.abc import Iterator

from packaging.version import Version

from torchready.actions.build.choice import SourceBuild, VendorSdk, jetpack_cuda
from torchready.backends.base import TorchBuild
from torchready.backends.cuda import CUDA, sm
from torchready.backends.mps import MPS
from torchready.checker.search_path import path_notes, pointers
from torchready.matrix.toolchain import Limits, can_target, first_cudnn_without, limits_of
from torchready.model.note import Note
from torchready.model.numbers import Numbers, dotted, numbers
from torchready.model.shell import Shell
from torchready.model.variant import cuda_variant
from torchready.rules.compiler_unsupported import accepted, install_compiler
from torchready.rules.messages import listed


def prerequisites(build: SourceBuild, shell: Shell) -> Iterator[Note]:
    if build.sdk:
        yield _sdk(build, build.sdk)
    if not build.has_steps:
        return
    yield _python(build)
    if gap := MPS.judge(TorchBuild(Version(build.release), None, None), build.target, build.matrix).os_gap:
        text = f"torch {build.release} needs {gap.needed} to use the GPU, and this is {gap.present}"
        yield Note("macOS", "problem", text, "Update macOS. If you cannot, pin an older torch.")
    if build.cuda:
        yield from _gpu_and_driver(build, build.cuda)
        yield _toolkit(build, build.cuda, shell)
        yield from pointers(build.machine, shell)
    yield _compiler(build)
    if build.cuda:
        yield _cudnn(build, build.cuda, shell)
        yield from path_notes(build.machine, build.toolkit, build.cudnn, shell)
    yield _tools(build)
    yield _disk(build)
    yield from _mkl(build, shell)
    if build.machine.os == "windows":
        yield from _windows(build)


def _sdk(build: SourceBuild, sdk: VendorSdk) -> Note:
    title = sdk.backend.title
    if build.has_steps:
        text = f"the build needs {sdk.sdk}, which torchready does not look for"
        return Note(title, "unknown", text, f"Set that up in this shell first, as {sdk.guide} describes.")
    text = f"PyTorch's own steps do not build for {title} on {build.target.platform_name}"
    return Note(
        title,
        "problem",
        text,
        f"Use a wheel that `torchready matrix show` lists. To build one anyway, see {sdk.otherwise}.",
    )


def _python(build: SourceBuild) -> Note:
    python, oldest = build.target.python, dotted(build.recipe.python)
    if python is None:
        return Note("Python", "unknown", f"none was found; {oldest} or later is needed")
    if python.bits != 64 or python.version < build.recipe.python:
        text = f"{python.bits}-bit {python} cannot build torch {build.release}"
        return Note("Python", "problem", text, f"Use 64-bit Python {oldest} or later.")
    wheels = build.matrix.builds("torch", build.target.platform).of(build.release)
    newest = max((supported.version for wheel in wheels for supported in wheel.supported_pythons()), default=None)
    if newest and python.version[:2] > newest:
        text = f"{python} is newer than torch {build.release}, whose source may not compile for it"
        return Note("Python", "note", text, f"If it does not, use Python {dotted(newest)}.")
    return Note("Python", "ok", dotted(python.version))


def _gpu_and_driver(build: SourceBuild, cuda: Numbers) -> Iterator[Note]:
    if not build.capabilities:
        advice = "Set TORCH_CUDA_ARCH_LIST to those that will run it, or the build covers many and takes far longer."
        yield Note("GPU", "unknown", "no compute capability is known", advice)
    if build.target.jetson:
        if jetpack_cuda(build.target, build.matrix) is None:
            yield Note("JetPack", "unknown", "its release is not known; build with the CUDA that it includes")
    elif gap := CUDA.driver_gap(cuda_variant(cuda), build.target, build.matrix):
        text = f"{build.target.driver.version or 'it'} is too old to run CUDA {dotted(cuda)}"
        advice = f"Update the driver to {gap.needed} or newer." if gap.needed else "Update the driver."
        yield Note("Driver", "problem", text, advice)


def _toolkit(build: SourceBuild, cuda: Numbers, shell: Shell) -> Note:
    if build.toolkit is None:
        return _missing_toolkit(build, cuda)
    text = dotted(cuda)
    if build.toolkit.root:
        text += f" in {shell.native(build.toolkit.root)}"
    if cuda > build.published_cuda[-1]:
        text += f", which is newer than torch {build.release} knows"
    return Note("Toolkit", "ok", text)


def _missing_toolkit(build: SourceBuild, cuda: Numbers) -> Note:
    published = f"torch {build.release} is made for CUDA {listed(map(dotted, build.published_cuda), 'or')}"
    if build.target.jetson:
        return _missing_jetpack_toolkit(build, cuda, published)
    unserved = [capability for capability in build.capabilities if can_target(build.matrix, cuda, capability) is False]
    if unserved:
        text = f"{published}, and no such toolkit serves {listed(map(sm, unserved))} on this driver"
        return Note("Toolkit", "problem", text, "Loosen the pin on torch, so that another release can be chosen.")
    machine = build.machine
    installed = [dotted(toolkit.version) for toolkit in machine.toolchain.toolkits or () if toolkit.version]
    if not installed and machine.toolkit is None:
        return Note("Toolkit", "unknown", f"{published}; {dotted(cuda)} suits this machine")
    if not installed and machine.toolkit and machine.toolkit != "none":
        installed = [machine.toolkit]
    text = "none was found"
    if installed:
        text = f"{listed(installed)} does not work with this torch, GPU and driver: {published}"
    return Note("Toolkit", "problem", text, f"Install the CUDA {dotted(cuda)} toolkit, and run this again.")


def _missing_jetpack_toolkit(build: SourceBuild, cuda: Numbers, published: str) -> Note:
    if all(version[0] != cuda[0] for version in build.published_cuda):
        text = f"{published}, and this JetPack has {dotted(cuda)}"
        return Note("Toolkit", "problem", text, "Loosen the pin on torch, so that another release can be chosen.")
    advice = "Run `sudo apt install nvidia-jetpack`, which installs it and cuDNN."
    if build.machine.toolkit is None and not build.machine.toolchain.toolkits:
        return Note("Toolkit", "unknown", "JetPack's own is needed", advice)
    return Note("Toolkit", "problem", "JetPack's own was not found", advice)


def _compiler(build: SourceBuild) -> Note:
    compilers, system = build.machine.toolchain.compilers, build.machine.os
    limits = limits_of(build.matrix, build.cuda) if build.cuda else None
    needed = _compiler_requirements(build, limits)
    if compilers is None or (build.compiler and build.compiler.version is None):
        return Note("Compiler", "unknown", needed)
    if build.compiler:
        instead = "" if build.compiler == compilers[0] else f", in place of {compilers[0]}: {needed}"
        return Note("Compiler", "ok", f"{build.compiler}{instead}")
    text = f"{listed(map(str, compilers))} cannot be used: {needed}" if compilers else "none was found"
    advice = "Run `xcode-select --install`." if system == "macos" else install_compiler(limits, system)
    return Note("Compiler", "problem", text, advice)


def _compiler_requirements(build: SourceBuild, limits: Limits | None) -> str:
    system, clauses = build.machine.os, []
    if system == "linux" and any(build.recipe.gcc):
        clauses.append(f"torch needs GCC {dotted(build.recipe.gcc)} or later")
    if build.cuda and limits:
        clauses.append(f"CUDA {dotted(build.cuda)} takes {accepted(limits, system)}")
    return listed(clauses) if clauses else f"it must support {build.recipe.standard.upper()}"


def _cudnn(build: SourceBuild, cuda: Numbers, shell: Shell) -> Note:
    if build.cudnn:
        version = dotted(build.cudnn.version) if build.cudnn.version else "of unknown version"
        root = build.cudnn.include.rpartition("/include")[0]
        return Note("cuDNN", "ok", f"{version} in {shell.native(root)}")
    too_new = first_cudnn_without(build.matrix, build.capabilities)
    cap = f", but before {dotted(too_new)}," if too_new else ""
    wanted = f"cuDNN {dotted(build.recipe.cudnn)} or later{cap} for CUDA {cuda[0]}"
    installed = build.machine.toolchain.cudnn
    if installed is None:
        return Note("cuDNN", "unknown", f"{wanted} is needed")
    text = "none was found, so convolutions would be slow"
    if installed:
        text = f"{listed(dotted(cudnn.version or ()) for cudnn in installed)} does not work with this torch and GPU"
    advice = "Run `sudo apt install nvidia-jetpack`." if build.target.jetson else f"Install {wanted}, with its headers."
    return Note("cuDNN", "problem", text, advice)


def _tools(build: SourceBuild) -> Note:
    tools = build.machine.toolchain.tools
    if tools is None:
        return Note("Tools", "unknown", "git is needed; the steps install cmake and ninja")
    if "git" not in tools:
        return Note("Tools", "problem", "git is not on PATH", "Install git.")
    return Note("Tools", "ok", f"{listed(tools)}; the steps install the cmake and ninja that this torch needs")


def _disk(build: SourceBuild) -> Note:
    free, needed = build.machine.toolchain.free_disk_gb, build.matrix.data("toolchain")["build"]["disk_gb"]
    if free is None:
        return Note("Disk", "unknown", f"about {needed} GB is needed")
    if free < needed:
        text = f"{free} GB is free in the home folder, and a build takes about {needed}"
        return Note("Disk", "problem", text, f"Free {needed - free} GB, or build on another disk.")
    return Note("Disk", "ok", f"{free} GB is free in the home folder")


def _mkl(build: SourceBuild, shell: Shell) -> Iterator[Note]:
    toolchain, on_amd = build.machine.toolchain, build.matrix.data("toolchain")["mkl_on_amd"]
    if toolchain.mkl is None:
        if build.installs_mkl:
            yield Note("MKL", "-", "the steps install it")
    elif toolchain.cpu_vendor == "amd" and toolchain.mkl < numbers(on_amd["removed_in"]):
        text = f"{dotted(toolchain.mkl)} takes a slow path on this AMD processor"
        advice = "Set this wherever the built torch runs."
        yield Note("MKL", "note", text, advice, shell.set(on_amd["variable"], on_amd["value"]))
    else:
        yield Note("MKL", "ok", dotted(toolchain.mkl))


def _windows(build: SourceBuild) -> Iterator[Note]:
    toolchain = build.machine.toolchain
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
