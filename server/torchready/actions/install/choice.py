"""Choosing the builds that an environment should hold."""

from collections.abc import Mapping, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from torchready.actions.install.dependents import Dependent, narrowed_for_dependents
from torchready.backends.cpu import CPU
from torchready.checker.route import RouteResult
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.resolve.other_choices import OtherChoice
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import Solution, SolveRequest
from torchready.resolve.solve import plain_request
from torchready.rules import known_issue
from torchready.rules.add_ons import backend_without_cuda
from torchready.rules.context import RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import listed
from torchready.rules.recommendation import why_nothing_fits
from torchready.rules.registry import Stage, rule_of


class ChosenBuilds(NamedTuple):
    """What the environment should hold of torch and its companions."""

    builds: Mapping[str, Build]
    on_pypi: bool
    as_written: tuple[MergedRequirement, ...] = ()
    """The requirements that the matrix cannot judge, which are installed as the file has them."""
    stranded: tuple[str, ...] = ()
    """The installed companions that the project does not list, and that have no release for the new torch."""
    others: Mapping[str, OtherChoice] = {}
    """What the solver takes of the dependents, add-ons and runtimes."""


def choose_builds(
    route: RouteResult | None,
    environment: InstalledEnvironment,
    findings: Sequence[Finding],
    dependents: Sequence[Dependent],
    conda_requirements: Sequence[MergedRequirement],
    *,
    was_edited: bool,
) -> ChosenBuilds:
    """Choose the installed torch if it can stay, else the one that `check` names, or that `fix` has led the files to.

    `findings` are the environment's. `conda_requirements` stand in for the pins where there is no `route` of wheels.
    """
    if route and _must_follow_files(route, environment, findings):
        requirements = route.install.requirements.values()
        written = [requirement for requirement in requirements if requirement.lines or not requirement.via]
        return ChosenBuilds({}, on_pypi=False, as_written=_in_installed_releases(written, route, environment))

    request = _request_of(route, environment, conda_requirements)
    keeping = _keeping_installed_torch(request, environment, findings)
    if keeping:
        _refuse_to_replace_unlisted_torch(request, environment)
    advised = None if was_edited else _as_checked(request, route, environment)
    predicted = _as_predicted(request, route)
    for_cpu = _without_nvidias_libraries(request, route, environment)
    preferences = _sparing(dependents, [keeping]) + _sparing(dependents, [advised, for_cpu, predicted, request])
    return _first_choice(preferences, request, route, environment)


def builds_beside_predicted(route: RouteResult, environment: InstalledEnvironment) -> ChosenBuilds:
    """Choose for the torch that the route's own installer brings, as it does from a lock."""
    request = _request_of(route, environment, ())
    predicted = _as_predicted(request, route)
    solution = _solve_within_pins(predicted, environment) if predicted else None
    if predicted is None or solution is None or solution.torch.variant != route.selected["torch"].build.variant:
        return ChosenBuilds({}, on_pypi=False)
    return _first_choice([predicted], predicted, route, environment)


def _request_of(
    route: RouteResult | None, environment: InstalledEnvironment, conda_requirements: Sequence[MergedRequirement]
) -> SolveRequest:
    """Return what the files ask for, beside the other packages that are installed."""
    request = route.install.solve_request if route else plain_request(environment.target, *conda_requirements)
    if route is None and environment.torch:
        request = request._replace(anchor=environment.torch.release, stays_near=True)
    return request._replace(others={**environment.others, **request.others})


