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


class EncodingFault(NamedTuple):
    """What keeps a program from decoding a file."""

    line: int
    """From 0."""
    reason: str
    """A clause, such as "it is saved as UTF-16"."""
    advice: str = "Save it as UTF-8."


def decode(path: str, data: bytes) -> Document:
    """By the byte-order mark, else as UTF-8, or in the encoding that Python source declares.

    Raises UnicodeDecodeError only for UTF-16 or UTF-32 that is damaged, since such bytes cannot be kept.
    """
    for bom, encoding in _MARKS:
        if data.startswith(bom):
            errors = _KEEP if encoding == "utf-8" else "strict"
            return Document(path, data[len(bom) :].decode(encoding, errors), encoding, bom)
    encoding = (_source_encoding(data) if is_python_source(path) else None) or "utf-8"
    return Document(path, data.decode(encoding, _KEEP), encoding)


def encode(document: Document) -> bytes:
    return document.bom + document.text.encode(document.encoding, _KEEP)


def is_python_source(path: str) -> bool:
    return suffix_of(path) in ("py", "pyw")


def _source_encoding(data: bytes) -> str | None:
    """None where Python would refuse the declaration, or where an edit could not give the other bytes back."""
    if b"coding" not in data[:1000]:
        return "utf-8"
    import tokenize

    try:
        encoding = codecs.lookup(tokenize.detect_encoding(iter(data.splitlines(True)).__next__)[0]).name
        is_reversible = "escape" not in encoding and data.decode(encoding, _KEEP).encode(encoding, _KEEP) == data
    except (SyntaxError, LookupError, ValueError):
        return None
    return encoding if is_reversible else None


def has_kept_bytes(text: str) -> bool:
    return not text.isascii() and re.search(_KEPT, text) is not None


def legible(text: str) -> str:
    """With U+FFFD for each kept byte: for output, and for parsers that refuse them. Every offset stays."""
    return text if text.isascii() else re.sub(_KEPT, "\ufffd", text)


def undecodable(document: Document) -> EncodingFault | None:
    """The first byte that was kept."""
    found = None if document.text.isascii() else re.search("[\udc80-\udcff]", document.text)
    if found is None:
        return None
    line = LineMap(document.text).position(found.start())[0]
    byte = ord(found[0]) - 0xDC00
    return EncodingFault(line, f"line {line + 1} has the byte 0x{byte:02X}, which is not {document.encoding.upper()}")


def not_utf8(document: Document) -> EncodingFault | None:
    """Why a program that reads only UTF-8 would refuse the file."""
    if document.bom and document.encoding != "utf-8":
        return EncodingFault(0, f"it is saved as {document.encoding[:6].upper()}")
    return undecodable(document._replace(text=encode(document).decode("utf-8", _KEEP), encoding="utf-8"))


def refused_by_python(document: Document) -> EncodingFault | None:
    """Why Python would not run this source file."""
    import tokenize

    if document.bom and document.encoding != "utf-8":
        return not_utf8(document)
    if flaw := undecodable(document):
        return flaw
    try:
        tokenize.detect_encoding(iter(encode(document).splitlines(True)).__next__)
    except SyntaxError as error:
        return EncodingFault(0, f"its `coding` comment is wrong ({error.msg})", "Correct or remove that comment.")
    return None
