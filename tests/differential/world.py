"""The matrix as real indexes of empty wheels, and an oracle for what fits that shares no code with the checker."""

import json
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.version import Version

from tests.support.index import PYPI, LoopbackIndex, Wheel
from torchready.system.matrix_files import matrix_folder

MIRROR = "/pytorch/whl"
PACKAGES = ("torch", "torchvision", "torchaudio")
PYTHONS = ("3.7", "3.8", "3.10", "3.12", "3.13", "3.14")
PLATFORMS = {"linux": "linux-x86_64", "windows": "windows-x86_64", "macos": "macos-arm64"}


@cache
def data(name):
    return json.loads((Path(matrix_folder()) / f"{name}.json").read_text())


def rows(system, package):
    """Yanked files are left out of the indexes, as no generated file pins one."""
    found = [*data("builds/any").get(package, ()), *data(f"builds/{PLATFORMS[system]}").get(package, ())]
    return [row for row in found if not row.get("yanked")]


@cache
def pairing(package, release):
    return next((row for row in data("companions").get(package, ()) if row["version"] == release), {})


def has_python(row, python):
    return bool({"py3", f"cp{python.replace('.', '')}"} & set(row["pythons"].split()))


def _wheels(system, package, row):
    glibc = row.get("glibc", "").replace(".", "_")
    tag = {"windows": "win_amd64", "macos": "macosx_11_0_arm64"}.get(system)
    tag = tag or (f"manylinux_{glibc}_x86_64" if glibc else "linux_x86_64")
    tag = "any" if row in data("builds/any").get(package, ()) else tag
    version = row["version"] + (f"+{row['label']}" if "label" in row else "")
    paired = pairing(package, row["version"])
    loose = PLATFORMS[system] in paired.get("any_torch_on", "")
    requires = [f"torch{'' if loose else paired['requires']}"] if "requires" in paired else []
    minors = [python.replace(".", "") for python in PYTHONS if has_python(row, python)]
    tags = ["py3-none"] if "py3" in row["pythons"] else [f"cp{n}-cp{n}{'m' * (n == '37')}" for n in minors]
    oldest = min((int(tag[3:].rstrip("t")) for tag in row["pythons"].split() if tag.startswith("cp3")), default=0)
    python = paired.get("requires_python") or f">=3.{oldest}"
    return [Wheel(f"{package}-{version}-{one}-{tag}.whl", requires, requires_python=python) for one in tags]


class World:
    def __init__(self, index: LoopbackIndex) -> None:
        self.index = index
        self.mirror = index.url + MIRROR
        self._variants: dict[str, str] = {}
        self._folders: dict[tuple[str, str], str] = {}
        self._directories = data("indexes")["directories"]["names"].split()
        index.add(PYPI, "flask-3.0.3-py3-none-any.whl")
        for name in self._directories:
            index.add(f"{MIRROR}/{name}")
            for package in PACKAGES:
                index.add_page(f"{MIRROR}/{name}/{package}")
        for system in PLATFORMS:
            for package in PACKAGES:
                for row in rows(system, package):
                    for wheel in _wheels(system, package, row):
                        self._publish(wheel, row)

    def _publish(self, wheel, row):
        places = row["where"].split()
        folder = PYPI if places == ["pypi"] else f"/pytorch/{places[0]}"
        self._variants[f"{folder}/{wheel.filename}"] = row["variant"]
        pages = [f"{folder}/{wheel.project}"]
        if places != ["pypi"] and "lts" not in folder:
            own = self._directories if "whl" in places else [place[4:] for place in places if place.startswith("whl/")]
            pages = [f"{MIRROR}/{wheel.project}", *(f"{MIRROR}/{name}/{wheel.project}" for name in own)]
            pages += [f"{MIRROR}/torch_stable.html"] if "torch_stable.html" in places else []
        for page in pages:
            self.index.link(page, folder, wheel)
            self._folders[page, wheel.filename] = folder

    def url_on(self, page: str, filename: str) -> str:
        return f"{self.index.url}{self._folders[page.removeprefix(self.index.url), filename]}/{filename}"

    @staticmethod
    def active_pins(text: str, one) -> list[tuple[str, str]]:
        """The names and versions of the lines whose markers hold on the sample's machine."""
        windows = one.system == "windows"
        values = {"python_version": one.python, "python_full_version": f"{one.python}.4"}
        values |= {
            "sys_platform": "win32" if windows else "linux",
            "platform_machine": "AMD64" if windows else "x86_64",
        }
        values |= {"os_name": "nt" if windows else "posix", "platform_system": "Windows" if windows else "Linux"}
        pins = [Requirement(line) for line in text.splitlines() if line.strip()]
        return [(pin.name, str(pin.specifier)[2:]) for pin in pins if not pin.marker or pin.marker.evaluate(values)]

    @staticmethod
    def wheel_for(urls: list[str], one) -> str | None:
        platform = "win_amd64" if one.system == "windows" else "linux.*x86_64"
        python = f"cp{one.python.replace('.', '')}"
        return next((url for url in urls if re.search(f"-({python}|py3)-[^-]+-(any|.*{platform})\\.whl", url)), None)

    def build_at(self, url: str) -> tuple[str, str]:
        """A wheel's package, and its release with its variant."""
        path = url.removeprefix(self.index.url).replace("%2B", "+").partition("#")[0]
        package, version = path.rpartition("/")[2].split("-")[:2]
        return package, f"{version.partition('+')[0]}+{self._variants.get(path)}"


