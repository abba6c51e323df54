"""For a hover on a dependent, an add-on or a runtime: which release comes, and what ties it to torch."""

from collections.abc import Iterator

from torchready.backends.registry import runtime_version
from torchready.matrix.runtimes import runtime_of
from torchready.matrix.values import Evidence
from torchready.model.numbers import dotted
from torchready.report.certainty import CERTAINTY, CERTAINTY_LABEL
from torchready.resolve.add_on_supply import Supply
from torchready.resolve.add_on_wheels import is_tied_to_torch
from torchready.resolve.demands import demands_of, group_of
from torchready.resolve.others import Demand, OtherPackage
from torchready.rules.add_on_advice import supplies, torch_to_advise_for, wheel_to_take
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import build_name, listed

_Fact = tuple[str, str, Evidence | None]
"""A label, a text, and how that is known."""


def other_reasons(install: PredictedInstall, other: OtherPackage) -> tuple[str, list[tuple[str, str]]]:
    """Return the heading of the hover for a package outside torch's family, and its facts with their labels."""
    brought = [package for package in install.others.values() if package.required_by[:1] == (other.name,)]
    facts = [*_release_facts(install, other), *_demand_facts(install, [other, *brought])]
    if is_tied_to_torch(other.name, install.matrix, other.release):
        facts += _wheel_facts(install, other)
    for package in (other, *brought):
        facts += _runtime_facts(install, package)

    labels_by_grade: dict[Evidence, list[str]] = {}
    for label, _, evidence in facts:
        if evidence:
            labels_by_grade.setdefault(evidence, []).append(f'"{label}"')
    shown = [(label, text) for label, text, _ in facts]
    if labels_by_grade:
        shown.append((CERTAINTY_LABEL, _describe_certainty(labels_by_grade)))
    # Packages that the data does not follow may push a fall-back further than predicted.
    falls_back = any(fallback.name == other.name for fallback in install.prediction.fallbacks)
    return other.name if falls_back else _with_release(other), shown


def _describe_certainty(labels_by_grade: dict[Evidence, list[str]]) -> str:
    """Name the rows that each grade is for, unless all have the same."""
    if len(labels_by_grade) == 1:
        return CERTAINTY[next(iter(labels_by_grade))]
    return "; ".join(f"{listed(labels)}: {CERTAINTY[grade]}" for grade, labels in labels_by_grade.items())


def _with_release(package: OtherPackage) -> str:
    return f"{package.name} {package.release}" if package.release else package.name


def _release_facts(install: PredictedInstall, other: OtherPackage) -> Iterator[_Fact]:
    for fallback in install.prediction.fallbacks:
        if fallback.name == other.name:
            cap = fallback.cap
            yield "Version", f"older than {fallback.older_than}, as {cap.by} {cap.release} requires {cap}", cap.evidence
            return
    if install.prediction.failure:
        yield "Version", "none, because the install fails", None
    elif other.release is None:
        yield "Version", "not known", None
    elif other.recorded and other.release in other.recorded.versions:
        yield "Version", "the one that is locked or installed", "seen"
    elif other.from_index:
        group = group_of(other.name, other.release, install.matrix)
        yield "Version", f"the one that {install.tool} picks here", group.evidence if group else None


def _demand_facts(install: PredictedInstall, packages: list[OtherPackage]) -> Iterator[_Fact]:
    """Say what the first package requires of torch's family, and what limits the others add to that."""
    other = packages[0]
    if not other.with_dependencies:
        yield "Requires", "nothing here, as it is installed without its dependencies", None
        return
    for clash in install.prediction.clashes:
        if clash.demand.path[:1] == (other.name,):
            demand = clash.demand
            yield "Requires", f"{demand}, for {demand.by} {demand.release}, which cannot be met", demand.evidence
            return
    for package in packages:
        demands = _demands_on_family(install, package)
        if package is not other:
            demands = [demand for demand in demands if demand.specifier]
        if demands:
            through = "" if package is other else f", through {_with_release(package)}"
            yield "Requires", f"{listed(map(str, demands))}{through}", demands[0].evidence


def _demands_on_family(install: PredictedInstall, package: OtherPackage) -> list[Demand]:
    demands = demands_of(package, package.release, install.target, install.matrix) if package.release else None
    return [demand for demand in demands or () if demand.name in install.matrix.family]


def _wheel_facts(install: PredictedInstall, other: OtherPackage) -> Iterator[_Fact]:
    """Say where an add-on comes from, and name the wheel that a finding would."""
    name, torch = other.name, torch_to_advise_for(install, other.name)
    supply = next((supply for supply in supplies(install) if supply.name == name), None)
    if supply is None:
        return
    if source := _describe_supply(supply):
        yield "Source", source, None
    if torch is None or torch.variant is None:
        return
    wheel = wheel_to_take(install, supply)
    if wheel:
        version = f"{wheel.release}+{wheel.label}" if wheel.label else wheel.release
        place = "PyPI" if wheel.on_pypi else wheel.url or wheel.page or "the package's own releases"
        yield "Wheel", f"{version} fits {torch}, from {place}", wheel.evidence
        return
    text = f"no official one is known for {torch}"
    if (solution := install.solution_for(name)) and name in solution.others and solution.others[name].wheel:
        text += f"; there is one for {build_name(solution.torch)}"
    yield "Wheel", text, None


def _describe_supply(supply: Supply) -> str | None:
    if supply.kind == "source":
        return "built from its repository" if supply.url else "built from the source code on PyPI"
    if supply.kind == "absent":
        return "none of the project's package sources has it"
    if not supply.is_wheel or not supply.tag.torch:
        return None
    cuda = f" and CUDA {dotted(supply.tag.cuda)}" if supply.tag.cuda else ""
    return f"a wheel for torch {dotted(supply.tag.torch)}{' or newer' * supply.tag.or_newer}{cuda}"


def _runtime_facts(install: PredictedInstall, package: OtherPackage) -> Iterator[_Fact]:
    indexes = [option.value for option in install.route.options]
    runtime = package.release and runtime_of(package.name, package.release, package.extras, install.matrix, indexes)
    if not runtime or not runtime.runs_on(install.target.platform):
        return
    text = f"{_with_release(package)} is built for CUDA {runtime.cuda}"
    if runtime.cudnn:
        text += f", with cuDNN {runtime.cudnn}"
    if install.torch and (of_torch := runtime_version(install.torch.variant)):
        text += f"; torch includes CUDA {dotted(of_torch)}"
    yield "CUDA", text, runtime.evidence
