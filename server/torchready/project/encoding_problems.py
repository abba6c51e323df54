"""What a route's own installer would refuse, or pass over, in the way that its files are saved.

The files are read all the same, so that their other faults show at once.
"""

import re
from collections.abc import Iterator

from torchready.formats.registry import Kind
from torchready.model.encoding import EncodingFault, encode, not_utf8, refused_by_python, undecodable
from torchready.model.paths import name_of
from torchready.model.text import Document, LineMap, Span
from torchready.project.files import Files, Unreadable
from torchready.project.route import EncodingProblem, Route

_WITHOUT_MARK = "Save it as UTF-8 without that mark."
_TOML: tuple[Kind, ...] = ("pyproject", "pipfile", "pixi", "pylock")
_PIP_DECLARATION = re.compile(rb"(?:[^\n]*\n)??#[^\n]*?coding[:=][ \t]*([-\w.]+)")


def objections_to(route: Route, kinds: dict[str, Kind], files: Files) -> Iterator[EncodingProblem]:
    """`kinds` has each file that the route reads, and how."""
    for path, kind in kinds.items():
        if kind in ("shell", "prose", "notebook"):
            continue
        try:
            document = files.read(path)
        except Unreadable:
            continue
        objection = _objection(document, document, kind, route)
        if objection is None and (saved := _saved(files, path)) and saved is not document:
            # An editor has decoded its buffer, and the installer will read the disk.
            objection = _objection(saved, document, kind, route)
        if objection:
            yield objection


def _saved(files: Files, path: str) -> Document | None:
    try:
        return files.saved(path)
    except Unreadable:
        return None


def _objection(saved: Document, shown: Document, kind: Kind, route: Route) -> EncodingProblem | None:
    if kind == "inline-script":
        return _to_script(saved, shown)
    tool = {"dockerfile": "Docker", "setup.cfg": "setuptools", "setup.py": "Python", "conda": "conda"}.get(kind)
    if kind == "requirements":
        tool = "uv" if route.installer == "uv" else "pip"
    tool = tool or route.tool
    flaw = _flaw(saved, kind, tool)
    if flaw is None:
        return None
    by_locale = kind == "requirements" and tool == "pip" and not saved.bom and not _PIP_DECLARATION.match(encode(saved))
    return _placed(shown, flaw, f"{tool} refuses {name_of(saved.path)}")._replace(by_locale=by_locale)


def _flaw(document: Document, kind: Kind, tool: str) -> EncodingFault | None:
    if kind == "setup.py":
        return refused_by_python(document)
    if kind == "requirements" and tool == "pip":
        return _refused_by_pip(document)
    if kind == "dockerfile":
        return not_utf8(document) if document.encoding != "utf-8" else None
    if kind in ("requirements", "conda") and document.encoding.startswith("utf-16"):
        return None
    if kind == "requirements" and document.bom and document.encoding == "utf-8":
        # After a mark, uv replaces what it cannot decode.
        return None
    refuses_mark = kind == "setup.cfg" or (kind in _TOML and tool in ("pip", "Poetry"))
    flaw = not_utf8(document)
    if flaw is None and refuses_mark and document.bom:
        return EncodingFault(0, "it starts with a byte-order mark", _WITHOUT_MARK)
    return flaw


def _refused_by_pip(document: Document) -> EncodingFault | None:
    """pip goes by a byte-order mark, else by a `coding` comment on one of the first two lines, else takes UTF-8."""
    if document.bom or "coding" not in document.text[:1000]:
        return undecodable(document)
    data = encode(document)
    declared = _PIP_DECLARATION.match(data)
    if declared is None:
        return undecodable(document)
    name, cure = declared[1].decode(), "Remove that comment, and save the file as UTF-8."
    try:
        data.decode(name)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start)
        return EncodingFault(line, f"line {line + 1} is not in {name}, which its `coding` comment names", cure)
    except (LookupError, ValueError):
        return EncodingFault(declared[0].count(b"\n"), f"its `coding` comment names {name}, which is no encoding", cure)
    return None


def _to_script(saved: Document, shown: Document) -> EncodingProblem | None:
    """uv takes only UTF-8, whatever Python takes, and only fences that are written exactly."""
    name, fence = name_of(saved.path), re.search(r"(?:^|(?<=[\r\n]))# /// script([ \t]*)(\r\n|\r|\n)", saved.text)
    if fence is None:
        return None
    lines = LineMap(saved.text)
    refuses, ignores = f"uv refuses {name}", f"uv ignores the dependencies of {name}"
    line = lines.position(fence.start())[0]
    if flaw := not_utf8(saved):
        return _placed(shown, flaw, refuses)
    if fence[2] == "\r":
        return _placed(
            shown, EncodingFault(line, "its lines end in a bare CR", "Save it with LF or CRLF line ends."), ignores
        )
    if saved.bom and line == 0:
        return _placed(
            shown, EncodingFault(line, "a byte-order mark stands before `# /// script`", _WITHOUT_MARK), ignores
        )
    if fence[1]:
        return _placed(shown, _trailing_space(line), ignores)
    closing = re.compile(r"(?m)^# ///([ \t]*)\r?$").search(saved.text, fence.end())
    if closing and closing[1]:
        return _placed(shown, _trailing_space(lines.position(closing.start())[0]), refuses)
    return None


def _trailing_space(line: int) -> EncodingFault:
    return EncodingFault(line, f"the fence on line {line + 1} ends in white space", "Remove the space.")


def _placed(document: Document, flaw: EncodingFault, outcome: str) -> EncodingProblem:
    lines = LineMap(document.text)
    start = lines.start(flaw.line)
    span = Span(document.path, start, start + len(lines.line(flaw.line)))
    return EncodingProblem(span, f"{outcome}: {flaw.reason}.", flaw.advice)
