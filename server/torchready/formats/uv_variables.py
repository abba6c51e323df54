"""uv's variables and flags, under the names that its configuration files have for them."""

import re
from collections.abc import Iterator, Mapping

from torchready.model.requirement import TORCH_BACKEND, InstallerOption, OptionKind

KINDS: Mapping[str, OptionKind] = {
    "default-index": "index-url",
    "index": "extra-index-url",
    "index-url": "index-url",
    "extra-index-url": "extra-index-url",
    "find-links": "find-links",
    "constraint": "constraint",
    "override": "override",
    TORCH_BACKEND: "bound-index",
}
"""The settings that become options."""
ONLY_FOR_PIP = (TORCH_BACKEND, "constraint", "override")
"""`uv sync` and `uv run` do not read these."""
VALUES = ("index-strategy", "exclude-newer", "resolution", "config-file")
SWITCHES = ("no-config", "no-sources")
_NAMED_INDEX = re.compile(r"([\w.-]+)=(.+)")


def variable_of(setting: str) -> str:
    return f"UV_{setting.upper().replace('-', '_')}"


def is_on(value: object) -> bool:
    return str(value).lower() in ("1", "y", "yes", "t", "true", "on")


def uv_option(setting: str, value: str) -> InstallerOption:
    """An index may be given as `name=address`."""
    named = _NAMED_INDEX.fullmatch(value) if setting in ("index", "default-index") else None
    name, address = named.groups() if named else ("", value)
    return InstallerOption(KINDS[setting], address, syntax="fixed", setting=setting, name=name)


def variable_options(variables: Mapping[str, str | None]) -> Iterator[InstallerOption]:
    for setting in KINDS:
        name = variable_of(setting)
        value = variables.get(name, "")
        text = f"${name}" if value is None else value
        for part in filter(None, text.split(",")) if setting == "find-links" else text.split():
            yield uv_option(setting, part)._replace(origin=name)
    for name in map(variable_of, (*VALUES, *SWITCHES)):
        if variables.get(name, "") is None:
            # Any outcome is possible then, as with an index that is not known.
            yield uv_option("index", f"${name}")._replace(origin=name)
