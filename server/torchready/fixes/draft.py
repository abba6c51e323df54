"""A project with edits applied in memory, ready to be checked again."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

from torchready.check.route import RouteResult, check_route
from torchready.model.text import Document, Edit, Span, apply_edits
from torchready.project.files import EditedFiles
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.rules.context import PredictedInstall


class Draft:
    def __init__(self, project: Project, route: str, context: CheckContext, changed: Mapping[str, Document]) -> None:
        """`changed` holds each edited document as it was at the start."""
        self.project = project
        self.context = context
        self.route: Route = project.route(route)
        self.changed = changed

    @cached_property
    def result(self) -> RouteResult:
        return check_route(self.route, self.context)

    @property
    def install(self) -> PredictedInstall:
        return self.result.install

    @cached_property
    def faults(self) -> Counter[str]:
        return Counter(finding.rule for finding in self.result.findings if finding.fails)

    def document(self, path: str) -> Document:
        return self.project.files.read(path)

    def text(self, span: Span) -> str:
        return self.document(span.path).text[span.start : span.end]

    def on(self, context: CheckContext) -> "Draft":
        return Draft(self.project, self.route.key, context, self.changed)

    def edited(self, edits: Iterable[Edit]) -> "Draft":
        by_path: dict[str, list[Edit]] = {}
        for edit in dict.fromkeys(edits):
            by_path.setdefault(edit.span.path, []).append(edit)
        if not by_path:
            return self
        before = {path: self.document(path) for path in by_path}
        after = {path: old._replace(text=apply_edits(old.text, by_path[path])) for path, old in before.items()}
        project = self.project.reloaded(EditedFiles(self.project.files, after), after)
        return Draft(project, self.route.key, self.context, {**before, **self.changed})

    def edits(self) -> tuple[Edit, ...]:
        """What leads from the start to here: for each file, one edit over the lines that differ."""
        found = (_difference(old, self.document(path).text) for path, old in self.changed.items())
        return tuple(filter(None, found))


class DraftEdit(NamedTuple):
    title: str
    draft: Draft
    changes_version: bool = False


def _difference(old: Document, new_text: str) -> Edit | None:
    before, after = old.text.splitlines(keepends=True), new_text.splitlines(keepends=True)
    same_start = _shared(before, after)
    same_end = _shared(before[same_start:][::-1], after[same_start:][::-1])
    start = sum(map(len, before[:same_start]))
    tail = sum(map(len, before[len(before) - same_end :]))
    edit = Edit(Span(old.path, start, len(old.text) - tail), new_text[start : len(new_text) - tail])
    return edit if old.text != new_text else None


def _shared(one: list[str], other: list[str]) -> int:
    different = (count for count, (own, theirs) in enumerate(zip(one, other, strict=False)) if own != theirs)
    return next(different, min(len(one), len(other)))
