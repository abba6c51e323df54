"""Pipenv's Pipfile."""

from torchready.formats.toml_positions import toml_of
from torchready.formats.toml_requirements import table_requirements, url_option
from torchready.model.requirement import Manifest
from torchready.model.text import Document


def parse_pipfile(document: Document) -> list[Manifest]:
    """Read the default packages. Each comes from the source that it names, or else from the first."""
    toml = toml_of(document)
    sources = {toml.text(*source, "name"): source for source in toml.items("source") if toml.text(*source, "url")}
    lines, options = [], []
    if sources:
        first_source = next(iter(sources.values()))
        options.append(url_option(toml, "index-url", *first_source, "url"))
    for line, item in table_requirements(toml, "packages"):
        lines.append(line)
        index = toml.text(*item, "index")
        if index and index in sources:
            option = url_option(toml, "bound-index", *sources[index], "url")
            options.append(option._replace(package=line.name, marker=line.marker))

    python = toml.text("requires", "python_version")
    manifest = Manifest(
        document.path,
        lines=tuple(lines),
        options=tuple(options),
        installer="pipenv",
        command=("pipenv", "install"),
        requires_python=f"=={python}.*" if python else "",
    )
    return [manifest]
