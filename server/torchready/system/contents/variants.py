"""Which of a package's libraries are builds of one thing, and which of those builds the package would load."""

import re
from collections.abc import Iterable, Sequence

from torchready.model.environment import InstalledPackage
from torchready.model.machine import Python
from torchready.model.numbers import Numbers, parse_numbers
from torchready.system.contents.linking import LinkedLibrary

_BACKEND = re.compile(
    r"(?<![a-z])(cpu|cuda|cu(?=[0-9])|rocm|hip|xpu|npu|vulkan)(?:[-_]?([0-9]+(?:[._][0-9]+)?))?(?![a-z0-9])"
)
_BACKEND_NAMES = {"cu": "cuda", "hip": "rocm"}
_NUMBER = re.compile(r"[0-9]+(?:[._][0-9]+)*")
_TORCH_RELEASE = re.compile(r"torch[-_]?([0-9][0-9._]*[0-9])")
_ENDING = re.compile(r"(\.(cpython-|cp3|abi3)[^./]*)?\.(so[.0-9]*|dll|pyd)$")
_PYTHON_TAG = re.compile(r"\.(?:cpython-|cp)3([0-9]+)(t?)m?-[^./]*\.(?:so|pyd)$")
_CUDA_MAJOR_DIGITS = 2


def without_ending(path: str) -> str:
    """Return "vllm/_C" for "vllm/_C.abi3.so"."""
    return _ENDING.sub("", path)


def is_for_other_python(path: str, python: Python | None) -> bool:
    tag = _PYTHON_TAG.search(path)
    if tag is None or python is None:
        return False
    return (3, int(tag[1])) != python.version[:2] or bool(tag[2]) != python.free_threaded


def part_name(path: str) -> str:
    """Return what the paths of all builds of one library have in common, which is all but backends and numbers.

    `libbitsandbytes_cuda126.so` and `libbitsandbytes_cpu.so` are builds of `libbitsandbytes_*`.
    """
    return _NUMBER.sub("#", _BACKEND.sub("*", without_ending(path).lower()))


def pick_builds(builds: dict[str, LinkedLibrary], torch: InstalledPackage | None) -> list[LinkedLibrary]:
    """Narrow the builds of one library, given by relative path, to those that are named for this torch.

    Of `cpu`, `cuda118`, `cuda126`, `cuda130` and `rocm64`, torch 2.8.0+cu128 gets `cuda126`. Names that say nothing of
    torch, such as those of one build for each FFmpeg, all stay: the package tries them in turn.
    """
    return [builds[path] for path in _named_for(torch, list(builds))]


def spare_builds(paths: Iterable[str], torch: InstalledPackage | None) -> set[str]:
    """Return the libraries that are named for a release of another backend or CUDA, beside one for this torch.

    With torch 2.8.0+cu128, those are bitsandbytes' `cuda118` and `rocm64`. A bare `cpu`, as in libtorch_cpu.so, is not.
    """
    builds_by_part: dict[str, list[str]] = {}
    for path in filter(_backend, paths):
        builds_by_part.setdefault(part_name(path), []).append(path)
    spare = set()
    for builds in builds_by_part.values():
        spare |= set(filter(_backend_release, builds)).difference(_named_for(torch, builds))
    return spare


def _named_for(torch: InstalledPackage | None, paths: Sequence[str]) -> Sequence[str]:
    if torch is None or not torch.variant:
        return paths
    paths = _for_release(paths, parse_numbers(torch.version) or ())
    paths = _for_backend(paths, torch.variant)
    return _for_cuda(paths, parse_numbers(torch.cuda or "") or ())


def _for_release(paths: Sequence[str], release: Numbers) -> list[str]:
    for length in (3, 2):
        digits = "".join(map(str, release[:length]))
        if matching := [path for path in paths if _release_digits(path) == digits]:
            return matching
    return list(paths)


def _release_digits(path: str) -> str | None:
    match = _TORCH_RELEASE.search(path)
    return re.sub("[._]", "", match[1]) if match else None


def _for_backend(paths: Sequence[str], variant: str) -> list[str]:
    for backend in (_backend(variant), "cpu"):
        if matching := [path for path in paths if _backend(path) == backend]:
            return matching
    return list(paths)


def _backend(text: str) -> str | None:
    matches = _BACKEND.findall(text.lower())
    if not matches:
        return None
    word, _ = matches[-1]
    return _BACKEND_NAMES.get(word, word)


def _backend_release(path: str) -> str:
    """Return "126" for `cuda126` and "" for `cuda`. The path must name a backend."""
    _, number = _BACKEND.findall(path.lower())[-1]
    return str(number)


def _for_cuda(paths: Sequence[str], cuda: Numbers) -> list[str]:
    """Take the newest of torch's major version that is not newer than torch's, or else the oldest of that major."""
    versions = {path: _cuda_version(path) for path in paths}
    same_major = [version for version in versions.values() if version and version[:1] == cuda[:1]]
    if not same_major:
        return list(paths)
    chosen = max((version for version in same_major if version <= cuda), default=min(same_major))
    return [path for path in paths if versions[path] == chosen]


def _cuda_version(path: str) -> Numbers | None:
    """Return (12, 6) for `cuda126` and `cu12.6`, and (12,) for `cu12`."""
    if _backend(path) != "cuda":
        return None
    digits = re.sub("[._]", "", _backend_release(path))
    return parse_numbers(f"{digits[:_CUDA_MAJOR_DIGITS]}.{digits[_CUDA_MAJOR_DIGITS:]}".rstrip("."))
