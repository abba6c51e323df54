"""Everything that `install` is about to do, worked out before anything is changed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from packaging.requirements import Requirement

from torchready.actions.install.add_ons import WheelSearch, is_searchable, without_wheel
from torchready.actions.install.choice import ChosenBuilds, choose_builds, is_fault_of_torch, without_what_works
from torchready.actions.install.conda_torch import conda_cure
from torchready.actions.install.dependents import broken_dependents, find_dependents
from torchready.actions.install.diagnosis import Diagnosis, diagnose, installed_environment, standing_findings
from torchready.actions.install.project_rules import ProjectRules
from torchready.actions.install.repair_request import RepairBuilder
from torchready.actions.install.repairs import joined_repair, remaining_repair
from torchready.actions.install.request import RequestBuilder, caps_numpy, packages_to_reinstall
from torchready.actions.install.routes import choose_route, closest_route
from torchready.actions.install.syncing import plan_sync
from torchready.actions.install.target_environment import (
    NewVenv,
    empty_environment_with,
    is_shared,
    plan_venv,
    why_new_venv,
)
from torchready.actions.install.targets import aim_at_targets
from torchready.actions.transaction.inspection import install_command
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.project_tools import SyncRequest
from torchready.check.route import RouteResult, check_route
from torchready.fixes.regression import build_fault
from torchready.fixes.relock import outdated_locks
from torchready.matrix.builds import Build
from torchready.model.errors import UserError
from torchready.model.finding import Finding, Repair
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.rules.registry import rule_of
from torchready.session.fixing import Fixed, apply_fixes
from torchready.session.session import Session

_HASHES_DO_NOT_FIT = (
    "The files cannot be edited to match, and their hashes are for a build that does not fit, so nothing "
    "can be installed. Generate them again for the planned build."
)


class InstallPlan(NamedTuple):
    """What `install` shows and then carries out: a `request` for pip or uv or else a `sync`, edits, and searches."""

    context: CheckContext
    route: RouteResult | None
    edits: Fixed
    """Without these the files would bring the fault back. A sync cannot do without them."""
    request: InstallRequest = InstallRequest()
    new_venv: NewVenv | None = None
    sync: SyncRequest | None = None
    notes: tuple[str, ...] = ()
    builds: Mapping[str, Build] = {}
    """Empty where the matrix cannot tell what will be installed."""
    broken_dependents: tuple[str, ...] = ()
    """The packages, with their versions, that the notes say will break."""
    refusal: str | None = None
    """Why the plan can be shown and not carried out."""
    diagnosis: Diagnosis = Diagnosis()
    searches: tuple[WheelSearch, ...] = ()
    """These follow the request or the sync, each as an install of its own."""
    stranded: tuple[str, ...] = ()
    """The installed companions that have no release for the new torch. Each stays, unless the user gives it up."""

    @property
    def repair(self) -> Repair:
        return joined_repair(self.diagnosis.repairs)

    @property
    def removed(self) -> Sequence[str]:
        return self.sync.remove if self.sync else self.request.remove

    @property
    def lost(self) -> list[str]:
        """The names of the packages that are removed, and that the plan does not install again."""
        installed_again = {Requirement(text).name for text in self.request.requirements}
        return [name for name in self.removed if name not in installed_again]

    def giving_up(self, names: Sequence[str]) -> "InstallPlan":
        """Return the plan that also removes these packages."""
        if self.sync:
            return self._replace(sync=self.sync._replace(remove=(*self.sync.remove, *names)))
        return self._replace(request=self.request._replace(remove=(*self.request.remove, *names)))

    @property
    def changed(self) -> set[str]:
        """The names of the packages that are to be removed, or installed in whichever build is chosen."""
        if self.sync:
            return {*self.sync.remove, *self.sync.reinstall}
        return set(self.request.changed_names)

    @property
    def has_transaction(self) -> bool:
        request = self.request
        return bool(request.requirements or request.optional or request.remove or request.reinstall or self.sync)

    @property
    def is_empty(self) -> bool:
        return not (self.has_transaction or self.searches)


def make_plan(session: Session, altered: Mapping[str, str], *, environment_was_named: bool) -> InstallPlan:
    """Plan an install. The edits are made in the session's buffers, and nothing is written.

    `altered` has a file of each package that differs from its hashes.
    """
    aim_at_targets(session)
    context = session.context
    _refuse_unclear_files(session)
    route = choose_route(session)
    edits = _edit_files(session, route)
    edited_route = _rechecked(session, route)
    diagnosis = diagnose(route, context, altered)
    plan = InstallPlan(context, route, edits, diagnosis=diagnosis)

    is_repairable = diagnosis.has_right_builds and bool(diagnosis.repairs)
    if is_repairable and _may_change_environment(context, environment_was_named):
        return _with_repair(plan, edited_route, session)
    cure = None if is_repairable else conda_cure(installed_environment(route, context), context)
    # A project of pip's, whose user merely has a conda environment active, is offered one of its own.
    if cure and (route is None or environment_was_named):
        raise UserError(cure)
    if diagnosis.has_right_builds and not diagnosis.repairs:
        return plan
    plan = _with_other_builds(plan, edited_route, session, environment_was_named)
    if cure and context.environment:
        return plan._replace(notes=(*plan.notes, f"To keep {context.environment.root} instead: {cure}"))
    return plan


def _with_other_builds(plan: InstallPlan, route: RouteResult | None, session: Session, was_named: bool) -> InstallPlan:
    """Add the sync or the request that brings builds which fit. `route` is the plan's, after its edits."""
    if route and (with_sync := _with_sync(plan, route, session, was_named)):
        return _with_searches(with_sync, route, session)
    if reason := why_new_venv(plan.context.environment, was_named=was_named):
        plan = _in_new_venv(plan, reason, session)
    # What is installed must be what the edited files ask for, or the next check would find them at odds.
    plan = _with_request(plan._replace(route=_rechecked(session, plan.route)), session)
    return _with_searches(plan, plan.route, session)


