"""The search for commands that pass: the solver's answers in its order, and then without what cannot be had."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from torchready.backends.cpu import CPU
from torchready.checker.route import check_route
from torchready.fixes.draft import Draft
from torchready.fixes.suggestion.choosing import all_from_index, steps_for
from torchready.fixes.suggestion.steps import Item, Steps, commands_of
from torchready.fixes.suggestion.trial import Trial, drafts_of, is_of_machine
from torchready.installers import PROFILES, InstallerProfile
from torchready.matrix.values import satisfies
from torchready.model.finding import Finding
from torchready.model.shell import portable_command
from torchready.resolve.add_on_wheels import is_tied_to_torch
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import merged_requirement
from torchready.resolve.solution import Solution, SolveRequest
from torchready.resolve.solve import fitting
from torchready.rules import extension_mismatch, extension_needs_wheel, platform_unsupported_package
from torchready.rules.add_on_advice import supplies

_MOST_SOLUTIONS = 12
_EDITABLE = PROFILES["pip"]
"""The rules' cures are edits of pip's commands, whichever installer gets them in the end."""


class Wish(NamedTuple):
    """What is asked for."""

    words: Mapping[str, str]
    """Each package's requirement, by name."""
    profile: InstallerProfile
    may_move: bool = False
    """Whether a pin that cannot work gives way to the nearest that does."""
    variants: Sequence[str] = ()
    """The builds of torch to prefer."""
    is_for_cpu: bool = False

    def without(self, name: str) -> "Wish":
        return self._replace(words={other: word for other, word in self.words.items() if other != name})


class Outcome(NamedTuple):
    """What the search found."""

    trial: Trial | None = None
    """None where nothing can be installed."""
    solution: Solution | None = None
    """None where no torch is involved."""
    left_out: Mapping[str, Finding] = {}
    faults: Sequence[Finding] = ()
    """Why there is no trial. Empty if only `request` can tell."""
    request: Draft | None = None


def search(wish: Wish, context: CheckContext) -> Outcome:
    """Find commands for as many of the packages as can be had."""
    left_out: dict[str, Finding] = {}
    while wish.words:
        outcome, blamed = _search_all(wish, context)
        if not blamed:
            return outcome._replace(left_out=left_out)
        left_out |= blamed
        for name in blamed:
            wish = wish.without(name)
    return Outcome(left_out=left_out)


def _search_all(wish: Wish, context: CheckContext) -> tuple[Outcome, dict[str, Finding]]:
    """Return commands for all the packages, or else the packages that stand in the way."""
    request = _request(wish, context)
    faults = _avoidable(faults_of(request, context))
    absent = [fault for fault in faults if fault.rule == platform_unsupported_package.NAME]
    if blamed := _blamed(absent, request, wish):
        return Outcome(), blamed
    failing: Draft | None = None
    for solution, steps in _candidates(request, wish):
        trial = Trial(Trial(steps, _EDITABLE, context).cured().steps, wish.profile, context)
        if trial.failing is None:
            return Outcome(trial, solution, request=request), {}
        failing = failing or trial.failing
    if failing is None and request.install.requirements and _leaving_out_is_no_cure(request):
        of_builds = [fault for fault in faults if fault.rule != extension_needs_wheel.NAME]
        return Outcome(faults=of_builds, request=request), {}
    # That a wheel is for another vendor says more than whatever else fails beside it.
    misfits = _blamed([fault for fault in faults if fault.rule == extension_mismatch.NAME], request, wish)
    if failing:
        request, faults = failing, _avoidable(faults_of(failing, context))
    blamed = dict(islice(_blamed(faults, request, wish).items(), 1)) or _last_dependent(faults, wish, context)
    return Outcome(faults=faults, request=request), {name: misfits.get(name, blamed[name]) for name in blamed}


def _leaving_out_is_no_cure(request: Draft) -> bool:
    """Tell whether pins clash, of which the user must choose one, or no torch at all fits the machine."""
    return request.install.solution is not None or not any(fitting(request.install.target, request.matrix))


