"""Inlay hints, hovers and completion on the lines of a requirements file."""

import re
from collections.abc import Iterator

from lsprotocol import types
from pygls.capabilities import get_capability

from torchready.check.route import RouteResult
from torchready.lsp.state import Server
from torchready.model.encoding import legible
from torchready.model.text import Span
from torchready.model.urls import redacted
from torchready.session.session import Session


def _lines(session: Session, path: str) -> Iterator[tuple[RouteResult, str, Span]]:
    """Each package that a line of the file decides, as the route that matters most on this machine sees it."""
    seen = set()
    for result in (*session.report.own_routes, *session.report.routes):
        for name, requirement in result.install.requirements.items():
            if requirement.span and requirement.span.path == path and (name, requirement.span) not in seen:
                seen.add((name, requirement.span))
                yield result, name, requirement.span


async def inlay_hints(server: Server, params: types.InlayHintParams) -> list[types.InlayHint]:
    from torchready.report.reasons import hint

    if (found := await server.session_for(params.text_document.uri)) is None:
        return []
    positions = server.publisher.positions(*found)
    texts: dict[Span, list[str]] = {}
    for result, name, span in _lines(*found):
        if name in result.selected and (text := hint(result, result.selected[name])):
            texts.setdefault(span, []).append(text)
    hints = [
        types.InlayHint(positions.position(span.end), f"installs {', '.join(own)}", padding_left=True)
        for span, own in texts.items()
    ]
    return [one for one in hints if params.range.start.line <= one.position.line <= params.range.end.line]


async def hover(server: Server, params: types.HoverParams) -> types.Hover | None:
    from torchready.report.reasons import reasons

    if (found := await server.session_for(params.text_document.uri)) is None:
        return None
    positions = server.publisher.positions(*found)
    offset = positions.offset(params.position)
    here = [(result, name, span) for result, name, span in _lines(*found) if span.start <= offset <= span.end]
    formats = get_capability(server.client_capabilities, "text_document.hover.content_format") or ()
    kind = types.MarkupKind.Markdown if types.MarkupKind.Markdown in formats else types.MarkupKind.PlainText
    shown, strong = (_escaped, "**") if kind == types.MarkupKind.Markdown else (redacted, "")
    sections = []
    for result, name, _ in here:
        heading, facts = reasons(result, name)
        listed = (f"- {label}: {shown(text)}" for label, text in facts)
        sections.append("\n".join([strong + shown(heading) + strong, "", *listed]))
    content = types.MarkupContent(kind, legible("\n\n".join(sections)))
    return types.Hover(content, positions.range(here[0][2])) if here else None


def _escaped(text: str) -> str:
    """Text from a file must not become a link, an image or HTML."""
    return re.sub(r"[\\`*\[\]<>!&~|$]|(?<!\w)_|_(?!\w)|:(?=//)", r"\\\g<0>", redacted(text))


async def completion(server: Server, params: types.CompletionParams) -> types.CompletionList:
    """An incomplete list is asked for again at each key. A client would filter a complete one by loose matching."""
    items = await _completions(server, params)
    return types.CompletionList(is_incomplete=bool(items), items=items)


async def _completions(server: Server, params: types.CompletionParams) -> list[types.CompletionItem]:
    from torchready.report.suggestions import suggestions

    if (found := await server.session_for(params.text_document.uri)) is None:
        return []
    session, path = found
    route = next((result for result in session.report.routes if path in result.install.route.paths), None)
    if route is None or route.install.route.kind not in ("requirements", "pyproject"):
        return []
    positions = server.publisher.positions(session, path)
    cursor, (before, after) = positions.offset(params.position), positions.around(params.position)
    offered = suggestions(before, after, route.install.requirements.get("torch"), session.context)
    if params.context and params.context.trigger_kind != types.CompletionTriggerKind.Invoked:
        # A list that opens by itself must not replace text that is already there.
        offered = [one for one in offered if not one.after]
    return [
        types.CompletionItem(
            one.text,
            kind=types.CompletionItemKind.Value,
            detail=one.detail,
            sort_text=f"{place:04}",
            text_edit=types.TextEdit(positions.range(Span(path, cursor - one.before, cursor + one.after)), one.text),
        )
        for place, one in enumerate(offered)
    ]
