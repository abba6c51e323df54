"""The lines of a project, other than torch's own, that must be installed together with the chosen builds."""

from collections.abc import Iterable, Iterator

from torchready.actions.install.choice import ChosenBuilds
from torchready.actions.install.dependents import Dependent
from torchready.actions.install.project_rules import ProjectRules
from torchready.checker.route import RouteResult
from torchready.resolve.add_on_wheels import is_tied_to_torch
from torchready.resolve.requirements import merged_requirement


def changed_by_edit(before: RouteResult | None, rules: ProjectRules) -> Iterator[str]:
    """Name the CUDA libraries that the edit adds, and the installed packages that it moves to another release."""
    if before is None:
        return
    old_lines = before.install.prediction.lines
    for name in _listed(rules):
        old, new = merged_requirement(name, old_lines), merged_requirement(name, rules.lines)
        package = rules.installed.get(name)
        if package is None:
            if not old.lines and _is_cuda_library(name, rules):
                yield name
        elif new.specifier != old.specifier and not new.admits(package.version) and _may_move(name, rules):
            yield name


def needed_by_choice(choice: ChosenBuilds, broken: Iterable[Dependent], rules: ProjectRules) -> Iterator[str]:
    """Name the listed CUDA libraries that a runtime needs, and the listed dependents that have a release to move to."""
    listed = _listed(rules)
    if rules.route_fits and any(other.runtime == "needs-library" for other in choice.others.values()):
        yield from (name for name in listed if name not in rules.installed and _is_cuda_library(name, rules))
    for name in (dependent.name for dependent in broken if not dependent.compiled):
        other = choice.others.get(name)
        if name in listed and other and other.release not in (None, rules.installed[name].version):
            yield name


def as_requirements(names: Iterable[str], rules: ProjectRules) -> tuple[str, ...]:
    return tuple(rules.as_written(merged_requirement(name, rules.lines)) for name in dict.fromkeys(names))


def _listed(rules: ProjectRules) -> list[str]:
    names = dict.fromkeys(line.name for line in rules.lines if not line.constraint)
    return [name for name in names if name not in (*rules.context.matrix.family, "numpy")]


def _is_cuda_library(name: str, rules: ProjectRules) -> bool:
    return rules.context.matrix.packages[name].is_pinned_by_torch(release_changes=False)


def _may_move(name: str, rules: ProjectRules) -> bool:
    """Leave out torch's own dependencies, which it brings, and the add-ons that follow it."""
    matrix = rules.context.matrix
    return not matrix.packages[name].is_pinned_by_torch(release_changes=True) and not is_tied_to_torch(name, matrix)
