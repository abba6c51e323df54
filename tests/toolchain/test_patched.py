"""Following a known issue's remedy ends its warning."""

import pytest

from tests.support.environments import site_packages, write
from tests.support.sandbox import LINUX

pytestmark = pytest.mark.slow

INSTALLED = {"torch": "2.5.1+cu124", "torchvision": "0.20.1+cu124", "basicsr": "1.4.2"}
BROKEN = "from torchvision.transforms.functional_tensor import rgb_to_grayscale\n"
MENDED = BROKEN.replace("_tensor", "")


@pytest.mark.parametrize(
    ("source", "severity"), [(BROKEN, "warning"), (MENDED, "info"), (f"# {BROKEN}{MENDED}", "info")]
)
def test_a_package_that_was_mended_in_place_matters_only_to_a_fresh_install(sandbox, source, severity):
    sandbox.given("torch==2.5.1\ntorchvision==0.20.1\nbasicsr\n", on=LINUX, installed=INSTALLED)
    write(site_packages(sandbox.environment) / "basicsr/data/degradations.py", source)
    assert sandbox.findings()["known-issue"] == severity
