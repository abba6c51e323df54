"""The C++ toolsets of every Visual Studio."""

import os

from torchready.model.numbers import Numbers, parse_numbers
from torchready.model.toolchain import Compiler
from torchready.system.fs import read_text
from torchready.system.toolchain.place import SearchScope, children, identity, with_forward_slashes


def find_msvc(scope: SearchScope) -> tuple[Compiler, ...]:
    """Return the toolset that a build would take, then the others, newest first."""
    toolsets: list[Compiler] = []
    defaults: list[Compiler] = []
    for studio in _installations(scope):
        installed = list(filter(None, map(_toolset, children(f"{studio}/VC/Tools/MSVC"))))
        toolsets += installed
        defaults += _default_toolsets(studio, installed)
    # A developer prompt has chosen already. Otherwise setuptools takes the newest Visual Studio's default.
    prompt = scope.folder("VCTOOLSINSTALLDIR")
    chosen = _toolset(prompt) if prompt else None
    if chosen is None:
        chosen = max(defaults, key=_version, default=None)
    if chosen is None:
        return ()
    others = [toolset for toolset in toolsets if toolset.version != chosen.version]
    return (chosen, *sorted(others, key=_version, reverse=True))


def _default_toolsets(studio: str, installed: list[Compiler]) -> list[Compiler]:
    """Return the toolsets of the version that a Visual Studio names as its default, or else its newest."""
    stated = parse_numbers(read_text(f"{studio}/VC/Auxiliary/Build/Microsoft.VCToolsVersion.default.txt").strip())
    if named := [toolset for toolset in installed if toolset.version == stated]:
        return named
    return sorted(installed, key=_version)[-1:]


def _installations(scope: SearchScope) -> list[str]:
    """Find every Visual Studio: by vswhere, which knows other drives, and in the usual folders, should that fail."""
    vswhere = f"{scope.program_files_x86}/Microsoft Visual Studio/Installer/vswhere.exe"
    arguments = ("-products", "*", "-prerelease", "-utf8", "-property", "installationPath")
    listed = scope.system_output_of(vswhere, *arguments).splitlines() if os.path.isfile(vswhere) else []
    usual = [
        edition
        for programs in (scope.program_files, scope.program_files_x86)
        for release in children(f"{programs}/Microsoft Visual Studio", "[0-9]+")
        for edition in children(release)
    ]
    folders = [*(with_forward_slashes(line.strip()) for line in listed if line.strip()), *usual]
    return list({identity(folder): folder for folder in folders}.values())


def _toolset(folder: str) -> Compiler | None:
    compilers = (f"{folder}/bin/{host}/cl.exe" for host in ("Hostx64/x64", "HostX64/x64", "Hostarm64/arm64"))
    path = next(filter(os.path.isfile, compilers), None)
    return Compiler("msvc", parse_numbers(folder.rpartition("/")[2]), path) if path else None


def _version(compiler: Compiler) -> Numbers:
    return compiler.version or ()
