"""Writing an add-on's page or the URL of its wheel, in the form that the route's file has for it."""

from collections.abc import Sequence
from typing import Literal

from torchready.fixes.add_ons.audience import split_for_wheel
from torchready.fixes.draft import Draft
from torchready.fixes.markers import MarkerSplit, join_markers, split_by_system
from torchready.fixes.sources.poetry import PoetrySourceEditor
from torchready.fixes.sources.uv import UvSourceEditor
from torchready.fixes.syntax import NotEditable, insert_before, option_text, requirement_text, rewrite_requirement
from torchready.fixes.toml_edits import TomlEditor, inline_value
from torchready.formats.poetry import POETRY, dependency_tables
from torchready.formats.toml_positions import Key
from torchready.formats.toml_requirements import table_requirements
from torchready.formats.uv_settings import UV, source_entries
from torchready.model.paths import name_of
from torchready.model.requirement import InstallerOption, RequirementLine
from torchready.model.text import Edit, Span
from torchready.model.urls import host_and_path

Form = Literal["options", "uv-tables", "poetry-tables", "pdm-tables", "pixi-tables", "none"]
"""Where a route can say where a package comes from."""

PIP_SYNTAXES = ("lines", "yaml", "command", "notebook")


def form_of(draft: Draft, line: RequirementLine) -> Form:
    route, editor = draft.route, draft.route.profile.source_editor
    if route.root.name.startswith("pixi"):
        return "pixi-tables"
    is_locked_from_toml = route.root.locks and line.syntax in ("array", "table")
    if route.kind not in ("pyproject", "inline-script") and not is_locked_from_toml:
        return "none" if route.kind in ("pipfile", "pylock", "setup.py", "setup.cfg") else "options"
    if editor == "repoint":
        return "pdm-tables"
    # pip has no table for sources, so a project of its gets uv's.
    return "poetry-tables" if editor == "poetry" else "uv-tables"


def pixi_options(editor: TomlEditor) -> Key:
    is_pyproject = name_of(editor.toml.source.path) == "pyproject.toml"
    return ("tool", "pixi", "pypi-options") if is_pyproject else ("pypi-options",)


def with_page(draft: Draft, line: RequirementLine, page: str) -> Draft:
    """Make the route look for a package on a page of links. Raises NotEditable."""
    form = form_of(draft, line)
    if form == "options":
        return draft.edited([page_option(draft, line, page)])
    if form == "none":
        raise NotEditable
    editor = TomlEditor(draft, line.span.path)
    if form == "pixi-tables":
        return draft.edited([editor.add_to_array((*pixi_options(editor), "find-links"), {"url": page})])
    if form == "pdm-tables":
        source = {"name": _new_name(editor, page), "url": page, "type": "find_links"}
        return draft.edited([editor.add_to_array_of_tables(("tool", "pdm", "source"), source)])

    # With `find-links`, uv would still build PyPI's sdist in order to lock for the platforms that the page lacks.
    if form == "uv-tables":
        table, settings = (*UV, "index"), {"format": "flat", "explicit": True}
    elif page.endswith(".html"):
        table, settings = (*POETRY, "source"), {"priority": "explicit"}
    else:
        # Poetry takes any other address for an index.
        raise NotEditable
    if not any(editor.toml.text(*key, "url") == page for key in editor.toml.items(*table)):
        draft = draft.edited(
            [editor.add_to_array_of_tables(table, {"name": _new_name(editor, page), "url": page, **settings})]
        )
    binder = UvSourceEditor() if form == "uv-tables" else PoetrySourceEditor()
    split = split_by_system(draft.install.target).single_quoted()
    return draft.edited(binder.bind(draft, [line.name], page.rstrip("/"), split))


def _new_name(editor: TomlEditor, page: str) -> str:
    """Name a source after its makers' host: "pyg" for data.pyg.org, and "pyg-2" if that is taken."""
    labels = host_and_path(page)[0].split(".")
    stem = labels[0] if "s3" in labels else labels[-2]
    names = [stem, *(f"{stem}-{number}" for number in range(2, 10))]
    return next((name for name in names if f'"{name}"' not in editor.toml.source.text), page)


