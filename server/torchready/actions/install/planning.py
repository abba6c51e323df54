"""Working out a plan, before anything is changed."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from torchready.actions.install.add_ons import (
    WheelSearch,
    is_searchable,
    makers_wheel_beside_installed_torch,
    without_wheel,
)
from torchready.actions.install.changed_lines import as_requirements, changed_by_edit
from torchready.actions.install.choice import (
    is_fault_of_torch,
)
from torchready.actions.install.conda_torch import conda_cure
from torchready.actions.install.diagnosis import Diagnosis, diagnose, installed_environment, standing_findings
from torchready.actions.install.imports import imported_companions
from torchready.actions.install.keeping_gpu import refuse_to_bypass_layer, refuse_to_hide_unread_torch
from torchready.actions.install.new_builds import with_request, with_sync
from torchready.actions.install.other_packages import find_others
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_rules import ProjectRules, project_rules
from torchready.actions.install.repair_request import RepairBuilder
from torchready.actions.install.repairs import remaining_repair
from torchready.actions.install.routes import choose_route, closest_route
from torchready.actions.install.syncing import plan_sync
from torchready.actions.install.target_environment import (
    empty_environment_with,
    is_shared,
    plan_venv,
    why_new_venv,
)
from torchready.actions.install.targets import aim_at_targets
from torchready.actions.transaction.inspection import install_command
from torchready.actions.transaction.project_tools import is_default_environment
from torchready.backends.mps import ARM_PYTHON
from torchready.checker.route import RouteResult
from torchready.model.errors import UserError
from torchready.model.finding import Finding, Repair
from torchready.model.paths import is_within, name_of, relative
from torchready.resolve.context import CheckContext
from torchready.rules.registry import Stage, rule_of
from torchready.session.fixing import Fixed, apply_fixes, no_edits
from torchready.session.session import Session


class InstallWishes(NamedTuple):
    """What the user has said about an install."""

    environment_was_named: bool = False
    torch_only: bool = False
    deleted_environment: str | None = None
    """The root of the named environment, which is gone and is to be made again."""


def make_plan(session: Session, altered: Mapping[str, str], wishes: InstallWishes) -> InstallPlan:
    """Plan an install. The edits are made in the session's buffers, and nothing is written.

    `altered` has a file of each package that differs from its hashes.
    """
    plan = _plan_for_torch(session, altered, wishes)
    if wishes.torch_only:
        return plan
    whole = _with_others(plan, session)
    if not whole.others.wanted or plan.new_venv or plan.sync:
        return whole
    if _may_change_environment(plan.context, wishes.environment_was_named):
        return whole
    # A system Python has the right torch, and is not ours to add to.
    return _with_others(_with_other_builds(plan, _rechecked(session, plan.route), session, wishes), session)


def _with_others(plan: InstallPlan, session: Session) -> InstallPlan:
    coming = {*plan.changed, *(search.name for search in plan.searches)}
    route = _rechecked(session, plan.route)
    others = find_others(session, route, plan.context, coming, is_synced=plan.sync is not None)
    notes = [note for name, note in others.left_out.items() if not any(name in said.split() for said in plan.notes)]
    is_left_to_tool = others.wanted and plan.sync is None and not plan.lost
    if route and is_left_to_tool and (sync := plan_sync(route, session.environ, relock=False)):
        notes.append(f"{route.route.tool} may install the other packages, and then writes {name_of(sync.lock_path)}.")
    return plan._replace(others=others, notes=(*plan.notes, *notes))


def _plan_for_torch(session: Session, altered: Mapping[str, str], wishes: InstallWishes) -> InstallPlan:
    environment_was_named = wishes.environment_was_named
    aim_at_targets(session)
    context = session.context
    _refuse_unclear_files(session)
    _refuse_emulated_environment(context, environment_was_named)
    refuse_to_hide_unread_torch(session)
    route = choose_route(session)
    refuse_to_bypass_layer(route, session)
    edits = _edit_files(session, route)
    edited_route = _rechecked(session, route)
    diagnosis = diagnose(route, context, altered)
    if edits.applied:
        diagnosis = _after_edit(diagnosis, route, project_rules(edited_route, context, session))
    if route is None and any(name not in _installed_names(context) for name in imported_companions(session)):
        diagnosis = diagnosis._replace(has_right_builds=False)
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
    plan = _with_other_builds(plan, edited_route, session, wishes)
    if cure and context.environment:
        return plan._replace(notes=(*plan.notes, f"To keep {context.environment.root} instead: {cure}"))
    return plan


def _after_edit(diagnosis: Diagnosis, unedited: RouteResult | None, rules: ProjectRules) -> Diagnosis:
    """Add what the edited files ask for and the environment lacks."""
    if rules.route and rules.route.install.unmet_by(rules.context.installed):
        return diagnosis._replace(has_right_builds=False)
    added = as_requirements(changed_by_edit(unedited, rules), rules)
    if not added or not diagnosis.has_right_builds:
        return diagnosis
    return diagnosis._replace(repairs=(*diagnosis.repairs, Repair(add=added)))


def _installed_names(context: CheckContext) -> Collection[str]:
    return context.environment.packages if context.environment else ()


def _with_other_builds(
    plan: InstallPlan, route: RouteResult | None, session: Session, wishes: InstallWishes
) -> InstallPlan:
    """Add the sync or the request that brings builds which fit. `route` is the plan's, after its edits."""
    was_named, deleted = wishes.environment_was_named, wishes.deleted_environment
    if route and not wishes.torch_only and (synced := with_sync(plan, route, session, was_named)):
        if deleted and synced.sync and not is_default_environment(deleted, synced.sync, session.environ):
            new_venv = plan_venv(deleted, _why_gone(deleted, session), route, plan.context, session)
            synced = synced._replace(new_venv=new_venv)
        return _with_searches(synced, route, session)
    if deleted:
        plan = _in_new_venv(plan, deleted, _why_gone(deleted, session), session)
    elif reason := why_new_venv(plan.context.environment, was_named=was_named):
        plan = _in_new_venv(plan, f"{session.folder}/.venv", reason, session)
    # What is installed must be what the edited files ask for, or the next check would find them at odds.
    plan = with_request(plan._replace(route=_rechecked(session, plan.route)), plan.route, session)
    return _with_searches(plan, plan.route, session)


