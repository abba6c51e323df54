"""The probe against layouts built here, and against the real tools where they are installed."""

import os
import struct
import subprocess
from pathlib import Path

import pytest

from tests.support.environments import write
from tests.support.systems import posix_only
from torchready.checker.search_path import path_notes
from torchready.formats.machine_file import format_machine, parse_machine
from torchready.model.errors import UserError
from torchready.model.machine import Machine
from torchready.model.shell import Shell
from torchready.model.toolchain import Library
from torchready.system.machine.libraries import cuda_libraries, windows_libraries
from torchready.system.machine.nvcc_output import parse_nvcc
from torchready.system.toolchain import with_everything
from torchready.system.toolchain.place import SearchScope

posix = posix_only("shell scripts")
CUDA = "Program Files/NVIDIA GPU Computing Toolkit/CUDA"
STUDIO = "Program Files/Microsoft Visual Studio/2022/Community"


def script(path: Path, body: str) -> Path:
    write(path, f"#!/bin/sh\n{body}\n").chmod(0o755)
    return path


def cudnn_headers(folder: Path, *version: int) -> None:
    names = ("MAJOR", "MINOR", "PATCHLEVEL")
    write(folder / "cudnn.h")
    write(folder / "cudnn_version.h", "".join(f"#define CUDNN_{a} {b}\n" for a, b in zip(names, version, strict=True)))


def windows_layout(root: Path) -> dict[str, str]:
    for version in ("11.8", "12.4"):
        write(root / CUDA / f"v{version}/bin/nvcc.exe")
        write(root / CUDA / f"v{version}/version.json", f'{{"cuda_nvcc": {{"name": "x", "version": "{version}.89"}}}}')
        write(root / CUDA / f"v{version}/extras/CUPTI/lib64/cupti64_2024.1.dll")
    cudnn_headers(root / "tools/cuda/include", 8, 9, 7)
    write(root / "tools/cuda/bin/cudnn64_8.dll")
    write(root / "tools/cuda/lib/x64/cudnn.lib")
    for toolset in ("14.38.33130", "14.44.35207"):
        write(root / STUDIO / f"VC/Tools/MSVC/{toolset}/bin/Hostx64/x64/cl.exe")
    write(root / "Git/cmd/git.exe")
    version_info = b"MZ" + bytes(70) + struct.pack("<IIHH", 0xFEEF04BD, 0x10000, 29, 14)
    for name in ("msvcp140", "vcruntime140", "vcruntime140_1"):
        write(root / f"Windows/System32/{name}.dll", version_info)
    path = [root / CUDA / "v10.2/bin", root / CUDA / "v11.8/bin", root / "Git/cmd"]
    return {
        "PROGRAMFILES": str(root / "Program Files"),
        "PROGRAMFILES(X86)": str(root / "Program Files (x86)"),
        "SYSTEMDRIVE": str(root),
        "WINDIR": str(root / "Windows"),
        "USERPROFILE": str(root),
        "CUDA_PATH": str(root / CUDA / "v12.4"),
        "PROCESSOR_IDENTIFIER": "AMD64 Family 25 Model 33 Stepping 0, AuthenticAMD",
        "PATH": os.pathsep.join(map(str, path)),
    }


def probe(system, environ, root: Path, workspace: str | None = "project") -> Machine:
    return with_everything(
        Machine(system), SearchScope(system, environ, workspace and f"{root}/{workspace}", root.as_posix())
    )


def test_a_windows_machine(tmp_path):
    machine = probe("windows", windows_layout(tmp_path), tmp_path)
    found = machine.toolchain
    assert (machine.toolkit, [one.version for one in found.toolkits]) == ("12.4", [(11, 8), (12, 4)])
    assert found.nvcc.endswith("v11.8")
    assert [(one.version, one.dlls) for one in found.cudnn] == [((8, 9, 7), f"{tmp_path.as_posix()}/tools/cuda/bin")]
    assert list(map(str, found.compilers)) == ["MSVC 14.44", "MSVC 14.38"]
    assert (found.tools, found.cpu_vendor, found.vc_runtime) == (("git",), "amd", "14.29")
    assert found.free_disk_gb is not None
    assert parse_machine(format_machine(machine), "m.toml") == machine


def test_what_windows_path_lacks_and_what_is_in_the_way(tmp_path):
    machine = probe("windows", windows_layout(tmp_path), tmp_path)
    found = machine.toolchain
    hidden, cudnn, cupti, stale = path_notes(machine, found.toolkit, found.cudnn[0], Shell("PowerShell"))
    assert "v11.8's nvcc comes first" in hidden.text
    assert hidden.command.endswith("\\v12.4\\bin;' + $env:Path")
    assert cudnn.text.endswith("\\tools\\cuda\\bin")
    assert "only to profile" in cupti.text
    assert stale.text.endswith("v10.2\\bin does not exist")


def test_a_developer_prompt_and_the_installer_of_cudnn_9(tmp_path):
    environ = windows_layout(tmp_path) | {"VCTOOLSINSTALLDIR": f"{tmp_path / STUDIO}/VC/Tools/MSVC/14.38.33130\\"}
    for cuda in ("11.8", "12.6"):
        cudnn_headers(tmp_path / f"Program Files/NVIDIA/CUDNN/v9.5/include/{cuda}", 9, 5, 1)
        write(tmp_path / f"Program Files/NVIDIA/CUDNN/v9.5/bin/{cuda}/cudnn64_9.dll")
    (tmp_path / "Windows/System32/vcruntime140_1.dll").unlink()
    found = probe("windows", environ, tmp_path).toolchain
    assert list(map(str, found.compilers)) == ["MSVC 14.38", "MSVC 14.44"]
    assert [one.dlls.rpartition("/")[2] for one in found.cudnn] == ["12.6", "bin"]
    assert found.vc_runtime == "none"


