"""Everything that `install` is about to do, worked out before anything is changed."""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from torchready.actions.install.choice import choose, is_fault_of_torch
from torchready.actions.install.dependents import casualties, dependents_of
from torchready.actions.install.request import ProjectInstall, order_for, order_of, to_reinstall
from torchready.actions.install.syncing import plan_sync
from torchready.actions.install.target_environment import NewVenv, plan_venv, reason_to_leave, with_python
from torchready.actions.transaction import InstallRequest, Sync, describe, lacking
from torchready.check.environment import check_environment
from torchready.check.route import BUILD_FAULTS, RouteResult, check_route
from torchready.fixes.commands import outdated_locks
from torchready.matrix.builds import Build
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.model.paths import relative
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.rules import ignored_option, invalid_requirement, numpy_abi, wrong_package_name
from torchready.rules.context import InstalledEnvironment
from torchready.session.fixing import Fixed, apply_fixes
from torchready.session.session import Session

_UNREADABLE = (invalid_requirement.NAME, wrong_package_name.NAME)
_COMES_BACK = (*BUILD_FAULTS, numpy_abi.NAME, ignored_option.NAME)


class InstallPlan(NamedTuple):
    context: CheckContext
    route: RouteResult | None
    edits: Fixed
    """Without these the files would bring the fault back. A sync cannot do without them."""
    order: InstallRequest = InstallRequest()
    new_venv: NewVenv | None = None
    sync: Sync | None = None
    notes: tuple[str, ...] = ()
    builds: Mapping[str, Build] = {}
    """Empty where the matrix cannot tell what will come."""
    casualties: tuple[str, ...] = ()
    """The packages, with their versions, that the notes say will break."""
    refusal: str | None = None
    """Why the plan can be shown and not carried out."""

    @property
    def is_empty(self) -> bool:
        return not (self.order.requirements or self.order.optional or self.order.remove or self.sync)


def make_plan(session: Session, *, environment_was_named: bool) -> InstallPlan:
    """The edits are made in the session's buffers, and nothing is written."""
    context, environ = session.context, session.host.environ
    if unreadable := next((one for one in session.report.findings if one.rule in _UNREADABLE and one.fails), None):
        raise UserError(f"What to install is unclear. {unreadable.message} `torchready fix` may do that for you.")
    route = _route(session)
    edits, edited = _edit(session, route)
    plan = InstallPlan(context, route, edits)
    if (repair := _missing_dependencies(route, context)) and not _may_not_change(context, environment_was_named):
        return plan._replace(order=order_of(repair, _project(plan._replace(route=edited), session)))
    if _is_in_place(route, context):
        return plan
    if edited and (synced := _by_its_own_tool(plan, edited, session, environment_was_named)):
        return synced
    if because := reason_to_leave(context.environment, was_named=environment_was_named):
        new_venv = plan_venv(session.folder, because, route, context, environ)
        # A pin that the old Python could not install may need no edit for the new one.
        for path, document in edits.before.items():
            session.set_buffer(path, document)
        session.set_context(session.host, with_python(context, new_venv.base))
        edits, edited = _edit(session, _same_route(session, route))
        plan = InstallPlan(session.context, route, edits, new_venv=new_venv)
    # What is installed must be what the edited files ask for, or the next check would find them at odds.
    return _with_order(plan._replace(route=edited), session)


def _edit(session: Session, route: RouteResult | None) -> tuple[Fixed, RouteResult | None]:
    """The edits that keep the fault from coming back, and the route as it is after them."""

    def comes_back(finding: Finding) -> bool:
        now = _same_route(session, route)
        if now is None or finding.route != now.install.route.key:
            return False
        return finding.rule in _COMES_BACK or is_fault_of_torch(finding, now.install)

    return apply_fixes(session, change_versions=True, only=comes_back), _same_route(session, route)


def _same_route(session: Session, route: RouteResult | None) -> RouteResult | None:
    return route and next(
        (one for one in session.report.routes if one.install.route.key == route.install.route.key), route
    )


