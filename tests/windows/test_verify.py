"""`verify` loads add-ons through Windows' loader."""

from tests.support.libraries import dll, install_package
from tests.support.stand_in_torch import torch_files

SYMBOL = "?check@c10@@YAXH@Z"
LOAD_C10 = "import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), 'lib', 'c10.dll'))"


def test_each_add_on_gets_its_own_verdict(project):
    site = project.make_venv().site_packages
    torch = {**torch_files("2.5.1+cu124", fault=LOAD_C10), "torch/lib/c10.dll": dll(exports=[SYMBOL])}
    install_package(site, "torch", "2.5.1+cu124", torch)
    for name, needs, code in [
        ("crashes", "c10.dll", "import faulthandler; faulthandler._sigsegv()"),
        ("right", "c10.dll", "for _ in range(30): print('x' * 1_000_000)"),
        ("wrong", "c10_cuda.dll", ""),
    ]:
        files = {f"{name}/__init__.py": code, f"{name}/_C.pyd": dll(imports={needs: [SYMBOL]})}
        install_package(site, name, "1.0", files)

    outcome = project.run("verify")

    assert outcome.code == 1
    for line in ("crashes 1.0 ... FAILED", "right 1.0 ... ok", "wrong 1.0 ... FAILED", "[WinError 126]", "computes on"):
        assert line in outcome.out, outcome.out
