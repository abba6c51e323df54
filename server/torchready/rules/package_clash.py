"""What to say where a package's requirement on torch leaves no build: the two things that clash, and one way out."""

from collections.abc import Sequence

from torchready.backends.target import possible_pythons
from torchready.matrix.values import satisfies
from torchready.resolve.demands import demands_of, installable_releases, python_meets
from torchready.resolve.obstacle import ObstacleKind, find_obstacle
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solution import Solution, SolveRequest
from torchready.resolve.solve import solve
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import build_name, driver_update, listed, solution_name


def describe_package_clash(request: SolveRequest, context: RuleContext) -> str | None:
    """Explain a request that has no solution. Return None if it has none without its other packages either."""
    clash = _Clash(request, context)
    if not any(context.solutions(clash.with_only([]))):
        return None
    named = [other for other in request.others.values() if not other.required_by]
    builds_of = {other.name: clash.builds_beside(other) for other in named}
    for other in named:
        if not builds_of[other.name]:
            return clash.with_python(other) or clash.with_machine(other)
    common = builds_of[named[0].name]
    for count, other in enumerate(named):
        common = common & builds_of[other.name]
        if not common:
            rival = min(named[:count], key=lambda earlier: len(builds_of[earlier.name] & builds_of[other.name]))
            return clash.between(rival, other)
    return clash.over_other_packages(named)


