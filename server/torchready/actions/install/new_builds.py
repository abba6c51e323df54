"""The part of a plan that brings other builds: a sync by the project's own tool, or a request for pip or uv."""

from collections.abc import Iterator, Sequence

from torchready.actions.install.changed_lines import as_requirements, changed_by_edit, needed_by_choice
from torchready.actions.install.choice import ChosenBuilds, builds_beside_predicted, choose_builds, without_what_works
from torchready.actions.install.cuda_only import notes_on_cuda_only
from torchready.actions.install.dependents import Dependent, broken_dependents, find_dependents
from torchready.actions.install.diagnosis import Diagnosis, installed_environment
from torchready.actions.install.following import Following
from torchready.actions.install.imports import imported_companions
from torchready.actions.install.installed_builds import is_installed
from torchready.actions.install.keeping_gpu import refuse_build_for_other_vendor, refuse_to_guess
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_rules import ProjectRules, project_rules
from torchready.actions.install.repair_request import RepairBuilder
from torchready.actions.install.repairs import remaining_repair
from torchready.actions.install.request import RequestBuilder, caps_numpy, packages_to_reinstall
from torchready.actions.install.superseded import superseded_by
from torchready.actions.install.syncing import plan_sync, steered
from torchready.actions.install.target_environment import why_new_venv
from torchready.actions.transaction.inspection import install_command
from torchready.actions.transaction.project_tools import SyncRequest
from torchready.backends.cpu import CPU
from torchready.checker.route import RouteResult, check_route
from torchready.fixes.regression import build_fault
from torchready.fixes.relock import outdated_locks
from torchready.matrix.builds import Build
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import MergedRequirement
from torchready.rules.add_on_advice import supplies
from torchready.rules.add_ons import backend_without_cuda
from torchready.rules.cuda_only import cuda_only_supplies
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.registry import rule_of
from torchready.session.session import Session

_HASHES_DO_NOT_FIT = (
    "The files cannot be edited to match, and their hashes are for a build that does not work here, so nothing "
    "can be installed. Generate them again for the planned build."
)


