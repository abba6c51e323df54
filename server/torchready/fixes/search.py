"""Fixes for the rules whose fault is the build itself: a search through the solver's answers."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby, islice, takewhile

from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.target import Target, platform_target
from torchready.check.route import BUILD_FAULTS
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.forms import supplies
from torchready.fixes.known_issues import is_avoided
from torchready.fixes.markers import Split, splits
from torchready.fixes.other_platforms import can_spare, with_others_kept
from torchready.fixes.pins import PinStrictness, pin_edits, repinning, unfreezing, unmet_in
from torchready.fixes.regression import PlatformOutcome, RegressionCheck
from torchready.fixes.supply import SourceEdit
from torchready.fixes.syntax import NotEditable
from torchready.formats.requirement import parse_marker
from torchready.matrix.values import satisfies
from torchready.model.finding import Finding
from torchready.model.variant import accelerator
from torchready.resolve.dependencies import Unmet
from torchready.resolve.fit import wheel_runs
from torchready.resolve.solve import Solution, SolveRequest, solve
from torchready.rules import companion_mismatch, cpu_only_build
from torchready.rules.context import RuleContext
from torchready.rules.messages import build_name, first_to_change, listed

_MOST_SOLUTIONS = 12
_MOST_ATTEMPTS = 120
"""A fix that exists takes a handful. This bounds the wait where none does."""
_A_FUTURE_RELEASE = "9999"


def wish_for(draft: Draft, finding: Finding) -> SolveRequest:
    request = draft.install.solve_request
    return request._replace(backend=CUDA) if finding.rule == cpu_only_build.NAME else request


def sound_solutions(request: SolveRequest, context: RuleContext) -> Iterator[Solution]:
    """A build with a known issue is never moved to, though one that is pinned is kept."""
    for solution in solve(request, context.target, context.matrix):
        if solution.torch.release == request.requirements["torch"].exact or not is_avoided(solution.torch, context):
            yield solution


class BuildSearch:
    def __init__(
        self,
        draft: Draft,
        finding: Finding,
        bystanders: RegressionCheck,
        others: Sequence[Target],
        may_move: bool,
        as_index: bool,
    ) -> None:
        self._others = others
        self._attempts = 0
        self._draft = draft
        self._request = wish_for(draft, finding)
        self._bystanders = bystanders
        self._may_move = may_move
        self._as_index = as_index
        # A mismatch that only a new version can cure does not hold up a fix that changes none.
        mismatches = draft.faults[companion_mismatch.NAME] - (finding.rule == companion_mismatch.NAME)
        self._tolerated = Counter({companion_mismatch.NAME: 0 if may_move else mismatches})

    def steps(self) -> Iterator[DraftEdit]:
        solutions: Iterator[Solution] = takewhile(
            lambda one: self._may_move or not one.moves, sound_solutions(self._request, self._draft.install)
        )
        if not self._may_move:
            solutions = filter(self._keeps_torch, solutions)
        # No marker tells apart two machines of one platform, so they must share a build.
        twins = [other for other in self._others if other.platform == self._draft.install.target.platform]
        shared = (solution for solution in solutions if all(self._suits(solution, twin) for twin in twins))
        for _, same_release in groupby(islice(shared, _MOST_SOLUTIONS), key=lambda one: one.torch.release):
            if self._attempts >= _MOST_ATTEMPTS:
                return
            harmful: list[tuple[Solution, SourceEdit, list[PlatformOutcome]]] = []
            failed: list[tuple[Solution, SourceEdit]] = []
            for solution in sorted(
                same_release, key=lambda one: not all(self._suits(one, other) for other in self._others)
            ):
                for supply in supplies(self._draft, solution, as_index=self._as_index):
                    step = self._settled(solution, supply, None)
                    if step is None:
                        failed.append((solution, supply))
                    elif self._bystanders.passes(step.draft):
                        yield step
                    else:
                        harmful.append((solution, supply, list(self._bystanders.harm_of(step.draft))))
            for split in splits(self._draft.install.target):
                for solution, supply, harm in harmful:
                    if can_spare(split, harm) and (step := self._settled(solution, supply, split)):
                        yield with_others_kept(step, self._bystanders, split) or step
            # Where one lock serves all platforms, harm elsewhere shows as a failure here.
            for solution, supply in failed[-1:] if self._draft.route.root.locks else ():
                yield from filter(None, [self._settled(solution, supply, splits(self._draft.install.target)[-1])])

    def _keeps_torch(self, solution: Solution) -> bool:
        present = self._draft.install.prediction.selected.get("torch")
        return present is None or present.build.release == solution.torch.release

    def _suits(self, solution: Solution, other: Target) -> bool:
        torch = solution.torch
        runs = accelerator(torch.variant) == "cuda" and wheel_runs(
            torch.release, torch.variant, other, self._draft.context.matrix
        )
        return runs or not other.gpus or self._request.backend is CPU

    def _settled(self, solution: Solution, supply: SourceEdit, split: Split | None) -> DraftEdit | None:
        """Tighten one pin at a time until the installer would pick the solution."""
        if not supply.draft.install.requirements:
            return None
        grips = self._first_grips(solution, supply)
        if split and solution.torch.label == "cpu":
            # The source holds everywhere, so each side must say which of the two builds it means.
            grips |= {
                name: PinStrictness.LABEL
                for name, build in solution.builds.items()
                if build.label and name not in grips and self._request.requirements[name].exact
            }
        clashes = [one for one in unmet_in(supply.draft, solution) if one.clash]
        while self._attempts < _MOST_ATTEMPTS:
            self._attempts += 1
            moves = solution.moves or self._request.locked not in (None, solution.torch.release)
            narrowed = [name for name, grip in grips.items() if self._narrows(name, grip)]
            narrows = any(not (split and self._is_given(name, solution)) for name in narrowed)
            changes_version = moves or narrows or bool(clashes)
            if changes_version and not self._may_move:
                return None
            aim = solution.without_labels() if supply.from_pypi or supply.drops_labels else solution
            try:
                # The frozen libraries are Linux's.
                leaves_linux = split and not platform_target("linux-x86_64").applies(parse_marker(split.new))
                thawed = [] if leaves_linux else unfreezing(supply.draft, aim, self._draft.install)
                repinned = [edit for edit in repinning(supply.draft, clashes) if edit.span not in dict(thawed)]
                edits = [*pin_edits(supply.draft, aim, grips, split), *thawed, *repinned]
            except NotEditable:
                return None
            draft = supply.draft.edited(edits)
            if self._is_cured(draft) and self._keeps_the_lock(draft, solution):
                title = self._title(solution, supply, grips, clashes)
                drops = ", and drop the pins of the old build's libraries" * any(not edit.text for edit in thawed)
                return DraftEdit(title + drops, draft, changes_version)
            astray = next((name for name in solution.builds if self._is_astray(draft, solution, name)), None)
            if astray is None or grips.get(astray) == PinStrictness.LABEL:
                return None
            grips[astray] = self._tighter(astray, grips.get(astray, PinStrictness.LEAVE))
        return None

    def _is_cured(self, draft: Draft) -> bool:
        left = Counter({rule: count for rule, count in draft.faults.items() if rule in BUILD_FAULTS})
        torch = draft.install.stack.torch if draft.install.stack else None
        as_wished = torch is not None and self._request.backend in (None, torch.backend)
        return as_wished and bool(draft.install.prediction.selected) and not left - self._tolerated

    def _keeps_the_lock(self, draft: Draft, solution: Solution) -> bool:
        """A new source makes the tool choose afresh, which must not upgrade torch unasked."""
        return (
            self._request.locked is None
            or draft.install.prediction.selected["torch"].build.release == solution.torch.release
        )

    def _is_astray(self, draft: Draft, solution: Solution, name: str) -> bool:
        candidate, build = draft.install.prediction.selected.get(name), solution.builds[name]
        if candidate is None:
            failure = draft.install.prediction.failure
            return failure is not None and failure.requirement.name == name and failure.requirement.settled
        wrong_variant = name in draft.context.matrix.tracked and candidate.build.variant != build.variant
        return wrong_variant or candidate.build.release != build.release

    def _first_grips(self, solution: Solution, supply: SourceEdit) -> dict[str, PinStrictness]:
        """An open range is capped even where it works today, because PyPI's next release would win."""
        install, requirements = self._draft.install, self._request.requirements
        if (
            not self._is_open()
            or not supply.draft.install.prediction.sources.for_package("torch").has_pypi
            or install.target.os == "macos"
        ):
            return {}
        return {
            name: PinStrictness.CAP
            for name in solution.builds
            if name in install.matrix.tracked and not requirements[name].exact
        }

    def _is_open(self) -> bool:
        install, requirements = self._draft.install, self._request.requirements
        pairings = [
            install.matrix.companions.pairing(n, requirement.exact or "", install.target.platform)
            for n, requirement in requirements.items()
        ]
        bounds = [requirements["torch"].public_specifier, *(pairing.requires or "" for pairing in pairings if pairing)]
        return all(satisfies(_A_FUTURE_RELEASE, bound) for bound in bounds)

    def _is_given(self, name: str, solution: Solution) -> bool:
        """Whether the range ends at the solution's release anyway, so that a pin only serves to name the build."""
        present = self._draft.install.prediction.selected.get(name)
        return present is not None and present.build.release == solution.builds[name].release and not self._is_open()

    def _narrows(self, name: str, grip: PinStrictness) -> bool:
        return grip != PinStrictness.LEAVE and not self._request.requirements[name].exact

    def _tighter(self, name: str, grip: PinStrictness) -> PinStrictness:
        requirements = self._request.requirements
        if requirements[name].exact or grip == PinStrictness.PIN:
            return PinStrictness.LABEL
        return PinStrictness.PIN if grip == PinStrictness.CAP or requirements["torch"].exact else PinStrictness.CAP

    def _title(
        self, solution: Solution, supply: SourceEdit, grips: dict[str, PinStrictness], clashes: list[Unmet]
    ) -> str:
        requirements, builds = self._request.requirements, solution.builds
        moved = [name for name in builds if not satisfies(builds[name].release, requirements[name].public_specifier)]
        narrowed = [name for name, grip in grips.items() if self._narrows(name, grip) and name not in moved]
        actions = [f"move {listed(f'{name} to {builds[name].release}' for name in moved)}"] if moved else []
        actions += [f"write {one.dependency}" for one in clashes]
        if narrowed:
            verb = "cap" if all(grips[name] == PinStrictness.CAP for name in narrowed) else "pin"
            actions.append(f"{verb} {listed(f'{name} at {builds[name].release}' for name in narrowed)}")
        if supply.drops_labels and supply.draft is self._draft:
            actions.append("leave the label out")
        elif supply.draft is not self._draft or not actions or grips.get("torch") == PinStrictness.LABEL:
            changed = builds[first_to_change(self._draft.install, solution)]
            name = f"the {solution.torch.variant} build" if actions else build_name(changed)
            place = "PyPI" if supply.from_pypi or (solution.on_pypi and not changed.label) else "PyTorch's index"
            actions.append(f"take {name} from {place}{f' with {supply.how}' if supply.how else ''}")
        title = ", and ".join(filter(None, (", ".join(actions[:-1]), actions[-1])))
        return title[0].upper() + title[1:]