def _with_order(plan: InstallPlan, session: Session) -> InstallPlan:
    context, route, environ = plan.context, plan.route, session.host.environ
    install, dependents = _scene(route, context), dependents_of(context)
    of_conda = None if route else next((one.install for one in session.report.own_routes), None)
    asked = {
        name: MergedRequirement(name, requirement.public_specifier)
        for name, requirement in (of_conda.requirements if of_conda else {}).items()
    }
    choice = choose(route, install, check_environment(install, context), context, dependents, asked)
    order = order_for(choice, install, _project(plan, session))
    if context.environment and not order.remove and not describe(context.environment, order, environ):
        return plan
    arriving = {name: build for name, build in choice.builds.items() if name in order.remove}
    caps_numpy = any(text.startswith("numpy") and text.endswith("<2") for text in order.requirements)
    broken = list(casualties(dependents, arriving, caps_numpy))
    notes = [sentence for _, sentence in broken]
    if route and _has_wrong_builds(route) and (order.hashes or order.has_option("require-hashes")):
        refusal = (
            "The files cannot be edited to match, and their hashes are for a build that does not fit, so nothing "
            "can be installed. Generate them again for the planned build."
        )
        return plan._replace(order=order, notes=(*notes, refusal), refusal=refusal)
    if route and not _is_sound(route):
        notes.append("The files cannot be edited to match, and would bring the fault back. See `torchready check`.")
    for lock in outdated_locks(session.project, plan.edits.after):
        notes.append(f"The edit leaves the lock behind. Run `{lock.command}` afterwards.")
    if of_conda and plan.new_venv:
        notes.append(
            f"This takes wheels of torch alone. {of_conda.route.instruction} makes the project's whole environment."
        )
    names = tuple(package for package, _ in broken)
    return plan._replace(order=order, notes=tuple(notes), builds=choice.builds, casualties=names)


def _project(plan: InstallPlan, session: Session) -> ProjectInstall:
    texts = cache(lambda path: session.document(path).text)
    is_sound = plan.route is not None and not _has_wrong_builds(plan.route)
    return ProjectInstall(plan.route, plan.context, session.folder, texts, session.host.environ, is_sound)


def _missing_dependencies(route: RouteResult | None, context: CheckContext) -> tuple[str, ...] | None:
    """For a torch that is otherwise the right one. It stays, as it may be a nightly or have taken hours to build."""
    environment, verification = context.environment, context.verification
    if environment is None or context.installed is None or (verification and verification.passed):
        return None
    if not _is_in_place(route, context._replace(verification=None)):
        return None
    unmet = lacking(environment, list(context.installed.packages))
    # Another version may be there on purpose, so it is replaced only once the test has failed.
    due = [str(one) for one in unmet if verification or one.name not in environment.packages]
    return tuple(due)


def _may_not_change(context: CheckContext, was_named: bool) -> bool:
    torch = context.environment.packages.get("torch") if context.environment else None
    return bool(torch and torch.installer == "conda") or bool(reason_to_leave(context.environment, was_named=was_named))


def _scene(route: RouteResult | None, context: CheckContext) -> InstalledEnvironment:
    environment = context.environment or Environment("", "venv", context.target.python, None, (), {})
    return InstalledEnvironment(context, environment, context.installed, [route.install] if route else [])


def _is_in_place(route: RouteResult | None, context: CheckContext) -> bool:
    """No install cures a fault of the machine."""
    install = _scene(route, context)
    has_all = all(
        name in install.environment.packages
        for name, requirement in install.requirements.items()
        if not requirement.via
    )
    faults = [one for one in check_environment(install, context) if one.fails and one.topic != "machine"]
    return install.stack is not None and has_all and not faults


def _by_its_own_tool(
    plan: InstallPlan, route: RouteResult, session: Session, environment_was_named: bool
) -> InstallPlan | None:
    """Only where the tool would itself arrive at a build that fits."""
    context, environment = plan.context, plan.context.environment
    relock = not _is_sound(route) and bool(route.install.route.locked)
    route = check_route(route.install.route.unlocked(), context) if relock else route
    sync = plan_sync(route, to_reinstall(route, context), relock, session.host.environ) if _is_sound(route) else None
    if sync is None:
        return None
    if environment and (environment.kind == "system" or reason_to_leave(environment, was_named=environment_was_named)):
        # The tool makes an environment of its own.
        context = context._replace(environment=None, installed=None, verification=None)
    builds = {name: candidate.build for name, candidate in route.selected.items()}
    return plan._replace(context=context, route=route, sync=sync, builds=builds)


def _is_sound(route: RouteResult) -> bool:
    return not any(finding.fails and finding.rule in _COMES_BACK for finding in route.findings)


def _has_wrong_builds(route: RouteResult) -> bool:
    return any(finding.fails and finding.rule in BUILD_FAULTS for finding in route.findings)


def _route(session: Session) -> RouteResult | None:
    """The project's own route, not a sub-project's: one that fits, and of those the one that is installed."""
    report = session.report
    by_wheels = [one for one in report.own_routes if one.install.route.installer not in ("conda", "pixi")]
    routes = [one for one in by_wheels if one.install.route.project == session.folder] or by_wheels
    if len({one.install.route.project for one in routes}) > 1:
        example = relative(routes[0].install.route.project, session.folder)
        raise UserError(f"Several projects lie below this folder. Name one, as in `torchready install {example}`.")
    install = report.environment
    return min(
        routes,
        key=lambda one: (not one.fits, bool(install and one.install.unmet_by(install.stack))),
        default=None,
    )
