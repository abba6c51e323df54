"""The machine's own libraries that torch may load: CUDA's on LD_LIBRARY_PATH, and OpenMP on Windows."""

import os
import re
from collections.abc import Mapping

from torchready.model.numbers import Numbers, numbers
from torchready.model.toolchain import Library
from torchready.system.fs import names_in, resolved, search_path

# Only the name with one number is asked of the loader.
_SONAME = r"lib(nvJitLink|cublasLt|cudnn|cuda)\.so\.[0-9]{1,3}"


def cuda_libraries(environ: Mapping[str, str]) -> tuple[Library, ...] | None:
    """None where the variable is not set, so that a machine file stays short."""
    if not environ.get("LD_LIBRARY_PATH"):
        return None
    found = []
    for folder in dict.fromkeys(search_path(environ["LD_LIBRARY_PATH"])):
        names = [name for name in names_in(folder) if name.startswith(("libcu", "libnvJ"))]
        for name in names:
            if (named := re.fullmatch(_SONAME, name)) and os.path.exists(f"{folder}/{name}"):
                found.append(Library(named[1], folder, _version(folder, name, names)))
    return tuple(found)


def windows_libraries(environ: Mapping[str, str]) -> tuple[Library, ...] | None:
    """Visual Studio installs the OpenMP runtime that one release of torch needs and lacks."""
    folder = (environ.get("WINDIR") or "C:/Windows").replace("\\", "/") + "/System32"
    return (Library("omp140", folder),) if os.path.isfile(f"{folder}/libomp140.x86_64.dll") else None


def _version(folder: str, soname: str, names: list[str]) -> Numbers:
    """From the file that the name links to or, where links were copied as files, from the one longer name."""
    longer = [name for name in names if name.startswith(f"{soname}.")]
    for name in (os.path.basename(resolved(f"{folder}/{soname}")), *(longer if len(longer) == 1 else ())):
        if full := re.search(r"\.so\.([0-9]{1,4}(?:\.[0-9]{1,6}){1,3})$", name):
            return numbers(full[1])
    return numbers(soname.rpartition(".")[2])
