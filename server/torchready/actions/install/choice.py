"""Choosing the builds that an environment should hold."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from torchready.actions.install.dependents import Dependent, narrowed_for_dependents
from torchready.backends.registry import runtime_version
from torchready.check.route import RouteResult
from torchready.fixes.search import recommended_solutions
from torchready.matrix.builds import Build
from torchready.matrix.values import satisfies
from torchready.model.errors import UserError
from torchready.model.finding import Finding
from torchready.model.numbers import parse_numbers
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, SolveRequest, plain_request
from torchready.rules import known_issue
from torchready.rules.compile_need import brings_toolkit, compile_needs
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


def choose_builds(
    route: RouteResult | None,
    environment: InstalledEnvironment,
    findings: Sequence[Finding],
    dependents: Sequence[Dependent],
    conda_requirements: Sequence[MergedRequirement],
) -> ChosenBuilds:
    """Choose the project's pins where they work, else the nearest set that does, or the newest if nothing is pinned.

    `findings` are the environment's. `conda_requirements` stand in for the pins where there is no `route` of wheels.
    """
    if route and _must_follow_files(route, environment, findings):
        requirements = route.install.requirements.values()
        written = [requirement for requirement in requirements if requirement.lines or not requirement.via]
        return ChosenBuilds({}, on_pypi=False, as_written=_in_installed_releases(written, route, environment))

    request = route.install.solve_request if route else plain_request(environment.target, *conda_requirements)
    if _keeping_installed_torch(request, environment, findings):
        _refuse_to_replace_unlisted_torch(request, environment)
    preferences = _preferred_requests(request, route, environment, findings, dependents)
    installed = environment.stack.packages if environment.stack else {}
    unlisted = [name for name in installed if name not in request.requirements]
    # Installed companions move with torch: all of them if that can be, else the main ones, else none.
    main_unlisted = [name for name in unlisted if environment.matrix.packages[name].has_index_builds]
    for companions in (unlisted, main_unlisted, []):
        solution = _solve_with(companions, preferences, request, environment)
        if solution is None:
            continue
        left_out = [name for name in unlisted if name not in companions]
        builds = {**solution.builds, **_builds_that_follow(solution, left_out, request, environment)}
        return ChosenBuilds(
            builds=builds,
            on_pypi=solution.on_pypi,
            as_written=_listed_without_build(route, builds),
            stranded=tuple(name for name in left_out if name not in builds),
        )
    raise UserError(f"Nothing was installed. {why_nothing_fits(request, environment)}")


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
    if not finding.fails:
        return False
    if finding.rule != known_issue.NAME:
        return rule_of(finding).stage is Stage.TORCH
    issue = known_issue.issue_of(finding, context)
    return issue is not None and list(issue.packages) == ["torch"] and "torch" in issue.fix


def _preferred_requests(
    request: SolveRequest,
    route: RouteResult | None,
    environment: InstalledEnvironment,
    findings: Sequence[Finding],
    dependents: Sequence[Dependent],
) -> list[SolveRequest]:
    """Return narrower forms of the request, best first, for where the pins leave a choice.

    Best is to keep the installed torch. Among the rest, one that the other installed packages accept comes first.
    """
    keeping = [_keeping_installed_torch(request, environment, findings)]
    replacing = [_matching_toolkit(request, route), _as_predicted(request, route), request]
    preferences = []
    for tier in (keeping, replacing):
        requests = [candidate for candidate in tier if candidate is not None]
        if dependents:
            preferences += [narrowed_for_dependents(candidate, dependents) for candidate in requests]
        preferences += requests
    return preferences


def _keeping_installed_torch(
    request: SolveRequest, environment: InstalledEnvironment, findings: Sequence[Finding]
) -> SolveRequest | None:
    """Ask for the installed torch if it works and the pins admit it, so that it is not downloaded again."""
    stack, route = environment.stack, environment.install
    if stack is None or stack.torch.variant is None:
        return None
    if any(is_fault_of_torch(finding, environment) for finding in findings):
        return None
    if route and any(requirement.name == "torch" for requirement in route.unmet_by(stack)):
        return None
    return _preferring(request, stack.torch.release, stack.torch.variant)


def _matching_toolkit(request: SolveRequest, route: RouteResult | None) -> SolveRequest | None:
    """Ask for a torch of the toolkit's major version, if the project compiles code and its files name no variant."""
    if route is None:
        return None
    install = route.install
    toolkit = parse_numbers(install.machine.toolkit or "")
    if toolkit is None or install.file_variants or brings_toolkit(install) or not compile_needs(install):
        return None
    for solution in recommended_solutions(request, install):
        if solution.moves:
            break
        if runtime_version(solution.torch.variant)[:1] == toolkit[:1]:
            return _preferring(request, solution.torch.release, solution.torch.variant)
    return None


def _as_predicted(request: SolveRequest, route: RouteResult | None) -> SolveRequest | None:
    """Ask for the torch that the project's own installer would choose, if that one fits."""
    if route is None or "torch" not in route.selected:
        return None
    if any(is_fault_of_torch(finding, route.install) for finding in route.findings):
        return None
    torch = route.selected["torch"].build
    return _preferring(request, torch.release, torch.variant)


def _preferring(request: SolveRequest, release: str, variant: str) -> SolveRequest:
    """Return the request with a variant put first, and with torch pinned to a release if it admits that."""
    requirements = dict(request.requirements)
    if satisfies(release, requirements["torch"].public_specifier):
        requirements["torch"] = MergedRequirement("torch", f"=={release}")
    return request._replace(requirements=requirements, variants=(variant, *request.variants))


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
    return next(recommended_solutions(_with_packages(request, companions), context), None)


def _solve_within_pins(request: SolveRequest, context: RuleContext) -> Solution | None:
    solution = next(recommended_solutions(request, context), None)
    return None if solution is None or solution.moves else solution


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
