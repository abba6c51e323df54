"""Process groups, `torch.compile` and import order, with their fixes."""

import pytest

from tests.scripts.support import LINUX, WINDOWS, failing, findings, fixed, fixes, script, varied
from torchready.scripts.rules.compile_needs_triton import matching_triton

NCCL, LIBUV, TRITON, DLL = "nccl-on-windows", "libuv-on-windows", "compile-needs-triton", "import-order-dll"
NEEDS_LIBUV_OFF = varied(WINDOWS, torch=(2, 5, 1))
GLOO = "dist.init_process_group('gloo')"


@pytest.mark.parametrize(
    "body",
    [
        "dist.init_process_group('nccl')",
        "dist.init_process_group(backend=dist.Backend.NCCL)",
        "dist.init_process_group('cpu:gloo,cuda:nccl')",
        "backend = 'nccl' if torch.cuda.is_available() else 'gloo'\ndist.init_process_group(backend)",
        "if not dist.is_initialized(): dist.init_process_group('nccl')",
        "settings = {'backend': 'nccl'}\ndist.init_process_group(**settings)",
        "def work(rank): dist.init_process_group('nccl')\nif __name__ == '__main__': torch.multiprocessing.spawn(work)",
    ],
)
@pytest.mark.parametrize("target", [WINDOWS, NEEDS_LIBUV_OFF], ids=["2.9", "2.5"])
def test_nccl_is_one_finding_that_its_fix_clears(body: str, target) -> None:
    text = script(body)
    assert failing(text, target) == [NCCL]
    assert findings(text, LINUX) == ()
    assert findings(fixed(text, target), target) == ()
    assert ("USE_LIBUV" in fixed(text, target)) == (target is NEEDS_LIBUV_OFF)


@pytest.mark.parametrize(
    "body",
    [
        "dist.init_process_group()",
        "dist.init_process_group('gloo' if os.name == 'nt' else 'nccl')",
        "dist.init_process_group('nccl' if dist.is_nccl_available() else 'gloo')",
        "dist.init_process_group(settings.backend)",
        "try: dist.init_process_group('nccl')\nexcept RuntimeError: " + GLOO,
        "if torch.accelerator.device_count() < 2: exit()\ndist.init_process_group('nccl')",
        "if is_linux(): dist.init_process_group('nccl')",
    ],
)
def test_nccl_avoided(body: str) -> None:
    assert findings(script(body)) == ()


@pytest.mark.parametrize(
    "opening", ["if int(os.environ.get('RANK', -1)) != -1:", "if settings.distributed:", "def setup():"]
)
def test_nccl_that_a_plain_run_does_not_reach_is_info(opening: str) -> None:
    assert [finding.severity for finding in findings(script(f"{opening} dist.init_process_group('nccl')"))] == ["info"]


def test_the_gloo_fix_keeps_the_files_style() -> None:
    text = '"""Doc."""\r\nfrom __future__ import annotations\r\nimport torch\r\ndef go():\r\n\t{}\r\ngo()'
    assert fixed(text.format("torch.distributed.init_process_group('nccl')  # fast"), NEEDS_LIBUV_OFF) == (
        '"""Doc."""\r\nfrom __future__ import annotations\r\nimport os\r\nimport sys\r\nimport torch\r\ndef go():\r\n'
        '\tif sys.platform == "win32":\r\n\t\tos.environ["USE_LIBUV"] = "0"\r\n'
        '\ttorch.distributed.init_process_group("gloo" if sys.platform == "win32" else \'nccl\')  # fast\r\ngo()'
    )


def test_no_fix_uses_a_name_that_means_something_else() -> None:
    assert fixes("import torch\ndef go(sys): torch.distributed.init_process_group('nccl')\ngo(1)\n") == ()


@pytest.mark.parametrize(
    ("torch", "rules"), [((2, 3, 1), []), ((2, 4, 0), [LIBUV]), ((2, 6), [LIBUV]), ((2, 7, 0), []), (None, [])]
)
def test_libuv_by_release(torch, rules: list[str]) -> None:
    assert failing(script(GLOO), varied(WINDOWS, torch=torch)) == rules


@pytest.mark.parametrize(
    "body",
    [
        "os.environ['USE_LIBUV'] = '0'\n" + GLOO,
        "os.environ.setdefault('USE_LIBUV', '0')\n" + GLOO,
        "os.environ.update(USE_LIBUV='0')\n" + GLOO,
        "dist.init_process_group('gloo', 'env://?use_libuv=False')",
        "dist.init_process_group('gloo', init_method=f'tcp://localhost:{port}?use_libuv=0')",
        "dist.init_process_group('gloo', init_method='file:///' + path)",
        "dist.init_process_group('gloo', init_method=address)",
        "dist.init_process_group('gloo', store=store)",
        "dist.init_process_group('fake')",
        "dist.TCPStore('localhost', 1, 1, True, use_libuv=False)",
        "dist.TCPStore('localhost', 1, 1, False)",
    ],
)
def test_libuv_avoided(body: str) -> None:
    assert findings(script(body), NEEDS_LIBUV_OFF) == ()


def test_libuv_turned_off_by_the_machine() -> None:
    assert findings(script(GLOO), varied(NEEDS_LIBUV_OFF, env={"USE_LIBUV": "0"})) == ()


@pytest.mark.parametrize(
    ("body", "target"),
    [
        (GLOO + "\nos.environ['USE_LIBUV'] = '0'", NEEDS_LIBUV_OFF),
        ("dist.init_process_group('gloo', f'tcp://localhost:{port}')", NEEDS_LIBUV_OFF),
        ("os.environ['USE_LIBUV'] = '1'\n" + GLOO, WINDOWS),
        ("dist.TCPStore('localhost', 1, 1, (True))", WINDOWS),
    ],
)
def test_libuv_is_fixed_on_windows_only(body: str, target) -> None:
    assert failing(script(body), target) == [LIBUV]
    assert findings(fixed(script(body), target), target) == ()
    assert '"win32"' in fixed(script(body), target)


