"""The tools that compile CUDA code. Files are read before any program is run."""

from torchready.model.machine import Machine
from torchready.model.numbers import dotted
from torchready.model.toolchain import Toolchain
from torchready.system.toolchain.cudnn import find_cudnn
from torchready.system.toolchain.place import SearchScope
from torchready.system.toolchain.toolkits import cuda_entries, find_toolkits


def with_cuda(machine: Machine, place: SearchScope) -> Machine:
    """With the toolkits, cuDNN and their entries on PATH."""
    if place.system == "macos":
        return machine._replace(toolkit="none", toolchain=Toolchain(toolkits=(), cudnn=()))
    found = find_toolkits(place)
    cudnn = find_cudnn(place, found)
    path, stale = cuda_entries(place, found, cudnn)
    toolkit = found.toolkit
    version = "none" if toolkit is None else dotted(toolkit.version) if toolkit.version else None
    return machine._replace(toolkit=version, toolchain=found._replace(cudnn=cudnn, path=path, stale_path=stale))


def with_compilers(machine: Machine, place: SearchScope) -> Machine:
    """For a machine that `with_cuda` gave."""
    from torchready.system.toolchain.gcc import find_gcc
    from torchready.system.toolchain.visual_studio import find_msvc

    toolchain = machine.toolchain
    compilers = find_msvc(place) if place.system == "windows" else find_gcc(place, toolchain.selected)
    return machine._replace(toolchain=toolchain._replace(compilers=compilers))


def with_everything(machine: Machine, place: SearchScope) -> Machine:
    from torchready.system.toolchain.system import with_system

    machine = with_compilers(with_cuda(machine, place), place)
    return machine._replace(toolchain=with_system(machine.toolchain, place))
