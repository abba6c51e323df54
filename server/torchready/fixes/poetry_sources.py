"""Sources in Poetry's form: an explicit source, which each package names."""

from torchready.fixes.draft import Draft
from torchready.fixes.markers import Split
from torchready.fixes.toml_edits import TomlFile, both, rendered
from torchready.fixes.tool_sources import holds_elsewhere, listings
from torchready.formats.poetry import POETRY, dependency_tables
from torchready.formats.toml_requirements import table_requirements
from torchready.model.text import Edit

NAME = "a Poetry source"


def bindings(draft: Draft, packages: list[str], url: str | None, split: Split) -> list[Edit]:
    file = TomlFile(draft)
    toml, target, (here, elsewhere) = file.toml, draft.install.target, split
    known = (
        toml.text(*key, "name") for key in toml.items(*POETRY, "source") if toml.text(*key, "url").rstrip("/") == url
    )
    existing = next(known, None)
    source = {"source": existing or f"pytorch-{(url or '').rpartition('/')[2]}"} if url else {}
    extra = draft.route.root.extra
    tables = dependency_tables(toml, extra[1] if extra else None)
    entries = [
        (line, key) for table in tables for line, key in table_requirements(toml, *table) if target.applies(line.marker)
    ]
    edits, new_lines = [], []
    for package in packages:
        own = [(line, key) for line, key in entries if line.name == package]
        for line, key in own:
            written = toml.get(*key)
            old = dict(written) if isinstance(written, dict) else {"version": written}
            new = {**{name: value for name, value in old.items() if name != "source"}, **source}
            if not holds_elsewhere(draft, line.marker, split):
                edits.append(file.replaced(key, new))
                continue
            edits += file.beside(key, {**new, "markers": both(old.get("markers", ""), here)})
            if (
                "source" not in old
                and "version" in old
                and not draft.install.prediction.sources.for_package(package).pytorch
            ):
                # PyPI, which the others have, has no labels.
                old["version"] = str(old["version"]).partition("+")[0]
            edits.append(file.replaced(key, {**old, "markers": both(old.get("markers", ""), elsewhere)}))
        if url and not own:
            is_standard = toml.get("project", "dependencies") is not None
            edits += listings(draft, [package]) if is_standard else []
            version = {"version": "*"}
            forks = [{**version, **source, "markers": here}, {**version, "markers": elsewhere}]
            new_lines.append(f"{package} = {rendered(forks if elsewhere else forks[0])}")
    edits += [file.in_table((*POETRY, "dependencies"), new_lines)] if new_lines else []
    if url and packages and not existing:
        edits.append(
            file.in_list_of_tables((*POETRY, "source"), {"name": source["source"], "url": url, "priority": "explicit"})
        )
    return edits


def made_explicit(draft: Draft, url: str) -> list[Edit]:
    file = TomlFile(draft)
    key = file.entry_with_url((*POETRY, "source"), url)
    return file.with_values(key, {"priority": "explicit"}, "default" if file.toml.get(*key, "default") else "priority")
