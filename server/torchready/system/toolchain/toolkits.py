"""The installed CUDA toolkits, and the one that torch would compile with."""

import os
import re

from torchready.model.numbers import Numbers, numbers
from torchready.model.toolchain import Cudnn, Toolchain, Toolkit
from torchready.system.fs import read_text, resolved
from torchready.system.machine.nvcc_output import cuda_version_from_number, parse_nvcc
from torchready.system.toolchain.place import SearchScope, children, first_folder, identity, with_forward_slashes

_WRAPPED = re.compile(r"""^\s*exec\s+["']?(/[^\s"']+)/bin/nvcc\b""", re.MULTILINE)
_CUPTI_FOLDERS = ("extras/CUPTI/lib64", "extras/CUPTI/libx64", "lib64")


def find_toolkits(scope: SearchScope) -> Toolchain:
    on_path = _root_of(scope.which("nvcc"))
    named = scope.folder("CUDA_HOME", "CUDA_PATH")
    usual = _usual_roots(scope)
    versioned = [with_forward_slashes(value) for name, value in scope.environ.items() if name.startswith("CUDA_PATH_V")]
    on_path_too = [folder.removesuffix("/bin") for folder in scope.path if folder.endswith("/bin")]
    others = [scope.folder("CUDA_PATH"), scope.folder("CONDA_PREFIX"), *versioned, *on_path_too]

    toolkits: dict[str, Toolkit] = {}

    def add(root: str | None) -> str | None:
        """Record the toolkit in a folder, if there is one, and return the name that it is known by."""
        if not root or not os.path.isabs(root):
            return None
        real = _root_of(f"{root}/bin/{scope.executable('nvcc')}")
        if real is None:
            return None
        if identity(real) not in toolkits:
            cupti = first_folder((f"{real}/{name}" for name in _CUPTI_FOLDERS), r"(lib)?cupti.*\.(dll|so.*)")
            toolkits[identity(real)] = Toolkit(real, _version(scope, real), cupti)
        return toolkits[identity(real)].root

    for root in (*usual, *others):
        add(root)
    nvcc = add(on_path)
    # torch's own order. A variable that names a folder without nvcc leaves it with none.
    if named:
        selected = add(named)
    elif nvcc:
        selected = nvcc
    elif scope.system == "windows":
        selected = add(usual[0]) if usual else None
    else:
        selected = add(f"{scope.root}/usr/local/cuda")
    return Toolchain(tuple(toolkits.values()), selected, nvcc)


def cuda_entries(
    scope: SearchScope, toolchain: Toolchain, copies: tuple[Cudnn, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the entries of PATH that belong to CUDA or cuDNN, and those of them that do not exist."""
    own = {identity(f"{toolkit.root}/bin") for toolkit in toolchain.toolkits or ()}
    own |= {identity(cudnn.dlls) for cudnn in copies if cudnn.dlls}
    entries = [
        folder
        for folder in scope.path
        if re.search(r"/(cuda|cudnn)([-_]?v?[0-9][^/]*)?(/|$)", folder, re.IGNORECASE) or identity(folder) in own
    ]
    return tuple(entries), tuple(folder for folder in entries if not os.path.isdir(folder))


def _usual_roots(scope: SearchScope) -> list[str]:
    if scope.system == "windows":
        return children(f"{scope.program_files}/NVIDIA GPU Computing Toolkit/CUDA", r"v[0-9]+\.[0-9]+")
    folders = [*children(f"{scope.root}/usr/local", "cuda.*"), *children(f"{scope.root}/opt", "cuda.*")]
    return [*folders, f"{scope.root}/usr"]


def _root_of(nvcc: str | None) -> str | None:
    """Return the toolkit that an nvcc belongs to. Distributions put a link, or a script that starts it, on PATH."""
    if nvcc is None or not os.path.isfile(nvcc):
        return None
    real = resolved(nvcc)
    head = read_text(real, 2048)
    wrapped = _WRAPPED.search(head) if head.startswith("#!") else None
    if wrapped and os.path.isfile(f"{wrapped[1]}/bin/nvcc"):
        return resolved(wrapped[1])
    # A link can also lead to a compiler cache, which is no toolkit.
    return os.path.dirname(os.path.dirname(real if os.path.basename(real).lower().startswith("nvcc") else nvcc))


def _version(scope: SearchScope, root: str) -> Numbers | None:
    if records := children(f"{root}/conda-meta", r"cuda-nvcc-[0-9]+\.[0-9]+.*"):
        return _major_minor(r"cuda-nvcc-([0-9]+\.[0-9]+)[^/]*$", records[0])
    stated = _major_minor(r'"cuda_nvcc"[^}]*"version"\s*:\s*"([0-9]+\.[0-9]+)', read_text(f"{root}/version.json"))
    stated = stated or _major_minor(r"CUDA Version ([0-9]+\.[0-9]+)", read_text(f"{root}/version.txt", 256))
    if stated:
        return stated
    # Debian keeps the compiler in /usr/lib and the headers in /usr/include.
    headers = root.removesuffix("/lib/nvidia-cuda-toolkit")
    if defined := re.search(r"define\s+CUDA_VERSION\s+([0-9]{4,6})\b", read_text(f"{headers}/include/cuda.h", 1 << 15)):
        return cuda_version_from_number(int(defined[1]))
    answered = parse_nvcc(scope.output_of(f"{root}/bin/{scope.executable('nvcc')}", "--version"))
    return answered or _major_minor(r"(?i)/cuda(?:-|/v?)([0-9]{1,2}\.[0-9])$", root)


def _major_minor(pattern: str, text: str) -> Numbers | None:
    found = re.search(pattern, text)
    return numbers(found[1]) if found else None