def with_sync(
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
    sync = plan_sync(route, session.environ, relock=relock)
    if sync is None:
        return None
    environment = context.environment
    if environment and (environment.kind == "system" or why_new_venv(environment, was_named=environment_was_named)):
        # The tool makes an environment of its own.
        context = context.with_environment(None)
        plan = plan._replace(diagnosis=Diagnosis())
    plan = plan._replace(context=context, route=route)
    installed, dependents = installed_environment(route, context), find_dependents(context)
    if route.route.locked or not (context.installed or dependents):
        choice = builds_beside_predicted(route, installed)
        if selected := route.selected.get("torch"):
            brought = ChosenBuilds({"torch": selected.build}, on_pypi=False)
            refuse_to_guess(brought, plan, installed)
            refuse_build_for_other_vendor(selected.build, route, context)
    else:
        choice = _choose(plan, installed, dependents, ())
        if (sync := steered(sync, route, choice)) is None:
            return None
    return _with_choice_of_sync(plan, sync, choice, dependents, project_rules(route, context, session))


def _with_choice_of_sync(
    plan: InstallPlan, sync: SyncRequest, choice: ChosenBuilds, dependents: Sequence[Dependent], rules: ProjectRules
) -> InstallPlan:
    """Add the sync, with what the tool must install afresh, and what follows it."""
    context, route = plan.context, plan.route
    assert route is not None
    builds = {name: candidate.build for name, candidate in route.selected.items()}
    if not route.route.locked:
        builds |= {name: build for name, build in choice.builds.items() if name in builds}
    new_builds = {name: build for name, build in choice.builds.items() if not is_installed(build, context)}
    broken = broken_dependents(dependents, new_builds, caps_numpy=False)
    # The tool sees to the demands of what the project lists, but one version may be the wheel for any torch.
    broken = [dependent for dependent in broken if dependent.compiled or dependent.name not in route.install.others]
    as_wheels = [supply.name for supply in supplies(route.install) if supply.is_wheel]
    add_ons = [dependent.name for dependent in broken if dependent.name in as_wheels]
    sync = sync._replace(reinstall=[*packages_to_reinstall(route, builds, context), *add_ons])
    sync = _with_repair_of_sync(sync, plan, rules)
    if "torch" in sync.reinstall and "torch" in builds:
        plan = plan._replace(superseded=tuple(superseded_by(builds["torch"], context)))
        sync = _without_superseded(sync, plan.superseded, builds["torch"], context)
    plan = plan._replace(sync=sync, builds=builds)
    plan = _with_stranded(plan, choice, torch_changes="torch" in sync.reinstall)
    return _with_following(plan, rules, choice, broken)


def _with_repair_of_sync(sync: SyncRequest, plan: InstallPlan, rules: ProjectRules) -> SyncRequest:
    if plan.context.environment is None:
        return sync
    repair = remaining_repair(plan.repair, sync.reinstall, plan.context.environment)
    # The tool must see a loser as installed, or it would fetch that again. Torch's dependencies it must not see.
    spoiled = [name for name in repair.remove if name not in plan.repair.remove]
    wanted = RepairBuilder(rules).still_wanted(spoiled)
    remove = [name for name in repair.remove if name not in wanted]
    return sync._replace(reinstall=[*sync.reinstall, *repair.reinstall, *spoiled], remove=remove)


def _without_superseded(sync: SyncRequest, names: Sequence[str], torch: Build, context: CheckContext) -> SyncRequest:
    """Remove the old tritons. The tool must see one that the new torch has no use for, or it might fetch that again."""
    python = context.target.python.version if context.target.python else None
    needed = {need.name for need in context.matrix.packages.dependencies_of(torch, context.target.platform, python)}
    again = [name for name in names if name in needed]
    return sync._replace(reinstall=[*sync.reinstall, *again], remove=[*sync.remove, *names])


def _brings_fault_back(route: RouteResult) -> bool:
    faults = [finding for finding in route.findings if finding.fails and finding.topic != "machine"]
    # No edit cures a package that is for CUDA only, and the plan does not install it.
    for_cuda_only = {supply.name for supply, _ in cuda_only_supplies(route.install)}
    return any(rule_of(fault).install_edits and fault.data.package not in for_cuda_only for fault in faults)


def with_request(plan: InstallPlan, unedited: RouteResult | None, session: Session) -> InstallPlan:
    """Choose the builds, and add the request for them to the plan."""
    context, route = plan.context, plan.route
    installed, dependents = installed_environment(route, context), find_dependents(context)
    own_routes = session.report.own_routes
    conda_route = own_routes[0] if own_routes and route is None else None
    cpu_route = None if own_routes else _route_for_cpu(session)
    asked = _versions_asked_by(conda_route or cpu_route)
    if route is None and not asked:
        asked = [MergedRequirement(name) for name in imported_companions(session)]
    choice = _choose(plan, installed, dependents, asked)
    choice = without_what_works(choice, installed, plan.diagnosis.findings)
    choice, left_out = _without_cuda_only(choice, route)
    plan = plan._replace(notes=(*plan.notes, *left_out))
    rules = project_rules(route, context, session)
    new_builds = {name: build for name, build in choice.builds.items() if not is_installed(build, context)}
    displeased = broken_dependents(dependents, new_builds, caps_numpy=False)
    others = as_requirements([*changed_by_edit(unedited, rules), *needed_by_choice(choice, displeased, rules)], rules)
    request = RequestBuilder(rules).for_choice(choice, installed, plan.repair, others)
    if "torch" in new_builds:
        plan = plan._replace(superseded=tuple(superseded_by(new_builds["torch"], context)))
    plan = _with_stranded(plan, choice, torch_changes="torch" in request.changed_names)
    environment = context.environment
    if environment and not request.remove and install_command(environment, request, session.environ) is None:
        return plan

    broken = broken_dependents(dependents, new_builds, caps_numpy=caps_numpy(request))
    plan = _with_following(plan._replace(request=request), rules, choice, broken)
    if route and build_fault(route) and request.checks_hashes:
        return plan._replace(notes=(*plan.notes, _HASHES_DO_NOT_FIT), refusal=_HASHES_DO_NOT_FIT)
    notes = [*plan.notes, *_notes_on_files(plan, choice, session)]
    if conda_route and plan.new_venv:
        instruction = conda_route.route.instruction
        notes.append(f"This installs only torch, with pip. {instruction} makes the project's whole environment.")
    if cpu_route:
        notes.append(f"No file is for this GPU, so the versions are those of {cpu_route.route.instruction}.")
    return plan._replace(notes=tuple(notes), builds=choice.builds)


def _route_for_cpu(session: Session) -> RouteResult | None:
    """Return the project's one file for the CPU, whose bounds on torch are the project's and not a vendor's."""
    if session.context.installed:
        return None
    routes = (route for route in session.project.routes if route.role == "manifest")
    results = session.report.results_of(route for route in routes if route.intended_for.accelerator == CPU.name)
    with_torch = [result for result in results if result.install.requirements]
    return with_torch[0] if len(with_torch) == 1 else None


def _without_cuda_only(choice: ChosenBuilds, route: RouteResult | None) -> tuple[ChosenBuilds, list[str]]:
    """Leave out the listed companions that are for CUDA only, with a note on each. vllm would bring all of CUDA."""
    notes = notes_on_cuda_only(route.install) if route else {}
    names = [name for name in (*choice.builds, *(written.name for written in choice.as_written)) if name in notes]
    choice = choice._replace(
        builds={name: build for name, build in choice.builds.items() if name not in names},
        as_written=tuple(written for written in choice.as_written if written.name not in names),
    )
    return choice, [notes[name] for name in names]


def _choose(
    plan: InstallPlan,
    installed: InstalledEnvironment,
    dependents: Sequence[Dependent],
    asked: Sequence[MergedRequirement],
) -> ChosenBuilds:
    # The solver moves a listed dependent itself, where that is the better way.
    listed = plan.route.install.others if plan.route else {}
    staying = [dependent for dependent in dependents if dependent.name not in listed]
    if installed.torch and backend_without_cuda(installed) not in (None, installed.torch.backend):
        # What was compiled for another backend is lost in any series.
        staying = [dependent for dependent in staying if not dependent.compiled]
    findings = plan.diagnosis.findings
    choice = choose_builds(plan.route, installed, findings, staying, asked, was_edited=bool(plan.edits.applied))
    refuse_to_guess(choice, plan, installed)
    refuse_build_for_other_vendor(choice.builds.get("torch"), plan.route, plan.context)
    return choice


def _with_following(
    plan: InstallPlan, rules: ProjectRules, choice: ChosenBuilds, broken: Sequence[Dependent]
) -> InstallPlan:
    """Add the installs that follow the plan's own, and a note on each package that neither keeps working."""
    installed = installed_environment(plan.route, plan.context)
    following = Following(rules, installed, choice, broken, is_sync=plan.sync is not None)
    return plan._replace(
        searches=following.searches,
        notes=(*plan.notes, *following.notes(plan.changed)),
        broken_dependents=tuple(dependent.package for dependent in broken),
    )


def _with_stranded(plan: InstallPlan, choice: ChosenBuilds, *, torch_changes: bool) -> InstallPlan:
    """Note the companions that nothing can be installed for, with what the user can do about each."""
    if not choice.stranded:
        return plan
    torch = choice.builds["torch"].release
    obstacles = {
        name: f"No version of {name} works with torch {torch}. Uninstall it, or pin the torch that it needs."
        for name in choice.stranded
    }
    stranded = choice.stranded if torch_changes else ()
    return plan._replace(stranded=stranded, diagnosis=plan.diagnosis.with_obstacles(obstacles))


def _notes_on_files(plan: InstallPlan, choice: ChosenBuilds, session: Session) -> Iterator[str]:
    """Say where the project's files and locks will not match what is installed."""
    route = plan.route
    if route and _brings_fault_back(route):
        yield "The project's files cannot be edited to ask for this build, so use `torchready install` next time too."
    if route and choice.builds and route.install.prediction.unknown and "torch" not in route.selected:
        yield f"Change the pin to torch=={choice.builds['torch'].release}, or the next install undoes this one."
    for lock in outdated_locks(session.project, plan.edits.after):
        yield f"The edit makes the lock file out of date. Run `{lock.command}` afterwards."


def _versions_asked_by(stand_in: RouteResult | None) -> list[MergedRequirement]:
    """Return the requirements of a conda file, or of one for the CPU, as they would be for this machine's wheels."""
    if stand_in is None:
        return []
    requirements = stand_in.install.requirements
    return [MergedRequirement(name, requirement.public_specifier) for name, requirement in requirements.items()]