def _why_gone(root: str, session: Session) -> str:
    return f"{relative(root, session.folder) if is_within(root, session.folder) else root} is gone"


def plan_further_repairs(
    session: Session, altered: Mapping[str, str], tried: Collection[Repair], *, environment_was_named: bool
) -> InstallPlan:
    """Plan the repairs that an install has uncovered or made necessary, but for those that were `tried`."""
    context, route = session.context, closest_route(session)
    diagnosis = diagnose(route, context, altered)
    repairs = tuple(repair for repair in diagnosis.repairs if repair not in tried)
    if not _may_change_environment(context, environment_was_named):
        repairs = ()
    plan = InstallPlan(context, route, no_edits(), diagnosis=diagnosis._replace(repairs=repairs))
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


def _refuse_emulated_environment(context: CheckContext, was_named: bool) -> None:
    """Refuse the project's own environment if it is for Intel Macs. Any other gets a new one in its place."""
    environment = context.environment
    if environment and context.target.under_rosetta and not why_new_venv(environment, was_named=was_named):
        fact = f"The Python in {environment.root} runs under Rosetta, where no torch uses this Mac's GPU."
        raise UserError(f"Nothing was installed. {fact} {ARM_PYTHON}")


def _edit_files(session: Session, route: RouteResult | None) -> Fixed:
    """Apply the fixes without which a fresh install of the route would bring the fault back."""

    def would_come_back(finding: Finding) -> bool:
        current = _rechecked(session, route)
        if current is None or finding.route != current.route.key:
            return False
        rule = rule_of(finding)
        # The fix for an add-on or a runtime may be another torch, which must be the one that is installed.
        is_of_add_on = rule.stage in (Stage.ADD_ONS, Stage.BUILDS)
        return rule.install_edits or is_of_add_on or is_fault_of_torch(finding, current.install)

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
    builder = RepairBuilder(project_rules(route, plan.context, session))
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
    following = [search.name for search in plan.searches]
    names = remaining_repair(plan.repair, {*plan.changed, *following}, environment).replace
    obstacles = {name: text for name, text in plan.diagnosis.obstacles.items() if name not in plan.changed}
    installed = installed_environment(route, context)
    rules = project_rules(route, context, session)
    builder = RepairBuilder(rules)
    searches = list(plan.searches)
    for package in [rules.installed[name] for name in names if name in rules.installed]:
        otherwise = without_wheel(package, installed)
        wheel = makers_wheel_beside_installed_torch(package, installed)
        if wheel and (request := builder.for_makers_wheel(wheel)):
            searches.append(WheelSearch(package.name, request, otherwise, is_paired=True))
        elif is_searchable(package):
            searches.append(WheelSearch(package.name, builder.for_add_on(package.name), otherwise))
        else:
            obstacles[package.name] = otherwise
    return plan._replace(searches=tuple(searches), diagnosis=plan.diagnosis._replace(obstacles=obstacles))


def _in_new_venv(plan: InstallPlan, path: str, reason: str, session: Session) -> InstallPlan:
    """Choose a Python for a new environment, and move the session to it."""
    new_venv = plan_venv(path, reason, plan.route, plan.context, session)
    # A pin that the old Python could not install may need no edit for the new one.
    for path, document in plan.edits.before.items():
        session.set_buffer(path, document)
    session.set_context(empty_environment_with(new_venv.base.version, plan.context))
    edits = _edit_files(session, _rechecked(session, plan.route))
    return InstallPlan(session.context, plan.route, edits, new_venv=new_venv)
