"""Where in an environment an install may write."""

import os
from posixpath import dirname
from typing import NamedTuple

from torchready.model.environment import JOURNAL, Environment
from torchready.model.errors import UserError
from torchready.system.fs import resolved, resolves_within
from torchready.system.python.embedded import read_path_file


class InstallLocation(NamedTuple):
    """The folders that an install reads and changes."""

    prefix: str
    """Nothing outside this folder is ever changed."""
    site: str
    """The site-packages folder that packages are put into."""
    own_sites: tuple[str, ...]
    """The folders that packages are removed from: `site` and its twin under lib64."""
    sites: tuple[str, ...]
    """All the folders that the Python imports from, in order."""
    journal: str
    """The journal's path. The file exists for as long as an install is unfinished."""

    @property
    def work(self) -> str:
        """The work folder. It is on the same volume as `site`, so that moving between them is a rename."""
        return dirname(self.journal)

    @property
    def staging(self) -> str:
        return f"{self.work}/new"

    @property
    def backup(self) -> str:
        return f"{self.work}/old"

    @property
    def temporary(self) -> str:
        return f"{self.work}/tmp"


def find_location(environment: Environment) -> InstallLocation | None:
    """Return the location in the first site-packages folder that may be written to."""
    root = resolved(environment.root)
    sites = tuple(map(resolved, environment.site_packages))
    is_system = environment.kind == "system"
    for site in sites:
        is_inside = resolves_within(site, root)
        if (is_system or is_inside) and os.access(site, os.W_OK):
            return InstallLocation(
                prefix=root if is_inside else _user_base(site),
                site=site,
                own_sites=tuple(other for other in sites if _without_lib64(other) == _without_lib64(site)),
                sites=sites,
                journal=f"{site if is_system else root}/{JOURNAL}",
            )
    return None


def require_location(environment: Environment) -> InstallLocation:
    location = find_location(environment)
    if location is None and environment.kind == "embedded" and not environment.site_packages:
        raise UserError(_why_embedded_has_no_site(environment))
    if location is None:
        raise UserError(
            f"{environment.root} has no site-packages folder that you may write to, so nothing can be installed "
            "there. Use a virtual environment of your own."
        )
    return location


def _why_embedded_has_no_site(environment: Environment) -> str:
    path_file = read_path_file(environment.root)
    if path_file and not path_file.imports_site:
        return (
            f"{path_file.path} keeps this Python from importing any installed package. Add the line `import site` "
            "to it, and try again."
        )
    return f"{environment.root} has no Lib/site-packages folder to install into. Make that folder, and try again."


def _user_base(user_site: str) -> str:
    """Return the folder that holds both the user's own site-packages and its scripts, such as `~/.local`."""
    return resolved(f"{user_site}/../.." if os.name == "nt" else f"{user_site}/../../..")


def _without_lib64(site: str) -> str:
    return site.replace("/lib64/", "/lib/")
