"""pixi.toml or `[tool.pixi]`: for each environment, what conda installs and then what uv does."""

from collections.abc import Iterator, Sequence

from packaging.markers import Marker

from torchready.formats.build_settings import from_table
from torchready.formats.conda_specs import conda_requirement, pinned_version
from torchready.formats.requirement import Entry, manifest_of
from torchready.formats.toml_positions import Key, Toml, toml_of
from torchready.formats.toml_requirements import all_of, table_requirements, url_option
from torchready.formats.uv_settings import strategy_of
from torchready.model.requirement import DRIVER_CUDA, InstallerOption, Manifest, RuntimeOverride
from torchready.model.text import Document

_SYS_PLATFORMS = {"linux": "linux", "win": "win32", "osx": "darwin"}
_DEFAULT = "default"


def parse_pixi_toml(document: Document) -> list[Manifest]:
    return pixi_installs(toml_of(document), ())


def pixi_installs(toml: Toml, top: Key) -> list[Manifest]:
    """Read the environments in the table `top`."""
    environments = {_DEFAULT: [top]}
    environments |= {name: _features(toml, top, name) for name in toml.names(*top, "environments")}
    return [manifest for name, features in environments.items() for manifest in _installs(toml, top, name, features)]


def _features(toml: Toml, top: Key, environment: str) -> list[Key]:
    key = (*top, "environments", environment)
    names = toml.texts(*key) if isinstance(toml.get(*key), list) else toml.texts(*key, "features")
    features: list[Key] = [(*top, "feature", name) for name in names]
    return features if toml.get(*key, "no-default-feature") else [top, *features]


def _installs(toml: Toml, top: Key, environment: str, features: Sequence[Key]) -> list[Manifest]:
    settings = [*features, (*top, "workspace"), (*top, "project")]
    conda = manifest_of(toml.source.path, list(_conda_entries(toml, features, settings)))
    pypi = manifest_of(toml.source.path, list(_pypi_entries(toml, features, settings)))
    for table in settings:
        pypi = pypi._replace(building=pypi.building.joined(from_table(toml, (*table, "pypi-options"))))
    strategies = filter(None, (strategy_of(toml, *table, "pypi-options") for table in settings))
    strategy = next(strategies, None) or "first-index"
    runtime = RuntimeOverride(pinned_version(conda.lines, "python"))

    def in_environment(manifest: Manifest) -> Manifest:
        manifest = manifest._replace(platform_words=environment, runtime=runtime)
        if environment == _DEFAULT:
            return manifest._replace(command=("pixi", "install"))
        return manifest._replace(command=("pixi", "install", "-e", environment), extra=("extra", environment))

    return [
        in_environment(conda)._replace(name=f"pixi {environment}", installer="pixi"),
        in_environment(pypi)._replace(name=f"pixi {environment} pypi", installer="uv", strategy=strategy, follows=True),
    ]


def _conda_entries(toml: Toml, features: Sequence[Key], settings: Sequence[Key]) -> Iterator[Entry]:
    for table, marker in _dependency_tables(toml, features):
        for name in toml.names(*table, "dependencies"):
            key = (*table, "dependencies", name)
            span = toml.key_span(*key)._replace(end=toml.span(*key).end)
            line = conda_requirement(name, _string_or_field(toml, key, "version"), toml.text(*key, "build"), span)
            yield line._replace(marker=marker)
    for table in settings:
        for channel in toml.items(*table, "channels"):
            yield InstallerOption("channel", _string_or_field(toml, channel, "channel"))
        if any("cuda" in str(toml.get(*table, name)) for name in ("system-requirements", "platforms")):
            yield conda_requirement(DRIVER_CUDA, "", "", toml.span(*table))


def _pypi_entries(toml: Toml, features: Sequence[Key], settings: Sequence[Key]) -> Iterator[Entry]:
    for table, marker in _dependency_tables(toml, features):
        for line, item in table_requirements(toml, *table, "pypi-dependencies"):
            yield line._replace(marker=marker)
            if toml.text(*item, "index"):
                yield url_option(toml, "bound-index", *item, "index")._replace(package=line.name, marker=marker)
    for table in settings:
        for key in toml.strings(*table, "pypi-options", "index-url"):
            yield url_option(toml, "index-url", *key)
        for key in toml.strings(*table, "pypi-options", "extra-index-urls"):
            yield url_option(toml, "extra-index-url", *key)
        for key in toml.items(*table, "pypi-options", "find-links"):
            if toml.text(*key, "url"):
                yield url_option(toml, "find-links", *key, "url")


def _dependency_tables(toml: Toml, features: Sequence[Key]) -> Iterator[tuple[Key, Marker | None]]:
    """Yield each table that may list dependencies, with the marker that says where it holds."""
    for feature in features:
        yield feature, None
        for platform in toml.names(*feature, "target"):
            system = _SYS_PLATFORMS.get(platform.partition("-")[0])
            condition = f"sys_platform == '{system}'" if system else "os_name == 'posix'"
            yield (*feature, "target", platform), all_of(condition)


def _string_or_field(toml: Toml, key: Key, field: str) -> str:
    """Read a value that is written as `"2.1"` or as `{ version = "2.1" }`."""
    return toml.text(*key) if isinstance(toml.get(*key), str) else toml.text(*key, field)