def plan_further_repairs(
    session: Session, altered: Mapping[str, str], tried: Collection[Repair], *, environment_was_named: bool
) -> InstallPlan:
    """Plan the repairs that an install has uncovered or made necessary, but for those that were `tried`."""
    context, route = session.context, closest_route(session)
    diagnosis = diagnose(route, context, altered)
    repairs = tuple(repair for repair in diagnosis.repairs if repair not in tried)
    if not _may_change_environment(context, environment_was_named):
        repairs = ()
    no_edits = Fixed(applied=[], before={}, after={})
    plan = InstallPlan(context, route, no_edits, diagnosis=diagnosis._replace(repairs=repairs))
    return _with_repair(plan, route, session)


def has_wrong_torch(session: Session) -> bool:
    """Tell whether the installed torch does not fit the machine, which for some builds only a test shows."""
    installed = session.report.environment
    if installed is None:
        return False
    return any(is_fault_of_torch(finding, installed) for finding in standing_findings(installed, session.context))


def _refuse_unclear_files(session: Session) -> None:
    for finding in session.report.findings:
        if finding.fails and rule_of(finding).hides_requirement:
            raise UserError(f"What to install is unclear. {finding.message} `torchready fix` may do that for you.")


def _edit_files(session: Session, route: RouteResult | None) -> Fixed:
    """Apply the fixes without which a fresh install of the route would bring the fault back."""

    def would_come_back(finding: Finding) -> bool:
        current = _rechecked(session, route)
        if current is None or finding.route != current.route.key:
            return False
        return rule_of(finding).install_edits or is_fault_of_torch(finding, current.install)

    return apply_fixes(session, change_versions=True, only=would_come_back)


