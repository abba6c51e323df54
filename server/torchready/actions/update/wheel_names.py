"""What a file's name says, in the matrix's terms."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from packaging.tags import Tag
from packaging.utils import parse_sdist_filename, parse_wheel_filename
from packaging.version import Version

from torchready.model.numbers import Numbers

ANY = "any"

_PLATFORMS = {
    ANY: "any",
    "linux-aarch64": r"(many)?linux\w*_aarch64",
    "linux-x86_64": r"(many)?linux\w*_x86_64",
    "macos-arm64": r"macosx\w*_(arm64|universal2)",
    "macos-x86_64": r"macosx\w*_(x86_64|universal2)",
    "windows-arm64": "win_arm64",
    "windows-x86_64": "win_amd64",
}
_OLD_MANYLINUX = {"manylinux1": (2, 5), "manylinux2010": (2, 12), "manylinux2014": (2, 17)}
_MANYLINUX = re.compile(r"manylinux_([0-9]{1,3})_([0-9]{1,3})_")
_PYTHON = re.compile(r"cp[23][0-9]{1,2}|py2|py3[0-9]{0,2}")


class DistributionFile(NamedTuple):
    package: str
    version: Version
    """Without its label."""
    label: str = ""
    platforms: tuple[str, ...] = ()
    """Empty for a source distribution."""
    pythons: frozenset[str] = frozenset()
    stable_abi_from: str | None = None
    """The oldest Python of an abi3 wheel, whose `pythons` is just "py3"."""
    glibc: Numbers | None = None

    @property
    def oldest_python(self) -> Numbers | None:
        """None for a wheel whose name sets no limit."""
        tags = [tag.rstrip("t") for tag in (*self.pythons, self.stable_abi_from or "") if tag.startswith("cp")]
        return min(((int(tag[2]), int(tag[3:])) for tag in tags), default=None)


def distribution(name: str) -> DistributionFile | None:
    """None for anything but a final release, and for a wheel whose platform or Python is not covered."""
    try:
        if not name.endswith(".whl"):
            package, version = parse_sdist_filename(name)
            return None if version.is_prerelease or version.local else DistributionFile(package, version)
        package, version, _, every_tag = parse_wheel_filename(name)
    except ValueError:
        return None
    tags = [tag for tag in every_tag if _PYTHON.fullmatch(tag.interpreter)]
    platforms = [one for one, pattern in _PLATFORMS.items() if any(re.fullmatch(pattern, tag.platform) for tag in tags)]
    if version.is_prerelease or version.epoch or not platforms:
        return None
    return DistributionFile(
        package,
        Version(version.public),
        version.local or "",
        tuple(platforms),
        frozenset(map(_python, tags)),
        min((tag.interpreter for tag in tags if tag.abi.startswith("abi3")), key=python_order, default=None),
        min(filter(None, (_glibc(tag.platform) for tag in tags)), default=None),
    )


def python_order(tag: str) -> tuple[bool, int, str]:
    return tag.startswith("py"), len(tag.rstrip("t")), tag


def python_tags(tags: Iterable[str]) -> str:
    return " ".join(sorted(set(tags), key=python_order))


def _python(tag: Tag) -> str:
    if tag.abi.startswith("abi3") or tag.interpreter.startswith("py3"):
        return "py3"
    return tag.interpreter + "t" * tag.abi.endswith("t")


def _glibc(platform: str) -> Numbers | None:
    found = _MANYLINUX.match(platform)
    return (int(found[1]), int(found[2])) if found else _OLD_MANYLINUX.get(platform.partition("_")[0])
