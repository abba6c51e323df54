"""The C++ compilers of a Linux or macOS machine."""

import os
import re

from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.toolchain import Compiler
from torchready.system.fs import names_in, resolved
from torchready.system.toolchain.place import SearchScope, children


def find_gcc(place: SearchScope, toolkit: str | None) -> tuple[Compiler, ...]:
    """The one that nvcc would take, then the other releases of GCC, newest first."""
    chosen = _chosen(place, toolkit)
    if chosen is None and (place.environ.get("NVCC_CCBIN") or place.environ.get("CC")):
        # The variable may hold a wrapper with arguments, so this is unknown rather than missing.
        return (Compiler("gcc"),)
    others: dict[str, str] = {}
    for folder in place.path:
        for name in names_in(folder):
            if name.startswith("gcc-") and name[4:].isdecimal() and os.path.isfile(f"{folder}/g++{name[3:]}"):
                others.setdefault(resolved(f"{folder}/{name}"), f"{folder}/{name}")
    first = [_described(place, chosen)] if chosen else []
    rest = [_described(place, path) for real, path in others.items() if not chosen or real != resolved(chosen)]
    return (*first, *sorted(rest, key=lambda compiler: compiler.version or (), reverse=True))


def _chosen(place: SearchScope, toolkit: str | None) -> str | None:
    if named := place.environ.get("NVCC_CCBIN") or place.environ.get("CC"):
        return place.which(f"{named}/gcc" if os.path.isdir(named) else named)
    # nvcc looks beside itself first, which is how distributions and users give it an older GCC.
    own = place.which(f"{toolkit}/bin/gcc") if toolkit else None
    usual = place.which("clang" if place.system == "macos" else "gcc")
    return own or (usual if place.which("g++") or place.which("c++") else None)


def _described(place: SearchScope, path: str) -> Compiler:
    real = resolved(path)
    if "clang" in os.path.basename(real):
        return Compiler("clang", None, path)
    named = re.search(r"(?:gcc|g\+\+)-([0-9]{1,2}(?:\.[0-9]{1,2})?)$", real)
    version = parse_numbers(named[1]) if named else _only_release(real)
    if version is None or len(version) < 2:
        # Some releases of torch ask for a minor version, which only the compiler itself can tell.
        version = parse_numbers(place.output_of(path, "-dumpfullversion", "-dumpversion").strip()) or version
    return Compiler("gcc", version, path)


def _only_release(real: str) -> Numbers | None:
    """GCC keeps its own files in lib/gcc/TARGET/VERSION."""
    if not re.search(r"(gcc|g\+\+|-cc|c\+\+)$", real):
        return None
    targets = children(f"{os.path.dirname(os.path.dirname(real))}/lib/gcc", ".*linux.*")
    releases = {name for target in targets for name in names_in(target)}
    return parse_numbers(releases.pop()) if len(releases) == 1 else None
