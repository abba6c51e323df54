"""What is to be installed, in which order, and how pip, uv and Poetry are told so."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from torchready.backends.target import Target
from torchready.fixes.add_ons.building import FLAG
from torchready.fixes.add_ons.commands import BUILD_TOOLS
from torchready.fixes.markers import SYS_PLATFORM
from torchready.fixes.sources.repoint import new_index_name
from torchready.installers import InstallerProfile
from torchready.matrix.indexes import Indexes
from torchready.model.numbers import dotted

Words = list[str]
Phase = Literal["torch", "build", "rest"]

_BARE_NAME = r"[\w.-]+(?:\[.*\])?"


class Item(NamedTuple):
    """One package as a command asks for it."""

    word: str
    """A requirement, or the address of a wheel or a repository."""
    phase: Phase = "rest"
    """Whether it comes with torch and from its index, is then compiled against torch, or comes last."""
    page: str | None = None
    """Its makers' page of wheels."""
    reason: str = ""
    """What would go wrong otherwise, where it is not what was asked for."""


class Steps(NamedTuple):
    """An install that no installer's syntax has shaped yet."""

    items: Mapping[str, Item]
    """By package, in the order in which they are written."""
    hold: str = ""
    """The pin of torch that each later command repeats, so that it fails where it would otherwise replace torch."""
    reinstalls: bool = False
    """The environment has another build of torch's release, with which the installer would be content."""
    source: str | None = None
    """Where torch comes from, if not from PyPI."""
    source_flag: str = "--index-url"
    only_in_source: Sequence[str] = ()
    """What torch needs from that index. Poetry takes a package from there only if it is named."""

    def words(self, phase: Phase) -> Words:
        return [item.word for item in self.items.values() if item.phase == phase]


def commands_of(steps: Steps, profile: InstallerProfile, target: Target, indexes: Indexes) -> list[Words]:
    if profile.has_pip_interface:
        return list(_pip_commands(steps, [*profile.pip_command.split(), "install"]))
    return list(_poetry_commands(steps, profile, target, indexes))


def _pip_commands(steps: Steps, install: Words) -> Iterator[Words]:
    torch, rest = steps.words("torch"), steps.words("rest")
    pages = dict.fromkeys(item.page for item in steps.items.values() if item.page)
    rest += [word for page in pages for word in ("-f", page)]
    options = [steps.source_flag, steps.source] if steps.source else []
    options += ["--force-reinstall"] if steps.reinstalls else []
    if not options and not steps.words("build"):
        yield [*install, *torch, *rest]
        return
    yield [*install, *torch, *options]
    yield from _builds(steps, install)
    if rest:
        yield [*install, steps.hold, *rest]


def _builds(steps: Steps, install: Words) -> Iterator[Words]:
    if built := steps.words("build"):
        yield [*install, *BUILD_TOOLS]
        # A wheel in the cache may have been built against another torch.
        yield [*install, steps.hold, *built, FLAG, "--no-cache-dir"]


def _poetry_commands(steps: Steps, profile: InstallerProfile, target: Target, indexes: Indexes) -> Iterator[Words]:
    # Poetry refuses a package that excludes any Python which the project allows, as torch's triton does the next one.
    add = [profile.name, "add", *(["--python", f"~{dotted(target.python.version[:2])}"] if target.python else [])]
    if steps.only_in_source:
        # On another system this torch needs other packages of its index, as AMD's does triton on Linux.
        add += ["--platform", SYS_PLATFORM[target.os]]
    by_source: dict[str | None, Words] = {steps.source: [*steps.words("torch"), *steps.only_in_source]}
    for item in steps.items.values():
        if item.phase == "rest":
            by_source.setdefault(item.page, []).append(item.word)
    for number, (address, asked) in enumerate(by_source.items()):
        # A bare name would stand for its newest release, whether or not that goes with torch.
        words = [f"{word}>=0" if re.fullmatch(_BARE_NAME, word) else word for word in asked]
        if address is None:
            yield [*add, *words]
            continue
        name = new_index_name(address, indexes) if address == steps.source else f"wheels-{number}"
        yield [profile.name, "source", "add", "--priority", "explicit", name, address]
        yield [*add, "--source", name, *words]
    yield from _builds(steps, [*profile.pip_command.split(), "install"])
