"""What `suggest` found, as the result that its text, its JSON and the Python API share."""

from collections.abc import Iterator
from typing import NamedTuple

from torchready.report.as_json import machine_info
from torchready.report.results import SCHEMA, JsonObject, MachineInfo, as_object
from torchready.report.suggest_notes import notes_on, problems_of, unjudged_in
from torchready.report.terminal import harmless
from torchready.resolve.add_on_wheels import AddOnWheel
from torchready.session.suggesting import SuggestedInstall


class SuggestedPackage(NamedTuple):
    """A package that the commands name."""

    name: str
    requirement: str
    """As a command asks for it, without quotes."""
    version: str | None
    """None where the installer chooses."""
    variant: str | None
    """The build of torch or of a companion, such as "cu128"."""
    compiled: bool
    """Whether it has no wheel, and is built from source."""


class Problem(NamedTuple):
    """Why a package is left out, why there are no commands, or why the GPU will not be used all the same."""

    package: str | None
    """The one that is left out."""
    rule: str | None
    message: str


class SuggestResult(NamedTuple):
    """The commands that install some packages on a machine."""

    machine: MachineInfo
    python: str | None
    installer: str
    commands: tuple[str, ...]
    """To be run in this order. Each is one line that sh, cmd and PowerShell read alike."""
    packages: tuple[SuggestedPackage, ...]
    problems: tuple[Problem, ...]
    notes: tuple[str, ...]
    not_judged: tuple[str, ...]

    @property
    def passed(self) -> bool:
        """Whether the commands install all that was asked for, so that `torchready suggest` exits with 0."""
        return not self.problems

    def to_json(self) -> JsonObject:
        """Return what `torchready suggest --format json` prints, as a new dict."""
        return {"schema": SCHEMA, "kind": "suggest", **as_object(self)}


def suggest_result(suggestion: SuggestedInstall) -> SuggestResult:
    target, trial = suggestion.context.target, suggestion.outcome.trial
    commands, index = trial.commands if trial else [], suggestion.context.matrix.indexes.url
    return SuggestResult(
        machine=machine_info(target),
        python=str(target.python) if target.python else None,
        installer=suggestion.profile.name,
        commands=tuple(command.replace(index, suggestion.mirror or index) for command in commands),
        packages=tuple(_packages(suggestion)),
        problems=tuple(Problem(package, rule, harmless(text)) for package, rule, text in problems_of(suggestion)),
        notes=tuple(map(harmless, notes_on(suggestion))),
        not_judged=tuple(map(harmless, unjudged_in(suggestion))),
    )


def _packages(suggestion: SuggestedInstall) -> Iterator[SuggestedPackage]:
    trial, solution, *_ = suggestion.outcome
    for name, item in trial.steps.items.items() if trial else ():
        build = solution.builds.get(name) if solution else None
        wheel: AddOnWheel | None = solution.others[name].wheel if solution and name in solution.others else None
        chosen = build or wheel
        has_variant = build and suggestion.context.matrix.packages[name].has_index_builds
        variant = build.variant if build and has_variant else None
        yield SuggestedPackage(name, item.word, chosen.release if chosen else None, variant, item.phase == "build")
