"""Looks at what the installer has really chosen, while the old packages are still in place."""

from collections.abc import Iterator

from torchready.actions.install.choice import is_fault_of_torch
from torchready.actions.install.plan import InstallPlan
from torchready.actions.transaction import Staged
from torchready.check.stack import check_stack
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.errors import UserError
from torchready.resolve.stack import StackPackage
from torchready.rules import companion_mismatch
from torchready.rules.context import InstalledEnvironment
from torchready.system.python.site_packages import read_site_packages


def refuse_wrong_build(plan: InstallPlan, environment: Environment, staged: Staged) -> None:
    """A wheel's name need not say what it is built for, so its version.py is read."""
    context = plan.context
    arriving = [name for name in context.matrix.family if name in staged.arriving]
    # Without a planned build, the project's word stands, unless a torch is given up for it.
    if not arriving or not (plan.builds or "torch" in staged.leaving):
        return
    packages: dict[str, InstalledPackage] = {
        name: one for name, one in environment.packages.items() if name not in staged.leaving
    }
    for site in {each.site for each in staged.arriving.values()}:
        found = read_site_packages(site, {}, files_only=False)[0]
        packages |= {name: one for name, one in found.items() if name in staged.arriving}
    after = environment._replace(packages=packages, damage=())
    stack = context.with_environment(after).installed
    if stack is None:
        return
    unplanned = [stack.packages[name] for name in arriving if name in stack.packages]
    unplanned = [package for package in unplanned if not _is_planned(package, plan)]
    install = InstalledEnvironment(context, after, stack, [plan.route.install] if plan.route else [])
    for finding in check_stack(install) if unplanned else ():
        is_torchs = unplanned[0].name == "torch" and is_fault_of_torch(finding, install)
        if is_torchs or (finding.fails and finding.rule == companion_mismatch.NAME):
            package = unplanned[0] if is_torchs else unplanned[-1]
            planned = plan.builds.get(package.name)
            instead = f", not the planned {planned.variant} build" if planned else ""
            raise UserError(
                f"The installer fetched {package}{instead}, so nothing was changed. {finding.fact} Remove that wheel "
                "from the folder or index that offers it, or put one there that fits."
            )


def _is_planned(package: StackPackage, plan: InstallPlan) -> bool:
    build = plan.builds.get(package.name)
    return build is not None and package.version == build.version and build.variant in (package.variant, "any")


def change_lines(staged: Staged) -> Iterator[str]:
    for name, old in staged.leaving.items():
        if new := staged.arriving.get(name):
            yield f"Replace  {name} {old.version} with {new.version}"
        else:
            yield f"Remove   {name} {old.version}"
    for demand in staged.broken:
        new = staged.arriving.get(demand.requirement.name)
        outcome = f"gets {new.version}" if new else "loses it"
        yield f"Break    {demand} and {outcome}, so it may stop working"


def breaks_more_than_planned(plan: InstallPlan, staged: Staged) -> bool:
    return any(demand.by not in plan.casualties for demand in staged.broken)
