"""Text taken from a file that still knows where each of its characters stood."""

from collections.abc import Sequence

from torchready.model.text import Span


class SourceText:
    __slots__ = ("offsets", "path", "text")

    def __init__(self, path: str, text: str, offsets: Sequence[int]) -> None:
        """`offsets` has one entry for each character and a last one for the end."""
        self.path = path
        self.text = text
        self.offsets = offsets

    @classmethod
    def at(cls, path: str, text: str, start: int) -> "SourceText":
        return cls(path, text, range(start, start + len(text) + 1))

    @classmethod
    def joined(cls, parts: Sequence["SourceText"]) -> "SourceText":
        if len(parts) == 1:
            return parts[0]
        offsets = [offset for part in parts for offset in part.offsets[:-1]]
        return cls(parts[0].path, "".join(part.text for part in parts), [*offsets, parts[-1].offsets[-1]])

    def part(self, start: int, end: int | None = None) -> "SourceText":
        end = len(self.text) if end is None else end
        return SourceText(self.path, self.text[start:end], self.offsets[start : end + 1])

    def stripped(self) -> "SourceText":
        end = len(self.text.rstrip())
        return self.part(min(len(self.text) - len(self.text.lstrip()), end), end)

    def span(self, start: int = 0, end: int | None = None) -> Span:
        end = len(self.text) if end is None else end
        if start < end:
            return Span(self.path, self.offsets[start], self.offsets[end - 1] + 1)
        place = self.offsets[start - 1] + 1 if start else self.offsets[0]
        return Span(self.path, place, place)
