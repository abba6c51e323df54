"""One environment for several machines, as on a cluster whose login node has no GPU."""

import pytest

from tests.support.environments import write_environment
from tests.support.nvml import stand_in
from tests.support.sandbox import BLACKWELL, LINUX, MAC, PASCAL, WINDOWS, machine, write_machine
from tests.support.workshop import CUDA, TORCH

LOGIN = machine("linux", gpu=None)
OLD_DRIVER = machine("linux", "A100", "535.183.01")


def list_targets(sandbox, **targets):
    for name, keys in targets.items():
        write_machine(sandbox.folder / f"machines/{name}.toml", keys)
    paths = ", ".join(f'"machines/{name}.toml"' for name in targets)
    sandbox.given({"torchready.toml": f"machines = [{paths}]\n"})


def plan_of(sandbox):
    outcome = sandbox.run("install", "--dry-run")
    assert outcome.code == 0, outcome.err
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


@pytest.mark.parametrize("here", [LOGIN, LINUX])
def test_a_torch_that_fits_only_here_gives_way_to_one_that_fits_all(sandbox, here):
    sandbox.given({}, on=here, installed={"torch": "2.14.1+cu130", "numpy": "2.0.0"})
    assert "Nothing needs to be installed." in plan_of(sandbox)
    list_targets(sandbox, old=OLD_DRIVER, pascal=PASCAL, mac=MAC, laptop=WINDOWS | {"driver": "452.39"})
    faults = [finding["message"] for finding in sandbox.check()["findings"] if finding["severity"] != "info"]
    assert [message.partition(":")[0] for message in faults] == ["On old", "On pascal"]
    assert all("torch 2.14.1+cu126" in message for message in faults)
    plan = plan_of(sandbox)
    assert "Install torch==2.14.1+cu126" in plan
    fits = next(line for line in plan if line.startswith("Fits"))
    assert "old (A100, driver 535.183.01)" in fits and "mac" not in fits.split() and "laptop" not in fits


def test_machines_with_no_build_in_common_are_named(sandbox):
    sandbox.given({}, on=LOGIN, installed={"torch": "2.10.0+cpu"})
    list_targets(sandbox, new=BLACKWELL, fine=LINUX, old=machine("linux", "A100", "470.256.02"))
    refusal = sandbox.run("install", "--dry-run")
    clash = "No single build fits new (RTX 5090, driver 575.57.08) and old (A100, driver 470.256.02)"
    assert refusal.code == 2 and clash in refusal.err
    assert clash in sandbox.finding("cpu-only-build")["message"]


def test_the_oldest_c_library_counts(sandbox):
    sandbox.given({}, on=LOGIN | {"glibc": "2.35"}, installed={})
    list_targets(sandbox, node=LINUX | {"glibc": "2.17"})
    assert any(line.startswith("Install torch==2.6.0") for line in plan_of(sandbox))


def test_the_route_for_the_gpu_is_taken_and_then_passes_on_the_login_node(sandbox):
    files = {
        f"requirements-{name}.txt": f"--index-url https://download.pytorch.org/whl/{variant}\ntorch==2.5.1+{variant}\n"
        for name, variant in (("cpu", "cpu"), ("gpu", "cu124"))
    }
    sandbox.given(files, on=LOGIN, installed={})
    list_targets(sandbox, node=OLD_DRIVER)
    assert "For requirements-gpu.txt" in plan_of(sandbox)
    sandbox.environment = write_environment(sandbox.root / "after", {"torch": "2.5.1+cu124", "numpy": "2.0.0"})
    assert sandbox.faults() == set()
    assert "Nothing needs to be installed." in plan_of(sandbox)


@pytest.mark.parametrize("named_by", ["settings", "flag"])
def test_a_login_node_installs_for_the_gpu_node_and_is_clean_afterwards(shop, named_by):
    shop.with_cpu_torch("uv").sandbox.given(f"torch=={TORCH}\n")
    shop.environ |= stand_in(None, []) | {"STAND_IN_GPUS": ""}

    list_targets(shop.sandbox, node=machine("linux", "A100", "535.183.01", python=None))
    flags = ["--machine", "machines/node.toml", "--env", ".venv"] if named_by == "flag" else []
    done = shop.install("--yes", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    assert shop.holds() == CUDA
    assert "on the CPU only" in done.stdout and "The GPU of node cannot be tested from here" in done.stdout
    assert "Nothing needs to be installed" in shop.install("--dry-run", *flags).stdout
