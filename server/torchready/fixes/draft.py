"""A project with edits applied in memory, ready to be checked again."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from torchready.checker.route import RouteResult, check_route
from torchready.matrix.matrix import Matrix
from torchready.model.text import Document, Edit, Span, apply_edits
from torchready.project.files import EditedFiles
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.resolve.context import CheckContext
from torchready.rules.context import PredictedInstall


class Draft:
    """One route of a project on one machine, after any number of edits. Only the routes they bear on are read again."""

    def __init__(
        self,
        project: Project,
        route_key: str,
        context: CheckContext,
        originals: Mapping[str, Document] = {},
        parent: "Draft | None" = None,
    ) -> None:
        self.project = project
        self.context = context
        self.route: Route = project.route(route_key)
        self.originals = originals
        """Each edited document as it was before the first edit, by path."""
        self.installs_elsewhere: dict[tuple[str, str], PredictedInstall] = {}
        """What the regression checks have predicted for these files, by route and platform."""
        self._results: dict[tuple[str, int], tuple[CheckContext, RouteResult]] = {}
        self._parent = parent
        self._drafts: dict[tuple[tuple[str, str], ...], Draft] = parent._drafts if parent else {}
        """All that were made from the same first draft, by the path and the text of each edited file."""

    @cached_property
    def result(self) -> RouteResult:
        return check_route(self.route, self.context._replace(is_draft=True))

    def result_of(self, route: Route, context: CheckContext) -> RouteResult:
        """Check any route of these files on any machine, once however often it is asked."""
        if route.key == self.route.key and context is self.context:
            return self.result
        # A context is too large to hash. It is kept, so that no other can get its id.
        key = route.key, id(context)
        if key not in self._results:
            self._results[key] = context, check_route(route, context._replace(is_draft=True))
        return self._results[key][1]

    @cached_property
    def faults(self) -> Counter[str]:
        """How many failing findings each rule has."""
        return Counter(finding.rule for finding in self.result.findings if finding.fails)

    @property
    def install(self) -> PredictedInstall:
        return self.result.install

    @cached_property
    def unedited_install(self) -> PredictedInstall:
        """What the route would install before any edit."""
        if self._parent:
            return self._parent.unedited_install
        project = self.project.reloaded(EditedFiles(self.project.files, self.originals), self.originals)
        route = project.route(self.route.key)
        return PredictedInstall(self.context.for_route(route), route)

    @property
    def matrix(self) -> Matrix:
        return self.context.matrix

    def document(self, path: str) -> Document:
        return self.project.files.read(path)

    def text(self, span: Span) -> str:
        return self.document(span.path).text[span.start : span.end]

    def with_context(self, context: CheckContext) -> "Draft":
        """Return the same files and route on another machine."""
        if context is self.context:
            return self
        return Draft(self.project, self.route.key, context, self.originals)

    def edited(self, edits: Iterable[Edit]) -> "Draft":
        """Return a draft with these edits applied, or this very one if there are none."""
        edits_by_path: dict[str, list[Edit]] = {}
        for edit in dict.fromkeys(edits):
            edits_by_path.setdefault(edit.span.path, []).append(edit)
        if not edits_by_path:
            return self
        before = {path: self.document(path) for path in edits_by_path}
        after = {path: old._replace(text=apply_edits(old.text, edits_by_path[path])) for path, old in before.items()}
        files, originals = EditedFiles(self.project.files, after), {**before, **self.originals}
        # A search reaches the same texts in many ways, and again when it is allowed more. They are checked once.
        texts = tuple((path, files.read(path).text) for path in originals)
        if texts not in self._drafts:
            project = self.project.reloaded(files, after)
            self._drafts[texts] = Draft(project, self.route.key, self.context, originals, self)
        return self._drafts[texts]

    def edits(self) -> tuple[Edit, ...]:
        """Return what leads from the originals to this draft: for each file, one edit over the lines that differ."""
        edits = []
        for path, original in self.originals.items():
            text = self.document(path).text
            if text != original.text:
                edits.append(_difference(original, text))
        return tuple(edits)


class DraftEdit(NamedTuple):
    """A possible fix, or one step of it: its title, and the draft that it leads to."""

    title: str
    draft: Draft
    changes_version: bool = False


def _difference(old: Document, new_text: str) -> Edit:
    old_lines = old.text.splitlines(keepends=True)
    new_lines = new_text.splitlines(keepends=True)
    head = _common_start(old_lines, new_lines)
    tail = _common_start(old_lines[len(head) :][::-1], new_lines[len(head) :][::-1])
    head_length, tail_length = sum(map(len, head)), sum(map(len, tail))
    span = Span(old.path, head_length, len(old.text) - tail_length)
    return Edit(span, new_text[head_length : len(new_text) - tail_length])


def _common_start(old_lines: Sequence[str], new_lines: Sequence[str]) -> list[str]:
    common = []
    for old_line, new_line in zip(old_lines, new_lines, strict=False):
        if old_line != new_line:
            break
        common.append(old_line)
    return common
