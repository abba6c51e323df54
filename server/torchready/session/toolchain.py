"""The toolchain is probed only for a project that compiles CUDA code."""

import time
from collections.abc import Sequence
from functools import lru_cache

from torchready.matrix.toolchain import compiled_packages
from torchready.model.compile_site import CompileSite
from torchready.model.machine import Machine, System
from torchready.model.requirement import RequirementLine
from torchready.session.host import Host

# A server that stays open should notice a toolkit that was installed on its advice.
_FRESH_FOR_SECONDS = 60


def with_toolchain(host: Host, lines: Sequence[RequirementLine], compiling: Sequence[CompileSite]) -> Machine:
    """No program from PATH is run, since PATH may lead into the workspace."""
    machine = host.machine
    if host.machine_file or machine.toolchain.compilers is not None or machine.os == "macos":
        return machine
    if not compiling and compiled_packages(host.matrix, machine.os).keys().isdisjoint(line.name for line in lines):
        return machine
    probed = _probed(machine.os, tuple(host.environ.items()), time.monotonic() // _FRESH_FOR_SECONDS)
    return machine._replace(toolkit=probed.toolkit, toolchain=probed.toolchain)


@lru_cache(maxsize=1)
def _probed(system: System, environ: tuple[tuple[str, str], ...], _period: float) -> Machine:
    from torchready.system.toolchain import with_compilers, with_cuda
    from torchready.system.toolchain.place import SearchScope

    place = SearchScope(system, dict(environ))
    return with_compilers(with_cuda(Machine(system), place), place)
