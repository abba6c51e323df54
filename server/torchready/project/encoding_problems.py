"""What a route's own installer would refuse, or pass over, in the way that its files are saved.

The files are read all the same, so that their other faults show at once.
"""

import re
from collections.abc import Iterator, Mapping

from torchready.formats.registry import FORMATS, Kind
from torchready.model.encoding import EncodingFault, encode, not_utf8, refused_by_python, undecodable
from torchready.model.paths import name_of
from torchready.model.text import Document, LineMap, Span
from torchready.project.files import Files, Unreadable, try_read
from torchready.project.route import EncodingProblem, Route

_WITHOUT_MARK = "Save it as UTF-8 without that mark."
_HEADER_LENGTH = 1000
_PIP_DECLARATION = rb"(?:[^\n]*\n)??#[^\n]*?coding[:=][ \t]*([-\w.]+)"
_OPENING_FENCE = r"(?:^|(?<=[\r\n]))# /// script(?P<spaces>[ \t]*)(?P<newline>\r\n|\r|\n)"
_CLOSING_FENCE = r"(?m)^# ///(?P<spaces>[ \t]*)\r?$"


def find_encoding_problems(route: Route, kinds: Mapping[str, Kind], files: Files) -> Iterator[EncodingProblem]:
    """Yield the first problem of each file in `kinds`, which says how the route reads it."""
    for path, kind in kinds.items():
        document = try_read(files, path) if FORMATS[kind].checks_encoding else None
        if document is None:
            continue
        problem = _problem(document, document, kind, route)
        if problem is None and (saved := _saved(files, path)) and saved is not document:
            # An editor has decoded its buffer, and the installer will read the disk.
            problem = _problem(saved, document, kind, route)
        if problem:
            yield problem


def _saved(files: Files, path: str) -> Document | None:
    try:
        return files.saved(path)
    except Unreadable:
        return None


def _problem(saved: Document, shown: Document, kind: Kind, route: Route) -> EncodingProblem | None:
    """Judge the text `saved`, and place the problem on the same line of the text `shown`."""
    if kind == "inline-script":
        return _problem_for_uv_run(saved, shown)
    if kind == "requirements" and not route.profile.has_own_requirements_reader:
        return _problem_for_pip(saved, shown)
    fault = _fault(saved, kind, route)
    if fault is None:
        return None
    program = FORMATS[kind].decoded_by or route.tool
    return _placed(shown, fault, f"{program} refuses {name_of(saved.path)}")


def _fault(document: Document, kind: Kind, route: Route) -> EncodingFault | None:
    if kind == "setup.py":
        return refused_by_python(document)
    if kind == "dockerfile" and document.encoding == "utf-8":
        return None
    if kind in ("requirements", "conda") and document.encoding.startswith("utf-16"):
        return None
    if kind == "requirements" and document.bom and document.encoding == "utf-8":
        # After a mark, uv replaces what it cannot decode.
        return None
    if fault := not_utf8(document):
        return fault
    refuses_mark = kind == "setup.cfg" or (FORMATS[kind].is_toml and route.profile.refuses_toml_bom)
    if document.bom and refuses_mark:
        return EncodingFault(0, "it starts with a byte-order mark", _WITHOUT_MARK)
    return None


def _problem_for_pip(saved: Document, shown: Document) -> EncodingProblem | None:
    fault = _refused_by_pip(saved)
    if fault is None:
        return None
    by_locale = not saved.bom and not re.match(_PIP_DECLARATION, encode(saved))
    return _placed(shown, fault, f"pip refuses {name_of(saved.path)}")._replace(by_locale=by_locale)


def _refused_by_pip(document: Document) -> EncodingFault | None:
    """Decode as pip does: by a byte-order mark, else by a `coding` comment on the first two lines, else as UTF-8."""
    if document.bom or "coding" not in document.text[:_HEADER_LENGTH]:
        return undecodable(document)
    data = encode(document)
    declaration = re.match(_PIP_DECLARATION, data)
    if declaration is None:
        return undecodable(document)
    name, advice = declaration[1].decode(), "Remove that comment, and save the file as UTF-8."
    try:
        data.decode(name)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start)
        return EncodingFault(line, f"line {line + 1} is not in {name}, which its `coding` comment names", advice)
    except (LookupError, ValueError):
        line = declaration[0].count(b"\n")
        return EncodingFault(line, f"its `coding` comment names {name}, which is no encoding", advice)
    return None


def _problem_for_uv_run(saved: Document, shown: Document) -> EncodingProblem | None:
    """Judge a script as uv does, which takes only UTF-8, whatever Python takes, and only fences that are exact."""
    opening = re.search(_OPENING_FENCE, saved.text)
    if opening is None:
        return None
    name = name_of(saved.path)
    if fault := not_utf8(saved):
        return _placed(shown, fault, f"uv refuses {name}")
    if fault := _fault_in_opening_fence(saved, opening):
        return _placed(shown, fault, f"uv ignores the dependencies of {name}")
    closing = re.compile(_CLOSING_FENCE).search(saved.text, opening.end())
    if closing and closing["spaces"]:
        return _placed(shown, _trailing_space(_line_of(closing)), f"uv refuses {name}")
    return None


def _fault_in_opening_fence(document: Document, fence: re.Match[str]) -> EncodingFault | None:
    line = _line_of(fence)
    if fence["newline"] == "\r":
        return EncodingFault(line, "its lines end in a bare CR", "Save it with LF or CRLF line ends.")
    if document.bom and line == 0:
        return EncodingFault(line, "a byte-order mark stands before `# /// script`", _WITHOUT_MARK)
    return _trailing_space(line) if fence["spaces"] else None


def _line_of(match: re.Match[str]) -> int:
    return LineMap(match.string).position(match.start())[0]


def _trailing_space(line: int) -> EncodingFault:
    return EncodingFault(line, f"the fence on line {line + 1} ends in white space", "Remove the space.")


def _placed(document: Document, fault: EncodingFault, outcome: str) -> EncodingProblem:
    lines = LineMap(document.text)
    start = lines.start(fault.line)
    span = Span(document.path, start, start + len(lines.line(fault.line)))
    return EncodingProblem(span, f"{outcome}: {fault.reason}.", fault.advice)
