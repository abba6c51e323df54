"""The commands that install an add-on where no edit can: torch first, then the add-on's wheel or its build."""

from collections.abc import Iterator

from torchready.fixes.add_ons.building import FLAG
from torchready.fixes.add_ons.choosing import exactly
from torchready.fixes.add_ons.supplying import local_build_of, supply_of
from torchready.fixes.draft import Draft
from torchready.fixes.sources.addresses import keeps_to_private_sources
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.builds import PYPI
from torchready.model.building import LocalBuild
from torchready.model.finding import Finding, Fix
from torchready.model.paths import relative
from torchready.model.shell import is_portable, portable_command
from torchready.model.urls import redacted
from torchready.resolve.add_on_supply import Supply
from torchready.rules.add_on_advice import torch_to_advise_for, wheel_to_take
from torchready.rules.cuda_only import cuda_only_supplies
from torchready.rules.messages import package_with_extras

BUILD_TOOLS = ("setuptools", "wheel", "packaging", "psutil", "ninja")
"""Without isolation nothing installs what a build declares. These are what add-ons' builds use."""


def commands_for(draft: Draft, finding: Finding) -> list[Fix]:
    install = draft.install
    if draft.route.role == "image" or not draft.route.profile.uses_wheels:
        return []
    if local := local_build_of(finding, draft):
        return list(_local_build(draft, local))
    supply = supply_of(finding.data.package, install)
    if supply is None or supply.kind == "pypi" or any(supply == one for one, _ in cuda_only_supplies(install)):
        return []
    makers = list(_makers_wheel(draft, supply)) or list(_build(draft, supply))
    return [*makers, *_vendors_wheel(draft, supply)]


def _makers_wheel(draft: Draft, supply: Supply) -> Iterator[Fix]:
    is_repository = supply.url and supply.kind != "url"
    wheel = None if is_repository or keeps_to_private_sources(draft) else wheel_to_take(draft.install, supply)
    if wheel and (wheel.url or wheel.page):
        pin = f"{wheel.name}{exactly(wheel, with_label=wheel.needs_label)}"
        arguments = [wheel.url] if wheel.url else [pin, "-f", str(wheel.page)]
        yield from _fix(f"Install the makers' wheel of {wheel.name}", draft, supply.name, [], arguments)


def _build(draft: Draft, supply: Supply) -> Iterator[Fix]:
    missing = AddOnTable(draft.matrix).not_on_pypi(supply.name, draft.install.target.platform)
    if supply.kind == "source":
        requirement = supply.url or f"{supply.name}{supply.specifier}"
    elif supply.kind == "absent" and missing and missing.repository:
        requirement = missing.repository
    else:
        return
    # A wheel in the cache may have been built against another torch.
    arguments = [FLAG, "--no-cache-dir", requirement]
    if requirement == redacted(requirement):
        yield from _fix(
            f"Build {supply.name} against the project's torch", draft, supply.name, [*BUILD_TOOLS], arguments
        )


def _local_build(draft: Draft, local: LocalBuild) -> Iterator[Fix]:
    folder = relative(local.folder, draft.route.project) if local.folder != draft.route.project else "."
    arguments = [FLAG, "-e", folder if folder.startswith(".") else f"./{folder}"]
    yield from _fix("Build the project against its torch", draft, local.build.name, [*BUILD_TOOLS], arguments)


def _vendors_wheel(draft: Draft, supply: Supply) -> Iterator[Fix]:
    """Offer a vendor's rebuild. Its wheels require their torch, so with torch pinned the installer finds the one."""
    torch = torch_to_advise_for(draft.install, supply.name)
    if torch is None or draft.install.target.jetson or supply.url or keeps_to_private_sources(draft):
        return
    name = supply.name
    for rebuild in AddOnTable(draft.matrix).rebuilds(name, draft.install.target.os, torch.release, torch.variant):
        if rebuild.is_vendors:
            arguments = [f"torch=={torch.release}", f"{name}{supply.specifier}", "--only-binary", name]
            title = f"Install {rebuild.by}'s build of {name}, which is not its makers' own"
            yield from _fix(title, draft, name, [], [*arguments, "--extra-index-url", rebuild.address])


def _fix(title: str, draft: Draft, name: str, tools: list[str], arguments: list[str]) -> Iterator[Fix]:
    """Yield the commands in order, unless a word of them could mean something else to a shell."""
    pip = ["uv", "pip", "install"] if draft.route.root.uv_interface else ["pip", "install"]
    torch, index = _torch_arguments(draft, name)
    steps = [[*torch, *index], tools] if index else [[*torch, *tools]]
    commands = [[*pip, *step] for step in (*steps, arguments) if step]
    if all(is_portable(word) for command in commands for word in command):
        yield Fix(title, (), command=" && ".join(map(portable_command, commands)))


def _torch_arguments(draft: Draft, name: str) -> tuple[list[str], list[str]]:
    """Return what installs the route's torch, and the index that it needs. Both are empty if it is there already."""
    install = draft.install
    torch = torch_to_advise_for(install, name)
    if "torch" in install.prediction.inherited or (install.installed and torch is install.installed.torch):
        return [], []
    if torch is None:
        return ["torch"], []
    builds = install.matrix.builds("torch", install.target.platform).of(torch.release)
    alike = [build for build in builds if build.variant == torch.variant]
    if not alike or any(PYPI in build.where for build in alike):
        return [f"torch=={torch.release}"], []
    build, indexes = alike[0], install.matrix.indexes
    mirror = "YOUR_MIRROR" if keeps_to_private_sources(draft) else None
    vendor = indexes.vendor_index_of(build)
    if vendor and vendor.form == "files":
        return [indexes.file_address_of(build, mirror) or "torch"], []
    name = package_with_extras(build, install.target, install.matrix)
    pin = build.full_version if vendor else torch.release
    return [f"{name}=={pin}"], ["--index-url", indexes.address_of(build, mirror)]
