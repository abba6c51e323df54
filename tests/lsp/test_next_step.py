"""The status names its next step as data."""

import pytest

from tests.support.environments import install, site_packages
from tests.support.language_client import editor
from tests.support.sandbox import BLACKWELL, machine
from torchready.model.commands import advised_action


@pytest.mark.slow
async def test_the_step_follows_the_project_from_a_typo_to_a_torch_that_fits(sandbox):
    sandbox.given("", on=BLACKWELL, installed={})
    async with editor(sandbox, env=str(sandbox.environment)) as ed:
        ed.open("numpy\n  pytorch==2.8.0\n")
        step = (await ed.status("problem")).next
        assert (step.action, step.uri, step.line, step.character) == ("show-line", ed.uri(), 1, 2)
        ed.type("torch==2.8.0\n")
        assert (await ed.status("not-installed")).next.action == "install"
        install(site_packages(sandbox.environment), "torch", "2.8.0+cu128")
        assert (await ed.status("ready")).next.action == "verify"


@pytest.mark.slow
async def test_there_is_no_step_where_nothing_is_left_to_do(sandbox):
    sandbox.given("torch==2.8.0\n", on=machine("linux", None, None), installed={"torch": "2.8.0+cpu"})
    async with editor(sandbox, env=str(sandbox.environment)) as ed:
        assert (await ed.status("cpu")).next is None


@pytest.mark.parametrize(
    ("message", "command"),
    [
        ("Run `torchready install`, then `torchready verify`.", "install"),
        ("Run `torchready install 'My API'`.", "install"),
        ("`torchready check` shows it. Run `torchready doctor --build`.", "build-steps"),
        ("Run `torchready install --dry-run`.", None),
        ("Run `pip install torch`.", None),
    ],
)
def test_only_a_command_that_the_editor_runs_as_written_is_a_step(message, command):
    assert advised_action(message) == command
