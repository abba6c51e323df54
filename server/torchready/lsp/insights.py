"""Inlay hints, hovers and completion on the lines of a requirements file."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lsprotocol import types
from pygls.capabilities import get_capability

from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.lsp.state import Server
from torchready.model.encoding import legible
from torchready.model.requirement import RequirementLine
from torchready.model.text import Span
from torchready.model.urls import redacted
from torchready.report.other_reasons import other_reasons
from torchready.report.reasons import hint, reasons
from torchready.report.suggestions import suggestions
from torchready.session.session import Session


class _PackageLine(NamedTuple):
    result: RouteResult
    name: str
    written: RequirementLine

    @property
    def span(self) -> Span:
        return self.written.span


def _report_on(session: Session, path: str) -> Report:
    """Return the report for the environment that a file is installed into: its own folder's, if that installs it."""
    reports = session.reports_using(path)
    return next((report for report in reports if report.project.routes_using(path)), reports[0])


def _results_using(session: Session, path: str) -> list[RouteResult]:
    """Return the routes that read a file, the one that matters most on this machine first."""
    report = _report_on(session, path)
    results = report.results_of(report.project.routes_using(path))
    if len(results) > 1:
        using_path = set(map(id, results))
        results = [result for result in report.own_routes if id(result) in using_path] + results
    return results


def _package_lines(session: Session, path: str) -> Iterator[_PackageLine]:
    """Yield each package of torch's family that a line of the file decides."""
    seen = set()
    for result in _results_using(session, path):
        for name, requirement in result.install.requirements.items():
            line = requirement.line
            if line and line.span.path == path and (name, line.span) not in seen:
                seen.add((name, line.span))
                yield _PackageLine(result, name, line)


def _other_lines(session: Session, path: str) -> Iterator[_PackageLine]:
    """Yield each dependent, add-on and runtime that a line of the file names."""
    seen = set()
    for result in _results_using(session, path):
        for name, other in result.install.others.items():
            line = None if other.required_by or other.inherited else other.line
            if line and line.span.path == path and line.span not in seen:
                seen.add(line.span)
                yield _PackageLine(result, name, line)


async def inlay_hints(server: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    if (opened := await server.session_for(params.text_document.uri)) is None:
        return []
    session, path = opened
    source = session.document(path).text
    texts_by_offset: dict[int, list[str]] = {}
    for result, name, line in _package_lines(session, path):
        if name in result.selected and (text := hint(result, result.selected[name])):
            texts_by_offset.setdefault(_hint_offset(line, source), []).append(text)
    positions = server.publisher.positions(session, path)
    hints = []
    for offset, texts in texts_by_offset.items():
        position = positions.position(offset)
        if params.range.start.line <= position.line <= params.range.end.line:
            hints.append(types.InlayHint(position, f"installs {', '.join(texts)}", padding_left=True))
    return hints


def _hint_offset(line: RequirementLine, source: str) -> int:
    """Return the place after a requirement's marker and quotes, where a hint does not read as a part of it."""
    if line.syntax == "lines":
        # That entry takes in the comment.
        return line.marker_span.end
    end = line.entry_span.end
    # A command may itself stand in a Python string, or between backticks.
    while source.startswith(("'", '"', "`"), end):
        end += 1
    return end


async def hover(server: Server, params: types.HoverParams) -> types.Hover | None:
    if (opened := await server.session_for(params.text_document.uri)) is None:
        return None
    session, path = opened
    positions = server.publisher.positions(session, path)
    offset = positions.offset(params.position)
    in_file = (*_other_lines(session, path), *_package_lines(session, path))
    lines = [line for line in in_file if line.span.start <= offset <= line.span.end]
    if not lines:
        return None
    formats = get_capability(server.client_capabilities, "text_document.hover.content_format") or ()
    kind = types.MarkupKind.Markdown if types.MarkupKind.Markdown in formats else types.MarkupKind.PlainText
    text = "\n\n".join(_hover_section(line, kind, server.options.worded) for line in lines)
    return types.Hover(types.MarkupContent(kind, legible(text)), positions.range(lines[0].span))


def _hover_section(line: _PackageLine, kind: types.MarkupKind, worded: Callable[[str], str]) -> str:
    install = line.result.install
    if line.name in install.requirements:
        heading, facts = reasons(line.result, line.name)
    else:
        heading, facts = other_reasons(install, install.others[line.name])
    if kind == types.MarkupKind.Markdown:
        heading, shown = f"**{_escaped(heading)}**", [(label, _escaped(worded(text))) for label, text in facts]
    else:
        heading, shown = redacted(heading), [(label, worded(text)) for label, text in facts]
    return "\n".join([heading, "", *(f"- {label}: {text}" for label, text in shown)])


def _escaped(text: str) -> str:
    """Escape Markdown, so that text from a file cannot become a link, an image or HTML."""
    return re.sub(r"[\\`*\[\]<>!&~|$]|(?<!\w)_|_(?!\w)|:(?=//)", r"\\\g<0>", redacted(text))


async def completion(server: Server, params: types.CompletionParams) -> types.CompletionList:
    items = await _completion_items(server, params)
    # An incomplete list is asked for again at each key. A client would filter a complete one by loose matching.
    return types.CompletionList(is_incomplete=bool(items), items=items)


async def _completion_items(server: Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    if (opened := await server.session_for(params.text_document.uri)) is None:
        return []
    session, path = opened
    report = _report_on(session, path)
    routes = report.project.routes_using(path)
    if not routes or routes[0].kind not in ("requirements", "pyproject"):
        return []
    result = _results_using(session, path)[0]
    positions = server.publisher.positions(session, path)
    before, after = positions.around(params.position)
    offered = suggestions(before, after, result.install)
    if params.context and params.context.trigger_kind != types.CompletionTriggerKind.Invoked:
        # A list that opens by itself must not replace text that is already there.
        offered = [suggestion for suggestion in offered if not suggestion.after]

    cursor = positions.offset(params.position)
    items = []
    for index, suggestion in enumerate(offered):
        replaced = positions.range(Span(path, cursor - suggestion.before, cursor + suggestion.after))
        item = types.CompletionItem(
            suggestion.text,
            kind=types.CompletionItemKind.Value,
            detail=suggestion.detail,
            sort_text=f"{index:04}",
            text_edit=types.TextEdit(replaced, suggestion.text),
        )
        items.append(item)
    return items
