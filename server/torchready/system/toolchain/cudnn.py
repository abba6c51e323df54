"""The copies of cuDNN that a build could use: in a toolkit, in a folder of its own, or the system's."""

import os
import re
from collections.abc import Iterator

from torchready.model.numbers import Numbers
from torchready.model.toolchain import Cudnn, Toolchain
from torchready.system.fs import read_text
from torchready.system.toolchain.place import SearchScope, children, first_folder, identity

_LINUX_LIBRARIES = ("lib64", "lib", "lib/x86_64-linux-gnu", "lib/aarch64-linux-gnu")


def find_cudnn(scope: SearchScope, toolchain: Toolchain) -> tuple[Cudnn, ...]:
    """Return every cuDNN: first the one that a build is told to use, then the selected toolkit's."""
    by_folder: dict[str, Cudnn] = {}
    for root in dict.fromkeys(_roots(scope, toolchain)):
        if not root or not os.path.isabs(root):
            continue
        for cudnn in _within(scope, root, toolchain):
            by_folder.setdefault(identity(cudnn.include), cudnn)
    return tuple(by_folder.values())


def _roots(scope: SearchScope, toolchain: Toolchain) -> Iterator[str | None]:
    yield from map(scope.folder, ("CUDNN_ROOT", "CUDNN_ROOT_DIR", "CUDNN_PATH", "CUDNN_HOME"))
    yield os.path.dirname(scope.folder("CUDNN_INCLUDE_DIR"))
    yield toolchain.selected
    if scope.system == "windows":
        yield from reversed(children(f"{scope.program_files}/NVIDIA/CUDNN", "v.*"))
        yield from children(f"{scope.folder('SYSTEMDRIVE', default='C:')}/tools", "cuda|cudnn.*")
        named = (folder for folder in scope.path if re.search("cuda|cudnn", folder, re.IGNORECASE))
        others = {toolkit.root for toolkit in toolchain.toolkits or ()}
        yield from (root for folder in named if (root := folder.rpartition("/bin")[0]) not in others)
        return
    yield from (f"{scope.root}/usr", f"{scope.root}/usr/local", scope.folder("CONDA_PREFIX"))
    yield from (*children(f"{scope.root}/usr/local", "cudnn.*"), *children(f"{scope.root}/opt", "cudnn.*"))


def _within(scope: SearchScope, root: str, toolchain: Toolchain) -> Iterator[Cudnn]:
    # The installer of cuDNN 9 makes a folder for each CUDA version in include, lib and bin.
    variants = [path.rpartition("/")[2] for path in children(f"{root}/include", r"[0-9]+\.[0-9]+")]
    cuda = toolchain.toolkit.version if toolchain.toolkit else None
    variants = [name for name in variants if cuda is None or name.startswith(f"{cuda[0]}.")]
    for variant in ("", *(f"/{name}" for name in variants), "/x86_64-linux-gnu", "/aarch64-linux-gnu"):
        include = f"{root}/include{variant}"
        if not os.path.isfile(f"{include}/cudnn.h"):
            continue
        if scope.system == "windows":
            library = first_folder([f"{root}/lib{variant}/x64", f"{root}/lib{variant}"], r"cudnn\.lib")
            dlls = first_folder([f"{root}/bin{variant}", f"{root}/bin{variant}/x64"], r"cudnn64_.*\.dll")
        else:
            library, dlls = first_folder((f"{root}/{name}" for name in _LINUX_LIBRARIES), r"libcudnn\.so.*"), None
        yield Cudnn(include, _version(include), library, dlls)


def _version(include: str) -> Numbers | None:
    # The numbers moved to a header of their own in cuDNN 8.
    text = read_text(f"{include}/cudnn_version.h", 1 << 14) or read_text(f"{include}/cudnn.h", 1 << 14)
    parts = [re.search(rf"define\s+CUDNN_{name}\s+([0-9]{{1,4}})", text) for name in ("MAJOR", "MINOR", "PATCHLEVEL")]
    return tuple(int(part[1]) for part in parts if part) if all(parts) else None
