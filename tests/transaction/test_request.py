"""Text from a project's files never becomes an option."""

import io

import pytest

from tests.support.environments import site_packages, write, write_environment
from torchready.actions.transaction.execute import carry_out
from torchready.actions.transaction.inspection import install_command
from torchready.actions.transaction.install_request import InstallRequest
from torchready.model.errors import UserError
from torchready.system.python.environment import read_environment


@pytest.fixture
def environment(tmp_path):
    root = write_environment(tmp_path / "venv", {"torch": "2.5.1+cpu"})
    write(site_packages(root) / "pip/__main__.py")
    return read_environment(str(root))


REQUIREMENTS = [
    "",
    "--index-url=http://127.0.0.1/",
    "-rother.txt",
    "@arguments",
    "torch --pre",
    "torch\n--pre",
    "torch==2.5.1; os_name == 'nt'",
    "torch==2.5.1 && echo",
    "./torch",
    "torch.whl",
    "torch @ git+https://127.0.0.1/torch",
    "torch @ --pre",
    "torch @ http://me:hunter2@127.0.0.1/torch.whl --pre",
]
SOURCES = ["", "--pre", "wheels", "ftp://127.0.0.1/", "http://", "http://[", "http://me:hunter2 x@127.0.0.1/", "/a\0"]


@pytest.mark.parametrize(
    "bad_request",
    [
        *(InstallRequest((text,)) for text in REQUIREMENTS),
        *(InstallRequest(find_links=(text,)) for text in SOURCES),
        InstallRequest(extra_index_urls=("--pre",)),
        InstallRequest(index_url="--pre"),
        InstallRequest(index_url="${INDEX} --pre"),
        InstallRequest(constraints=("sympy\n--pre",)),
        InstallRequest(hashes={"torch": ("sha256:0\n--pre",)}),
        InstallRequest(options=(("trusted-host", "a\n--pre"),)),
        InstallRequest(("torch==2.5.1", "Torch==2.6.0")),
        *(InstallRequest(remove=(text,)) for text in ("-y", "../torch", "torch==2.5.1", "")),
    ],
)
def test_a_bad_item_is_refused_before_anything_runs(environment, bad_request):
    out = io.StringIO()
    for attempt in (
        lambda: install_command(environment, bad_request, {}),
        lambda: carry_out(environment, bad_request, {}, out),
    ):
        with pytest.raises(UserError, match=r"is not a|listed twice") as refusal:
            attempt()
        assert "hunter2" not in str(refusal.value)
        assert "\n" not in str(refusal.value)
    assert out.getvalue() == ""


def test_the_plan_has_a_command_to_type_and_the_one_that_runs_has_no_address(environment, caplog):
    request = InstallRequest(("Torch == 2.5.1+cu124", "numpy<2"), ("http://me:hunter2@127.0.0.1/whl/cu124/torch/",))
    with caplog.at_level("DEBUG", "torchready.actions"):
        shown = install_command(environment, request, {})
    assert shown.startswith("pip install torch==2.5.1+cu124 ")
    assert "http://***@127.0.0.1/whl/cu124/torch/" in shown
    [exact] = caplog.messages
    assert environment.interpreter in exact
    assert " install --prefix " in exact and "127.0.0.1" not in exact
