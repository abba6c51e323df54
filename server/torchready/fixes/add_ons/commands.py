"""The commands that install an add-on where no edit can: torch first, then the add-on's wheel or its build."""

import re
from collections.abc import Iterator

from torchready.fixes.add_ons.building import FLAG
from torchready.fixes.add_ons.choosing import TorchOn, exactly, releases_asked_for, torch_of
from torchready.fixes.add_ons.supplying import line_of, local_build_of
from torchready.fixes.draft import Draft
from torchready.fixes.sources.addresses import keeps_to_private_sources
from torchready.matrix.add_on_labels import label_of_wheel
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.builds import PYPI
from torchready.matrix.values import satisfies
from torchready.model.building import LocalBuild
from torchready.model.finding import Finding, Fix
from torchready.model.paths import relative
from torchready.model.requirement import RequirementLine
from torchready.model.urls import redacted

_BUILD_TOOLS = ("setuptools", "wheel", "packaging", "psutil", "ninja")
"""Without isolation nothing installs what a build declares. These are what add-ons' builds use."""
_PLAIN_WORD = re.compile(r"[\w./:+=@-]+")
_SAFE_IN_QUOTES = re.compile(r"[\w./:+=@<>~,*#&\[\] -]+|[\w.-]+[0-9<>=!~.,*]*")


def commands_for(draft: Draft, finding: Finding) -> list[Fix]:
    if local := local_build_of(finding, draft):
        return list(_local_build(draft, local))
    name, torch = finding.data.package, torch_of(draft.install)
    if not name or torch is None or not draft.route.profile.uses_wheels or draft.route.role == "image":
        return []
    line = line_of(name, draft.install)
    makers = list(_makers_wheel(draft, name, line, torch)) or list(_build(draft, name, line, torch))
    return [*makers, *_vendors_wheel(draft, name, line, torch)]


def _makers_wheel(draft: Draft, name: str, line: RequirementLine | None, torch: TorchOn) -> Iterator[Fix]:
    if keeps_to_private_sources(draft) or (line and line.url and not label_of_wheel(line.url)):
        return
    releases = releases_asked_for(line) if line else ""
    for wheel in torch.wheels(name, releases)[:1]:
        if satisfies(wheel.release, releases) and not wheel.on_pypi:
            pin = f"{name}{exactly(wheel, with_label=wheel.needs_label)}"
            arguments = [wheel.url] if wheel.url else [pin, "-f", str(wheel.page)]
            yield from _fix(f"Install torch, then the makers' wheel of {name} for it", draft, [], arguments)


def _build(draft: Draft, name: str, line: RequirementLine | None, torch: TorchOn) -> Iterator[Fix]:
    table, other = AddOnTable(draft.matrix), draft.install.others.get(name)
    release = other.release if other else None
    if table.source_build(name, release, torch.target.os) is None:
        return
    requirement = f"{name}{releases_asked_for(line)}" if line else name
    missing = table.not_on_pypi(name, torch.target.platform)
    if line and line.url and not label_of_wheel(line.url):
        requirement = redacted(line.url)
    elif missing and (release is None or satisfies(release, missing.releases)):
        if missing.repository is None:
            return
        requirement = missing.repository
    # A wheel in the cache may have been built against another torch.
    arguments = [FLAG, "--no-cache-dir", requirement]
    yield from _fix(f"Install torch first, then build {name} against it", draft, [*_BUILD_TOOLS], arguments)


def _local_build(draft: Draft, local: LocalBuild) -> Iterator[Fix]:
    folder = relative(local.folder, draft.route.project) if local.folder != draft.route.project else "."
    arguments = [FLAG, folder if folder.startswith(".") else f"./{folder}"]
    if draft.route.role != "image":
        yield from _fix("Install torch first, then build the project against it", draft, [*_BUILD_TOOLS], arguments)


def _vendors_wheel(draft: Draft, name: str, line: RequirementLine | None, torch: TorchOn) -> Iterator[Fix]:
    """Offer a vendor's rebuild. Its wheels require their torch, so with torch pinned the installer finds the one."""
    if keeps_to_private_sources(draft) or (line and line.url):
        return
    requirement = f"{name}{releases_asked_for(line)}" if line else name
    for rebuild in AddOnTable(draft.matrix).rebuilds(name, torch.target.os, torch.release, torch.variant):
        if rebuild.is_vendors:
            arguments = [f"torch=={torch.release}", requirement, "--only-binary", name]
            title = f"Install torch, then {rebuild.by}'s build of {name}, which is not its makers' own"
            yield from _fix(title, draft, [], [*arguments, "--extra-index-url", rebuild.address])


def _fix(title: str, draft: Draft, tools: list[str], arguments: list[str]) -> Iterator[Fix]:
    """Yield the commands in order, unless a word of them could mean something else to a shell."""
    pip = ["uv", "pip", "install"] if draft.route.root.uv_interface else ["pip", "install"]
    torch, index = _torch_arguments(draft)
    steps = [[*torch, *index], tools] if index else [[*torch, *tools]]
    commands = [[*pip, *step] for step in (*steps, arguments) if step]
    if all(_SAFE_IN_QUOTES.fullmatch(word) for command in commands for word in command):
        lines = (
            " ".join(word if _PLAIN_WORD.fullmatch(word) else f'"{word}"' for word in command) for command in commands
        )
        yield Fix(title, (), command=" && ".join(lines))


def _torch_arguments(draft: Draft) -> tuple[list[str], list[str]]:
    """Return what installs the route's torch, and the index that it needs. Both are empty if it is there already."""
    install = draft.install
    selected = install.prediction.selected.get("torch")
    if "torch" in install.prediction.inherited:
        return [], []
    if selected is None:
        return ([] if install.installed else ["torch"]), []
    build = selected.build
    if PYPI in build.where and not build.label:
        return [f"torch=={build.release}"], []
    base = "YOUR_MIRROR" if keeps_to_private_sources(draft) else install.matrix.indexes.url
    return [f"torch=={build.release}"], ["--index-url", f"{base}/{build.directory}"]