class Card(NamedTuple):
    name: str
    capability: tuple[int, int]


def _numbers(text):
    return tuple(map(int, text.split(".")))


def runs_on(system, build: str, card: Card, driver: str) -> bool:
    release, _, variant = build.partition("+")
    variant = variant.partition(".")[0]
    if not variant.startswith("cu"):
        return False
    lists = {
        row["torch"]: row
        for row in data("kernels")[PLATFORMS[system]]
        if row["variant"] == variant and row["form"] == "wheel"
    }
    kernels = lists.get(".".join(release.split(".")[:3])) or lists.get(".".join(release.split(".")[:2]))
    codes = map(_numbers, kernels["sass"].split()) if kernels else ()
    floor = next(row[system] for row in data("drivers")["floors"] if row["cuda"] == f"{variant[2:-1]}.{variant[-1]}")
    has_kernels = any(code[0] == card.capability[0] and code <= card.capability for code in codes)
    return has_kernels and _numbers(driver) >= _numbers(floor)


def anything_fits(system, python, card, driver, packages) -> bool:
    def has_companion(package, torch):
        for row in rows(system, package):
            paired = pairing(package, row["version"])
            needs = paired.get("works_with", paired.get("requires"))
            fits = needs and row["variant"] in (torch["variant"], "any") and has_python(row, python)
            if fits and torch["version"] in SpecifierSet(needs):
                return True
        return False

    return any(
        has_python(row, python)
        and runs_on(system, f"{row['version']}+{row['variant']}", card, driver)
        and all(has_companion(package, row) for package in packages if package != "torch")
        for row in rows(system, "torch")
    )


def admits_incomplete_release(system, package, specifier) -> bool:
    """Tell whether the specifier admits a release of which the matrix may not list every build."""
    complete = Version(data("meta")["complete_through"][package])
    releases = {Version(row["version"]) for row in rows(system, package)}
    unlabelled = SpecifierSet(specifier.partition("+")[0])
    return any(release > complete and release in unlabelled for release in releases)


def depends_on_pip_version(system, release) -> bool:
    """Tell whether only the tags `linux` and `manylinux` separate two builds of this torch, as for 1.1.0.

    Old versions of pip prefer one tag, and new ones the other.
    """
    unlabelled = [row for row in rows(system, "torch") if row["version"] == release and "label" not in row]
    return len({"glibc" in row for row in unlabelled}) > 1 and len({row["variant"] for row in unlabelled}) > 1
