"""The cheapest change that makes a runtime work beside torch. Its message, its fix and `install` all follow it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from torchready.matrix.runtimes import RuntimeBuild
from torchready.matrix.values import satisfies, specifier, version
from torchready.model.requirement import RequirementLine
from torchready.resolve.demands import demands_of, installable_releases, may_overlap
from torchready.resolve.others import Demand, OtherPackage
from torchready.resolve.requirements import exact_version
from torchready.resolve.runtimes import RuntimeCure
from torchready.resolve.specifiers import joined_specifiers
from torchready.rules.context import RuleContext
from torchready.rules.messages import listed


class LineChange(NamedTuple):
    """What a package's line becomes."""

    package: OtherPackage
    build: RuntimeBuild
    """Its specifier is the one to write."""
    releases: RuntimeBuild
    """All the releases that would do."""

    @property
    def clause(self) -> str:
        package, build, _ = self
        if build.name != package.name:
            return f"use {build} instead of {package.name}"
        return f"use {build}"


class RuntimePlan(NamedTuple):
    """Changes to the project's lines that leave torch as it is."""

    change: LineChange | None = None
    wheels: tuple[str, ...] = ()
    """The wheels of libraries to add."""
    removals: tuple[RequirementLine, ...] = ()
    elsewhere_only: OtherPackage | None = None
    """A package to keep from this system, as another installs the same files."""
    changes_version: bool = False
    breaks_pin: bool = False
    """The project's own specifier does not admit the new release."""
    remark: str = ""
    """What the advice adds to the title, as the rest of its sentence."""

    @property
    def title(self) -> str:
        clauses = [self.change.clause] if self.change else []
        if self.wheels:
            clauses.append(f"add {listed(self.wheels)}")
        if self.removals:
            clauses.append(f"remove {listed((line.name for line in self.removals), most=3)}")
        if self.elsewhere_only:
            clauses.append(f"leave {self.elsewhere_only.name} out")
        title = ", and ".join(clauses)
        return title[0].upper() + title[1:]


def plan_for(context: RuleContext, package: OtherPackage, cures: Iterable[RuntimeCure]) -> RuntimePlan | None:
    """Return the first cure that can be installed here. A package that forbids it moves to a release that does not."""
    for cure in sorted(cures, key=lambda cure: _cost(cure, package)):
        if cure.build is None:
            return RuntimePlan(wheels=cure.wheels)
        build = cure.build
        known = installable_releases(build.name, context.target, context.matrix)
        releases = [release for release in known if build.admits(release)]
        if context.matrix.packages[build.name].published and not releases:
            continue
        is_other_name = build.name != package.name
        caps = [limit for limit in limits_on(context, package) if not build.is_allowed_by(limit.specifier)]
        if (is_other_name or build.extra) and package.required_by:
            # Only the package that requires it can ask for another name or extra.
            continue
        if not caps:
            return _take_build(package, build, releases)._replace(wheels=cure.wheels)
        if plan := _move_dependent(context, caps, build):
            return plan._replace(wheels=cure.wheels)
    return None


def _cost(cure: RuntimeCure, package: OtherPackage) -> tuple[bool, ...]:
    """Prefer no further download, then the project's own specifier, then the same release."""
    build, release = cure.build, package.release
    if build is None:
        return True, False, False
    return bool(cure.wheels), not build.is_allowed_by(package.specifier), not (release and build.admits(release))


def limits_on(context: RuleContext, package: OtherPackage) -> Sequence[Demand]:
    """Return what other packages ask of one."""
    if context.environment is None:
        return package.limits
    read = [Demand(limit.name, limit.specifier) for limit in context.environment.contents.limits]
    listed_demands = [
        demand
        for other in context.others.values()
        if other.release
        for demand in demands_of(other._replace(with_dependencies=True), other.release, context.target, context.matrix)
        or ()
    ]
    return [limit for limit in (*listed_demands, *read) if limit.name == package.name]


def _take_build(package: OtherPackage, build: RuntimeBuild, releases: Sequence[str]) -> RuntimePlan:
    """Write as little as is needed: `onnxruntime-gpu>=1.20` gets `<1.27`, and a pin stays a pin."""
    own, release = package.specifier, package.release
    keeps_release = build.admits(release) if release else bool(build.extra) and build.is_allowed_by(own)
    if build.name != package.name:
        is_there = not releases or any(satisfies(other, own) for other in releases)
        wanted = joined_specifiers(own if is_there else "", build.specifier)
        return RuntimePlan(LineChange(package, build._replace(specifier=wanted), build), changes_version=not is_there)
    if keeps_release:
        return RuntimePlan(LineChange(package, build._replace(specifier=own), build))
    if not build.is_allowed_by(own):
        wanted = f"=={releases[0]}" if exact_version(own) and releases else build.specifier
        return RuntimePlan(
            LineChange(package, build._replace(specifier=wanted), build), changes_version=True, breaks_pin=True
        )
    bounds = [bound for bound in build.specifier.split(",") if release is None or not satisfies(release, bound)]
    directions = {bound[:1] for bound in bounds}
    kept = sorted((str(part) for part in specifier(own) if part.operator[0] not in directions), reverse=True)
    wanted = ",".join([*kept, *bounds])
    return RuntimePlan(LineChange(package, build._replace(specifier=wanted), build), changes_version=True)


def _move_dependent(context: RuleContext, caps: Sequence[Demand], build: RuntimeBuild) -> RuntimePlan | None:
    """Take the nearest later release of the package that caps a runtime, one that admits this torch if any does."""
    dependent = context.others.get(caps[0].by)
    if dependent is None or dependent.release is None or any(cap.by not in (dependent.name, "") for cap in caps):
        return None
    choices = []
    for release in reversed(installable_releases(dependent.name, context.target, context.matrix)):
        if version(release) <= version(dependent.release):
            continue
        demands = demands_of(dependent._replace(with_dependencies=True), release, context.target, context.matrix)
        if demands and all(build.is_allowed_by(demand.specifier) for demand in demands if demand.name == build.name):
            choices.append((release, _unmet_on_torch(context, demands)))
    if not choices:
        return None
    release, unmet = next((choice for choice in choices if choice[1] is None), choices[0])
    operator = "==" if exact_version(dependent.specifier) else ">="
    remark = f", so that {build} can be installed" + (f" (this also needs {unmet})" if unmet else "")
    moved = RuntimeBuild(dependent.name, f"{operator}{release}")
    return RuntimePlan(LineChange(dependent, moved, moved), changes_version=True, remark=remark)


def _unmet_on_torch(context: RuleContext, demands: Sequence[Demand]) -> Demand | None:
    torch = context.requirements.get("torch")
    wanted = torch.public_specifier if torch else ""
    on_torch = (demand for demand in demands if demand.name == "torch")
    return next((demand for demand in on_torch if not may_overlap((wanted, demand.specifier))), None)