def _first_choice(
    preferences: list[SolveRequest], request: SolveRequest, route: RouteResult | None, environment: InstalledEnvironment
) -> ChosenBuilds:
    installed = [name for name in environment.matrix.family if name in environment.installed_packages]
    unlisted = [name for name in installed if name not in request.requirements]
    movable = [name for name in unlisted if not _is_for_cuda_only(name, environment)]
    # Installed companions move with torch: all of them if that can be, else the main ones, else none.
    main_unlisted = [name for name in unlisted if environment.matrix.packages[name].has_index_builds]
    for companions in (movable, main_unlisted, []):
        solution = _solve_with(companions, preferences, request, environment)
        if solution is None:
            continue
        left_out = [name for name in unlisted if name not in companions]
        following = [name for name in left_out if name in movable]
        builds = {**solution.builds, **_builds_that_follow(solution, following, request, environment)}
        return ChosenBuilds(
            builds=builds,
            on_pypi=solution.on_pypi,
            as_written=_listed_without_build(route, builds),
            stranded=tuple(name for name in left_out if name not in builds),
            others=solution.others,
        )
    raise UserError(f"Nothing was installed. {why_nothing_fits(request, environment)}")


def _is_for_cuda_only(name: str, environment: InstalledEnvironment) -> bool:
    """Tell whether PyPI's wheel of a companion is of no use on this machine's GPU, as xformers' is on a Radeon."""
    backend = backend_without_cuda(environment)
    if backend is None:
        return False
    return AddOnTable(environment.matrix).cuda_only(name, None, backend.name, environment.target.os) is not None


def without_what_works(
    choice: ChosenBuilds, environment: InstalledEnvironment, findings: Sequence[Finding]
) -> ChosenBuilds:
    """Where torch can stay, leave it and each companion that works alone, though a newer one would fit too."""
    stack, install = environment.stack, environment.install
    # A nightly's companions are of the same night, which may be gone from the index.
    if stack is None or not stack.torch.official or environment.is_unusable:
        return choice
    wrong = {requirement.name for requirement in install.unmet_by(stack)} if install else set()
    wrong |= {name for name in stack.packages if any(_condemns(finding, name, environment) for finding in findings)}
    if "torch" in wrong:
        return choice
    working = stack.packages.keys() - wrong
    if not choice.builds:
        written = {requirement.name: requirement for requirement in choice.as_written}
        names = [name for name in dict.fromkeys([*written, *stack.packages]) if name not in working]
        requirements = [written.get(name, MergedRequirement(name)) for name in names]
        return choice._replace(as_written=tuple(_as_advised(requirement, environment) for requirement in requirements))
    torch = choice.builds["torch"]
    if (torch.version, torch.variant) != (stack.torch.version, stack.torch.variant):
        return choice
    builds = {name: build for name, build in choice.builds.items() if name == "torch" or name not in working}
    return choice._replace(builds=builds)


def _as_advised(requirement: MergedRequirement, environment: InstalledEnvironment) -> MergedRequirement:
    """Narrow a companion's requirement to the release that a check has advised for the installed torch."""
    solution, torch = environment.solution, environment.torch
    if solution is None or torch is None or solution.torch.version != torch.version:
        return requirement
    build = solution.builds.get(requirement.name)
    if build is None or not requirement.admits(build.release):
        return requirement
    return requirement.narrowed(f"=={build.release}")


def _condemns(finding: Finding, name: str, context: RuleContext) -> bool:
    """Tell whether a finding calls for another build of torch or of a companion."""
    if name == "torch":
        return is_fault_of_torch(finding, context)
    repair = finding.data.repair
    return finding.fails and finding.data.package == name and (repair is None or name in repair.replace)


def _must_follow_files(route: RouteResult, environment: InstalledEnvironment, findings: Sequence[Finding]) -> bool:
    """Tell whether the route's torch is unknown to the matrix, and has not yet proved wrong for this machine."""
    unknown = route.install.prediction.unknown
    if unknown is None or "torch" in route.selected:
        return False
    stack = environment.stack
    if stack is None or not unknown.newer_than_matrix or route.install.unmet_by(stack):
        return True
    return not any(is_fault_of_torch(finding, environment) for finding in findings)