@posix
def test_vswhere_finds_a_visual_studio_on_another_drive(tmp_path):
    write(tmp_path / "D/VS/VC/Tools/MSVC/14.50.1/bin/Hostx64/x64/cl.exe")
    script(tmp_path / "Program Files (x86)/Microsoft Visual Studio/Installer/vswhere.exe", f"echo '{tmp_path}/D/VS'")
    assert str(probe("windows", windows_layout(tmp_path), tmp_path).toolchain.compilers[0]) == "MSVC 14.50"


@posix
def test_a_linux_machine_is_read_without_running_anything(tmp_path):
    trap = f"echo > '{tmp_path}/ran'"
    for name in ("usr/local/cuda-12.1/bin/nvcc", "usr/lib/nvidia-cuda-toolkit/bin/nvcc"):
        script(tmp_path / name, trap)
    for name in ("gcc-13", "g++-13", "gcc-12", "g++-12", "g++"):
        script(tmp_path / "usr/bin" / name, trap)
    (tmp_path / "usr/bin/gcc").symlink_to("gcc-13")
    (tmp_path / "usr/local/cuda").symlink_to("cuda-12.1")
    script(tmp_path / "usr/bin/nvcc", f'exec {tmp_path}/usr/lib/nvidia-cuda-toolkit/bin/nvcc "$@"')
    write(tmp_path / "usr/include/cuda.h", "#define CUDA_VERSION 11050\n")
    write(tmp_path / "usr/local/cuda/version.txt", "CUDA Version 12.1.66\n")
    write(
        tmp_path / "opt/intel/mkl/include/mkl_version.h", "#define __INTEL_MKL__ 2019\n#define __INTEL_MKL_UPDATE__ 4"
    )
    cudnn_headers(tmp_path / "usr/include", 9, 1, 0)
    environ = {"PATH": f"{tmp_path}/usr/bin"}

    machine = probe("linux", environ, tmp_path, None)
    found = machine.toolchain
    assert (machine.toolkit, [one.version for one in found.toolkits]) == ("11.5", [(12, 1), (11, 5)])
    assert list(map(str, found.compilers)) == ["GCC 13", "GCC 12"]
    assert (found.cudnn[0].version, found.mkl) == ((9, 1, 0), (2019, 4))
    assert probe("linux", environ | {"CUDA_HOME": f"{tmp_path}/usr/local/cuda/"}, tmp_path, None).toolkit == "12.1"
    assert probe("linux", environ | {"CUDA_HOME": f"{tmp_path}/gone"}, tmp_path, None).toolkit == "none"
    assert str(probe("linux", environ | {"CC": "gcc-12"}, tmp_path, None).toolchain.compilers[0]) == "GCC 12"
    assert probe("linux", {}, tmp_path, None).toolkit == "12.1"
    assert not (tmp_path / "ran").exists()


@posix
@pytest.mark.parametrize(("folder", "toolkit"), [("tools", "12.3"), ("project/tools", None)])
def test_nvcc_is_asked_where_no_file_tells_unless_it_is_the_projects(tmp_path, folder, toolkit):
    script(tmp_path / folder / "bin/nvcc", "echo 'Cuda compilation tools, release 12.3, V12.3.1'")
    assert probe("linux", {"PATH": f"{tmp_path}/{folder}/bin"}, tmp_path).toolkit == toolkit


def test_a_bare_machine(tmp_path):
    machine = probe("linux", {}, tmp_path)
    assert (machine.toolkit, machine.toolchain.compilers, machine.toolchain.cudnn) == ("none", (), ())


@posix
def test_libraries_on_the_path(tmp_path):
    write(tmp_path / "libnvJitLink.so.12.2.140")
    write(tmp_path / "libcuda.so")
    (tmp_path / "libnvJitLink.so.12").symlink_to("libnvJitLink.so.12.2.140")
    (tmp_path / "libcudnn.so.8").symlink_to("gone")
    found = cuda_libraries({"LD_LIBRARY_PATH": f":/nowhere:{tmp_path}"})
    assert found == (Library("nvJitLink", str(tmp_path), (12, 2, 140)),)
    machine = Machine("linux", libraries=found)
    assert parse_machine(format_machine(machine), "m.toml") == machine


def test_visual_studios_openmp_is_noticed(tmp_path):
    assert windows_libraries({"WINDIR": str(tmp_path)}) is None
    write(tmp_path / "System32/libomp140.x86_64.dll")
    assert [library.name for library in windows_libraries({"WINDIR": str(tmp_path)})] == ["omp140"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[toolchain]\ncompiler = []", 'did you mean "compilers"'),
        ('[toolchain]\ncompilers = ["gcc"]', r"compilers\[0\] must be a table"),
        ('[toolchain]\ncompilers = [{ kind = "icc" }]', r"compilers\[0\].kind must be"),
        ("[toolchain]\ntools = [1]", "a list of strings"),
        ('libraries = [{ name = "cudnn" }]', "folder is missing"),
    ],
)
def test_a_bad_toolchain_in_a_machine_file(text, message):
    with pytest.raises(UserError, match=message):
        parse_machine(f'os = "linux"\n{text}', "m.toml")


@pytest.mark.usefixtures("cuda_compilers")
def test_the_files_agree_with_the_real_programs():
    def output(*command: str) -> str:
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    found = with_everything(Machine("linux"), SearchScope("linux", {"PATH": os.environ["PATH"]})).toolchain
    assert found.toolkit.version == parse_nvcc(output("nvcc", "--version"))
    assert found.compilers[0].version[0] == int(output("gcc", "-dumpversion").partition(".")[0])
