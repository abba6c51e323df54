"""Applying every fix that may be applied, one after another, to a session's buffers."""

import heapq
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from torchready.formats.file_names import is_script
from torchready.model.finding import Finding, Fix
from torchready.model.text import Document, Span, apply_edits
from torchready.session.partitions import Partition
from torchready.session.session import Session, run_to_end

_MAX_FIXES_PER_FILE = 1000
"""Each fix was checked to clear its finding and add none, so only a fault in that check could reach this."""


class Fixed(NamedTuple):
    """The fixes that were applied, and each edited document before the first of them and after the last."""

    applied: list[Fix]
    before: dict[str, Document]
    after: dict[str, Document]


def no_edits() -> Fixed:
    return Fixed(applied=[], before={}, after={})


def apply_fixes(session: Session, *, change_versions: bool, only: Callable[[Finding], bool] | None = None) -> Fixed:
    """Fix the report's first fixable failure, again and again, until none is left. Nothing is written to disk."""
    fixer = _Fixer(session, change_versions, only)
    # A pass looks again only at what its edits bear on. The last pass, which fixes nothing, has seen everything.
    while fixer.fix_routes() or fixer.fix_scripts():
        pass
    return fixer.fixed


class _Fixer:
    def __init__(self, session: Session, change_versions: bool, only: Callable[[Finding], bool] | None) -> None:
        self.fixed = no_edits()
        self._session = session
        self._change_versions = change_versions
        self._only = only
        self._fix_counts: Counter[str] = Counter()
        self._unfixable_in_scripts: set[Finding] = set()

    def fix_routes(self) -> bool:
        """Make one pass over the findings of the routes, and return whether any was fixed."""
        run_to_end(self._session.check_scripts())
        fixed_any = False
        for partition in self._session.partitions:
            queue = _FindingQueue(partition)
            for finding in queue:
                if self._fix(finding):
                    fixed_any = True
                    self._session.check()
                    queue.refresh()
        return fixed_any

    def fix_scripts(self) -> bool:
        """Make one pass over the scripts that have been checked, and return whether any finding was fixed."""
        results = self._session.scripts.results
        faulty = [path for path, result in results.items() if any(map(self._is_wanted, result.findings))]
        fixed_any = False
        for path in faulty:
            while self._fix_next_in_script(path):
                fixed_any = True
        return fixed_any

    def _fix_next_in_script(self, path: str) -> bool:
        # The fix of another script, which this one imports, may have changed its findings too.
        run_to_end(self._session.check_scripts([path]))
        result = self._session.scripts.results.get(path)
        if result is None:
            return False
        for finding in result.findings:
            if finding not in self._unfixable_in_scripts and self._fix(finding):
                return True
            self._unfixable_in_scripts.add(finding)
        return False

    def _is_wanted(self, finding: Finding) -> bool:
        if not finding.fails or finding.rule in self._session.settings.ignore:
            return False
        return self._only is None or self._only(finding)

    def _fix(self, finding: Finding) -> bool:
        """Apply the finding's best fix of those that are allowed, and return whether there was one."""
        if not self._is_wanted(finding):
            return False
        for fix in self._session.fixes(finding):
            if self._is_allowed(fix):
                self._apply(fix, finding)
                return True
        return False

    def _is_allowed(self, fix: Fix) -> bool:
        if not fix.edits or fix.changes_behaviour or (fix.changes_version and not self._change_versions):
            return False
        return all(self._fix_counts[edit.span.path] < _MAX_FIXES_PER_FILE for edit in fix.edits)

    def _apply(self, fix: Fix, finding: Finding) -> None:
        # All are read before any is set, so that the project is checked once for the whole fix.
        documents = {edit.span.path: self._session.document(edit.span.path, finding) for edit in fix.edits}
        for path, old in documents.items():
            edits = [edit for edit in fix.edits if edit.span.path == path]
            new = old._replace(text=apply_edits(old.text, edits))
            self.fixed.before.setdefault(path, old)
            self.fixed.after[path] = new
            self._fix_counts[path] += 1
            self._session.set_buffer(path, new)
        self.fixed.applied.append(fix)
        if scripts := [path for path in documents if is_script(path)]:
            run_to_end(self._session.check_scripts(scripts))


class _QueuedFinding(NamedTuple):
    place_in_report: tuple[int, bool, int]
    serial: int
    """Counts up, so that the findings of one file keep their order."""
    folder: str
    finding: Finding


class _FindingQueue:
    """The failures of a partition's routes in the report's order, where those of one sub-project can be replaced."""

    def __init__(self, partition: Partition) -> None:
        report = partition.report
        self._partition = partition
        self._heap: list[_QueuedFinding] = []
        self._serials = count()
        self._current_from: dict[str, int] = {}
        """For each refreshed sub-project, the serial below which its entries are out of date."""
        self._reported_by: dict[tuple[str, Span | None, str | None], _QueuedFinding] = {}
        self._machine_order = {other.context.name: index for index, other in enumerate(report.other_targets, 1)}
        self._add(report.findings)

    def __iter__(self) -> Iterator[Finding]:
        while self._heap:
            entry = heapq.heappop(self._heap)
            if self._is_current(entry) and not self._is_duplicate(entry):
                yield entry.finding

    def refresh(self) -> None:
        """Replace the entries of the sub-projects that the last edit bears on."""
        report = self._partition.report
        for folder in report.rechecked:
            self._current_from[folder] = next(self._serials)
            if folder in report.project.sub_projects:
                self._add(report.findings_of(folder))

    def _add(self, findings: Iterable[Finding]) -> None:
        project = self._partition.project
        for finding in findings:
            if finding.route is None or not finding.fails:
                continue
            route = project.route(finding.route)
            place = (self._machine_order.get(finding.target, 0), route.role == "image", project.position(route.path))
            heapq.heappush(self._heap, _QueuedFinding(place, next(self._serials), route.project, finding))

    def _is_current(self, entry: _QueuedFinding) -> bool:
        return entry.serial >= self._current_from.get(entry.folder, 0)

    def _is_duplicate(self, entry: _QueuedFinding) -> bool:
        """Tell whether an earlier sub-project has the same fault in a shared file. The report shows only that one."""
        finding = entry.finding
        fault = (finding.rule, finding.origin or finding.span, finding.target)
        first = self._reported_by.get(fault)
        if first and first.folder != entry.folder and self._is_current(first):
            return True
        self._reported_by[fault] = entry
        return False
