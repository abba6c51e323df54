"""Where in an environment an install may write."""

import os
from typing import NamedTuple

from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.system.fs import is_within, resolved


class InstallLocation(NamedTuple):
    prefix: str
    """Nothing outside this folder is ever changed."""
    site: str
    """Where packages are put."""
    own_sites: tuple[str, ...]
    """Where packages are taken from: `site` and its twin under lib64."""
    sites: tuple[str, ...]
    """All that the Python imports from, in order."""
    work: str
    """On the same volume as `site`, so that moving between them is a rename."""

    @property
    def staging(self) -> str:
        return f"{self.work}/new"

    @property
    def aside(self) -> str:
        return f"{self.work}/old"

    @property
    def temporary(self) -> str:
        return f"{self.work}/tmp"


def find_place(environment: Environment) -> InstallLocation | None:
    root = resolved(environment.root)
    sites = tuple(map(resolved, environment.site_packages))
    system = environment.kind == "system"
    for site in sites:
        if (system or is_within(site, root)) and os.access(site, os.W_OK):
            # The user's own site-packages has its scripts two folders up on Windows, and three elsewhere.
            prefix = root if is_within(site, root) else resolved(site + "/.." * (2 if os.name == "nt" else 3))
            twins = tuple(
                each for each in sites if each.replace("/lib64/", "/lib/") == site.replace("/lib64/", "/lib/")
            )
            return InstallLocation(prefix, site, twins, sites, f"{site if system else root}/.torchready")
    return None


def place_of(environment: Environment) -> InstallLocation:
    place = find_place(environment)
    if place is None:
        raise UserError(
            f"{environment.root} has no site-packages folder that you may write to, so nothing can be installed "
            "there. Use a virtual environment of your own."
        )
    return place
