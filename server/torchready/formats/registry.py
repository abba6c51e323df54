"""The file formats that describe an install: how each is recognised, what it is for, and which function reads it."""

import re
from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any, Literal, NamedTuple

from torchready.formats.file_names import PASTED, REQUIREMENTS_FOLDERS
from torchready.model.paths import name_of
from torchready.model.requirement import LockEntry, Manifest
from torchready.model.text import Document

Kind = Literal[
    "requirements",
    "pyproject",
    "pipfile",
    "setup.py",
    "setup.cfg",
    "conda",
    "pixi",
    "pylock",
    "shell",
    "prose",
    "dockerfile",
    "notebook",
    "inline-script",
    "launcher",
    "pasted",
]

Role = Literal["manifest", "command", "image", "script"]
"""What a file is for: it lists a project's dependencies, gives commands that install them, builds a container image,
or is a script with an environment of its own."""


class Format(NamedTuple):
    """One file format. Names are compared in lower case."""

    kind: Kind
    role: Role
    reader: str
    """The function that takes a `Document` and returns its manifests, as "module:function" within this package."""
    example: str
    """A typical file name."""

    # Recognising a file. A format with none of these is chosen by a script's content.
    names: tuple[str, ...] = ()
    """Whole names, which come before any other format's pattern."""
    suffixes: tuple[str, ...] = ()
    """A file with one of these is of this format if it has the `pattern` too, or lies in one of the `folders`."""
    pattern: str = ""
    """A regular expression to search the name for. Without `suffixes`, it decides alone."""
    folders: tuple[str, ...] = ()
    folder_levels: int = 1
    """How far above the file one of the `folders` may be."""

    # Reading it.
    reader_takes: Literal["matrix", "folder"] | None = None
    """The reader's second argument: the `Matrix`, or a `PyprojectFolder`."""
    cells_reader: str = ""
    """The function that takes a path and its cells, for a file that an editor holds as a notebook."""
    lock_reader: str = ""
    """The function that takes the `Document` of this format's lock file."""
    prefilter: str = ""
    """A regular expression without which the text installs nothing, so that the reader need not be imported."""
    converts_bare_cr: bool = False
    """The reader knows only LF and CRLF, so it is handed LF in place of a bare CR."""
    skips_long_lines: bool = False
    """The text may embed a picture or an archive."""
    allows_nul: bool = False
    guesses_paths: bool = False
    """Its paths start from a working directory that cannot be known."""

    # Judging its encoding.
    checks_encoding: bool = True
    decoded_by: str = ""
    """The program that decodes the file, where that is not the route's installer."""
    is_toml: bool = False

    def read(self, document: Document, *second_argument: object) -> list[Manifest]:
        return list(_load(self.reader)(document, *second_argument))

    def read_cells(self, path: str, cells: Sequence[Document]) -> list[Manifest]:
        return list(_load(self.cells_reader)(path, cells))

    def read_lock(self, document: Document) -> list[LockEntry]:
        return list(_load(self.lock_reader)(document))


def _load(reader: str) -> Any:
    """Import a reader, so that a check pays only for the formats that the project has."""
    module, _, function = reader.partition(":")
    return getattr(import_module(f"{__package__}.{module}"), function)


