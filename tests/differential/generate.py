"""Seeded machines and requirement files, with the mistakes that people make."""

import os
import random
from typing import NamedTuple

from tests.differential.world import PYTHONS, Card, data, has_python, rows
from tests.support.sandbox import INDEX, machine

CARDS = (
    Card("Tesla K80", (3, 7)),
    Card("GTX 1080", (6, 1)),
    Card("Tesla V100", (7, 0)),
    Card("RTX 2060", (7, 5)),
    Card("RTX 3090", (8, 6)),
    Card("RTX 4090", (8, 9)),
    Card("H100", (9, 0)),
    Card("RTX 5090", (12, 0)),
)
DRIVERS = {
    "linux": ("440.33", "470.82.01", "535.183.01", "575.57.08", "580.95.05", "595.71.05"),
    "windows": ("441.22", "472.12", "537.13", "576.28", "581.57", "595.79"),
}


def seeds(quick: int) -> range:
    return range(int(os.environ.get("TORCHREADY_TEST_SEEDS", quick)))


class Sample(NamedTuple):
    system: str
    python: str
    card: Card
    driver: str
    specifiers: dict[str, str]
    variant: str
    """The one that the writer had in mind."""

    @property
    def machine(self):
        return machine(self.system, self.card.name, self.driver, f"{self.python}.4")


def sample(chance: random.Random, pythons=PYTHONS) -> Sample:
    system, python = chance.choice(list(DRIVERS)), chance.choice(pythons)
    builds = [row for row in rows(system, "torch") if row["variant"][:2] in ("cu", "cp") and "." not in row["variant"]]
    builds = [row for row in builds if "lts" not in row["where"]]
    torch = chance.choice([row for row in builds if has_python(row, python) or chance.random() < 0.04])
    style = chance.choice(["exact", "exact", "labelled", "labelled", "range"])
    pins = {"torch": _specifier(chance, torch["version"], torch["variant"], style)}
    for package in ("torchvision", "torchaudio"):
        yanked = {row["version"] for row in data("builds/linux-x86_64")[package] if row.get("yanked")}
        known = {row["version"] for row in rows(system, package)} - yanked
        releases = [row for row in data("companions")[package] if row["version"] in known]
        paired = [row for row in releases if row.get("requires") == f"=={torch['version']}"]
        if chance.random() < 0.5:
            release = chance.choice(paired if paired and chance.random() < 0.9 else releases[-12:])["version"]
            own_style = style if chance.random() < 0.7 else "range"
            pins[package] = _specifier(chance, release, torch["variant"], own_style)
    return Sample(system, python, chance.choice(CARDS), chance.choice(DRIVERS[system]), pins, torch["variant"])


def _specifier(chance, release, variant, style):
    series = ".".join(release.split(".")[:2])
    ranges = ["", "", f">={series}", f"<={release}", f"=={series}.*", f"~={release}"]
    return {"exact": f"=={release}", "labelled": f"=={release}+{variant}"}.get(style) or chance.choice(ranges)


def requirements(chance: random.Random, one: Sample) -> str:
    other = chance.choice(["cpu", "cu102", "cu113", "cu118", "cu121", "cu124", "cu126", "cu128", "cu130"])
    index = f"{INDEX}/{one.variant if chance.random() < 0.8 else other}"
    sources = chance.choice(
        [
            [],
            [],
            [f"--index-url {index}"],
            [f"--extra-index-url {index}"],
            [f"--extra-index-url {index}", f"--extra-index-url {INDEX}/{other}"],
            [f"-f {index}/{name}/" for name in one.specifiers],
            [f"-f {index}/torch/"],
            [f"-f {INDEX}/torch_stable.html"],
            [f"-f {index}"],
        ]
    )
    lines = [f"{name}{specifier}" for name, specifier in one.specifiers.items()] + ["flask"] * (chance.random() < 0.3)
    chance.shuffle(lines)
    return "".join(f"{line}\n" for line in (sources + lines if chance.random() < 0.8 else lines + sources))


def _index(chance: random.Random, one: Sample) -> str:
    return f"{INDEX}/{one.variant if chance.random() < 0.8 else chance.choice(['cpu', 'cu118', 'cu124', 'cu128'])}"


def uv_project(chance: random.Random, one: Sample) -> str:
    dependencies = "".join(f'    "{name}{specifier}",\n' for name, specifier in one.specifiers.items())
    text = '[project]\nname = "demo"\nversion = "1"\nrequires-python = ">=3.10"\n'
    text += f"dependencies = [\n{dependencies}]\n\n[tool.uv]\npackage = false\n"
    style = chance.choice(["none", "implicit", "explicit", "explicit", "unused", "torch only", "linux", "no mac"])
    marker = {"linux": "sys_platform == 'linux'", "no mac": "sys_platform != 'darwin'"}.get(style)
    entry = f'[{{ index = "own", marker = "{marker}" }}]' if marker else '{ index = "own" }'
    bound = [] if style in ("none", "implicit", "unused") else ["torch"] if style == "torch only" else one.specifiers
    text += "\n[tool.uv.sources]\n" * bool(bound) + "".join(f"{name} = {entry}\n" for name in bound)
    index = f'\n[[tool.uv.index]]\nname = "own"\nurl = "{_index(chance, one)}"\n'
    return text + ("" if style == "none" else index + "explicit = true\n" * (style != "implicit"))


def poetry_project(chance: random.Random, one: Sample) -> str:
    style = chance.choice(["none", "explicit", "explicit", "unused", "supplemental"])
    source = ', source = "own"' * (style == "explicit")
    text = "[tool.poetry]\npackage-mode = false\n\n[tool.poetry.dependencies]\n" + 'python = ">=3.10,<3.14"\n'
    if style != "explicit" and chance.random() < 0.4:
        listed = ", ".join(f'"{name}{specifier}"' for name, specifier in one.specifiers.items())
        text = f'[project]\nname = "demo"\nrequires-python = ">=3.10,<3.14"\ndependencies = [{listed}]\n'
        text += "\n[tool.poetry]\npackage-mode = false\n"
    else:
        for name, specifier in one.specifiers.items():
            version = specifier.removeprefix("==") or "*"
            text += f'{name} = {{ version = "{version}"{source} }}\n' if source else f'{name} = "{version}"\n'
    priority = "supplemental" if style == "supplemental" else "explicit"
    index = f'\n[[tool.poetry.source]]\nname = "own"\nurl = "{_index(chance, one)}"\npriority = "{priority}"\n'
    return text + index * (style != "none")
