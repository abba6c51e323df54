"""A source that cannot be seen into is unknown only until the installed build has a verdict."""

import pytest

from tests.support.sandbox import LINUX, machine
from torchready.model.verification import Verification

PRIVATE = "--index-url https://packages.example.com/simple\ntorch==2.8.0\n"
NO_GPU = machine("linux", gpu=None)


@pytest.mark.parametrize(("installed", "is_unknown"), [("2.8.0+cu128", False), ("2.7.1+cu128", True)])
def test_without_a_gpu_the_installed_build_settles_a_file_that_it_satisfies(sandbox, installed, is_unknown):
    findings = sandbox.given(PRIVATE, on=NO_GPU, installed={"torch": installed}).findings()
    assert ("unknown-build" in findings) is is_unknown


def test_the_advice_to_verify_ends_with_a_pass(sandbox, monkeypatch):
    sandbox.given(PRIVATE.replace("2.8.0", "2.99.0"), on=LINUX, installed={"torch": "2.99.0+cu128"})
    arguments = ("check", "--env", sandbox.environment, "--gpu", "RTX 4090", "--driver", "580.95.05")
    assert "torchready verify" in sandbox.bare(*arguments).out
    passed = Verification(passed=True, device="cuda", ran_kernels=True)
    monkeypatch.setattr("torchready.system.python.verifications.remembered", lambda *_: passed)
    assert "torchready verify" not in sandbox.bare(*arguments).out
