"""The client's `initializationOptions`."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from torchready.model.commands import for_editor
from torchready.model.encoding import legible
from torchready.model.urls import redacted

_TYPES = {"machine": str, "env": str, "environments": dict, "trusted": bool, "editorCommands": bool}


class ClientOptions(NamedTuple):
    """What the client has asked of the server. docs/reference/server.md describes each option."""

    machine: str | None = None
    env: str | None = None
    environments: Mapping[str, str | None] = {}
    """The environment for each workspace folder's URI. These come before `env`."""
    trusted: bool | None = None
    """None from a client that has no notion of trust."""
    editor_commands: bool = False
    """Whether the client has commands of its own for install, verify and doctor."""

    @property
    def may_go_online(self) -> bool:
        """Whether the user may have the server contact the indexes that the workspace's files name."""
        return self.trusted is not False

    def worded(self, message: str) -> str:
        """Return a message as this client's user should read it."""
        return legible(redacted(for_editor(message) if self.editor_commands else message))


def parse_options(given: object) -> tuple[ClientOptions, list[str]]:
    """Return the options and the complaints about them. An option that is wrong gives way to its default."""
    if given in (None, []):
        return ClientOptions(), []
    if not isinstance(given, dict):
        return ClientOptions(), ["initializationOptions must be an object"]
    values: dict[str, Any] = {}
    complaints = []
    for key, value in given.items():
        if key not in _TYPES or value in (None, "", []):
            continue
        if isinstance(value, _TYPES[key]):
            values[key] = value
        else:
            complaints.append(f"the option {key!r} has the wrong type, and is ignored")
    options = ClientOptions(
        machine=values.get("machine"),
        env=values.get("env"),
        environments={uri: path for uri, path in values.get("environments", {}).items() if isinstance(path, str)},
        trusted=values.get("trusted"),
        editor_commands=values.get("editorCommands", False),
    )
    return options, complaints


def from_folder(folder: str, path: str | None) -> str | None:
    """Resolve an option's path, which may be relative to a workspace folder or start with `~`."""
    return os.path.join(folder, os.path.expanduser(path)) if path else None
