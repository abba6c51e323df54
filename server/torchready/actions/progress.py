"""Progress for an editor to show: one JSON object a line, added to the file that the editor names."""

import json
import os
from contextlib import suppress
from typing import Literal

from torchready.model.environment import Environment

PROGRESS_VARIABLE = "TORCHREADY_PROGRESS_FILE"

Stage = Literal["asking", "creating", "downloading", "installing", "testing"]
Outcome = Literal["done", "declined", "unsolved", "failed", "interrupted"]
"""`unsolved` is a run that went to its end and left a problem."""


def stage(name: Stage) -> None:
    _add({"stage": name})


def installed_into(environment: Environment) -> None:
    """Name the environment that the project is to be run with from now on."""
    _add({"environment": environment.path})


def ended(outcome: Outcome) -> None:
    """Give the outcome. The first one counts, since an exit status does not tell a refusal from a success."""
    _add({"outcome": outcome})


def _add(event: dict[str, str | None]) -> None:
    if path := os.environ.get(PROGRESS_VARIABLE):
        # An install must not fail because its editor has gone.
        with suppress(OSError), open(path, "a", encoding="utf-8") as file:
            print(json.dumps(event), file=file)