def _last_dependent(faults: Sequence[Finding], wish: Wish, context: CheckContext) -> dict[str, Finding]:
    """Blame the package that was named last for a fault of one that is only pulled in, as xformers is by vllm."""
    packages = context.matrix.packages
    names = [
        name for name in wish.words if packages[name].pulls_in(frozenset()) and not packages[name].has_index_builds
    ]
    is_pinned = wish.words.get("torch", "torch") != "torch"
    return {names[-1]: faults[0]} if names and faults and not is_pinned else {}


def _request(wish: Wish, context: CheckContext) -> Draft:
    """Return the packages as one plain install, with the torch and the add-ons that they need and do not name."""
    words, matrix = dict(wish.words), context.matrix
    if any(map(matrix.packages.has_gpu_code, words)):
        words = {"torch": "torch"} | words
    request = _as_one_install(words, wish.profile, context)
    pulled_in = {supply.name: supply.name for supply in supplies(request.install) if supply.required_by}
    to_name = {name: word for name, word in pulled_in.items() if is_tied_to_torch(name, matrix)}
    return _as_one_install(words | to_name, wish.profile, context) if to_name else request


def _as_one_install(words: Mapping[str, str], profile: InstallerProfile, context: CheckContext) -> Draft:
    commands = commands_of(_as_they_are(words), profile, context.target, context.matrix.indexes)
    return drafts_of([portable_command(command) for command in commands], context)[0]


def _as_they_are(words: Mapping[str, str]) -> Steps:
    return Steps({name: Item(word) for name, word in words.items()})


def faults_of(draft: Draft, context: CheckContext) -> list[Finding]:
    """Return a draft's failures with their full advice."""
    findings = check_route(draft.route, context.with_environment(None)).findings
    return [finding for finding in findings if finding.fails]


def _avoidable(faults: Sequence[Finding]) -> list[Finding]:
    return [fault for fault in faults if not is_of_machine(fault)]


def _blamed(faults: Sequence[Finding], draft: Draft, wish: Wish) -> dict[str, Finding]:
    """Return the packages, other than torch, that faults are about."""
    blamed: dict[str, Finding] = {}
    for fault in faults:
        on_line = (line.name for line in draft.route.lines if fault.span in (line.span, line.name_span))
        name = fault.data.package if fault.data.package in wish.words else next(on_line, None)
        if name and name != "torch" and name in wish.words and not _is_only_torchs_fault(fault, name, draft):
            blamed.setdefault(name, fault)
    return blamed


def _is_only_torchs_fault(fault: Finding, name: str, draft: Draft) -> bool:
    """Tell whether a fault stands on a package's line just because that pulls torch in."""
    torch = draft.install.requirements.get("torch")
    return fault.data.package != name and torch is not None and torch.via is not None and fault.span == torch.span


def _candidates(request: Draft, wish: Wish) -> Iterator[tuple[Solution | None, Steps]]:
    install = request.install
    if not install.requirements or install.requirements["torch"].url:
        yield None, _as_they_are(wish.words)
        return
    solutions = install.solutions(_solve_request(request, wish))
    allowed = (solution for solution in solutions if wish.may_move or _keeps_pins(solution, request))
    tried = []
    for solution in islice(allowed, _MOST_SOLUTIONS):
        tried.append((solution, steps_for(solution, request)))
        yield tried[-1]
    yield from ((solution, whole) for solution, steps in tried if (whole := all_from_index(steps, solution, request)))


def _solve_request(request: Draft, wish: Wish) -> SolveRequest:
    install = request.install
    asked = install.solve_request
    add_ons = frozenset(name for name in asked.others if is_tied_to_torch(name, install.matrix))
    asked = asked._replace(must_fit=add_ons, variants=tuple(dict.fromkeys([*wish.variants, *asked.variants])))
    if install.installed:
        return asked._replace(locked=install.installed.torch.release)
    if wish.is_for_cpu or (asked.backend is None and not asked.variants and install.target.has_only_small_graphics):
        return asked._replace(backend=CPU)
    return asked


def _keeps_pins(solution: Solution, request: Draft) -> bool:
    lines = request.install.prediction.lines
    releases = {name: choice.release for name, choice in solution.others.items()}
    releases |= {name: build.release for name, build in solution.builds.items()}
    label = request.install.requirements["torch"].label
    return label in ("", solution.torch.label, solution.torch.variant) and all(
        satisfies(release, merged_requirement(name, lines).public_specifier)
        for name, release in releases.items()
        if release
    )
