"""The installers' profiles."""

from typing import get_args

from torchready.installers import PROFILES
from torchready.model.requirement import Installer


def test_every_installer_has_a_profile():
    assert set(PROFILES) == set(get_args(Installer))


def test_the_command_that_locks_some_packages_again():
    commands = [PROFILES[name].lock_commands.upgrading(["torch", "torchvision"]) for name in ("uv", "poetry")]
    assert commands == [
        "uv lock --upgrade-package torch --upgrade-package torchvision",
        "poetry update --lock torch torchvision",
    ]


def test_only_a_tool_that_does_not_lock_again_by_itself_keeps_a_stale_lock():
    assert {name for name, profile in PROFILES.items() if profile.keeps_stale_lock} == {"poetry", "pdm", "pipenv"}
