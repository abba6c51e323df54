"""Turns one of the solver's answers into the steps that install it."""

from collections.abc import Mapping

from torchready.fixes.add_ons.choosing import exactly
from torchready.fixes.device_extras import extras_to_have, is_device_extra
from torchready.fixes.draft import Draft
from torchready.fixes.sources.addresses import has_index
from torchready.fixes.sources.base import pypi_suffices
from torchready.fixes.sources.dependencies import index_only_dependencies
from torchready.fixes.suggestion.steps import Item, Steps
from torchready.fixes.syntax import with_extras
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.builds import ANY_VARIANT, PYPI, Build
from torchready.model.requirement import RequirementLine
from torchready.resolve.other_choices import OtherChoice
from torchready.resolve.requirements import merged_requirement
from torchready.resolve.solution import Solution


def as_written(lines: list[RequirementLine]) -> dict[str, str]:
    """Return each package's word in a command, without the marker."""
    words = {}
    for name in dict.fromkeys(line.name for line in lines):
        merged = merged_requirement(name, lines)
        package = with_extras(name, merged.extras)
        if merged.url is None:
            words[name] = package + merged.specifier
        else:
            # The name of a bare address is only a guess, which an installer would hold against the package.
            is_bare = any(line.url and line.name_span == line.span for line in merged.lines)
            words[name] = merged.url if is_bare else f"{package} @ {merged.url}"
    return words


def steps_for(solution: Solution, request: Draft) -> Steps:
    torch, indexes = solution.torch, request.matrix.indexes
    from_pypi = pypi_suffices(request, solution)
    items = {name: _family_item(build, request, from_pypi=from_pypi) for name, build in solution.builds.items()}
    for name, word in as_written(request.install.prediction.lines).items():
        items.setdefault(name, _other_item(name, word, solution.others.get(name), request))
    reinstalls = any(_is_mistaken_for(build, request, from_pypi=from_pypi) for build in solution.builds.values())
    steps = Steps(items, f"torch=={_version(torch, from_pypi=from_pypi)}", reinstalls)
    if from_pypi or not has_index(torch, indexes):
        return steps
    vendor = indexes.vendor_index_of(torch)
    needs_pypi = vendor is not None and not vendor.serves_alone(torch, request.install.target.os)
    return steps._replace(
        source=indexes.address_of(torch),
        source_flag="--extra-index-url" if needs_pypi else "--index-url",
        only_in_source=index_only_dependencies(request, solution),
    )


def all_from_index(steps: Steps, solution: Solution, request: Draft) -> Steps | None:
    """Return the steps with a companion such as xformers taken from PyTorch's index, which builds it for each CUDA."""
    packages = request.matrix.packages
    names = [name for name in solution.builds if packages.has_gpu_code(name) and not packages[name].pins_companions]
    if not names or steps.source is None or solution.torch.is_vendors:
        return None
    moved = {name: steps.items[name]._replace(phase="torch") for name in names}
    return steps._replace(items={**steps.items, **moved})


def _family_item(build: Build, request: Draft, *, from_pypi: bool) -> Item:
    indexes, requirement = request.matrix.indexes, request.install.requirements.get(build.package)
    if not has_index(build, indexes) and (address := indexes.file_address_of(build)):
        return Item(address, "torch")
    own_extras = {extra for extra in requirement.extras if not is_device_extra(extra)} if requirement else set()
    package = with_extras(build.package, own_extras | extras_to_have(request.install, build))
    is_same_everywhere = build.variant == ANY_VARIANT and PYPI in build.where
    if not request.matrix.packages[build.package].has_index_builds or is_same_everywhere:
        return Item(f"{package}=={build.release}")
    return Item(f"{package}=={_version(build, from_pypi=from_pypi)}", "torch")


def _version(build: Build, *, from_pypi: bool) -> str:
    return build.release if from_pypi else build.full_version


def _is_mistaken_for(build: Build, request: Draft, *, from_pypi: bool) -> bool:
    """Tell whether the environment has another build that satisfies this one's pin, as 2.8.0+cpu does `==2.8.0`."""
    stack = request.context.installed
    installed = stack.packages.get(build.package) if stack else None
    if installed is None or installed.release != _version(build, from_pypi=from_pypi):
        return False
    return build.variant != ANY_VARIANT and installed.variant not in (None, build.variant)


def _other_item(name: str, word: str, choice: OtherChoice | None, request: Draft) -> Item:
    lines = request.install.prediction.lines
    requirement = merged_requirement(name, lines)
    package, wheel = with_extras(name, requirement.extras), choice.wheel if choice else None
    if wheel and wheel.url:
        return Item(f"{package} @ {wheel.url}" if requirement.extras else wheel.url)
    if wheel and (wheel.page or wheel.on_pypi):
        return Item(package + exactly(wheel, with_label=wheel.needs_label), page=wheel.page)
    if requirement.url:
        is_compiled = request.matrix.packages.has_gpu_code(name) and ".whl" not in requirement.url
        return Item(word, "build" if is_compiled else "rest")
    if choice and choice.is_tied:
        return _without_wheel(name, word, request)
    return Item(f"{package}=={choice.release}" if choice and choice.moves else word)


def _without_wheel(name: str, word: str, request: Draft) -> Item:
    missing = AddOnTable(request.matrix).not_on_pypi(name, request.install.target.platform)
    if missing and missing.on_torch_index:
        return Item(word, "torch")
    # A repository's newest state is not the release that a pin asks for.
    return Item(missing.repository if missing and missing.repository and word == name else word, "build")


def with_changes(steps: Steps, before: Draft, after: Draft, reason: str) -> Steps:
    """Return the steps with what an edit of one of their commands has added, rewritten and removed."""
    old, new = as_written(before.install.prediction.lines), as_written(after.install.prediction.lines)
    items: Mapping[str, Item] = steps.items
    kept = {name: item for name, item in items.items() if name in new or name not in old}
    added = Item("", "rest" if before.route.before else "torch")
    for name, word in new.items():
        if word != old.get(name):
            kept[name] = items.get(name, added)._replace(word=word, reason=reason)
    return steps._replace(items=kept)
