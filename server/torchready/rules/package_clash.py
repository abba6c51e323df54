"""What to say where a package's requirement on torch leaves no build: the two things that clash, and the choices."""

from collections.abc import Sequence

from torchready.backends.registry import gpu_devices
from torchready.matrix.values import satisfies
from torchready.resolve.demands import demands_of, installable_releases
from torchready.resolve.obstacle import find_obstacle
from torchready.resolve.others import OtherPackage
from torchready.resolve.requirements import MergedRequirement
from torchready.resolve.solve import Solution, SolveRequest, solve
from torchready.rules.context import RuleContext
from torchready.rules.messages import build_name, device_names, driver_update


def describe_package_clash(request: SolveRequest, context: RuleContext) -> str | None:
    """Explain a request that has no solution. Return None if it has none without its other packages either."""
    clash = _Clash(request, context)
    if not any(context.solutions(clash.with_only([]))):
        return None
    listed = [other for other in request.others.values() if not other.required_by]
    builds_of = {other.name: clash.builds_beside(other) for other in listed}
    for other in listed:
        if not builds_of[other.name]:
            return clash.with_machine(other)
    common = builds_of[listed[0].name]
    for count, other in enumerate(listed):
        common = common & builds_of[other.name]
        if not common:
            rival = min(listed[:count], key=lambda earlier: len(builds_of[earlier.name] & builds_of[other.name]))
            return clash.between(rival, other)
    return None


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

    def with_machine(self, other: OtherPackage) -> str | None:
        obstacle = find_obstacle(self.with_only([other]), self._target, self._matrix)
        kinds, solution, demand = obstacle.kinds, obstacle.solution, self._describe_demand(other)
        if solution and "driver" in kinds:
            driver = self._target.driver.version
            fact = f"no build of that runs on {f'driver {driver}' if driver else 'this driver'}"
            cure = driver_update(solution.torch.variant, self._target, self._matrix)
            if "python" in kinds:
                cure += f" and use Python {obstacle.target.python}"
        elif solution and "python" in kinds:
            fact = f"no build of that for Python {self._target.python} runs here"
            cure = f"use Python {obstacle.target.python}"
        elif kinds == ("gpu",):
            fact, cure = f"no build of that has kernels for your {device_names(gpu_devices(self._target))}", ""
        elif kinds == ("platform",):
            fact, cure = f"no build of that uses a GPU on {self._target.platform_name}", ""
        else:
            return None
        choices = "; or ".join(filter(None, [cure, self._describe_override(other)])) or f"leave {other.name} out"
        return f"{demand}, and {fact}. {choices[0].upper()}{choices[1:]}."

    def between(self, first: OtherPackage, second: OtherPackage) -> str:
        override = self._describe_override(second) or self._describe_override(first)
        return (
            f"{self._describe_demand(first)} and {self._describe_demand(second)}, and no releases of the two share a"
            f" torch that runs here. Give each its own environment{f'; or {override}' if override else ''}."
        )

    def _describe_demand(self, other: OtherPackage) -> str:
        release = self._release_of(other)
        name = f"{other.name} {release}" if release else other.name
        specifier = self._demands(other).get("torch")
        return f"{name} requires torch{specifier}" if specifier else f"{name} brings packages that limit torch"

    def _describe_override(self, other: OtherPackage) -> str:
        """Say in a clause how to install a package against its requirements. Empty for one that is compiled."""
        if self._matrix.packages.has_gpu_code(other.name):
            return ""
        others = {**self._request.others, other.name: other._replace(with_dependencies=False)}
        solution = next(self._context.solutions(self._request._replace(others=others)), None)
        if solution is None:
            return ""
        overrides = ", ".join(f'"{pin}"' for pin in self._overrides(other, solution))
        return (
            f"install {build_name(solution.torch)} first and then {other.name} with --no-deps, or give uv"
            f" `override-dependencies = [{overrides}]`"
        )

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
