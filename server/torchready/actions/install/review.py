"""A look at what the installer has really chosen, while the old packages are still in place."""

from collections.abc import Iterator

from torchready.actions.install.choice import is_fault_of_torch
from torchready.actions.install.plan import InstallPlan
from torchready.actions.transaction.execute import StagedChange
from torchready.matrix.builds import ANY_VARIANT
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.resolve.stack import StackPackage
from torchready.rules.context import InstalledEnvironment
from torchready.rules.registry import Stage, rule_of
from torchready.rules.stages import check_stack
from torchready.system.python.site_packages import read_site_packages


def refuse_wrong_build(plan: InstallPlan, environment: Environment, staged: StagedChange) -> None:
    """Refuse a staged build that is not the planned one and does not fit. A wheel's name need not say what it is."""
    context = plan.context
    new_names = [name for name in context.matrix.family if name in staged.new]
    # Without a planned build, the project's word stands, unless a torch is given up for it.
    if not new_names or not (plan.builds or "torch" in staged.old):
        return
    after = _environment_after(environment, staged)
    stack = context.with_environment(after).installed
    if stack is None:
        return
    new_packages = [stack.packages[name] for name in new_names if name in stack.packages]
    unplanned = [package for package in new_packages if not _is_planned(package, plan)]
    if not unplanned:
        return
    installed = InstalledEnvironment(context, after, stack, [plan.route.install] if plan.route else [])
    for finding in check_stack(installed):
        if unplanned[0].name == "torch" and is_fault_of_torch(finding, installed):
            raise _wrong_build(unplanned[0], finding, plan)
        if finding.fails and rule_of(finding).stage is Stage.COMPANIONS:
            raise _wrong_build(unplanned[-1], finding, plan)


def _environment_after(environment: Environment, staged: StagedChange) -> Environment:
    """Return the environment as the swap would leave it, with the staged packages read from their own files."""
    packages = {name: package for name, package in environment.packages.items() if name not in staged.old}
    for site in {package.site for package in staged.new.values()}:
        in_site = read_site_packages(site, {}, files_only=False)[0]
        packages |= {name: package for name, package in in_site.items() if name in staged.new}
    return environment._replace(packages=packages, damage=())


def _is_planned(package: StackPackage, plan: InstallPlan) -> bool:
    build = plan.builds.get(package.name)
    return build is not None and package.version == build.version and build.variant in (package.variant, ANY_VARIANT)


def _wrong_build(package: StackPackage, finding: Finding, plan: InstallPlan) -> UserError:
    planned = plan.builds.get(package.name)
    instead = f", not the planned {planned.variant} build" if planned else ""
    return UserError(
        f"The installer fetched {package}{instead}, so nothing was changed. {finding.fact} Remove that wheel "
        "from the folder or index that offers it, or put one there that fits."
    )


def change_lines(staged: StagedChange) -> Iterator[str]:
    """Yield a line for each installed package that is replaced, removed or broken."""
    for name, old in staged.old.items():
        if new := staged.new.get(name):
            yield f"Replace  {name} {old.version} with {new.version}"
        else:
            yield f"Remove   {name} {old.version}"
    for need in staged.broken:
        new = staged.new.get(need.requirement.name)
        outcome = f"gets {new.version}" if new else "loses it"
        yield f"Break    {need} and {outcome}, so it may stop working"


def breaks_more_than_planned(plan: InstallPlan, staged: StagedChange) -> bool:
    return any(need.required_by not in plan.broken_dependents for need in staged.broken)
