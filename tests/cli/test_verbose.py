"""`--verbose` explains a command on standard error, and changes nothing else."""

import pytest

from tests.support.environments import write, write_environment
from tests.support.sandbox import INDEX

TWO_FILES = {
    "requirements.txt": "torch==2.5.1\n",
    "requirements-gpu.txt": f"--index-url {INDEX}/cu128\ntorch==2.8.0\n",
}
COMMANDS = [
    "check",
    "check --format json",
    "fix --diff",
    "install --dry-run",
    "doctor",
    "machine",
    "matrix show",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_only_standard_error_changes(sandbox, command):
    sandbox.given("torch==2.5.1\n")
    verbose, plain = sandbox.run(*command.split(), "--verbose"), sandbox.run(*command.split())
    assert (verbose.code, verbose.out) == (plain.code, plain.out)
    assert "using the bundled matrix" in verbose.err
    assert plain.err == ""


@pytest.mark.parametrize("command", ["", "verify", "explain", "matrix", "matrix update", "server"])
def test_every_other_command_takes_the_flag(sandbox, command):
    with pytest.raises(SystemExit) as exit_:
        sandbox.bare(*command.split(), "--verbose", "--help")
    assert exit_.value.code == 0


def test_the_flag_may_come_before_the_command(sandbox):
    assert "route requirements.txt: installs torch" in sandbox.given("torch\n").run("--verbose", "check").err


def test_it_says_why_a_route_does_not_count(sandbox):
    log = sandbox.given(TWO_FILES).run("check", "--verbose").err
    assert "it does not count, because requirements-gpu.txt fits" in log
    assert "requirements-gpu.txt: installs torch 2.8.0+cu128, which fits; it counts" in log


def test_it_says_where_the_environment_was_looked_for(sandbox):
    folder = sandbox.given("torch\n").folder.as_posix()
    write_environment(sandbox.folder / "venv", {"torch": "2.5.1+cpu"})
    log = sandbox.bare("check", "--verbose").err
    assert f"no environment at {folder}/.venv" in log
    assert f"using the environment {folder}/venv" in log
    assert "torch: 2.5.1+cpu" in log


def test_no_credential_or_control_character_is_logged(sandbox, monkeypatch):
    address = "https://me:hunter2@example.org/simple"
    sandbox.given({"README.md": f"`pip install torch --index-url {address}`\n"})
    configuration = write(sandbox.root / "pip.conf", "[global]\nfind-links = wheels\x1b[2J\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(configuration))
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", address)
    log = sandbox.bare("check", "--verbose").err
    assert "PIP_EXTRA_INDEX_URL gives pip --extra-index-url https://***@example.org/simple" in log
    assert "--find-links wheels?[2J" in log
    assert "hunter2" not in log
