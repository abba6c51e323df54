"""Tiny shared libraries that real linkers make, and installed packages that hold them."""

import base64
import csv
import hashlib
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import pytest

from tests.support.environments import write
from tests.support.tools import program

Files = Mapping[str, str | bytes]


def shared_object(
    soname: str | None = None,
    *,
    exports: Sequence[str] = (),
    imports: Sequence[str] = (),
    weak_imports: Sequence[str] = (),
    needs: Sequence[str] | Mapping[str, Sequence[str]] = (),
    rpath: str | None = None,
    runpath: str | None = None,
    version: str | None = None,
    sections: Mapping[str, bytes] | None = None,
    source: str = "",
    flags: Sequence[str] = (),
) -> bytes:
    """Return a Linux library that needs only what is named, not even libc.

    `version` is given to all exports. Where `needs` is a mapping, each symbol is imported with its library's name as
    its version, as from libcudart.so.12. `source` is further C code, and `flags` go to gcc.
    """
    if sys.platform != "linux":
        pytest.skip("only on Linux: compiling ELF libraries")
    versioned = needs if isinstance(needs, Mapping) else {}
    all_imports = [*imports, *(name for names in versioned.values() for name in names)]
    code = _c_source(exports, all_imports, weak_imports, sections or {}) + source
    inputs: dict[str, str | bytes] = {"library.c": code}
    command = [program("gcc"), "-shared", "-fPIC", "-nostdlib", "-Wl,--no-as-needed,-z,noseparate-code", "library.c"]
    for index, name in enumerate(needs):
        symbols = versioned.get(name, ())
        inputs[f"needed{index}.so"] = shared_object(name, exports=symbols, version=name if symbols else None)
        command.append(f"needed{index}.so")
    if soname:
        command.append(f"-Wl,-soname,{soname}")
    if rpath:
        command.append(f"-Wl,--disable-new-dtags,-rpath,{rpath}")
    if runpath:
        command.append(f"-Wl,--enable-new-dtags,-rpath,{runpath}")
    if version:
        inputs["versions.map"] = f"{version} {{ global: *; }};"
        command.append("-Wl,--version-script,versions.map")
    return _output_of((*command, *flags, "-o", "output"), tuple(inputs.items()))


def dll(
    *,
    exports: Sequence[str] = (),
    imports: Mapping[str, Sequence[str]] | None = None,
    forwards: Mapping[str, str] | None = None,
    sections: Mapping[str, bytes] | None = None,
    source: str = "",
    flags: Sequence[str] = (),
) -> bytes:
    """Return a Windows library that needs only what is named, not even the C runtime.

    `imports` maps a DLL's name to symbols, where "#7" is an ordinal. Exports get the ordinals 1, 2 and so on.
    `forwards` maps an export to the like of "other.function". `source` is further C code, and `flags` go to gcc.
    """
    inputs: dict[str, str | bytes] = {}
    pointers = []
    for index, (library, names) in enumerate((imports or {}).items()):
        aliases = [f"import_{index}_{position}" for position in range(len(names))]
        inputs[f"needed{index}.a"] = _import_library(library, dict(zip(aliases, names, strict=True)))
        pointers += [f"__imp_{alias}" for alias in aliases]
    functions = [f"export_{index}" for index in range(len(exports))]
    lines = [f'"{name}" = export_{index} @{index + 1}' for index, name in enumerate(exports)]
    lines += [f'"{name}" = "{target}"' for name, target in (forwards or {}).items()]
    if lines:
        inputs["exports.def"] = "\n".join(["EXPORTS", *lines, ""])
    inputs = {"library.c": _c_source(functions, pointers, (), sections or {}) + source, **inputs}
    compiler = program("x86_64-w64-mingw32-gcc")
    command = (compiler, "-shared", "-nostdlib", "-s", "-Wl,--entry=0,--exclude-all-symbols", *inputs, *flags)
    return _output_of((*command, "-o", "output.dll"), tuple(inputs.items()))


def install_package(
    site: Path, name: str, version: str, files: Files, *, requires: Sequence[str] = (), installer: str = "pip"
) -> Path:
    """Write a package's files, its metadata and a true RECORD, and return its dist-info folder.

    As with pip, a file that another package has already written is replaced.
    """
    info = f"{name.replace('-', '_')}-{version}.dist-info"
    headers = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    headers += [f"Requires-Dist: {requirement}" for requirement in requires]
    contents = {**files, f"{info}/METADATA": "\n".join([*headers, ""]), f"{info}/INSTALLER": f"{installer}\n"}
    rows = []
    for path, content in contents.items():
        data = write(site / path, content).read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        rows.append((path, f"sha256={digest}", len(data)))
    with (site / info / "RECORD").open("w", newline="", encoding="utf-8") as record:
        csv.writer(record).writerows([*rows, (f"{info}/RECORD", "", "")])
    return site / info


def _c_source(
    exports: Sequence[str], imports: Sequence[str], weak_imports: Sequence[str], sections: Mapping[str, bytes]
) -> str:
    """Spell each name as a label, so that it may be a mangled one. An import is used by taking its address."""
    lines = []
    for index, name in enumerate(exports):
        lines.append(f'int defined_{index}(void) __asm__("{name}"); int defined_{index}(void) {{ return 0; }}')
    for index, name in enumerate([*imports, *weak_imports]):
        attribute = "__attribute__((weak))" if name in weak_imports else ""
        lines.append(f'extern int wanted_{index}(void) __asm__("{name}") {attribute};')
        lines.append(f"__attribute__((used)) static void *use_{index} = wanted_{index};")
    for index, (name, data) in enumerate(sections.items()):
        attribute = f'__attribute__((used, aligned(8), section("{name}")))'
        lines.append(f"{attribute} static const unsigned char data_{index}[] = {{{','.join(map(str, data))}}};")
    return "\n".join([*lines, ""])


def _import_library(library: str, names_by_alias: Mapping[str, str]) -> bytes:
    lines = [f'LIBRARY "{library}"', "EXPORTS"]
    for alias, name in names_by_alias.items():
        lines.append(f"{alias} @{name[1:]} NONAME" if name.startswith("#") else f'{alias} == "{name}"')
    # dlltool names the archive's symbols after its file, and those of two DLLs must differ.
    archive = f"output_{library}.a"
    command = (program("x86_64-w64-mingw32-dlltool"), "-d", "imports.def", "-l", archive)
    return _output_of(command, (("imports.def", "\n".join([*lines, ""])),))


@cache
def _output_of(command: tuple[str, ...], inputs: tuple[tuple[str, str | bytes], ...]) -> bytes:
    """Run a tool among its input files, once for each process, and return the file that its last argument names."""
    with tempfile.TemporaryDirectory() as folder:
        for name, content in inputs:
            write(Path(folder, name), content)
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, command[-1]).read_bytes()
