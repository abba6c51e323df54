"""The requests that install the project's other requirements, and hold torch and its companions as they are."""

from collections.abc import Collection, Mapping, Sequence

from packaging.requirements import Requirement

from torchready.actions.install.other_packages import WantedPackage, with_packages
from torchready.actions.install.project_rules import ProjectRules
from torchready.actions.install.repair_request import RepairBuilder
from torchready.actions.install.syncing import plan_sync
from torchready.actions.transaction.inspection import still_working
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.project_tools import SyncRequest
from torchready.matrix.add_on_labels import is_version
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.builds import Build
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import fitting
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.numpy_abi import needs_numpy1


def sync_for_others(rules: ProjectRules, environ: Mapping[str, str]) -> SyncRequest | None:
    """Return the sync by the project's own tool, if that is known to keep the installed torch."""
    result = rules.route
    if result is None or not rules.brings_installed_torch() or result.install.unmet_by(rules.context.installed):
        return None
    if "torch" not in result.selected and not result.route.locked:
        return None
    return plan_sync(result, environ, relock=False)


def request_for_others(
    wanted: Sequence[WantedPackage], rules: ProjectRules, installed: InstalledEnvironment, companions: Collection[str]
) -> InstallRequest:
    """Return the request for some packages. `companions` are those that they are known to bring."""
    request = rules.empty_request(same_torch=rules.brings_installed_torch() or not _has_torch(rules))
    held = _held(rules, installed)
    unconstrained = {*held, *(package.name for package in wanted if package.is_location)}
    request = with_packages(request, wanted)._replace(
        constraints=(*_without(unconstrained, request.constraints), *held.values()),
        overrides=_without(held, request.overrides),
        options=(*request.options, *_never_compiled(rules.context)),
        holds_torch=True,
    )
    for name in companions:
        request = RepairBuilder(rules).with_page_beside_torch(request, name)
    request = rules.finished(request, dict.fromkeys(request.changed_names))
    # An installer heeds only the requirements of what it is asked for.
    stack = [name for name in rules.context.matrix.family if name in rules.installed]
    working = still_working(installed.environment, rules.installed, stack, {})
    return request._replace(keep_working=(*request.keep_working, *working))


def companions_to_come(context: CheckContext) -> dict[str, Build]:
    """Return the build, for the installed torch, of each main companion that is not installed."""
    stack, builds = context.installed, {}
    if stack is None or not stack.torch.official:
        return {}
    torch = MergedRequirement("torch", f"=={stack.torch.release}")
    for name in context.matrix.packages.companions_with_index_builds:
        solutions = fitting(context.target, context.matrix, torch, MergedRequirement(name))
        found = (one.builds.get(name) for one in solutions if one.torch.variant == stack.torch.variant)
        if name not in stack.packages and (build := next(found, None)):
            builds[name] = build
    return builds


def _has_torch(rules: ProjectRules) -> bool:
    return rules.route is not None and bool(rules.route.install.requirements)


def _held(rules: ProjectRules, installed: InstalledEnvironment) -> dict[str, str]:
    """Return, by name, a constraint for each package that goes with the installed torch."""
    matrix, contents = rules.context.matrix, installed.environment.contents
    held = {name: f"{name}=={build.release}" for name, build in companions_to_come(rules.context).items()}
    for name, package in rules.installed.items():
        is_of_torch = name in matrix.family or matrix.packages[name].is_pinned_by_torch(release_changes=False)
        if (is_of_torch or contents.add_on(name)) and is_version(package.version):
            held[name] = f"{name}=={package.version}"
    torch, numpy = installed.torch, rules.installed.get("numpy")
    if torch and needs_numpy1(installed, torch.release, torch.variant):
        held["numpy"] = f"numpy=={numpy.version}" if numpy and numpy.version.startswith("1.") else "numpy<2"
    return held


def _without(names: Collection[str], requirements: Sequence[str]) -> tuple[str, ...]:
    return tuple(text for text in requirements if Requirement(text).name not in names)


def _never_compiled(context: CheckContext) -> list[tuple[str, str]]:
    """Return the options that keep an add-on from being compiled because some other package requires it."""
    table, matrix = AddOnTable(context.matrix), context.matrix
    recipes = {name: table.source_build(name, None, context.target.os) for name in matrix.packages.with_gpu_code}
    names = {name for name, recipe in recipes.items() if recipe and recipe.torch != "unused"}
    return [("only-binary", name) for name in sorted({*names, *matrix.family})]
