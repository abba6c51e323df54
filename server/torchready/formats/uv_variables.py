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
VALUES = ("index-strategy", "exclude-newer", "resolution", "config-file")
"""The other settings that take a value."""
SWITCHES = ("no-config", "no-sources")
"""The settings that are on or off."""
BUILDING = ("no-build-isolation", "no-build", "no-build-package", "no-binary", "no-binary-package", "build-constraint")
"""The settings that say how packages are built."""
ONLY_FOR_PIP = (TORCH_BACKEND, "constraint", "override")
"""The settings that `uv sync` and `uv run` do not read."""
NAMED_INDEX_SETTINGS = ("index", "default-index")
"""The settings whose indexes may have names, as opposed to those in pip's style."""

_NAMED_INDEX = re.compile(r"(?P<name>[\w.-]+)=(?P<address>.+)")


def variable_of(setting: str) -> str:
    return f"UV_{setting.upper().replace('-', '_')}"


def is_on(value: object) -> bool:
    return str(value).lower() in ("1", "y", "yes", "t", "true", "on")


def uv_option(setting: str, value: str) -> InstallerOption:
    """Make the option for a setting's value. An index may be given as `name=address`."""
    option = InstallerOption(KINDS[setting], value, syntax="fixed", setting=setting)
    if setting in NAMED_INDEX_SETTINGS and (index := _NAMED_INDEX.fullmatch(value)):
        return option._replace(value=index["address"], name=index["name"])
    return option


def variable_options(variables: Mapping[str, str | None]) -> Iterator[InstallerOption]:
    """Yield the options that uv's variables give. None stands for a value that is not known."""
    for setting in KINDS:
        name = variable_of(setting)
        value = variables.get(name, "")
        if value is None:
            value = f"${name}"
        separator = "," if setting == "find-links" else None
        for part in filter(None, value.split(separator)):
            yield uv_option(setting, part)._replace(origin=name)
    for name in map(variable_of, (*VALUES, *SWITCHES)):
        if variables.get(name, "") is None:
            # Any outcome is possible then, as with an index that is not known.
            yield uv_option("index", f"${name}")._replace(origin=name)
