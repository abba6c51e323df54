"""A look at what the installer has really chosen, while the old packages are still in place."""

from collections.abc import Iterator, Mapping
from functools import cached_property

from torchready.actions.install.add_ons import WheelSearch
from torchready.actions.install.choice import is_fault_of_torch
from torchready.actions.install.diagnosis import installed_environment, standing_findings
from torchready.actions.install.installed_builds import is_installed
from torchready.actions.install.plan import InstallPlan
from torchready.actions.transaction.dependencies import RequirementInfo
from torchready.actions.transaction.execute import StagedChange
from torchready.actions.transaction.package_files import wheel_files
from torchready.model.contents import CompiledPackage
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.model.variant import variant_name
from torchready.resolve.context import CheckContext
from torchready.resolve.stack import StackPackage
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import build_name
from torchready.rules.registry import Stage, rule_of
from torchready.rules.stages import check_stack
from torchready.system.contents.read import read_contents, reading_of
from torchready.system.dist_info import Distribution
from torchready.system.python.site_packages import read_site_packages


class Review:
    """A staged change, compared with its plan."""

    def __init__(
        self, plan: InstallPlan, environment: Environment, staged: StagedChange, environ: Mapping[str, str]
    ) -> None:
        self._plan = plan
        self._environment = environment
        self._staged = staged
        self._environ = environ

    def refuse_what_was_not_planned(self) -> None:
        self.refuse_unagreed_removal()
        self._refuse_other_build_of_reinstalled()
        self._refuse_wrong_build()
        self._refuse_new_collision()

    def refuse_unagreed_removal(self) -> None:
        staged = self._staged
        for name in sorted(staged.old.keys() - staged.new.keys() - set(self._plan.lost)):
            raise UserError(
                f"{name} {staged.old[name].version} would be removed, which the plan did not say, so nothing was "
                f"changed. If you can do without {name}, uninstall it and try again."
            )

    def is_cure_for(self, search: WheelSearch) -> bool:
        """Tell whether the staged add-on loads, and brings no fault that the environment lacks."""
        name, staged = search.name, self._staged
        # Where only a test has shown the failure, the same wheel would pass for a cure.
        if name in staged.old and _identity(staged.old[name]) == _identity(staged.new[name]):
            return False
        add_on = self._after.environment.contents.add_on(name) if self._after.environment else None
        before = {_fault(finding) for finding in self._findings(self._plan.context)}
        faults = [finding for finding in self._findings(self._after) if finding.fails]
        is_faulty = any(finding.data.package == name or _fault(finding) not in before for finding in faults)
        verdict = add_on.verdict if add_on else "unknown"
        loads = verdict != "fails" if search.is_paired else verdict == "loads"
        return loads and not is_faulty and not staged.overwritten

    def change_lines(self) -> Iterator[str]:
        """Yield a line for each installed package that is replaced, removed or broken."""
        staged = self._staged
        for name, old in staged.old.items():
            if name in self._plan.request.reinstalled_names:
                yield f"Replace  {name} {old.version} with an undamaged copy"
            elif new := staged.new.get(name):
                yield f"Replace  {name} {old.version} with {new.version}"
            else:
                yield f"Remove   {name} {old.version}"
        for need in self._broken_requirements():
            new = staged.new.get(need.requirement.name)
            outcome = f"gets {new.version}" if new else "loses it"
            yield f"Break    {need} and {outcome}, so it may stop working"
        for package in self._add_ons_that_stop_loading:
            yield f"Break    {package} will not work with the new torch"
        for overwritten, by in staged.overwritten:
            if overwritten in self._environment.contents.needed_by_torch and "torch" in staged.old:
                yield f"Replace  the old torch's libraries in {overwritten} with those of {by}"
            else:
                yield f"Break    {overwritten}, whose libraries {by} overwrites"

    def breaks_more_than_planned(self) -> bool:
        broken = [need.required_by for need in self._broken_requirements()] + self._add_ons_that_stop_loading
        stranded = [f"{name} {self._environment.packages[name].version}" for name in self._plan.stranded]
        return any(package not in (*self._plan.broken_dependents, *stranded) for package in broken)

    @cached_property
    def _after(self) -> CheckContext:
        """The context as the swap would leave it, with the staged packages read from their own files."""
        context, staged = self._plan.context, self._staged
        packages = {name: package for name, package in self._environment.packages.items() if name not in staged.old}
        staging_sites = sorted({package.site for package in staged.new.values()})
        for site in staging_sites:
            packages |= read_site_packages(site, {}, files_only=False)[0]
        sites = (*staging_sites, *self._environment.site_packages)
        environment = self._environment._replace(packages=packages, site_packages=sites, damage=())
        reading = reading_of(environment, context.target, context.matrix, self._environ)
        removed = staged.old.keys() - staged.new.keys()
        remaining = {name: package for name, package in reading.packages.items() if name not in removed}
        contents = read_contents(reading._replace(packages=remaining))
        return context.with_environment(environment._replace(contents=contents))

    def _findings(self, context: CheckContext) -> list[Finding]:
        return standing_findings(installed_environment(self._plan.route, context), context)

    def _broken_requirements(self) -> list[RequirementInfo]:
        """Leave out those on a package that made way for another with the same files, as the plan has said."""
        conflicts = self._environment.contents.conflicts
        losers = {name for conflict in conflicts for name in conflict.packages if name in self._plan.removed}
        losers.update(self._plan.superseded)
        broken = [need for need in self._staged.broken if need.requirement.name not in losers]
        return [need for need in broken if need.required_by.partition(" ")[0] not in self._following]

    @property
    def _following(self) -> list[str]:
        """The names of the packages that the plan replaces next, so that this change does not leave them broken."""
        return [search.name for search in self._plan.searches if search.is_paired]

    @cached_property
    def _add_ons_that_stop_loading(self) -> list[str]:
        """The names and versions of the add-ons that load now, stay installed, and fail beside the staged torch."""
        staged, environment = self._staged, self._environment
        loading = [add_on.name for add_on in environment.contents.add_ons if add_on.verdict != "fails"]
        staying = [
            name for name in loading if name not in (*staged.old, *self._following) and name in environment.packages
        ]
        if not staying or "torch" not in staged.new or "torch" in self._plan.request.reinstalled_names:
            return []
        assert self._after.environment is not None
        contents = self._after.environment.contents
        failing = [name for name in staying if _fails_beside(contents.add_on(name), contents.torch)]
        return [f"{name} {environment.packages[name].version}" for name in failing]

    def _refuse_other_build_of_reinstalled(self) -> None:
        """Refuse a wheel that has the installed name and version and other files, as beside a build of one's own."""
        for name in self._plan.request.reinstalled_names:
            old, new = self._staged.old.get(name), self._staged.new[name]
            old_files = _identity(old) if old else set()
            if differing := old_files - _identity(new):
                raise UserError(
                    f"The {name} {new.version} that the installer fetched is another build than the installed one "
                    f"({min(differing)[0]} differs), so nothing was changed. Install it again as you did before, or "
                    f"uninstall {name} so that this build may take its place."
                )

    def _refuse_wrong_build(self) -> None:
        """Refuse a staged build that is not the planned one and does not fit. A wheel's name need not tell."""
        plan, staged = self._plan, self._staged
        new_names = [name for name in plan.context.matrix.family if name in staged.new]
        new_names = [name for name in new_names if name not in plan.request.reinstalled_names]
        # Without a planned build, the project's word stands, unless a torch is given up or targets must be met.
        gives_up_torch = "torch" in staged.old and "torch" in new_names
        if not new_names or not (plan.builds or gives_up_torch or plan.context.sharing):
            return
        stack = self._after.installed
        if stack is None:
            return
        new_packages = [stack.packages[name] for name in new_names if name in stack.packages]
        unplanned = [package for package in new_packages if not _is_planned(package, plan, self._after)]
        if not unplanned:
            return
        installed = installed_environment(plan.route, self._after)
        for finding in check_stack(installed):
            if unplanned[0].name == "torch" and is_fault_of_torch(finding, installed):
                raise _wrong_build(unplanned[0], finding, plan, installed)
            if finding.fails and rule_of(finding).stage is Stage.COMPANIONS:
                raise _wrong_build(unplanned[-1], finding, plan, installed)

    def _refuse_new_collision(self) -> None:
        """Let only torch's own dependencies overwrite another package. A project's lock is not ours to refuse."""
        reinstalled = self._plan.request.reinstalled_names
        collisions = [(overwritten, by) for overwritten, by in self._staged.overwritten if by not in reinstalled]
        if not collisions or self._plan.sync:
            return
        assert self._after.environment is not None
        for overwritten, by in collisions:
            if by != "torch" and by not in self._after.environment.contents.needed_by_torch:
                raise UserError(
                    f"{by} would overwrite the libraries of {overwritten}, so nothing was changed. Keep what needs "
                    f"{by} in an environment of its own."
                )


