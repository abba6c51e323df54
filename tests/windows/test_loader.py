"""Whether add-ons load on Windows, as torchready says there and as LoadLibrary shows."""

import json

import pytest

from tests.support.libraries import dll, install_package
from tests.support.load_cases import VERSION_FILE
from tests.windows.project import FOLDER_NAME, Project
from tests.windows.wine import TOOL_PYTHON

EMPTY = "?empty@at@@YA?AVTensor@1@XZ"
GONE = "?gone@at@@YA?AVTensor@1@XZ"
CUDART, OLD_CUDART = "cudart64_42.dll", "cudart64_41.dll"

# Each add-on's files, the one that it would open, and what is missing.
CASES = {
    "fits": ({"_C.pyd": {"torch_cpu.dll": [EMPTY], CUDART: ["cudaMalloc"]}}, "_C.pyd", []),
    "other_case": ({"_C.pyd": {"Torch_CPU.DLL": [EMPTY]}}, "_C.pyd", []),
    "symbol_gone": ({"_C.pyd": {"torch_cpu.dll": [EMPTY, GONE]}}, "_C.pyd", [GONE]),
    "symbol_moved": ({"_C.pyd": {"c10.dll": [EMPTY]}}, "_C.pyd", [EMPTY]),
    "other_cuda": ({"_C.pyd": {"torch_cpu.dll": [EMPTY], OLD_CUDART: ["f"]}}, "_C.pyd", [OLD_CUDART]),
    "bundled_cuda": ({"_C.pyd": {"torch_cpu.dll": [EMPTY], OLD_CUDART: ["f"]}, OLD_CUDART: {}}, "_C.pyd", []),
    "other_backend": ({"_C.pyd": {"torch_xpu.dll": ["f"]}}, "_C.pyd", ["torch_xpu.dll"]),
    "system_dlls": (
        {"_C.pyd": {"c10.dll": ["f"], "api-ms-win-crt-heap-l1-1-0.dll": ["malloc"], "NETAPI32.dll": ["Netbios"]}},
        "_C.pyd",
        [],
    ),
    "each_cuda": (
        {"k_cuda418.dll": {OLD_CUDART: ["f"]}, "k_cuda424.dll": {CUDART: ["cudaMalloc"]}},
        "k_cuda424.dll",
        [],
    ),
}

# Between the reading and the loading, each library is deleted and written again, as an installer would do it.
JUDGE_THEN_LOAD = """
import ctypes, json, os, sys
from torchready.backends.target import platform_target
from torchready.system.binaries.library import open_library
from torchready.system.contents.read import read_contents, reading_of
from torchready.system.matrix_files import bundled_matrix
from torchready.system.python.environment import read_environment

environment = read_environment(sys.argv[1])
reading = reading_of(environment, platform_target("windows-x86_64"), bundled_matrix(), os.environ)
contents = read_contents(reading)
site = environment.site_packages[0]
missing = {}
for package in (contents.torch, *contents.add_ons):
    failure = package.failure
    missing[package.name] = [package.verdict, [*failure.missing_libraries, *failure.missing_symbols] if failure else []]

for package in reading.packages.values():
    for file in package.libraries:
        path = os.path.join(site, file.path)
        with open(path, "rb") as stream:
            content = stream.read()
        os.remove(path)
        with open(path, "xb") as stream:
            stream.write(content)

kernel32 = ctypes.WinDLL("kernel32")
kernel32.GetProcAddress.argtypes = ctypes.c_void_p, ctypes.c_char_p
kernel32.GetProcAddress.restype = ctypes.c_void_p
kernel32.FreeLibrary.argtypes = [ctypes.c_void_p]
os.add_dll_directory(os.path.abspath(f"{site}/torch/lib"))
ctypes.CDLL(f"{site}/torch/lib/torch_cpu.dll")

def loads(path):
    try:
        module = ctypes.CDLL(f"{site}/{path}")
    except OSError:
        return False
    # Windows refuses a DLL with a missing import. Wine puts a stub in its place, so each one is asked for.
    with open_library(f"{site}/{path}") as library:
        imports = library.imports()
    handles = {name: ctypes.CDLL(name)._handle for name in library.needed}
    addresses = [kernel32.GetProcAddress(handles[symbol.library], symbol.name.encode()) for symbol in imports]
    for handle in (*handles.values(), module._handle):
        kernel32.FreeLibrary(handle)
    return all(addresses)

print(json.dumps({"judged": missing, "loaded": {path: loads(path) for path in sys.argv[2:]}}))
"""


@pytest.fixture(scope="module")
def outcome(wine):
    """One process judges and loads all the cases."""
    project = Project(wine, wine.drive_c / "Work/loader" / FOLDER_NAME).make_venv()
    torch = {
        "torch/__init__.py": "",
        "torch/version.py": VERSION_FILE,
        "torch/lib/c10.dll": dll(exports=["f"]),
        "torch/lib/torch_cpu.dll": dll(exports=[EMPTY], imports={"c10.dll": ["f"], CUDART: ["cudaMalloc"]}),
        f"torch/lib/{CUDART}": dll(exports=["cudaMalloc"]),
    }
    install_package(project.site_packages, "torch", "2.14.1", torch)
    for name, (libraries, _, _) in CASES.items():
        files = {f"{name}/{path}": dll(exports=["f"], imports=imports) for path, imports in libraries.items()}
        install_package(project.site_packages, name, "1.0", files)
    paths = [f"{name}/{opened}" for name, (_, opened, _) in CASES.items()]
    return json.loads(wine.succeed(TOOL_PYTHON, "-c", JUDGE_THEN_LOAD, wine.path(project.venv), *paths))


def test_torch_loads(outcome):
    assert outcome["judged"]["torch"] == ["loads", []]


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_is_the_real_loaders(outcome, name):
    _, opened, missing = CASES[name]
    assert outcome["judged"][name.replace("_", "-")] == ["fails" if missing else "loads", missing]
    assert outcome["loaded"][f"{name}/{opened}"] == (not missing)
