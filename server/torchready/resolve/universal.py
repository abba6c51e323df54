"""How uv, Poetry and PDM differ from pip: they choose for every platform and every allowed Python at once."""

from collections.abc import Callable, Mapping

from torchready.backends.target import Target, platform_target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies, specifier, version
from torchready.model.machine import SYSTEM_NAMES, SYSTEMS, Python
from torchready.model.numbers import Numbers, dotted
from torchready.project.route import Route
from torchready.resolve.candidates import finder_for
from torchready.resolve.failures import ResolutionFailure
from torchready.resolve.lockfiles import locked_requirements
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement, active_lines, merge_requirements
from torchready.resolve.sources import Sources, sources_of

Resolver = Callable[[Prediction, Mapping[str, MergedRequirement], Target], Prediction]

_ANYWHERE = platform_target("linux-x86_64")
"""Every release that an index has is there for this platform."""


def universal_requirements(
    asked: Prediction, route: Route, target: Target, matrix: Matrix, resolve: Resolver
) -> Mapping[str, MergedRequirement]:
    """The release is chosen first, and only then is this platform's wheel of it looked for."""
    requirements = {
        **asked.requirements,
        **locked_requirements(asked.requirements, route.locked, asked.sources, target),
    }
    bound, floor = asked.sources.bound.get("torch"), _python_floor(route)
    anywhere = _ANYWHERE._replace(python=target.python, oldest_python=floor or (3,))
    markers = [
        bound.option.marker if bound and bound.option else None,
        *(line.marker for line in requirements["torch"].lines),
    ]
    # uv looks at which platforms a release has where it is asked for some only, though not at their processors.
    if route.installer != "poetry" and not all(map(anywhere.applies, markers)):
        if target.platform != "macos-x86_64":
            return requirements
        anywhere = anywhere.on_platform("macos", "arm64")
    if route.installer != "poetry" and all(
        requirement.exact or requirement.url for requirement in requirements.values()
    ):
        return requirements
    if route.installer != "uv" and floor:
        # Poetry and PDM want one release for the project's whole range of Pythons, and look only at its floor.
        anywhere = anywhere._replace(python=Python(floor), oldest_python=(2,))
    ideal = resolve(asked, requirements, anywhere).selected
    chosen = {
        name: candidate.build for name, candidate in ideal.items() if name in requirements and name in matrix.tracked
    }
    if route.installer == "uv" and "torch" in chosen:
        chosen |= {
            name: _newest_anywhere(requirements[name], build, chosen["torch"], asked.sources, matrix)
            for name, build in chosen.items()
            if name != "torch" and matrix.companions.predates_torch_pin(name, build.release)
        }
    settled = {
        **requirements,
        **{
            name: _at(requirements[name], build.release)
            for name, build in chosen.items()
            if not requirements[name].exact
        },
    }
    here = resolve(asked, settled, target).selected if route.installer == "poetry" else {}
    # Poetry takes the highest label too, and with it only the files that have that label.
    stray = [name for name in here if name in chosen and chosen[name].label not in ("", here[name].build.label)]
    return {**settled, **{name: _at(requirements[name], chosen[name].full_version) for name in stray}}


def _newest_anywhere(
    requirement: MergedRequirement, build: Build, torch: Build, sources: Sources, matrix: Matrix
) -> Build:
    """A few old Mac wheels accept any torch. uv locks one of those before it falls back to the still older `build`."""
    own, suiting = sources.for_package(requirement.name), [build]
    for platform in matrix.platforms:
        for other in matrix.builds(requirement.name, platform).all():
            pairing = matrix.companions.pairing(requirement.name, other.release, platform)
            suits = pairing is not None and satisfies(torch.release, pairing.requires or "")
            if suits and not other.yanked and requirement.admits(other.full_version) and own.offering(other):
                suiting.append(other)
    return max(suiting, key=lambda one: one.version)


def _at(requirement: MergedRequirement, full_version: str) -> MergedRequirement:
    return requirement._replace(specifier=f"=={full_version}", settled=True)


def lock_failure(
    asked: Prediction, route: Route, target: Target, matrix: Matrix, resolve: Resolver
) -> ResolutionFailure | None:
    """A fault elsewhere, which leaves no lock for this machine either."""
    if failure := _too_new_for_floor(asked, route, target, matrix):
        return failure
    for system in SYSTEMS:
        name = SYSTEM_NAMES[system]
        other = target.on_platform(system, "arm64" if system == "macos" else "x86_64")
        if system == target.os or (route.root.locks_for and not any(map(other.applies, route.root.locks_for))):
            continue
        lines, sources = active_lines(route.lines, other), sources_of(route, other, matrix)
        requirements = merge_requirements(lines, matrix, {}, follows_dependencies=True)
        by_file = any(one.url for one in requirements.values()) or any(
            one.kind == "files" for one in sources.bound.values()
        )
        if requirements and (requirements, sources) != (asked.requirements, asked.sources) and not by_file:
            failure = resolve(Prediction(lines, requirements, sources), requirements, _ANYWHERE).failure
            if (
                failure
                and failure.kind in ("missing-index", "wrong-index")
                and failure.requirement.name in asked.requirements
            ):
                return failure._replace(kind="missing-index", cause=f"it locks for {name} too, where no source has it")
            if (
                failure
                and failure.kind in ("conflict", "no-such-build")
                and failure.certain
                and failure.requirement.name in asked.requirements
            ):
                return failure._replace(
                    kind="missing-index", cause=f"it locks for {name} too, where that cannot be installed"
                )
    return None


def _too_new_for_floor(asked: Prediction, route: Route, target: Target, matrix: Matrix) -> ResolutionFailure | None:
    floor, torch = _python_floor(route), asked.requirements["torch"]
    if floor is None or torch.url or any("python" in str(line.marker) for line in torch.lines):
        return None
    if route.root.locks_for and not any(map(target._replace(python=Python(floor)).applies, route.root.locks_for)):
        return None
    finder = finder_for(torch, asked.sources, _ANYWHERE, matrix)
    oldest = [
        min(python.version for python in candidate.build.supported_pythons()) for candidate in finder.candidates()
    ]
    if not oldest or min(oldest) <= floor:
        return None
    cause = f"it needs Python {dotted(min(oldest))}, and the project also allows {dotted(floor)}"
    return ResolutionFailure("python-unsupported", torch, cause=cause)


def _python_floor(route: Route) -> Numbers | None:
    floors = [part.version for part in specifier(route.root.requires_python) if part.operator in (">=", "~=", "==")]
    return (*version(floors[0].removesuffix(".*")).release, 0)[:2] if floors else None