class _Clash:
    """Puts the parts of one request to the solver, and words what it finds."""

    def __init__(self, request: SolveRequest, context: RuleContext) -> None:
        self._request = request
        self._context = context
        self._target = context.target
        self._matrix = context.matrix

    def with_only(self, others: Sequence[OtherPackage]) -> SolveRequest:
        """Return the request with these other packages and no more."""
        request, kept = self._request, {other.name: other for other in others}
        requirements = {
            name: requirement
            for name, requirement in request.requirements.items()
            if name in kept or name not in request.others
        }
        return request._replace(requirements=requirements, others=kept, must_fit=frozenset())

    def builds_beside(self, other: OtherPackage) -> set[tuple[str, str]]:
        """Return the releases and variants of torch that run here beside some release of one package."""
        solutions = solve(self.with_only([other]), self._target, self._matrix)
        return {(solution.torch.release, solution.torch.variant) for solution in solutions}

    def with_python(self, other: OtherPackage) -> str | None:
        """Say that the newest release that a line admits refuses this Python, which no other torch can cure."""
        requirement, target = MergedRequirement(other.name, other.specifier), self._target
        groups = (group for group in self._matrix.packages[other.name].published if not group.yanked)
        admitted = ((release, group) for group in groups for release in filter(requirement.admits, group.versions))
        release, group = next(admitted, (None, None))
        if group is None or python_meets(group, target.python):
            return None
        pythons = possible_pythons(target, self._matrix)
        usable = (python for python in pythons if python_meets(group, python))
        best = max(usable, key=lambda python: python.version, default=None)
        cure = f"Use Python {best}" if best else "Use another Python"
        return f"{other.name} {release} is only for Python {group.requires_python}, not for {target.python}. {cure}."

    def with_machine(self, other: OtherPackage) -> str | None:
        request, target = self.with_only([other]), self._target
        obstacle = find_obstacle(request, target, self._matrix)
        kinds, solution = obstacle.kinds, obstacle.solution
        if not {"driver", "python", "gpu", "platform"}.intersection(kinds):
            return None
        cures = []
        if solution and "driver" in kinds:
            cures.append(driver_update(solution.torch.variant, target, self._matrix))
        if "python" in kinds:
            cures.append(f"use Python {obstacle.target.python}")
        cure = " and ".join(cures)
        if solution and solution.moves:
            cure += f", then use {solution_name(solution, self._context, on_pypi=solution.on_pypi)}"
        is_cured_by_driver = bool(cure) and kinds == ("driver",)
        override = "" if is_cured_by_driver else self._describe_override(other)
        advice = override or cure or f"leave {other.name} out"
        fact = f"{self._describe_demand(other)}, and no build of that torch {self._describe_lack(request, kinds)}"
        return f"{fact}. {advice[0].upper()}{advice[1:]}."

    def _describe_lack(self, request: SolveRequest, kinds: Sequence[ObstacleKind]) -> str:
        """Say what the builds that a package admits cannot do. Another Python may cure it without being the cause."""
        target = self._target
        if kinds == ("platform",):
            return f"uses a GPU on {target.platform_name}"
        if kinds == ("driver",):
            return f"runs on driver {target.driver.version}" if target.driver.version else "runs on this driver"
        any_gpu = target.platform_only()._replace(python=target.python)
        if "python" in kinds and not any(solve(request, any_gpu, self._matrix)):
            return f"is published for Python {target.python}"
        return f"supports the {target.gpu_names}"

    def between(self, first: OtherPackage, second: OtherPackage) -> str:
        return (
            f"{self._describe_demand(first)} and {self._describe_demand(second)}, and no versions of the two accept"
            " the same torch on this machine. Install them in separate environments."
        )

    def over_other_packages(self, named: Sequence[OtherPackage]) -> str | None:
        """Name the fewest packages that share a torch and still do not go together, as over transformers.

        A set without a solution is slow to rule out, so packages are added to a small set, not taken from the whole.
        """
        clashing: list[OtherPackage] = []
        while self._go_together(clashing):
            counts = range(1, len(named) + 1)
            count = next((count for count in counts if not self._go_together([*named[:count], *clashing])), None)
            if count is None:
                return None
            clashing.insert(0, named[count - 1])
            named = named[: count - 1]
        return (
            f"No torch was found with which {listed(other.name for other in clashing)} work together. Install"
            " them in separate environments."
        )

    def _go_together(self, others: Sequence[OtherPackage]) -> bool:
        return any(solve(self.with_only(others), self._target, self._matrix))

    def _describe_demand(self, other: OtherPackage) -> str:
        release = self._release_of(other)
        name = f"{other.name} {release}" if release else other.name
        specifier = self._demands(other).get("torch")
        return (
            f"{name} requires torch{specifier}"
            if specifier
            else f"{name} depends on packages that limit torch's version"
        )

    def _describe_override(self, other: OtherPackage) -> str:
        """Say in a clause how to install a package against its requirements. Empty for one that is compiled."""
        if self._matrix.packages.has_gpu_code(other.name):
            return ""
        others = {**self._request.others, other.name: other._replace(with_dependencies=False)}
        solution = next(self._context.solutions(self._request._replace(others=others, stays_near=True)), None)
        if solution is None:
            return ""
        if isinstance(self._context, PredictedInstall) and self._context.route.syncs_its_lock:
            overrides = ", ".join(f'"{pin}"' for pin in self._overrides(other, solution))
            return f"add `override-dependencies = [{overrides}]` to [tool.uv]"
        return f"install {build_name(solution.torch)} first, and then {other.name} with --no-deps"

    def _overrides(self, other: OtherPackage, solution: Solution) -> list[str]:
        demands = self._demands(other)
        return [
            f"{name}=={build.release}"
            for name, build in solution.builds.items()
            if name == "torch" or not satisfies(build.release, demands.get(name, ""))
        ]

    def _demands(self, other: OtherPackage) -> dict[str, str]:
        release = self._release_of(other)
        if release is None:
            return {}
        if other.name in self._matrix.family:
            return {"torch": self._matrix.release(other.name, release, self._target.platform).specifier_for("torch")}
        return {
            demand.name: demand.specifier for demand in demands_of(other, release, self._target, self._matrix) or ()
        }

    def _release_of(self, other: OtherPackage) -> str | None:
        """Return the release that the user gets, or else the newest that the line admits."""
        requirement = MergedRequirement(other.name, other.specifier)
        releases = installable_releases(other.name, self._target, self._matrix)
        return other.release or requirement.exact or next(filter(requirement.admits, releases), None)