def _in_installed_releases(
    written: Sequence[MergedRequirement], route: RouteResult, environment: InstalledEnvironment
) -> tuple[MergedRequirement, ...]:
    """Where a package has lost its modules, ask for the installed releases again, if the project admits them."""
    stack = environment.stack
    is_damaged = any(damage.unimportable for damage in environment.environment.damage)
    if stack is None or not is_damaged or not stack.torch.official or route.install.unmet_by(stack):
        return tuple(written)
    requirements = {requirement.name: requirement for requirement in written}
    for name, package in stack.packages.items():
        requirement = requirements.get(name, MergedRequirement(name))
        is_left_alone = requirement.exact or not package.official
        requirements[name] = requirement if is_left_alone else requirement.narrowed(f"=={package.release}")
    return tuple(requirements.values())


def _refuse_to_replace_unlisted_torch(request: SolveRequest, environment: InstalledEnvironment) -> None:
    """Raise UserError if a torch that fits would have to go, only because the matrix has no companion for it."""
    stack = environment.stack
    if stack is None or environment.environment.contents.torch_gpu_code is None:
        return
    torch = stack.torch
    if torch.official and environment.matrix.builds("torch", environment.target.platform).of(torch.release):
        return
    missing = listed([name for name in request.requirements if name not in stack.packages])
    if not missing:
        return
    if torch.official:
        advice = "Run `torchready matrix update`, then try again."
    else:
        advice = f"Get {missing} from where that torch came from, or uninstall torch so that a release may replace it."
    raise UserError(
        f"Nothing was installed. The installed {torch} fits, and torchready's data has no {missing} for it. {advice}"
    )


def is_fault_of_torch(finding: Finding, context: RuleContext) -> bool:
    """Tell whether another build of torch is the cure. That holds for a known issue that names no other package."""
    if not finding.fails or (finding.topic == "machine" and rule_of(finding).disproved_by == "kernels"):
        return False
    if finding.rule != known_issue.NAME:
        return rule_of(finding).stage is Stage.TORCH
    issue = known_issue.issue_of(finding, context)
    return issue is not None and list(issue.packages) == ["torch"] and "torch" in issue.fix


def _sparing(dependents: Sequence[Dependent], requests: Sequence[SolveRequest | None]) -> list[SolveRequest]:
    """Return the requests twice: first for only what the other installed packages accept, then as they are."""
    given = [request for request in requests if request is not None]
    narrowed = [narrowed_for_dependents(request, dependents) for request in given] if dependents else []
    return [*narrowed, *given]


def _keeping_installed_torch(
    request: SolveRequest, environment: InstalledEnvironment, findings: Sequence[Finding]
) -> SolveRequest | None:
    """Ask for the installed torch if it works and the pins admit it, so that it is not downloaded again."""
    stack, route = environment.stack, environment.install
    if stack is None or (stack.torch.variant is None and not environment.is_unusable):
        return None
    if any(is_fault_of_torch(finding, environment) for finding in findings):
        return None
    if route and any(requirement.name == "torch" for requirement in route.unmet_by(stack)):
        return None
    if request.backend and stack.torch.variant and environment.target.gpus == ():
        # Nothing speaks against it, so ZLUDA or DirectML may bring the GPU to a build for another backend.
        request = request._replace(backend=stack.torch.backend)
    return _preferring(request, stack.torch.release, stack.torch.variant)


def _as_checked(
    request: SolveRequest, route: RouteResult | None, environment: InstalledEnvironment
) -> SolveRequest | None:
    """Ask for the build that a check names: in place of the installed one, or else of the one that the files bring."""
    installed = environment.torch
    at_fault = route.install if route and route.fails else None
    context = environment if installed else at_fault
    solution = context.solution if context else None
    if solution is None:
        return None
    torch = solution.torch
    if installed and installed.official and (torch.release, torch.variant) == (installed.release, installed.variant):
        return None
    return _preferring(request, torch.release, torch.variant)


