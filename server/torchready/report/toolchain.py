"""The toolkit, the compiler and cuDNN in a readiness report, each with whether it matters here."""

from collections.abc import Collection, Iterator

from torchready.matrix.toolchain import bundled_cudnn
from torchready.model.machine import Machine
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.model.paths import name_of
from torchready.model.variant import cuda_version, parse_variant
from torchready.report.hardware import has_only_other_gpus, other_backend
from torchready.report.packages import describe_fault, is_cudnn, verdict_of_needs
from torchready.resolve.context import CheckContext
from torchready.resolve.stack import StackPackage
from torchready.rules.compile_need import CompileNeed, brings_toolkit, compile_needs
from torchready.rules.context import RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.repairs import with_version
from torchready.rules.torch_import import load_failure
from torchready.session.session import Session


def need_of(session: Session) -> CompileNeed | None:
    """Return the surest reason for which this project needs the machine's toolkit, if it does."""
    context = _main_context(session)
    if context is None or not _may_use_toolkit(session.context) or brings_toolkit(context):
        return None
    needs = compile_needs(context)
    return needs[0] if needs else None


def _may_use_toolkit(context: CheckContext) -> bool:
    """Tell whether CUDA's toolkit can matter. Beside a processor's graphics it may be there to build for others."""
    if context.target.os == "macos" or other_backend(context):
        return False
    return not has_only_other_gpus(context.target) or context.machine.toolkit not in (None, "none")


def toolchain_rows(session: Session, machine: Machine, packages_at_fault: Collection[str]) -> Iterator[Note]:
    if not _may_use_toolkit(session.context):
        return
    context = _main_context(session)
    torch = context.torch if context else None
    if context and brings_toolkit(context):
        yield Note("Toolkit", "-", "the project installs its own")
    elif need := need_of(session):
        yield from _needed_toolchain_rows(machine, need)
    elif _uses_jetpacks_libraries(session.context, torch):
        yield Note("Toolkit", "-", "this build gets CUDA and cuDNN from JetPack")
        return
    elif session.context.target.jetson and not (torch and cuda_version(torch.variant)):
        # Whether JetPack's toolkit is needed depends on the CUDA build that is still to come.
        return
    else:
        yield _unneeded_toolkit_row(machine, torch)
    damaged_cudnn = _damaged_cudnn_row(session.report.environment, packages_at_fault)
    yield damaged_cudnn or _cudnn_row(session.context, machine, torch)


def _uses_jetpacks_libraries(context: CheckContext, torch: StackPackage | None) -> bool:
    variant = parse_variant(torch.variant) if torch else None
    return context.target.jetson and variant is not None and variant.is_special


def _main_context(session: Session) -> RuleContext | None:
    """Return the environment if it has torch, or else the install of the best route."""
    report = session.report
    if report.environment and report.environment.stack:
        return report.environment
    return report.own_routes[0].install if report.own_routes else None


def _describe_toolkit(machine: Machine) -> str | None:
    """Give the toolkit's version and folder. None if there is no toolkit, or that is not known."""
    if machine.toolkit in (None, "none"):
        return None
    folder = machine.toolchain.selected
    return f"{machine.toolkit} in {folder}" if folder else machine.toolkit


def _needed_toolchain_rows(machine: Machine, need: CompileNeed) -> Iterator[Note]:
    if toolkit := _describe_toolkit(machine):
        yield Note("Toolkit", "ok", f"{toolkit}, needed for {need.what}")
    elif machine.toolkit:
        yield Note("Toolkit", "note", f"none, and needed for {need.what}")
    else:
        yield Note("Toolkit", "unknown", f"of unknown version, and needed for {need.what}")
    compilers = machine.toolchain.compilers
    if compilers:
        yield Note("Compiler", "ok", str(compilers[0]))
    elif compilers is not None:
        yield Note("Compiler", "note", "none was found")


def _unneeded_toolkit_row(machine: Machine, torch: StackPackage | None) -> Note:
    cuda = cuda_version(torch.variant) if torch else None
    if torch and cuda and not torch.official:
        return Note("Toolkit", "unknown", f"this build may use a toolkit for CUDA {dotted(cuda)}")
    reason = f"CUDA {dotted(cuda)} is bundled with torch" if cuda else "nothing here compiles CUDA code"
    if toolkit := _describe_toolkit(machine):
        return Note("Toolkit", "-", f"{toolkit} is not needed: {reason}")
    return Note("Toolkit", "-", f"not needed: {reason}")


def _damaged_cudnn_row(installed: InstalledEnvironment | None, packages_at_fault: Collection[str]) -> Note | None:
    """Return the row for a cuDNN that is missing or not whole, in its own package or among torch's files."""
    if installed is None or installed.stack is None:
        return None
    contents = installed.environment.contents
    verdict = verdict_of_needs(contents, packages_at_fault)
    for name in sorted(filter(is_cudnn, contents.torch_and_needs)):
        if fault := describe_fault(name, contents):
            return Note("cuDNN", verdict, f"{with_version(installed, name)}: {fault}")
    for damaged in contents.damaged:
        if damaged.name == "torch" and "cudnn" in name_of(damaged.example.path) and damaged.loses_library:
            return Note("cuDNN", verdict, f"bundled with torch, but {describe_fault('torch', contents)}")
    failure = load_failure(installed)
    missing = failure.missing_libraries if failure else ()
    for library in missing:
        if "cudnn" in library:
            return Note("cuDNN", verdict, f"{library} is not found")
    return None


def _cudnn_row(context: CheckContext, machine: Machine, torch: StackPackage | None) -> Note:
    if torch is None:
        return Note("cuDNN", "-", "comes with a CUDA build of torch")
    if torch.variant is None:
        return Note("cuDNN", "unknown", "torch's build is not known")
    if cuda_version(torch.variant) is None:
        return Note("cuDNN", "-", "not used by this build")
    in_use, on_machine = _cudnn_in_use(context), _describe_machine_cudnn(machine)
    if not torch.official:
        if in_use:
            return Note("cuDNN", "ok", in_use)
        return Note("cuDNN", "unknown", on_machine or "the build's own")
    text = "bundled with torch"
    if in_use:
        text = f"{in_use}, {text}"
    elif bundled := bundled_cudnn(context.matrix, torch.version, torch.variant):
        text = f"about {dotted(bundled[:2])}, {text}"
    if on_machine:
        text += f"; {on_machine} is not needed"
    return Note("cuDNN", "ok" if context.installed else "-", text)


def _cudnn_in_use(context: CheckContext) -> str | None:
    """Return the version that `verify` saw, or else that of the package beside the installed torch."""
    if context.verification and context.verification.cudnn:
        return context.verification.cudnn
    if context.environment is None or context.installed is None:
        return None
    packages = context.environment.packages
    # There may be one for each CUDA.
    for name in (*context.environment.contents.needed_by_torch, *packages):
        if is_cudnn(name) and name in packages:
            return packages[name].version
    return None


def _describe_machine_cudnn(machine: Machine) -> str | None:
    for cudnn in machine.toolchain.cudnn or ():
        if cudnn.version:
            return f"{dotted(cudnn.version)} in {cudnn.include.rpartition('/include')[0]}"
    return None
