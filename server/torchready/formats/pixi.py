"""pixi.toml or `[tool.pixi]`: for each environment, what conda installs and then what uv does."""

from collections.abc import Iterator

from torchready.formats.conda_specs import conda_requirement, pinned_version
from torchready.formats.toml_positions import Key, Toml
from torchready.formats.toml_requirements import all_of, table_requirements, url_option
from torchready.formats.uv_settings import strategy_of
from torchready.model.requirement import (
    DRIVER_CUDA,
    InstallerOption,
    Manifest,
    RequirementLine,
    RuntimeOverride,
    Strategy,
)

_SYSTEMS = {"linux": "linux", "win": "win32", "osx": "darwin"}


def parse_pixi(toml: Toml, *top: str) -> list[Manifest]:
    environments: dict[str, list[Key]] = {"default": [top]}
    environments |= {name: _features(toml, top, name) for name in toml.names(*top, "environments")}
    return [manifest for name, features in environments.items() for manifest in _installs(toml, top, name, features)]


def _features(toml: Toml, top: Key, name: str) -> list[Key]:
    key = (*top, "environments", name)
    names = toml.strings(*key) if isinstance(toml.get(*key), list) else toml.strings(*key, "features")
    own: list[Key] = [(*top, "feature", toml.text(*item)) for item in names]
    return own if toml.get(*key, "no-default-feature") else [top, *own]


def _installs(toml: Toml, top: Key, name: str, features: list[Key]) -> list[Manifest]:
    conda: list[RequirementLine] = []
    wheels: list[RequirementLine] = []
    channels, indexes = [], []
    places = [*features, (*top, "workspace"), (*top, "project")]
    for table, condition in _tables(toml, features):
        conda += [line._replace(marker=all_of(condition)) for line in _conda_pins(toml, *table, "dependencies")]
        for line, item in table_requirements(toml, *table, "pypi-dependencies"):
            wheels.append(line._replace(marker=all_of(condition)))
            if toml.text(*item, "index"):
                bound = url_option(toml, "bound-index", *item, "index")
                indexes.append(bound._replace(package=line.name, marker=wheels[-1].marker))
    for place in places:
        named = (toml.text(*item) or toml.text(*item, "channel") for item in toml.items(*place, "channels"))
        channels += [InstallerOption("channel", channel) for channel in named]
        indexes += [url_option(toml, "index-url", *key) for key in toml.strings(*place, "pypi-options", "index-url")]
        extra = toml.strings(*place, "pypi-options", "extra-index-urls")
        indexes += [url_option(toml, "extra-index-url", *key) for key in extra]
        links = (item for item in toml.items(*place, "pypi-options", "find-links") if toml.text(*item, "url"))
        indexes += [url_option(toml, "find-links", *item, "url") for item in links]
        if "cuda" in f"{toml.get(*place, 'system-requirements')}{toml.get(*place, 'platforms')}":
            conda.append(conda_requirement(DRIVER_CUDA, "", "", toml.span(*place)))
    shared = Manifest(
        toml.source.path,
        command=("pixi", "install", *(() if name == "default" else ("-e", name))),
        extra=None if name == "default" else ("extra", name),
        platform_words=name,
        runtime=RuntimeOverride(pinned_version(conda, "python")),
    )
    strategy: Strategy = next(
        filter(None, (strategy_of(toml, *place, "pypi-options") for place in places)), "first-index"
    )
    return [
        shared._replace(lines=tuple(conda), options=tuple(channels), name=f"pixi {name}", installer="pixi"),
        shared._replace(
            lines=tuple(wheels),
            options=tuple(indexes),
            name=f"pixi {name} pypi",
            installer="uv",
            strategy=strategy,
            follows=True,
        ),
    ]


def _tables(toml: Toml, features: list[Key]) -> Iterator[tuple[Key, str]]:
    """Each table of dependencies, with the marker that says where it holds."""
    for feature in features:
        yield feature, ""
        for platform in toml.names(*feature, "target"):
            system = _SYSTEMS.get(platform.partition("-")[0])
            yield (*feature, "target", platform), f"sys_platform == '{system}'" if system else "os_name == 'posix'"


def _conda_pins(toml: Toml, *table: str | int) -> Iterator[RequirementLine]:
    for name in toml.names(*table):
        key = (*table, name)
        span = toml.key_span(*key)._replace(end=toml.span(*key).end)
        yield conda_requirement(name, toml.text(*key) or toml.text(*key, "version"), toml.text(*key, "build"), span)
