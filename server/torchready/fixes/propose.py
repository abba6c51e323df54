"""The fixes for a finding in a project's files. Each has been applied in memory and checked again."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from torchready.check.route import BUILD_FAULTS
from torchready.check.route_selection import is_for_other_machines
from torchready.fixes.commands import command_for, is_locked, outdated_locks, relock_for
from torchready.fixes.draft import Draft, DraftEdit
from torchready.fixes.known_issues import STEPS
from torchready.fixes.lines import LINE_FIXES, declare_cuda
from torchready.fixes.markers import splits
from torchready.fixes.other_platforms import with_others_kept
from torchready.fixes.reach import loss
from torchready.fixes.regression import RegressionCheck
from torchready.fixes.search import BuildSearch
from torchready.fixes.shadowing import keep_pypi
from torchready.fixes.syntax import NotEditable
from torchready.model.finding import Finding, Fix
from torchready.project.project import Project
from torchready.resolve.context import CheckContext
from torchready.rules import index_shadows_pypi, numpy_abi
from torchready.rules.messages import build_name, listed

_MOST_STEPS = 4
_MOST_SEARCHES = 12
"""Two remedies can undo each other, and each round would search all builds again."""
_STEPS = {**LINE_FIXES, **STEPS, index_shadows_pypi.NAME: keep_pypi}


def fixes_for(
    finding: Finding, project: Project, context: CheckContext, targets: Sequence[CheckContext] = ()
) -> list[Fix]:
    """Best first. `context` is the machine that the finding holds on, and `targets` are the others."""
    if finding.route is None or finding.span is None or not _is_fixable(finding):
        return []
    start = Draft(project, finding.route, context, {})
    if relock := relock_for(start, finding):
        return [relock]
    if start.route.installer in ("conda", "image") and finding.rule in BUILD_FAULTS:
        return []
    is_library = bool(start.install.requirements) and all(
        requirement.is_published_range for requirement in start.install.requirements.values()
    )
    if not is_locked(start, finding.span.path) and not (is_library and not finding.fails):
        for keep_releases in (True, False) if _is_only_this_platforms(start) else (False,):
            if edits := _edits(start, finding, targets, keep_releases):
                return edits
    return list(filter(None, [command_for(start, finding)]))


def _is_only_this_platforms(start: Draft) -> bool:
    """An Intel Mac needs an old release, which is no reason to move everybody else to it."""
    failure, target = start.install.prediction.failure, start.install.target
    return failure is not None and failure.kind == "no-such-build" and (target.os == "macos" or target.arch != "x86_64")


def _edits(start: Draft, finding: Finding, targets: Sequence[CheckContext], keep_releases: bool) -> list[Fix]:
    for may_move in (False, True):
        manner = _Manner(targets, may_move)
        bystanders = RegressionCheck(start, targets, keep_releases=keep_releases or not may_move)
        if best := _Repair(start, finding, bystanders, manner).fix():
            adds_pages = any(edit.text.count("-f ") > start.text(edit.span).count("-f ") for edit in best.edits)
            other = _Repair(start, finding, bystanders, manner._replace(as_index=True)).fix() if adds_pages else None
            both = [best, other] if other and other.edits != best.edits else [best]
            return sorted(both, key=lambda fix: fix.changes_version)
    return []


def _is_fixable(finding: Finding) -> bool:
    return finding.topic == "pins" and (finding.rule in _STEPS or finding.rule in BUILD_FAULTS)


class _Manner(NamedTuple):
    targets: Sequence[CheckContext]
    may_move: bool
    as_index: bool = False


class _Repair:
    def __init__(self, start: Draft, finding: Finding, bystanders: RegressionCheck, manner: _Manner) -> None:
        self._start = start
        self._finding = finding
        self._bystanders = bystanders
        self._manner = manner
        self._searches = 0
        self._tolerated = start.faults - Counter([finding.rule])

    def fix(self) -> Fix | None:
        for step in self._chains(self._start, self._finding, _MOST_STEPS):
            harmless = self._sparing_others(step) if self._clears(step.draft) else None
            whole = self._for_every_target(harmless) if harmless else None
            edits = whole.draft.edits() if whole else ()
            if whole is None or not edits or any(is_locked(self._start, edit.span.path) for edit in edits):
                continue
            changes_version = whole.changes_version or self._bystanders.are_moved_by(whole.draft)
            if self._manner.may_move or not changes_version:
                return Fix(
                    whole.title + _consequences(self._start, whole, self._manner.targets), edits, changes_version
                )
        return None

    def _sparing_others(self, step: DraftEdit) -> DraftEdit | None:
        if self._bystanders.passes(step.draft):
            return step
        if self._finding.rule in BUILD_FAULTS:
            # The search has tried every split.
            return None
        kept = (with_others_kept(step, self._bystanders, split) for split in splits(self._start.install.target))
        return next(filter(None, kept), None)

    def _clears(self, draft: Draft) -> bool:
        """Faults are counted as each step is made, which leaves the findings that are only `info`."""
        before, after = (sum(one.rule == self._finding.rule for one in d.result.findings) for d in (self._start, draft))
        return not draft.route.unreadable_files[len(self._start.route.unreadable_files) :] and (
            after < before or bool(self._start.faults[self._finding.rule])
        )

    def _chains(self, draft: Draft, finding: Finding, steps_left: int) -> Iterator[DraftEdit]:
        """A fix for `finding`, followed by fixes for whatever that uncovers."""
        for step in self._steps(draft, finding) if self._searches < _MOST_SEARCHES else ():
            uncovered = self._uncovered(step.draft)
            if uncovered is None:
                yield step
            elif steps_left > 1:
                yield from (_joined(step, rest) for rest in self._chains(step.draft, uncovered, steps_left - 1))

    def _steps(self, draft: Draft, finding: Finding) -> Iterator[DraftEdit]:
        manner = self._manner
        self._searches += 1
        try:
            if draft.install.prediction.cpu_because and finding.rule in BUILD_FAULTS:
                yield from declare_cuda(draft)
            elif finding.rule in BUILD_FAULTS:
                others = [context.target for context in manner.targets]
                yield from BuildSearch(
                    draft, finding, self._bystanders, others, manner.may_move, manner.as_index
                ).steps()
            else:
                yield from (
                    one for one in _STEPS[finding.rule](draft, finding) if manner.may_move or not one.changes_version
                )
        except NotEditable:
            return

    def _uncovered(self, draft: Draft) -> Finding | None:
        new = draft.faults - self._tolerated
        if not self._manner.may_move:
            # These are about other pins, and get findings and fixes of their own.
            new -= Counter({rule: new[rule] for rule in (numpy_abi.NAME, *STEPS) if rule != self._finding.rule})
        return next((one for one in draft.result.findings if one.fails and new[one.rule] and _is_fixable(one)), None)

    def _for_every_target(self, step: DraftEdit) -> DraftEdit | None:
        """Carries a fix of the build on to the other machines that the route fails on, where a build exists."""
        contexts = [self._start.context, *self._manner.targets]
        for context in self._manner.targets if self._finding.rule in BUILD_FAULTS else ():
            there = step.draft.on(context)
            fault = next((one for one in there.result.findings if one.fails and one.rule in BUILD_FAULTS), None)
            if fault is None or is_for_other_machines(there.result) or there.install.solution is None:
                continue
            others = [other for other in contexts if other is not context]
            bystanders = RegressionCheck(there, others, keep_releases=not self._manner.may_move)
            repair = _Repair(there, fault, bystanders, self._manner._replace(targets=others))
            cures = (one for one in repair._chains(there, fault, _MOST_STEPS) if repair._bystanders.passes(one.draft))
            if (rest := next(cures, None)) is None:
                return None
            step = _joined(step, rest._replace(title=f"For {context.name}, {rest.title[0].lower()}{rest.title[1:]}"))
        return step


def _consequences(start: Draft, step: DraftEdit, targets: Sequence[CheckContext]) -> str:
    """What the title must add: a release that moves, the machines that a platform loses, a lock to renew."""
    old, new, remarks = start.install.stack, step.draft.install.stack, []
    if old and new and old.torch.release != new.torch.release and not step.changes_version:
        remarks.append(f"This installs torch {new.torch.release} in place of {old.torch.release}")
    for context in (start.context, *targets):
        before, after = start.on(context).install, step.draft.on(context).install
        if (
            before.stack
            and after.stack
            and (lost := str(loss(after.stack, before.stack, before.target, context.matrix)))
        ):
            remarks.append(f"On {before.target.platform_name} the new build does not run on {lost}")
    remarks += [f"Then run `{lock.command}`" for lock in outdated_locks(start.project, step.draft.changed)]
    return "".join(f". {remark}" for remark in dict.fromkeys(remarks))


def _joined(first: DraftEdit, then: DraftEdit) -> DraftEdit:
    title = f"{first.title}, and {then.title[0].lower()}{then.title[1:]}"
    before, after = first.draft.install.prediction.selected, then.draft.install.prediction.selected
    moves_again = (
        "torch" in before and "torch" in after and before["torch"].build.release != after["torch"].build.release
    )
    if first.changes_version and moves_again and not then.title.startswith("For "):
        others = listed(f"{name} {candidate.build.release}" for name, candidate in after.items() if name != "torch")
        title = f"Move to {build_name(after['torch'].build)}{f' with {others}' if others else ''}"
    return DraftEdit(title, then.draft, first.changes_version or then.changes_version)