def _as_predicted(request: SolveRequest, route: RouteResult | None) -> SolveRequest | None:
    """Ask for the torch that the project's own installer would choose, if that one fits."""
    if route is None or "torch" not in route.selected:
        return None
    if any(is_fault_of_torch(finding, route.install) for finding in route.findings):
        return None
    torch = route.selected["torch"].build
    return _preferring(request, torch.release, torch.variant)


def _without_nvidias_libraries(
    request: SolveRequest, route: RouteResult | None, environment: InstalledEnvironment
) -> SolveRequest | None:
    """Ask for the CPU build where that is right for the machine's graphics, and the files leave the build open."""
    if not environment.target.has_only_small_graphics or request.backend or environment.stack or environment.sharing:
        return None
    if route and not _leaves_build_open(route):
        return None
    return request._replace(backend=CPU, anchor=None)


def _leaves_build_open(route: RouteResult) -> bool:
    install = route.install
    if route.route.locked or route.route.root.locks or install.file_variants or install.frozen_variant:
        return False
    if any(source.kind != "pypi" for source in install.prediction.sources.all):
        return False
    return not any(line.hashed or install.matrix.packages.has_gpu_code(line.name) for line in install.prediction.lines)


def _preferring(request: SolveRequest, release: str, variant: str | None) -> SolveRequest:
    """Return the request with a variant put first, and with torch pinned to a release if it admits that."""
    requirements = dict(request.requirements)
    if satisfies(release, requirements["torch"].public_specifier):
        requirements["torch"] = MergedRequirement("torch", f"=={release}")
    variants = (variant, *request.variants) if variant else request.variants
    return request._replace(requirements=requirements, variants=variants)


def _solve_with(
    companions: list[str], preferences: list[SolveRequest], request: SolveRequest, context: RuleContext
) -> Solution | None:
    """Solve the first preference that can hold these further companions within the pins, or else move the pins."""
    for preference in preferences:
        if solution := _solve_within_pins(_with_packages(preference, companions), context):
            return solution
    if companions and _solve_within_pins(request, context):
        # Pins that work are not moved for the sake of a package that the project does not list.
        return None
    return next(context.solutions(_with_packages(request, companions)), None)


def _solve_within_pins(request: SolveRequest, context: RuleContext) -> Solution | None:
    """Return the best solution. For one release, that is the variant put first, whatever the other packages prefer."""
    solutions = takewhile(lambda solution: not solution.moves, context.solutions(request))
    best = next(solutions, None)
    if best is None or not request.variants or not request.requirements["torch"].exact:
        return best
    wanted = (solution for solution in chain([best], solutions) if solution.torch.variant == request.variants[0])
    return next(wanted, best)


def _with_packages(request: SolveRequest, names: list[str]) -> SolveRequest:
    added = {name: MergedRequirement(name) for name in names}
    return request._replace(requirements={**request.requirements, **added})


def _builds_that_follow(
    solution: Solution, companions: list[str], request: SolveRequest, context: RuleContext
) -> dict[str, Build]:
    """Solve for each companion by itself, since one without a release for the new torch must not cost the others."""
    torch = solution.torch
    torch_alone = request._replace(
        requirements={"torch": MergedRequirement("torch", f"=={torch.release}")}, variants=(torch.variant,)
    )
    builds = {}
    for name in companions:
        pair = _solve_within_pins(_with_packages(torch_alone, [name]), context)
        if pair and name in pair.builds and pair.torch.variant == torch.variant and pair.on_pypi == solution.on_pypi:
            builds[name] = pair.builds[name]
    return builds


def _listed_without_build(route: RouteResult | None, builds: Mapping[str, Build]) -> tuple[MergedRequirement, ...]:
    if route is None:
        return ()
    requirements = route.install.requirements.values()
    return tuple(requirement for requirement in requirements if requirement.name not in builds and not requirement.via)