def _identity(package: Distribution) -> set[tuple[str, str]]:
    """Return the paths and digests of a package's files, which tell one build from another."""
    return {(file.path, file.digest) for file in wheel_files(package)}


def _fault(finding: Finding) -> tuple[str, str | None]:
    return finding.rule, finding.data.package


def _fails_beside(add_on: CompiledPackage | None, torch: CompiledPackage | None) -> bool:
    if add_on is None or add_on.verdict != "fails" or add_on.failure is None:
        return False
    # A staged torch may not find the libraries that stay in the environment, and then its add-ons do not either.
    return add_on.failure.provider == "torch" or (torch is not None and torch.verdict == "loads")


def _is_planned(package: StackPackage, plan: InstallPlan, after: CheckContext) -> bool:
    build = plan.builds.get(package.name)
    return build is not None and is_installed(build, after)


def _wrong_build(package: StackPackage, finding: Finding, plan: InstallPlan, after: InstalledEnvironment) -> UserError:
    planned = plan.builds.get(package.name)
    instead = f", not the planned {variant_name(planned.variant)} build" if planned else ""
    advice = "Remove that wheel from the folder or index that offers it, or put one there that fits."
    if planned is None and after.solution and package.name in after.solution.builds:
        fitting = build_name(after.solution.builds[package.name])
        advice = f"Have the project's files ask for a build that fits, such as {fitting}, and name its source."
    return UserError(f"The installer fetched {package}{instead}, so nothing was changed. {finding.fact} {advice}")
