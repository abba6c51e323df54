"""What `verify` makes of an add-on's error, and what a check repeats of it."""

import pytest

from tests.support.sandbox import LINUX
from tests.verify.test_add_ons import ABSENT, LOAD, add, make_project, verdicts

pytestmark = pytest.mark.slow

SHARE_TORCH = "import ctypes\nctypes.CDLL('libc10.so', ctypes.RTLD_GLOBAL)\n"


def test_a_library_that_takes_from_torch_without_linking_to_it_is_no_fault(tmp_path):
    project = make_project(tmp_path)
    on_first_use = f"def use():\n    exec({SHARE_TORCH + LOAD.format('_C.so', 0)!r})\n"
    add(project, "bridge", on_first_use, needs=())
    add(project, "wrong", on_first_use, needs=(), symbol=ABSENT)
    assert verdicts(project.verify()) == {"bridge": "loads", "wrong": "fails"}


def test_a_known_error_keeps_its_cure_in_a_check(tmp_path, sandbox, monkeypatch):
    project = make_project(tmp_path / "tested")
    add(project, "torchcodec", "raise RuntimeError('Could not load libtorchcodec. Likely causes:')")
    project.verify()

    result = project.remembered()
    monkeypatch.setattr("torchready.system.python.verifications.remembered", lambda *_: result)
    sandbox.given("torch\n", on=LINUX, installed={"torch": "2.8.0+cu128", "torchcodec": "0.7.0"})
    message = sandbox.bare("check", "--env", sandbox.environment).out
    assert "Install FFmpeg" in message and "`torchready verify` again" in message
