"""The C++ toolsets of every Visual Studio."""

import os

from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.toolchain import Compiler
from torchready.system.fs import read_text
from torchready.system.toolchain.place import SearchScope, children, identity, tidy


def find_msvc(place: SearchScope) -> tuple[Compiler, ...]:
    """The one that a build would take, then the others, newest first."""
    toolsets: list[Compiler] = []
    defaults = []
    for studio in _installations(place):
        own = [compiler for folder in children(f"{studio}/VC/Tools/MSVC") if (compiler := _toolset(folder))]
        stated = parse_numbers(read_text(f"{studio}/VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt").strip())
        toolsets += own
        defaults += [one for one in own if one.version == stated] or sorted(own, key=_version)[-1:]
    # A developer prompt has chosen already. Otherwise setuptools takes the newest Visual Studio's default.
    prompt = place.folder("VCTOOLSINSTALLDIR")
    chosen = (_toolset(prompt) if prompt else None) or max(defaults, key=_version, default=None)
    rest = sorted((one for one in toolsets if not chosen or one.version != chosen.version), key=_version, reverse=True)
    return (chosen, *rest) if chosen else ()


def _installations(place: SearchScope) -> list[str]:
    """vswhere knows those on other drives. The usual folders are there for when it is missing or fails."""
    vswhere = f"{place.program_files_x86}/Microsoft Visual Studio/Installer/vswhere.exe"
    arguments = ("-products", "*", "-prerelease", "-utf8", "-property", "installationPath")
    listed = place.system_output_of(vswhere, *arguments).splitlines() if os.path.isfile(vswhere) else []
    usual = [
        edition
        for programs in (place.program_files, place.program_files_x86)
        for release in children(f"{programs}/Microsoft Visual Studio", "[0-9]+")
        for edition in children(release)
    ]
    folders = [*(tidy(line.strip()) for line in listed if line.strip()), *usual]
    return list({identity(folder): folder for folder in folders}.values())


def _toolset(folder: str) -> Compiler | None:
    compilers = (f"{folder}/bin/{host}/cl.exe" for host in ("Hostx64/x64", "HostX64/x64", "Hostarm64/arm64"))
    path = next(filter(os.path.isfile, compilers), None)
    return Compiler("msvc", parse_numbers(folder.rpartition("/")[2]), path) if path else None


def _version(compiler: Compiler) -> Numbers:
    return compiler.version or ()
