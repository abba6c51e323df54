"""The client's `initializationOptions`."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from torchready.model.encoding import legible
from torchready.model.urls import redacted
from torchready.report.editor_words import for_editor


class Options(NamedTuple):
    machine: str | None = None
    env: str | None = None
    environments: Mapping[str, str | None] = {}
    """By a workspace folder's URI. They come before `env`."""
    trusted: bool = False
    editor_commands: bool = False
    """Whether the client has commands of its own for install, verify and doctor."""

    def worded(self, message: str) -> str:
        return legible(redacted(for_editor(message) if self.editor_commands else message))


def parse_options(given: object) -> tuple[Options, list[str]]:
    """What is wrong is said, and gives way to its default."""
    if not isinstance(given, dict):
        return Options(), [] if given in (None, []) else ["initializationOptions must be an object"]
    kinds = {"machine": str, "env": str, "environments": dict, "trusted": bool, "editorCommands": bool}
    present = {key: value for key, value in given.items() if key in kinds and value not in (None, "", [])}
    good: dict[str, Any] = {key: value for key, value in present.items() if isinstance(value, kinds[key])}
    environments = {uri: path for uri, path in good.get("environments", {}).items() if isinstance(path, str)}
    options = Options(
        good.get("machine"),
        good.get("env"),
        environments,
        good.get("trusted", False),
        good.get("editorCommands", False),
    )
    return options, [f"the option {key!r} has the wrong type, and is ignored" for key in present if key not in good]


def from_folder(folder: str, path: str | None) -> str | None:
    return os.path.join(folder, os.path.expanduser(path)) if path else None
