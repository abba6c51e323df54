"""The C++ compilers of a Linux or macOS machine."""

import os
import re

from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.toolchain import Compiler
from torchready.system.fs import names_in, resolved
from torchready.system.toolchain.place import SearchScope, children


def find_gcc(scope: SearchScope, toolkit: str | None) -> tuple[Compiler, ...]:
    """Return the compiler that nvcc would take, then the other releases of GCC, newest first."""
    chosen = _chosen(scope, toolkit)
    if chosen is None and _named_compiler(scope):
        # The variable may hold a wrapper with arguments, so this is unknown rather than missing.
        return (Compiler("gcc"),)
    paths = _versioned_gccs(scope)
    compilers = []
    if chosen:
        compilers.append(_described(scope, chosen))
        paths.pop(resolved(chosen), None)
    others = [_described(scope, path) for path in paths.values()]
    return (*compilers, *sorted(others, key=lambda compiler: compiler.version or (), reverse=True))


def _named_compiler(scope: SearchScope) -> str | None:
    return scope.environ.get("NVCC_CCBIN") or scope.environ.get("CC")


def _versioned_gccs(scope: SearchScope) -> dict[str, str]:
    """Find each `gcc-12` on PATH that has its `g++-12`, by the file that it links to."""
    paths: dict[str, str] = {}
    for folder in scope.path:
        for name in names_in(folder):
            program, _, release = name.partition("-")
            if program == "gcc" and release.isdecimal() and os.path.isfile(f"{folder}/g++-{release}"):
                paths.setdefault(resolved(f"{folder}/{name}"), f"{folder}/{name}")
    return paths


def _chosen(scope: SearchScope, toolkit: str | None) -> str | None:
    if named := _named_compiler(scope):
        return scope.which(f"{named}/gcc" if os.path.isdir(named) else named)
    # nvcc looks beside itself first, which is how distributions and users give it an older GCC.
    if toolkit and (beside_nvcc := scope.which(f"{toolkit}/bin/gcc")):
        return beside_nvcc
    if not scope.which("g++") and not scope.which("c++"):
        return None
    return scope.which("clang" if scope.system == "macos" else "gcc")


def _described(scope: SearchScope, path: str) -> Compiler:
    real = resolved(path)
    if "clang" in os.path.basename(real):
        return Compiler("clang", None, path)
    named = re.search(r"(?:gcc|g\+\+)-([0-9]{1,2}(?:\.[0-9]{1,2})?)$", real)
    version = parse_numbers(named[1]) if named else _only_release(real)
    if version is None or len(version) < 2:
        # Some releases of torch ask for a minor version, which only the compiler itself can tell.
        version = parse_numbers(scope.output_of(path, "-dumpfullversion", "-dumpversion").strip()) or version
    return Compiler("gcc", version, path)


def _only_release(real: str) -> Numbers | None:
    """Read GCC's version from its own folder, lib/gcc/TARGET/VERSION, if there is only one."""
    if not re.search(r"(gcc|g\+\+|-cc|c\+\+)$", real):
        return None
    targets = children(f"{os.path.dirname(os.path.dirname(real))}/lib/gcc", ".*linux.*")
    releases = {name for target in targets for name in names_in(target)}
    return parse_numbers(releases.pop()) if len(releases) == 1 else None
