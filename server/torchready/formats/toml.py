"""TOML, read with the standard library where it has a reader."""

import sys
from typing import Any

from torchready.model.errors import UserError


def parse_toml(text: str, name: str) -> dict[str, Any]:
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise UserError(f"{name}: not valid TOML: {error}") from error