def _rechecked(session: Session, result: RouteResult | None) -> RouteResult | None:
    """Return the route's result for the session's present buffers and context, or the old one if the route is gone."""
    if result is None:
        return None
    for current in session.report.results_of(session.project.routes_in(result.route.path)):
        if current.route.key == result.route.key:
            return current
    return result


def _may_change_environment(context: CheckContext, was_named: bool) -> bool:
    return context.environment is not None and (was_named or not is_shared(context.environment))


def _with_repair(plan: InstallPlan, route: RouteResult | None, session: Session) -> InstallPlan:
    """Add the request that mends an environment whose builds stay. A nightly, say, may not be had again.

    That is also how uv's and Poetry's projects are mended: a sync sees no damage, and puts back what was removed.
    """
    if not plan.diagnosis.repairs:
        return plan
    builder = RepairBuilder(_project_rules(route, plan.context, session))
    plan = plan._replace(diagnosis=plan.diagnosis.with_obstacles(builder.obstacles_to_adding(plan.repair.add)))
    request = builder.for_repair(plan.repair)
    if plan.context.environment:
        # Its refusals belong before the plan is shown.
        install_command(plan.context.environment, request, session.environ)
    return _with_searches(plan._replace(request=request), route, session)


def _with_searches(plan: InstallPlan, route: RouteResult | None, session: Session) -> InstallPlan:
    """Add a search for each add-on that needs another wheel, and keep the obstacles that the plan leaves standing."""
    context, environment = plan.context, plan.context.environment
    if environment is None:
        return plan
    names = remaining_repair(plan.repair, plan.changed, environment).replace
    obstacles = {name: text for name, text in plan.diagnosis.obstacles.items() if name not in plan.changed}
    installed = installed_environment(route, context)
    rules = _project_rules(route, context, session)
    builder = RepairBuilder(rules)
    searches = []
    for package in [rules.installed[name] for name in names if name in rules.installed]:
        otherwise = without_wheel(package, installed)
        if is_searchable(package):
            searches.append(WheelSearch(package.name, builder.for_add_on(package.name), otherwise))
        else:
            obstacles[package.name] = otherwise
    return plan._replace(searches=tuple(searches), diagnosis=plan.diagnosis._replace(obstacles=obstacles))


def _with_sync(
    plan: InstallPlan, route: RouteResult, session: Session, environment_was_named: bool
) -> InstallPlan | None:
    """Leave the install to the project's own tool, if it has one that would arrive at a build that fits."""
    context = plan.context
    if context.environment and context.environment.kind == "embedded":
        return None
    relock = _brings_fault_back(route) and bool(route.route.locked)
    if relock:
        route = check_route(route.route.unlocked(), context)
    if _brings_fault_back(route):
        return None
    sync = plan_sync(route, packages_to_reinstall(route, context), session.environ, relock=relock)
    if sync is None:
        return None
    environment = context.environment
    if environment and (environment.kind == "system" or why_new_venv(environment, was_named=environment_was_named)):
        # The tool makes an environment of its own.
        context = context.with_environment(None)
        plan = plan._replace(diagnosis=Diagnosis())
    elif environment:
        repair = remaining_repair(plan.repair, sync.reinstall, environment)
        # The tool must see a loser as installed, or it would fetch that again. Torch's dependencies it must not see.
        spoiled = [name for name in repair.remove if name not in plan.repair.remove]
        wanted = RepairBuilder(_project_rules(route, context, session)).still_wanted(spoiled)
        remove = [name for name in repair.remove if name not in wanted]
        sync = sync._replace(reinstall=[*sync.reinstall, *repair.reinstall, *spoiled], remove=remove)
    builds = {name: candidate.build for name, candidate in route.selected.items()}
    return plan._replace(context=context, route=route, sync=sync, builds=builds)


def _brings_fault_back(route: RouteResult) -> bool:
    return any(finding.fails and rule_of(finding).install_edits for finding in route.findings)


