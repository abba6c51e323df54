"""What a file asks an installer for, whatever its format."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from packaging.markers import Marker
from packaging.specifiers import SpecifierSet

from torchready.model.building import NO_SETTINGS, BuildSettings, OwnBuild
from torchready.model.copies import CopiedFiles
from torchready.model.numbers import Numbers
from torchready.model.text import Document, Span

OptionKind = Literal[
    "index-url",
    "extra-index-url",
    "find-links",
    "no-index",
    "pre",
    "requirement",
    "constraint",
    "override",
    "project",
    "bound-index",
    "fallback-index",
    "channel",
    "build-setting",
]
"""pip's options, and: uv's overrides; a local project to install; the only index for one package;
an index that is asked when no other has a match; a conda channel; and what pip's own configuration says about
building, under the variable that its `setting` names."""

Syntax = Literal["lines", "array", "command", "notebook", "yaml", "table", "fixed"]
"""How an entry is written, which decides how it can be edited. A "fixed" one cannot be."""

PYPI_BY_NAME = "pypi"
"""In place of an address, where a file asks for PyPI without giving one."""

DRIVER_CUDA = "__cuda"
"""Conda's name for the driver, without which it takes only CPU builds. An image's demand is a requirement on it."""

TORCH_BACKEND = "torch-backend"
"""The `setting` of a bound index whose value is uv's name for one of PyTorch's indexes."""

Installer = Literal["pip", "uv", "poetry", "pdm", "pipenv", "conda", "pixi", "image"]
"""Each has a profile in `torchready.installers`, which tells how it behaves."""

Strategy = Literal["merge", "first-index", "first-match"]
"""How an installer chooses among indexes: the best version on any, only the first that has the name, or the first that
has a version which fits."""


class RequirementLine(NamedTuple):
    """One requirement as a file writes it, pinned or not, with the places of its parts."""

    name: str
    """Normalised. Conda's `pytorch` is "torch"."""
    specifier: SpecifierSet
    span: Span
    """The name through the version or URL, without the marker."""
    entry_span: Span
    """The whole entry: a logical line with its comment, or an item of a list with its quotes."""
    name_span: Span
    version_span: Span
    """The specifier or URL. Empty, and placed after the name and extras, when there is none."""
    marker_span: Span
    """From the end of `span` through the marker. Empty when there is none."""
    extras: frozenset[str] = frozenset()
    marker: Marker | None = None
    url: str | None = None
    hashed: bool = False
    constraint: bool = False
    """It limits the version of a package, but does not ask for it to be installed."""
    syntax: Syntax = "lines"
    published: bool = False
    """It is a library's dependency, which is right to be loose and cannot name an index."""
    override: bool = False
    """It stands in place of whatever any package or line asks."""
    conda_build: str = ""
    """Conda's build string, such as "cpu_*"."""
    image: str = ""
    """The base image that the line stands for, where no file wrote it as a requirement."""
    prebuilt: bool = False
    """The project tells the package not to compile its CUDA code."""
    in_group: bool = False
    """It is in a dependency group, such as `dev`, which the project runs without."""


class InstallerOption(NamedTuple):
    """An installer option. It has no spans when it comes from a variable, or from the user's own configuration."""

    kind: OptionKind
    value: str = ""
    span: Span | None = None
    """The flag through its value."""
    value_span: Span | None = None
    entry_span: Span | None = None
    origin: str = ""
    """The configuration file or variable that sets it."""
    syntax: Syntax = "lines"
    package: str = ""
    """The only package that it is for, if it is not for all."""
    marker: Marker | None = None
    flat: bool = False
    """For a bound index: it is one page of links."""
    is_machine_default: bool = False
    """Its address is the index that this machine's pip or uv is configured to use in place of PyPI."""
    setting: str = ""
    """uv's name for it, such as "default-index", where it comes from uv's flags, variables or configuration."""
    name: str = ""
    """The name that uv knows the index by."""


class BadLine(NamedTuple):
    """A line that the installer refuses, or takes only a part of."""

    kind: Literal["invalid", "ignored-option", "ignored-requirement"]
    span: Span
    text: str
    reason: str = ""
    rewritten: tuple[str, ...] = ()
    """The lines that were probably meant, to stand in place of `statement`."""
    statement: Span | None = None
    syntax: Syntax = "lines"


