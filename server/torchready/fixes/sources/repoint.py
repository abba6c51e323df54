"""Pointing an index that a file already names at another variant. For PDM, Pipenv and pixi it is the only edit."""

import re
from collections.abc import Iterator

from torchready.fixes.draft import Draft
from torchready.fixes.sources.base import SourceEdit, SourceEditor
from torchready.fixes.syntax import NotEditable
from torchready.model.text import Edit, Span
from torchready.resolve.solve import Solution
from torchready.resolve.sources import Source


class RepointSourceEditor(SourceEditor):
    """Changes the address in a TOML table, and adds no source."""

    def edits_for(self, draft: Draft, solution: Solution, *, as_index: bool) -> Iterator[SourceEdit]:
        if repointed := with_table_repointed(draft, solution):
            yield SourceEdit(repointed)


def repoint_edit(draft: Draft, source: Source, directory: str) -> Edit:
    """Replace only the end of a source's address, so that credentials keep their quotes and escapes."""
    assert source.option and source.option.value_span
    url, span = source.option.value, source.option.value_span
    if not url.startswith(source.base):
        return Edit(span, f"{source.base}/{directory}")
    ending = url.removeprefix(source.base)
    if not draft.text(span).endswith(ending):
        raise NotEditable
    new_ending = f"/{directory}"
    old_directory = f"/{source.directory}".rstrip("/")
    if ending.startswith(old_directory) and not ending.endswith(".html"):
        # Such as the page in `/cu121/torch/`.
        new_ending += ending.removeprefix(old_directory)
    return Edit(span._replace(start=span.end - len(ending)), new_ending)


def with_table_repointed(draft: Draft, solution: Solution) -> Draft | None:
    """Point the TOML table that gives torch at the solution's directory. Return None if there is no such table."""
    sources = draft.install.prediction.sources.for_package("torch").pytorch
    directory = solution.torch.directory
    if not sources or not directory:
        return None
    source = sources[0]
    option = source.option
    if option is None or option.value_span is None or option.syntax != "table":
        return None
    if source.page and not source.page.endswith(".html"):
        return None
    edits = [repoint_edit(draft, source, directory)]
    if source.directory:
        edits += _rename_edits(draft, option.value_span.path, source.directory, directory)
    return draft.edited(edits)


def _rename_edits(draft: Draft, path: str, old_directory: str, new_directory: str) -> list[Edit]:
    """Rename the one index whose name says its variant, as `pytorch-cu121` does, wherever the name is used."""
    text = draft.document(path).text
    names = re.findall(rf"""(?m)^[#\s]*name\s*=\s*["']([\w.-]*{re.escape(old_directory)}[\w.-]*)["']""", text)
    if len(names) != 1:
        return []
    old_name = names[0]
    new_name = old_name.replace(old_directory, new_directory)
    if new_name in text:
        return []
    uses = re.finditer(rf"""\b(?:name|index|source)\s*=\s*["']({re.escape(old_name)})["']""", text)
    return [Edit(Span(path, *use.span(1)), new_name) for use in uses]