def _in_new_venv(plan: InstallPlan, reason: str, session: Session) -> InstallPlan:
    """Choose a Python for a new environment, and move the session to it."""
    new_venv = plan_venv(session.folder, reason, plan.route, plan.context, session.environ)
    # A pin that the old Python could not install may need no edit for the new one.
    for path, document in plan.edits.before.items():
        session.set_buffer(path, document)
    session.set_context(empty_environment_with(new_venv.base.version, plan.context))
    edits = _edit_files(session, _rechecked(session, plan.route))
    return InstallPlan(session.context, plan.route, edits, new_venv=new_venv)


def _with_request(plan: InstallPlan, session: Session) -> InstallPlan:
    """Choose the builds, and add the request for them to the plan."""
    context, route = plan.context, plan.route
    installed, dependents = installed_environment(route, context), find_dependents(context)
    own_routes = session.report.own_routes
    conda_route = own_routes[0] if own_routes and route is None else None
    findings = plan.diagnosis.findings
    choice = choose_builds(route, installed, findings, dependents, _versions_asked_by(conda_route))
    choice = without_what_works(choice, installed, findings)
    request = RequestBuilder(_project_rules(route, context, session)).for_choice(choice, installed, plan.repair)
    plan = _with_stranded(plan, choice, torch_changes="torch" in request.changed_names)
    environment = context.environment
    if environment and not request.remove and install_command(environment, request, session.environ) is None:
        return plan

    new_builds = {name: build for name, build in choice.builds.items() if name in request.remove}
    broken = broken_dependents(dependents, new_builds, caps_numpy=caps_numpy(request))
    notes = [dependent.warning for dependent in broken]
    if route and build_fault(route) and request.checks_hashes:
        return plan._replace(request=request, notes=(*notes, _HASHES_DO_NOT_FIT), refusal=_HASHES_DO_NOT_FIT)
    notes += _notes_on_files(plan, choice, session)
    if conda_route and plan.new_venv:
        instruction = conda_route.route.instruction
        notes.append(f"This takes wheels of torch alone. {instruction} makes the project's whole environment.")
    return plan._replace(
        request=request,
        notes=tuple(notes),
        builds=choice.builds,
        broken_dependents=tuple(dependent.package for dependent in broken),
    )


def _with_stranded(plan: InstallPlan, choice: ChosenBuilds, *, torch_changes: bool) -> InstallPlan:
    """Note the companions that nothing can be installed for, with what the user can do about each."""
    if not choice.stranded:
        return plan
    torch = choice.builds["torch"].release
    obstacles = {
        name: f"No release of {name} is for torch {torch}. Uninstall it, or pin the torch that it needs."
        for name in choice.stranded
    }
    stranded = choice.stranded if torch_changes else ()
    return plan._replace(stranded=stranded, diagnosis=plan.diagnosis.with_obstacles(obstacles))


def _notes_on_files(plan: InstallPlan, choice: ChosenBuilds, session: Session) -> Iterator[str]:
    """Say where the project's files and locks will not match what is installed."""
    route = plan.route
    if route and _brings_fault_back(route):
        yield "The files cannot be edited to match, and would bring the fault back. See `torchready check`."
    if route and choice.builds and route.install.prediction.unknown and "torch" not in route.selected:
        yield f"Change the pin to torch=={choice.builds['torch'].release}, or the next install brings the fault back."
    for lock in outdated_locks(session.project, plan.edits.after):
        yield f"The edit leaves the lock behind. Run `{lock.command}` afterwards."


def _versions_asked_by(conda_route: RouteResult | None) -> list[MergedRequirement]:
    """Return a conda file's requirements as they would be for wheels."""
    if conda_route is None:
        return []
    requirements = conda_route.install.requirements
    return [MergedRequirement(name, requirement.public_specifier) for name, requirement in requirements.items()]


def _project_rules(route: RouteResult | None, context: CheckContext, session: Session) -> ProjectRules:
    read_text = cache(lambda path: session.document(path).text)
    return ProjectRules(route, context, folder=session.folder, read_text=read_text, environ=session.environ)