def page_option(draft: Draft, line: RequirementLine, page: str) -> Edit:
    """Put `-f` before the package's line, or into the route's own file if other routes read that line too."""
    route = draft.route
    entry: RequirementLine | InstallerOption | None = line
    if line not in route.root.lines and (line.syntax != "lines" or line.published or is_shared(draft, line)):
        entry = next((option for option in route.root.options if option.entry_span), None)
    elif line.published:
        # A library's build would refuse an option in the file that it reads.
        entry = None
    if entry is None or entry.entry_span is None or entry.syntax not in PIP_SYNTAXES:
        raise NotEditable
    return insert_before(draft, entry.entry_span, entry.syntax, [option_text("-f", page)])


def is_shared(draft: Draft, line: RequirementLine) -> bool:
    """Tell whether a line is in a file that other manifests install too, perhaps with another torch."""
    routes = draft.project.routes_using(line.span.path)
    return any(route.path != draft.route.path and route.role == "manifest" for route in routes)


def url_edits(draft: Draft, line: RequirementLine, url: str) -> list[Edit]:
    """Give this platform and Python a wheel by its URL. All others keep the line as it is. Raises NotEditable."""
    split, form = split_for_wheel(draft, line), form_of(draft, line)
    if form == "uv-tables" and not line.url and (line.published or draft.route.root.uv_interface):
        return _uv_source_edits(draft, line, url, split.single_quoted())
    if line.published:
        # PyPI refuses a package whose metadata has a URL.
        raise NotEditable
    if line.syntax in ("table", "fixed") and form != "options":
        return _table_edits(draft, line, url, split.single_quoted())
    # Without the space, the semicolon would be part of the URL.
    texts = [requirement_text(draft, line, f" @ {url} ", split.changed).rstrip()]
    if split.unchanged:
        texts.append(requirement_text(draft, line, None, split.unchanged))
    return rewrite_requirement(draft, line, texts)


def _uv_source_edits(draft: Draft, line: RequirementLine, url: str, split: MarkerSplit) -> list[Edit]:
    editor = TomlEditor(draft, line.span.path)
    entry = {"url": url, "marker": split.changed}
    extra = draft.route.root.extra
    siblings = source_entries(editor.toml, line.name, [("group", "dev"), *([extra] if extra else [])])
    if not siblings:
        return [editor.add_to_table((*UV, "sources"), [f"{line.name} = {inline_value(entry)}"])]
    if not split.unchanged:
        return [editor.replace(siblings[0], entry)]
    # uv refuses two sources whose markers overlap.
    edits = editor.insert_before(siblings[0], entry)
    for key in siblings:
        marker = join_markers(editor.toml.text(*key, "marker"), split.unchanged)
        edits.append(editor.replace(key, {**editor.toml.get(*key), "marker": marker}))
    return edits


def _table_edits(draft: Draft, line: RequirementLine, url: str, split: MarkerSplit) -> list[Edit]:
    """Edit an entry of Poetry's, Pipenv's or pixi's. Only Poetry can have a second entry for the other machines."""
    editor, form = TomlEditor(draft, line.span.path), form_of(draft, line)
    extra = draft.route.root.extra
    tables: Sequence[Key] = dependency_tables(editor.toml, extra[1] if extra else None)
    if form != "poetry-tables":
        tables = [("packages",)]
    keys = [
        key for table in tables for other, key in table_requirements(editor.toml, *table) if other.span == line.span
    ]
    if not keys or (split.unchanged and form != "poetry-tables"):
        raise NotEditable
    written = editor.toml.get(*keys[0])
    old = dict(written) if isinstance(written, dict) else {"version": written}
    kept = {name: value for name, value in old.items() if name not in ("version", "source", "index", "url", "file")}
    new = {"url" if form == "poetry-tables" else "file": url, **kept}
    if not split.unchanged:
        return [editor.replace(keys[0], new)]
    markers = old.get("markers", "")
    new["markers"], old["markers"] = join_markers(markers, split.changed), join_markers(markers, split.unchanged)
    return [*editor.insert_before(keys[0], new), editor.replace(keys[0], old)]


def replace_address(draft: Draft, within: Span | None, old: str, new: str) -> Edit:
    """Replace an address that is written out. One that comes from a variable raises NotEditable."""
    start = draft.text(within).find(old) if within else -1
    if within is None or start < 0:
        raise NotEditable
    return Edit(Span(within.path, within.start + start, within.start + start + len(old)), new)
