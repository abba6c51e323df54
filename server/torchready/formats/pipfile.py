"""Pipenv's Pipfile."""

from torchready.formats.toml_positions import Toml
from torchready.formats.toml_requirements import table_requirements, url_option
from torchready.model.requirement import Manifest


def parse_pipfile(toml: Toml) -> list[Manifest]:
    """A package comes from the source that it names, or else from the first."""
    sources = {toml.text(*item, "name"): item for item in toml.items("source") if toml.text(*item, "url")}
    options = [url_option(toml, "index-url", *item, "url") for item in list(sources.values())[:1]]
    lines = []
    for line, item in table_requirements(toml, "packages"):
        lines.append(line)
        if source := sources.get(toml.text(*item, "index") or "\0"):
            options.append(
                url_option(toml, "bound-index", *source, "url")._replace(package=line.name, marker=line.marker)
            )
    python = toml.text("requires", "python_version")
    return [
        Manifest(
            toml.source.path,
            tuple(lines),
            tuple(options),
            installer="pipenv",
            command=("pipenv", "install"),
            requires_python=f"=={python}.*" if python else "",
        )
    ]