COMPILE = "fast = torch.compile(build().cuda())"


@pytest.mark.parametrize(
    "body",
    [
        COMPILE,
        "if hasattr(torch, 'compile'): " + COMPILE,
        "model = torch.compile(build())\nmodel.to('cuda')",
        "model = torch.nn.Linear(2, 2).cuda()\nmodel.compile()",
        "@torch.compile(fullgraph=True)\ndef f(x): return x\nf(torch.rand(2, device='cuda'))",
        "pipe = Pipeline.from_pretrained('x').to('cuda')\npipe.unet = torch.compile(pipe.unet)",
        "from transformers import AutoModel\ntorch.compile(AutoModel.from_pretrained('x', device_map='cuda'))",
    ],
)
def test_compiling_on_the_gpu_needs_triton_windows(body: str) -> None:
    [finding] = findings(script(body))
    assert (finding.rule, finding.advice) == (TRITON, "Install `triton-windows>=3.5,<3.6`.")
    assert findings(script(body), LINUX) == ()


@pytest.mark.parametrize(
    "body",
    [
        "torch.compile(torch.nn.Linear(2, 2))",
        "torch.compile(build().cuda(), backend='eager')",
        "torch.compile(build().cuda(), disable=sys.platform == 'win32')",
        "os.environ['TORCHDYNAMO_DISABLE'] = '1'\n" + COMPILE,
        "torch._dynamo.config.suppress_errors = True\n" + COMPILE,
        "try:\n    import triton\n    usable = True\nexcept ImportError:\n    usable = False\nif usable: " + COMPILE,
        "try:\n    import triton\nexcept ImportError:\n    pass\nelse:\n    " + COMPILE,
        "try:\n    import triton\n    " + COMPILE + "\nexcept ImportError:\n    pass",
        "import re\nre.compile(build().cuda())",
    ],
)
def test_compiling_without_triton(body: str) -> None:
    assert findings(script(body)) == ()


@pytest.mark.parametrize(
    ("packages", "severities"),
    [
        (None, []),
        ({"triton-windows": "3.5.1.post24"}, []),
        ({"triton-windows": None}, []),
        ({"triton-windows": "3.8.0.post29"}, ["warning"]),
        ({"triton-windows": "3.2.0.post21"}, ["info"]),
    ],
)
def test_the_triton_that_is_there(packages, severities: list[str]) -> None:
    assert [finding.severity for finding in findings(script(COMPILE), varied(WINDOWS, packages=packages))] == severities


def test_a_gpu_too_old_for_triton_fails_on_linux_too() -> None:
    assert failing(script(COMPILE), varied(LINUX, gpus=((6, 1),))) == [TRITON]
    assert failing(script(COMPILE), varied(LINUX, gpus=((6, 1), (8, 6)))) == []


def test_triton_requirement() -> None:
    assert matching_triton(varied(WINDOWS, torch=(2, 7, 0))) == "triton-windows>=3.3,<3.4"
    for useless in ({"torch": (2, 3, 1)}, {"torch": (9, 0)}, {"torch": None}, {"gpus": ((6, 1),)}, {"os": "linux"}):
        assert matching_triton(varied(WINDOWS, **useless)) is None


QT, APP = "from PyQt5 import QtWidgets\n", "QtWidgets.QApplication([])\n"


@pytest.mark.parametrize(
    ("text", "repaired"),
    [
        (f"import sys\n{QT}import torch  # big\n{APP}", f"import sys\nimport torch  # big\n{QT}{APP}"),
        (
            f"import numpy\n{QT}from ultralytics import YOLO\n{APP}",
            'import sys\nimport numpy\nif sys.platform == "win32":\n    import torch  # noqa: F401\n'
            f"{QT}from ultralytics import YOLO\n{APP}",
        ),
    ],
)
def test_torch_is_imported_before_qt(text: str, repaired: str) -> None:
    assert failing(text) == [DLL]
    assert fixed(text) == repaired
    assert findings(text, LINUX) == findings(text, varied(WINDOWS, torch=(2, 8, 0))) == ()


def test_torch_imported_late_in_a_callback() -> None:
    assert failing(f"{QT}def on_click():\n    import torch\n{APP}") == [DLL]


def test_import_order_that_cannot_be_judged() -> None:
    assert findings(f"import detector\n{QT}import torch\n{APP}") == ()
    assert [finding.severity for finding in findings(f"{QT}import torch\nclass Window: pass\n")] == ["info"]


def test_a_file_that_defines_nothing_is_run_directly() -> None:
    assert failing(f"{QT}import torch\nprint(torch.__version__)\n") == [DLL]


def test_torch_imported_late_in_a_try() -> None:
    assert failing(f"{QT}def load():\n    try:\n        import torch\n    except OSError:\n        pass\n{APP}") == [
        DLL
    ]


@pytest.mark.parametrize(
    ("packages", "rules"), [({"pyqt6-qt6": "6.10.2"}, [DLL]), ({"pyqt6": "6.11.0"}, []), (None, [])]
)
def test_pyqt6_by_version(packages, rules: list[str]) -> None:
    text = f"{QT}import torch\n{APP}".replace("PyQt5", "PyQt6")
    assert failing(text, varied(WINDOWS, packages=packages)) == rules


def test_importing_torch_ahead_of_its_settings_is_left_to_the_user() -> None:
    [fix] = fixes(f"import os\n{QT}os.environ['OMP_NUM_THREADS'] = '1'\nimport torch\n{APP}")
    assert fix.changes_behaviour
