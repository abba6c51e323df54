"""Bytes to text and back. Bytes that do not decode are kept, so that an edit leaves them as they were."""

import codecs
import re
from typing import NamedTuple

from torchready.model.paths import suffix_of
from torchready.model.text import Document, LineMap

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_KEEP = "surrogateescape"
_KEPT = "[\ud800-\udfff]"
_HEADER_LENGTH = 1000


class EncodingFault(NamedTuple):
    """What keeps a program from decoding a file."""

    line: int
    """The line at fault, counted from 0."""
    reason: str
    """A clause, such as "it is saved as UTF-16"."""
    advice: str = "Save it as UTF-8."


def decode(path: str, data: bytes) -> Document:
    """Decode by the byte-order mark, else as UTF-8, or in the encoding that Python source declares.

    Raises UnicodeDecodeError only for UTF-16 or UTF-32 that is damaged, since such bytes cannot be kept.
    """
    for bom, encoding in _MARKS:
        if data.startswith(bom):
            errors = _KEEP if encoding == "utf-8" else "strict"
            return Document(path, data[len(bom) :].decode(encoding, errors), encoding, bom)
    encoding = _source_encoding(data) if is_python_source(path) else "utf-8"
    return Document(path, data.decode(encoding, _KEEP), encoding)


def encode(document: Document) -> bytes:
    return document.bom + document.text.encode(document.encoding, _KEEP)


def is_python_source(path: str) -> bool:
    return suffix_of(path) in ("py", "pyw")


def _source_encoding(data: bytes) -> str:
    """Return the encoding that source declares, unless Python refuses it or an edit could not give the bytes back."""
    if b"coding" not in data[:_HEADER_LENGTH]:
        return "utf-8"
    try:
        encoding = codecs.lookup(_declared_encoding(data)).name
        is_reversible = "escape" not in encoding and data.decode(encoding, _KEEP).encode(encoding, _KEEP) == data
    except (SyntaxError, LookupError, ValueError):
        return "utf-8"
    return encoding if is_reversible else "utf-8"


def _declared_encoding(data: bytes) -> str:
    """Return the encoding of Python source, or raise SyntaxError."""
    # The module is slow to import, and few files declare an encoding.
    import tokenize

    lines = iter(data.splitlines(keepends=True))
    return tokenize.detect_encoding(lines.__next__)[0]


def has_kept_bytes(text: str) -> bool:
    """Tell whether the text holds bytes that did not decode."""
    return not text.isascii() and re.search(_KEPT, text) is not None


def legible(text: str) -> str:
    """Put U+FFFD for each kept byte: for output, and for parsers that refuse them. Every offset stays."""
    return text if text.isascii() else re.sub(_KEPT, "\ufffd", text)


def undecodable(document: Document) -> EncodingFault | None:
    """Describe the first byte that did not decode."""
    kept = None if document.text.isascii() else re.search("[\udc80-\udcff]", document.text)
    if kept is None:
        return None
    line, _ = LineMap(document.text).position(kept.start())
    (byte,) = kept[0].encode("utf-8", _KEEP)
    return EncodingFault(line, f"line {line + 1} has the byte 0x{byte:02X}, which is not {document.encoding.upper()}")


def not_utf8(document: Document) -> EncodingFault | None:
    """Say why a program that reads only UTF-8 would refuse the file."""
    if document.bom and document.encoding != "utf-8":
        name = document.encoding.removesuffix("-le").removesuffix("-be")
        return EncodingFault(0, f"it is saved as {name.upper()}")
    return undecodable(document._replace(text=encode(document).decode("utf-8", _KEEP), encoding="utf-8"))


def refused_by_python(document: Document) -> EncodingFault | None:
    """Say why Python would not run this source file."""
    if document.bom and document.encoding != "utf-8":
        return not_utf8(document)
    if fault := undecodable(document):
        return fault
    try:
        _declared_encoding(encode(document))
    except SyntaxError as error:
        return EncodingFault(0, f"its `coding` comment is wrong ({error.msg})", "Correct or remove that comment.")
    return None
