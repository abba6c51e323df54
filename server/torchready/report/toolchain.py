"""The toolkit, the compiler and cuDNN in a readiness report, each with whether it matters here."""

from collections.abc import Iterator

from torchready.matrix.toolchain import bundled_cudnn
from torchready.model.machine import Machine
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.model.variant import cuda_version
from torchready.resolve.stack import Stack
from torchready.rules.compile_need import Need, brings_toolkit, compile_needs
from torchready.rules.context import RuleContext
from torchready.session.session import Session


def need_of(session: Session) -> Need | None:
    """Why this project needs the machine's toolkit, if it does."""
    install = _scene(session)
    if install is None or install.target.os == "macos" or brings_toolkit(install):
        return None
    return next(iter(compile_needs(install)), None)


def toolchain_rows(session: Session, machine: Machine) -> Iterator[Note]:
    if machine.os == "macos":
        return
    need, install = need_of(session), _scene(session)
    stack = install.stack if install else None
    yield _toolkit(machine, need, stack, own=install is not None and brings_toolkit(install))
    compilers = machine.toolchain.compilers
    if need and compilers is not None:
        yield Note("Compiler", "ok", str(compilers[0])) if compilers else Note("Compiler", "note", "none was found")
    yield _cudnn(session, machine, stack)


def _scene(session: Session) -> RuleContext | None:
    report = session.report
    if report.environment and report.environment.stack:
        return report.environment
    return next((route.install for route in report.own_routes), None)


def _toolkit(machine: Machine, need: Need | None, stack: Stack | None, *, own: bool) -> Note:
    present = machine.toolkit not in (None, "none")
    place = f" in {machine.toolchain.selected}" if machine.toolchain.selected else ""
    if own:
        return Note("Toolkit", "-", "the project brings its own")
    if need and present:
        return Note("Toolkit", "ok", f"{machine.toolkit}{place}, needed for {need.what}")
    if need:
        seen = "none" if machine.toolkit else "of unknown version"
        return Note("Toolkit", "note" if machine.toolkit else "unknown", f"{seen}, and needed for {need.what}")
    cuda = cuda_version(stack.torch.variant) if stack else None
    reason = f"CUDA {dotted(cuda)} is bundled with torch" if cuda else "nothing here compiles CUDA code"
    if stack and cuda and not stack.torch.official:
        return Note("Toolkit", "unknown", f"this build may use a toolkit for CUDA {dotted(cuda)}")
    return Note("Toolkit", "-", f"{f'{machine.toolkit}{place} is ' if present else ''}not needed: {reason}")


def _cudnn(session: Session, machine: Machine, stack: Stack | None) -> Note:
    context = session.context
    local = next((one for one in machine.toolchain.cudnn or () if one.version), None)
    named = f"{dotted(local.version or ())} in {local.include.rpartition('/include')[0]}" if local else ""
    if stack is None:
        return Note("cuDNN", "-", "comes with a CUDA build of torch")
    if cuda_version(stack.torch.variant) is None:
        return Note("cuDNN", "-", "not used by this build")
    packages = context.environment.packages if context.environment and context.installed else {}
    packaged = (one.version for name, one in packages.items() if name == "cudnn" or name.startswith("nvidia-cudnn-cu"))
    known = (context.verification and context.verification.cudnn) or next(packaged, None)
    if not stack.torch.official:
        return Note("cuDNN", "ok" if known else "unknown", known or named or "the build's own")
    listed = bundled_cudnn(context.matrix, stack.torch.version, stack.torch.variant)
    version = f"{known}, " if known else f"about {dotted(listed[:2])}, " if listed else ""
    unused = f"; {named} is not needed" if named else ""
    return Note("cuDNN", "ok" if context.installed else "-", f"{version}bundled with torch{unused}")
