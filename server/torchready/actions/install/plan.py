"""Everything that `install` is about to do, worked out before anything is changed."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from torchready.actions.install.choice import choose_builds, is_fault_of_torch
from torchready.actions.install.dependents import broken_dependents, find_dependents
from torchready.actions.install.request import RequestBuilder, caps_numpy, packages_to_reinstall
from torchready.actions.install.syncing import plan_sync
from torchready.actions.install.target_environment import NewVenv, empty_environment_with, plan_venv, why_new_venv
from torchready.actions.transaction.inspection import install_command, unmet_dependencies_of
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.project_tools import SyncRequest
from torchready.check.environment import check_environment
from torchready.check.route import RouteResult, check_route
from torchready.fixes.regression import build_fault
from torchready.fixes.relock import outdated_locks
from torchready.matrix.builds import Build
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.model.paths import relative
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.rules.context import InstalledEnvironment
from torchready.rules.registry import rule_of
from torchready.session.fixing import Fixed, apply_fixes
from torchready.session.session import Session

_HASHES_DO_NOT_FIT = (
    "The files cannot be edited to match, and their hashes are for a build that does not fit, so nothing "
    "can be installed. Generate them again for the planned build."
)


class InstallPlan(NamedTuple):
    """What `install` shows and then carries out: either a `request` for pip or uv, or a `sync`, or only edits."""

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

    @property
    def is_empty(self) -> bool:
        return not (self.request.requirements or self.request.optional or self.request.remove or self.sync)


def make_plan(session: Session, *, environment_was_named: bool) -> InstallPlan:
    """Plan an install. The edits are made in the session's buffers, and nothing is written."""
    context = session.context
    _refuse_unclear_files(session)
    route = _choose_route(session)
    edits = _edit_files(session, route)
    edited_route = _rechecked(session, route)
    plan = InstallPlan(context, route, edits)

    missing = _missing_dependencies(route, context)
    if missing and _may_change_environment(context, environment_was_named):
        return plan._replace(request=_request_builder(edited_route, context, session).for_requirements(missing))
    if _is_in_place(route, context):
        return plan
    if edited_route and (with_sync := _with_sync(plan, edited_route, session, environment_was_named)):
        return with_sync
    if reason := why_new_venv(context.environment, was_named=environment_was_named):
        plan = _in_new_venv(plan, reason, session)
    # What is installed must be what the edited files ask for, or the next check would find them at odds.
    return _with_request(plan._replace(route=_rechecked(session, route)), session)


def _refuse_unclear_files(session: Session) -> None:
    for finding in session.report.findings:
        if finding.fails and rule_of(finding).hides_requirement:
            raise UserError(f"What to install is unclear. {finding.message} `torchready fix` may do that for you.")


def _choose_route(session: Session) -> RouteResult | None:
    """Choose among the folder's own routes of wheels: one that fits, and of those the one that is installed."""
    report = session.report
    routes = [result for result in report.own_routes if not result.route.profile.uses_conda]
    if at_top := [result for result in routes if result.route.project == session.folder]:
        routes = at_top
    if len({result.route.project for result in routes}) > 1:
        example = relative(routes[0].route.project, session.folder)
        raise UserError(f"Several projects lie below this folder. Name one, as in `torchready install {example}`.")
    stack = report.environment.stack if report.environment else None
    return min(routes, key=lambda result: (not result.fits, bool(result.install.unmet_by(stack))), default=None)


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


def _missing_dependencies(route: RouteResult | None, context: CheckContext) -> tuple[str, ...]:
    """Return what an otherwise right torch lacks. It stays, as it may be a nightly or have taken hours to build."""
    environment, verification = context.environment, context.verification
    if environment is None or context.installed is None or (verification and verification.passed):
        return ()
    if not _is_in_place(route, context._replace(verification=None)):
        return ()
    unmet = unmet_dependencies_of(environment, list(context.installed.packages))
    if verification is None:
        # Another version may be there on purpose, so it is replaced only once `verify` has failed.
        unmet = [requirement for requirement in unmet if requirement.name not in environment.packages]
    return tuple(map(str, unmet))


def _may_change_environment(context: CheckContext, was_named: bool) -> bool:
    torch = context.environment.packages.get("torch") if context.environment else None
    if torch and torch.installer == "conda":
        return False
    return why_new_venv(context.environment, was_named=was_named) is None


def _is_in_place(route: RouteResult | None, context: CheckContext) -> bool:
    """Tell whether the route's packages are installed and work. A fault of the machine is not an install's to cure."""
    installed = _installed_environment(route, context)
    listed = [name for name, requirement in installed.requirements.items() if not requirement.via]
    if installed.stack is None or not all(name in installed.environment.packages for name in listed):
        return False
    return not any(finding.fails and finding.topic != "machine" for finding in check_environment(installed, context))


def _installed_environment(route: RouteResult | None, context: CheckContext) -> InstalledEnvironment:
    environment = context.environment
    if environment is None:
        environment = Environment(
            root="", kind="venv", python=context.target.python, interpreter=None, site_packages=(), packages={}
        )
    return InstalledEnvironment(context, environment, context.installed, [route.install] if route else [])


def _with_sync(
    plan: InstallPlan, route: RouteResult, session: Session, environment_was_named: bool
) -> InstallPlan | None:
    """Leave the install to the project's own tool, if it has one that would arrive at a build that fits."""
    context = plan.context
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
    installed, dependents = _installed_environment(route, context), find_dependents(context)
    own_routes = session.report.own_routes
    conda_route = own_routes[0] if own_routes and route is None else None
    findings = check_environment(installed, context)
    choice = choose_builds(route, installed, findings, dependents, _versions_asked_by(conda_route))
    request = _request_builder(route, context, session).for_choice(choice, installed)
    environment = context.environment
    if environment and not request.remove and install_command(environment, request, session.environ) is None:
        return plan

    new_builds = {name: build for name, build in choice.builds.items() if name in request.remove}
    broken = broken_dependents(dependents, new_builds, caps_numpy=caps_numpy(request))
    notes = [dependent.warning for dependent in broken]
    if route and build_fault(route) and request.checks_hashes:
        return plan._replace(request=request, notes=(*notes, _HASHES_DO_NOT_FIT), refusal=_HASHES_DO_NOT_FIT)
    if route and _brings_fault_back(route):
        notes.append("The files cannot be edited to match, and would bring the fault back. See `torchready check`.")
    for lock in outdated_locks(session.project, plan.edits.after):
        notes.append(f"The edit leaves the lock behind. Run `{lock.command}` afterwards.")
    if conda_route and plan.new_venv:
        instruction = conda_route.route.instruction
        notes.append(f"This takes wheels of torch alone. {instruction} makes the project's whole environment.")
    return plan._replace(
        request=request,
        notes=tuple(notes),
        builds=choice.builds,
        broken_dependents=tuple(dependent.package for dependent in broken),
    )


def _versions_asked_by(conda_route: RouteResult | None) -> list[MergedRequirement]:
    """Return a conda file's requirements as they would be for wheels."""
    if conda_route is None:
        return []
    requirements = conda_route.install.requirements
    return [MergedRequirement(name, requirement.public_specifier) for name, requirement in requirements.items()]


def _request_builder(route: RouteResult | None, context: CheckContext, session: Session) -> RequestBuilder:
    read_text = cache(lambda path: session.document(path).text)
    return RequestBuilder(route, context, folder=session.folder, read_text=read_text, environ=session.environ)
