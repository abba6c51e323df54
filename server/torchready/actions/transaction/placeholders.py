"""Copies of the installed packages' metadata, which an installer takes for the packages themselves.

It keeps those that satisfy and uninstalls those that do not, as it would in the environment, which it never sees.
"""

import os
import re
import shutil
from collections.abc import Iterable

from packaging.version import InvalidVersion, Version

from torchready.system.dist_info import Distribution, distributions_in
from torchready.system.fs import absolute, read_text

_INSTALLER = "torchready"
# What installers read to decide whether a package will do.
_COPIED = ("METADATA", "WHEEL", "direct_url.json", "uv_cache.json", "uv_build.json")
# pip finds a keyring through these. Other entry points stay out: uninstalling would delete their real scripts.
_KEYRING_BACKENDS = re.compile(r"(?ms)^\[keyring\.backends\].*?(?=^\[|\Z)")


def write_placeholders(packages: Iterable[Distribution], site: str) -> None:
    os.makedirs(site, exist_ok=True)
    for package in packages:
        try:
            version = Version(package.version)
        except InvalidVersion:
            continue
        folder = f"{package.name.replace('-', '_')}-{version}.dist-info"
        files = _placeholder_files(package)
        files["RECORD"] = "".join(f"{folder}/{name},,\n" for name in (*files, "RECORD"))
        os.makedirs(f"{site}/{folder}", exist_ok=True)
        for name, text in files.items():
            with open(f"{site}/{folder}/{name}", "wb") as file:
                file.write(text.encode("utf-8", "replace"))


def _placeholder_files(package: Distribution) -> dict[str, str]:
    files = {name: text for name in _COPIED if (text := read_text(f"{package.path}/{name}"))}
    files.setdefault("METADATA", _metadata(package))
    files["INSTALLER"] = _INSTALLER
    if backends := _KEYRING_BACKENDS.search(read_text(f"{package.path}/entry_points.txt")):
        files["entry_points.txt"] = backends[0]
    return files


def _metadata(package: Distribution) -> str:
    """Write a METADATA file for a package that has none, such as an egg."""
    extras = set(re.findall(r"""extra == ["']([^"']+)""", " ".join(package.requires)))
    lines = ["Metadata-Version: 2.1", f"Name: {package.name}", f"Version: {package.version}"]
    lines += [f"Provides-Extra: {extra}" for extra in sorted(extras)]
    lines += [f"Requires-Dist: {text}" for text in package.requires]
    return "\n".join([*lines, ""])


def staged_in(prefix: str) -> dict[str, Distribution]:
    """Find what has really been installed under a prefix."""
    return {package.name: package for package in _packages_under(prefix) if package.installer() != _INSTALLER}


def remove_placeholders(prefix: str) -> None:
    """Leave only the staged packages under a prefix, so that it can be read as a part of the environment."""
    for package in _packages_under(prefix):
        if package.installer() == _INSTALLER:
            shutil.rmtree(package.path)


def _packages_under(prefix: str) -> list[Distribution]:
    """Search the whole prefix, since its layout depends on the Python and its packager."""
    packages = []
    for folder, children, _ in os.walk(prefix):
        if os.path.basename(folder) in ("site-packages", "dist-packages"):
            packages += distributions_in(absolute(folder))
            children.clear()
    return packages
