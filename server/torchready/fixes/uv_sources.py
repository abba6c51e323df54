"""Sources in uv's form: an explicit index, and an entry in `[tool.uv.sources]` for each package."""

import re

from packaging.markers import Marker

from torchready.fixes.draft import Draft
from torchready.fixes.markers import Split
from torchready.fixes.syntax import NotEditable
from torchready.fixes.toml_edits import TomlFile, both, rendered
from torchready.fixes.tool_sources import holds_elsewhere, listings
from torchready.formats.toml_positions import Key
from torchready.formats.toml_requirements import all_of
from torchready.formats.uv_settings import UV, source_entries
from torchready.model.text import Edit

NAME = "a uv source"


def bindings(draft: Draft, packages: list[str], url: str | None, split: Split) -> list[Edit]:
    file = TomlFile(draft)
    toml, (here, elsewhere), extra = file.toml, split, draft.route.root.extra
    known = (toml.text(*key, "name") for key in toml.items(*UV, "index") if toml.text(*key, "url").rstrip("/") == url)
    existing = next(filter(None, known), None)
    index = existing or f"pytorch-{(url or '').rpartition('/')[2]}"
    edits, new_lines = listings(draft, packages) if url else [], []
    for package in packages:
        chosen = [*filter(None, [extra]), ("group", "dev")]
        active = [
            key for key in source_entries(toml, package, chosen) if draft.install.target.applies(_marker(file, key))
        ]
        entries = source_entries(toml, package, chosen)
        edits += (
            file.replaced(key, {**toml.get(*key), "marker": both(toml.text(*key, "marker"), elsewhere)})
            for key in entries
            if url and key not in active and _may_overlap(draft, toml.text(*key, "marker"))
        )
        for key in active:
            old = toml.get(*key)
            scope = {kind: old[kind] for kind in ("extra", "group") if kind in old}
            if url and not holds_elsewhere(draft, _marker(file, key), split):
                edits.append(file.replaced(key, {**old, "index": index}))
            elif url and old.get("index") == index:
                edits.append(file.replaced(key, {**old, "marker": both(old.get("marker", ""), here)}))
            else:
                own = {"index": index, **scope, "marker": both(old.get("marker", ""), here)}
                edits += file.beside(key, own) if url else []
                edits.append(file.replaced(key, {**old, "marker": both(old.get("marker", ""), elsewhere)}))
        others = toml.items(*UV, "sources", package)
        scoped = extra and any(toml.text(*key, extra[0]) for key in others)
        entry = {"index": index, **({str(extra[0]): extra[1]} if extra and scoped else {}), "marker": here}
        if url and not active and others:
            edits += file.beside(others[0], entry)
        elif url and not active:
            new_lines.append(f"{package} = {rendered([entry] if here else entry)}")
    edits += [file.in_table((*UV, "sources"), new_lines)] if new_lines else []
    if url and packages and not existing:
        edits.append(file.in_list_of_tables((*UV, "index"), {"name": index, "url": url, "explicit": True}))
    return edits


def made_explicit(draft: Draft, url: str) -> list[Edit]:
    file = TomlFile(draft)
    key = file.entry_with_url((*UV, "index"), url)
    name = {} if file.toml.text(*key, "name") else {"name": f"pytorch-{url.rstrip('/').rpartition('/')[2]}"}
    return file.with_values(key, {**name, "explicit": True}, "default")


def _may_overlap(draft: Draft, marker: str) -> bool:
    """uv refuses two sources unless their markers exclude each other for every processor and Python."""
    by_system = re.sub(
        r"""\b(?!sys_platform|platform_system|os_name)[a-z_]+ ?[<>=!~]+ ?("[^"]*"|'[^']*')""", "os_name != ''", marker
    )
    return draft.install.target.applies(all_of(by_system))


def _marker(file: TomlFile, entry: Key) -> Marker | None:
    try:
        if isinstance(file.toml.get(*entry), dict):
            return all_of(file.toml.text(*entry, "marker"))
    except ValueError as error:
        raise NotEditable from error
    raise NotEditable