_FORMATS = (
    Format(
        kind="requirements",
        role="manifest",
        reader="requirements_txt:parse_requirements_txt",
        example="requirements.txt",
        suffixes=("txt", "in"),
        pattern=r"requi?re?ments?|constraints?|(?<![a-z])reqs?(?![a-z])",
        folders=REQUIREMENTS_FOLDERS,
        folder_levels=2,
    ),
    Format(
        kind="pyproject",
        role="manifest",
        reader="pyproject:parse_pyproject",
        example="pyproject.toml",
        names=("pyproject.toml",),
        reader_takes="folder",
        lock_reader="lockfiles:parse_lock",
        is_toml=True,
    ),
    Format(
        kind="pipfile",
        role="manifest",
        reader="pipfile:parse_pipfile",
        example="Pipfile",
        names=("pipfile",),
        lock_reader="lockfiles:parse_pipenv_lock",
        is_toml=True,
    ),
    Format(
        kind="setup.py",
        role="manifest",
        reader="setup_files:parse_setup_py",
        example="setup.py",
        names=("setup.py",),
        decoded_by="Python",
    ),
    Format(
        kind="setup.cfg",
        role="manifest",
        reader="setup_files:parse_setup_cfg",
        example="setup.cfg",
        names=("setup.cfg",),
        converts_bare_cr=True,
        decoded_by="setuptools",
    ),
    Format(
        kind="conda",
        role="manifest",
        reader="environment_yml:parse_environment_yml",
        example="environment.yml",
        suffixes=("yml", "yaml"),
        pattern="env|conda",
        folders=("env", "envs", "environment", "environments", "conda"),
        prefilter="dependencies",
        converts_bare_cr=True,
        decoded_by="conda",
    ),
    Format(
        kind="pixi",
        role="manifest",
        reader="pixi:parse_pixi_toml",
        example="pixi.toml",
        names=("pixi.toml",),
        is_toml=True,
    ),
    Format(
        kind="pylock",
        role="manifest",
        reader="lockfiles:parse_pylock",
        example="pylock.toml",
        suffixes=("toml",),
        pattern=r"^pylock\.",
        is_toml=True,
    ),
    Format(
        kind="shell",
        role="command",
        reader="command_files:parse_script",
        example="install.sh",
        names=("makefile", "justfile"),
        suffixes=("sh", "bash", "command", "bat", "cmd", "ps1"),
        prefilter=r"(?i)pip|conda|mamba|uv |mim ",
        converts_bare_cr=True,
        skips_long_lines=True,
        allows_nul=True,
        guesses_paths=True,
        checks_encoding=False,
    ),
    Format(
        kind="prose",
        role="command",
        reader="command_files:parse_prose",
        example="README.md",
        names=("readme",),
        suffixes=("md", "rst", "txt"),
        pattern=r"readme|install|setup|getting.?started|quick.?start",
        # Most READMEs only install a file that is found by its name, which says no more than the file does.
        prefilter=r"(?:install|add) (?:[\\^`][ \t]*\r?\n|[^\n]){0,2000}?"
        r"(?:[Tt]orch|nvidia-|index|links| -[fi] |-r (?!\S*req))"
        r"|-build-isolation|_BUILD_ISOLATION|mim install |pip3? install (?:-\w+ ){0,3}[\"']?\.(?![\w/.])",
        converts_bare_cr=True,
        skips_long_lines=True,
        allows_nul=True,
        guesses_paths=True,
        checks_encoding=False,
    ),
    Format(
        kind="dockerfile",
        role="image",
        reader="dockerfile:parse_dockerfile",
        example="Dockerfile",
        pattern=r"(?:docker|container)file(?!.*ignore|.*\.(?:pyw?|ipynb|ya?ml|md|rst|txt|toml)$)",
        reader_takes="matrix",
        skips_long_lines=True,
        guesses_paths=True,
        decoded_by="Docker",
    ),
    Format(
        kind="notebook",
        role="command",
        reader="notebook_commands:parse_notebook",
        example="train.ipynb",
        cells_reader="notebook_commands:parse_open_cells",
        guesses_paths=True,
        checks_encoding=False,
    ),
    Format(
        kind="inline-script",
        role="script",
        reader="inline_script:parse_inline_script",
        example="train.py",
        converts_bare_cr=True,
    ),
    Format(kind="launcher", role="command", reader="launcher:parse_launcher", example="launch.py"),
    Format(
        kind="pasted",
        role="command",
        reader="pasted:parse_commands",
        example=PASTED,
        skips_long_lines=True,
        checks_encoding=False,
    ),
)

FORMATS: Mapping[Kind, Format] = {row.kind: row for row in _FORMATS}

_BY_NAME: Mapping[str, Kind] = {name: row.kind for row in _FORMATS for name in row.names}
_BY_PATTERN = [row for row in _FORMATS if row.suffixes or row.pattern]


def kind_of(path: str) -> Kind | None:
    """Return the format that a file's name shows. None for other files, and for scripts, where only content tells."""
    name = name_of(path).lower()
    if name in _BY_NAME:
        return _BY_NAME[name]
    suffix = name.rpartition(".")[2]
    for row in _BY_PATTERN:
        if row.suffixes and suffix not in row.suffixes:
            continue
        if re.search(row.pattern, name) or _is_in_folder_of(row, path):
            return row.kind
    return None


def _is_in_folder_of(row: Format, path: str) -> bool:
    if not row.folders:
        return False
    nearest = path.lower().split("/")[:-1][-row.folder_levels :]
    return any(folder in row.folders for folder in nearest)
