"""`install` neither installs nor builds an add-on for CUDA on a machine that PyPI has no build of it for."""

import pytest

from tests.support.environments import site_packages, write, write_environment
from tests.support.sandbox import MAC
from tests.support.vendor_machines import ARC, ORIN, RADEON, RADEON_ON_WINDOWS

pytestmark = pytest.mark.usefixtures("warm_matrix")


@pytest.mark.parametrize(
    ("on", "files", "name"),
    [
        (MAC, "torch==2.8.0\nxformers\n", "xformers"),
        (MAC, "torch==2.8.0\nxformers==0.0.32.post2\n", "xformers"),
        (MAC, "torch==2.8.0\nvllm\n", "vllm"),
        (MAC, "torch==2.8.0\nflash-attn\n", "flash-attn"),
        (ORIN, "torch\nxformers\n", "xformers"),
        (ORIN, "torch\ntensorrt\n", "tensorrt"),
        (RADEON_ON_WINDOWS, "torch\nvllm\n", "vllm"),
        (RADEON, "torch==2.8.0\ncupy-cuda12x\n", "cupy"),
        (ARC, "torch==2.8.0\nflash-attn\n", "flash-attn"),
    ],
)
def test_the_plan_has_torch_and_not_the_add_on(sandbox, on, files, name):
    installs = planned(sandbox, on, files)
    assert any(requirement.startswith("torch") for requirement in installs)
    assert not [requirement for requirement in installs if requirement.startswith(name)]


def test_an_xformers_with_a_wheel_for_every_platform_is_installed_on_a_mac(sandbox):
    assert any(requirement.startswith("xformers") for requirement in planned(sandbox, MAC, "torch==2.12.0\nxformers\n"))


def planned(sandbox, on, files):
    arch = on["arch"].replace("aarch64", "arm64")
    sandbox.environment = write_environment(sandbox.root / "venv", python=on["python"], os=on["os"], arch=arch)
    write(site_packages(sandbox.environment) / "pip/__main__.py")
    outcome = sandbox.given(files, on).run("install", "--dry-run")
    return [line.split()[1] for line in outcome.out.splitlines() if line.startswith("  Install ")]


def test_the_plan_says_why_a_jetson_does_not_get_the_xformers_that_has_a_wheel(sandbox):
    planned(sandbox, ORIN, "torch\nxformers==0.0.36\n")
    assert "xformers 0.0.36 gets its GPU code from mslk" in sandbox.run("install", "--dry-run").out


def test_a_bare_xformers_on_a_mac_is_named_with_the_release_that_it_gets(sandbox):
    sandbox.given("torch==2.5.1\nxformers\n", MAC)
    assert "picks here, 0.0.35, is not" in sandbox.finding("platform-unsupported-package")["message"]
