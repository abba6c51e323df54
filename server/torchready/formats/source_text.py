"""Text taken from a file that still knows where each of its characters stood."""

from collections.abc import Sequence

from torchready.model.text import Document, Span


class SourceText:
    """A piece of a file. Its characters need not have been adjacent there, as in a line that a backslash continues."""

    __slots__ = ("offsets", "path", "text")

    def __init__(self, path: str, text: str, offsets: Sequence[int]) -> None:
        """`offsets` has one entry for each character and a last one for the end."""
        self.path = path
        self.text = text
        self.offsets = offsets

    @classmethod
    def at(cls, path: str, text: str, start: int) -> "SourceText":
        """Take text that stands in one piece in the file, from the offset `start`."""
        return cls(path, text, range(start, start + len(text) + 1))

    @classmethod
    def of(cls, document: Document) -> "SourceText":
        return cls.at(document.path, document.text, 0)

    @classmethod
    def joined(cls, parts: Sequence["SourceText"]) -> "SourceText":
        if len(parts) == 1:
            return parts[0]
        offsets = [offset for part in parts for offset in part.offsets[:-1]]
        return cls(parts[0].path, "".join(part.text for part in parts), [*offsets, parts[-1].offsets[-1]])

    def part(self, start: int, end: int | None = None) -> "SourceText":
        end = len(self.text) if end is None else end
        return SourceText(self.path, self.text[start:end], self.offsets[start : end + 1])

    def around(self, positions: Sequence[int]) -> list["SourceText"]:
        """Return the parts that are left when the characters at `positions` are cut out."""
        starts = [0, *(position + 1 for position in positions)]
        ends = [*positions, len(self.text)]
        return [self.part(start, end) for start, end in zip(starts, ends, strict=True)]

    def stripped(self) -> "SourceText":
        start = len(self.text) - len(self.text.lstrip())
        end = len(self.text.rstrip())
        return self.part(min(start, end), end)

    def span(self, start: int = 0, end: int | None = None) -> Span:
        """Return where a part stands in the file. An empty part stands just after the character before it."""
        end = len(self.text) if end is None else end
        if start < end:
            return Span(self.path, self.offsets[start], self.offsets[end - 1] + 1)
        offset = self.offsets[start - 1] + 1 if start else self.offsets[0]
        return Span(self.path, offset, offset)