class RuntimeOverride(NamedTuple):
    """The Python or the image that an install brings with it, in place of the project's own environment."""

    python: Numbers | None = None
    is_image: bool = False
    """The install runs on Linux, and what is None here is unknown rather than as on this machine."""
    glibc: str | None = None
    toolkit: str | None = None
    arch: str | None = None
    compatible_cuda: Numbers | None = None
    """The CUDA version whose libraries for forward compatibility the image has."""
    runtimes: tuple[str, ...] | None = None
    """The image's `Machine.runtimes`."""


class LockEntry(NamedTuple):
    """One entry of a lock file."""

    name: str
    version: str
    source: str | None = None
    """The address of its index. None for PyPI."""
    markers: tuple[Marker, ...] = ()
    """The entry holds where any of these does, or everywhere if there are none."""
    needs: tuple[str, ...] = ()
    """The names of its own dependencies."""
    requires: tuple[str, ...] = ()
    """Its dependencies as metadata writes them, with their markers, and their ranges where the lock keeps those."""


class UvConfiguration(NamedTuple):
    """What uv takes from the machine that it runs on."""

    variables: Mapping[str, str | None] = {}
    """None for a value that is not known."""
    files: tuple[Document, ...] = ()
    """The user's uv.toml and then the system's, or the one that UV_CONFIG_FILE names."""


class Manifest(NamedTuple):
    """One install that a file describes. A file with extras or with several commands describes several."""

    path: str
    lines: tuple[RequirementLine, ...] = ()
    options: tuple[InstallerOption, ...] = ()
    bad_lines: tuple[BadLine, ...] = ()
    generator: str | None = None
    """The tool that wrote the file, where its header says so."""
    name: str = ""
    """What tells it from the file's other installs."""
    installer: Installer = "pip"
    strategy: Strategy = "merge"
    command: tuple[str, ...] = ()
    """How to run it, where that is not `pip install -r`."""
    extra: tuple[Literal["extra", "group"], str] | None = None
    """The extra or dependency group that it adds to the project's own dependencies."""
    has_unknown_extra: bool = False
    """It adds an extra or a group that is named only when it runs, as with `--extra $CUDA`."""
    platform_words: str = ""
    """Words that may say which machines it is for."""
    requires_python: str = ""
    locks: bool = False
    """Whether one set of versions is chosen for every platform, whatever wheels this one has."""
    locks_for: tuple[Marker, ...] = ()
    """The platforms that are locked, if not all."""
    runtime: RuntimeOverride | None = None
    follows: bool = False
    """Whether it runs in the environment that the file's previous install left."""
    with_dependencies: bool = True
    """False with --no-deps."""
    replaces: Literal["unsatisfied", "older", "all"] = "unsatisfied"
    """Which installed packages it replaces: those that fail its requirements, older ones too, or all."""
    upgrades_dependencies: bool = True
    """False where only the packages that it names are replaced for being older, as with pip's --upgrade."""
    offset: int = 0
    """Where its command starts."""
    as_json: bool = False
    """The command is a list of strings, as a Dockerfile allows, and is not edited."""
    explicit_indexes: tuple[str, ...] = ()
    """The addresses of the indexes that serve only the packages which name them."""
    published_before: str = ""
    """A date, after which the installer is told to ignore every release."""
    prefers_oldest: bool = False
    """The installer is told to take the lowest versions that the requirements allow."""
    uv_interface: Literal["pip", "project"] | None = None
    """Which of uv's settings it obeys: those of `uv pip`, or those of `uv sync` and `uv run`."""
    uv_variables: Mapping[str, str | None] = {}
    """uv's variables as its text and flags set them. One is empty where `options` stand in its place."""
    copies: CopiedFiles | None = None
    """In an image, the project's files that are there when it runs."""
    building: BuildSettings = NO_SETTINGS
    own_build: OwnBuild | None = None
    """For a pyproject.toml or a setup.py, how the project itself is built."""
    is_dependency: bool = False
    """It is another project, which the route depends on."""
