"""One `pip install`, `uv` or `conda install` command."""

import re
from collections.abc import Iterator, Mapping
from typing import Literal

from torchready.formats.conda_specs import conda_entries, pinned_version
from torchready.formats.requirement import local_project, parse_requirement
from torchready.formats.requirements_txt import is_index_page, refused
from torchready.formats.shell import UNEXPANDED, Word
from torchready.formats.uv_variables import (
    KINDS,
    ONLY_FOR_PIP,
    SWITCHES,
    VALUES,
    is_on,
    uv_option,
    variable_of,
    variable_options,
)
from torchready.model.requirement import (
    BadLine,
    Installer,
    InstallerOption,
    Manifest,
    OptionKind,
    RequirementLine,
    RuntimeOverride,
    Syntax,
)

_KINDS: Mapping[str, OptionKind] = {
    **dict.fromkeys(("-i", "--index-url", "--default-index"), "index-url"),
    **dict.fromkeys(("--extra-index-url", "--index", "--extra-index"), "extra-index-url"),
    **dict.fromkeys(("-f", "--find-links"), "find-links"),
    **dict.fromkeys(("-r", "--requirement", "--requirements"), "requirement"),
    **dict.fromkeys(("-c", "--constraint", "--constraints"), "constraint"),
    **dict.fromkeys(("--override", "--overrides"), "override"),
    "--torch-backend": "bound-index",
}
_PIP_VARIABLES: Mapping[str, OptionKind] = {
    "PIP_INDEX_URL": "index-url",
    "PIP_EXTRA_INDEX_URL": "extra-index-url",
    "PIP_FIND_LINKS": "find-links",
    "PIP_CONSTRAINT": "constraint",
}
_OTHER_FLAGS_WITH_VALUES = re.compile(
    r"-[tpCnEP]|--(?:target|prefix|root|src|python|cache-dir|trusted-host|(?:default-)?timeout|(?:resume-)?retries|proxy"
    r"|progress-bar|(?:no|only)-binary|(?:upgrade|index)-strategy|(?:python-)?platform|python-version|use-feature"
    r"|use-deprecated|config-settings|root-user-action|link-mode|prerelease|log|name|extras?|group|with|only|without"
    r"|(?:reinstall|upgrade|no-install)-package|channel|file|exclude-newer(?:-package)?|resolution|config-file)"
)
_TOOLS: tuple[tuple[str, Installer], ...] = (
    (r"\buv (?:-\S+ )*(?:pip (?:install|sync)|add|sync) ", "uv"),
    (r"(?:\bpip[0-9.]*|[$%!{(]\w*pip\w*[%!})]?) (?:-\S+ )*install ", "pip"),
    (r"\bpoetry (?:install|sync) ", "poetry"),
    (r"(?:conda|mamba)\w*[%!}]? (?:install|create) ", "conda"),
)
_NOT_RUN = ("echo", "echo.", "printf", "write-host", "write-output", "print", "log", "grep", "sed")


def parse_command(words: list[Word], variables: Mapping[str, str | None], syntax: Syntax) -> Manifest | None:
    """None for a statement that installs nothing."""
    names = [re.sub(r"(?i)^.*[/\\]|\.(exe|bat)$| ", "", word.text).lower() for word in words]
    if names[0].lstrip("@") in _NOT_RUN:
        return None
    line = "".join(f"{name} " for name in names)
    found = next(((match, tool) for pattern, tool in _TOOLS if (match := re.search(pattern, line))), None)
    if found is None and not _wraps_pip(words):
        return None
    start, installer = (line.count(" ", 0, found[0].end()), found[1]) if found else (1, "pip")
    prefixes = dict(word.text.split("=", 1) for word in words[:start] if "=" in word.text)
    # uv takes --no-config before its subcommand too.
    early = [word for word in words[:start] if word.text == "--no-config"]
    command = _Command([*early, *words[start:]], installer, syntax, {**variables, **prefixes})
    if installer == "conda":
        return command.as_conda()
    if installer == "poetry":
        return command.as_project_install()
    if installer == "pip":
        return command.as_pip()
    if "pip" in names[:start]:
        return command.by_uv(command.as_pip(), "pip")
    return command.by_uv(command.as_project_install() if names[start - 1] == "sync" else command.as_pip(), "project")


def _wraps_pip(words: list[Word]) -> bool:
    """A function such as `run_pip_quiet -r requirements.txt` gives itself away by its name and its arguments."""
    name, kinds = words[0].text, {_KINDS.get(word.text) for word in words[1:]} - {None}
    if kinds and any("/whl" in word.text for word in words):
        return re.search(r"(?i)pip|install", name) is not None
    # Neither `pip download -r` nor `pip-compile` is one.
    is_wrapper = re.fullmatch(r"(?i)(?:\w+[_-])+pip3?(?:[_-]\w+)*|pip3?_\w+", name) is not None
    return is_wrapper and "requirement" in kinds and not re.search("(?i)uninstall|download|compile|wheel", name)


class _Command:
    def __init__(
        self, words: list[Word], installer: Installer, syntax: Syntax, variables: Mapping[str, str | None]
    ) -> None:
        self._variables = variables
        self._installer = installer
        self._syntax = syntax
        self._flags: list[tuple[str, Word, Word]] = []
        self._arguments: list[Word] = []
        self._path = words[0].span.path if words else ""
        remaining = iter(words)
        for word in remaining:
            flag, equals, _ = word.text.partition("=")
            if re.match(r"[0-9&*]?[<>]", word.text):
                break
            if not flag.startswith("-"):
                self._arguments.append(word)
            elif equals:
                self._flags.append((flag, word, word._replace(content=word.content.part(len(flag) + 1))))
            else:
                takes_value = flag in _KINDS or _OTHER_FLAGS_WITH_VALUES.fullmatch(flag)
                self._flags.append((flag, word, next(remaining, word) if takes_value else word))

    def _values(self, *flags: str) -> list[str]:
        return [value.text for flag, _, value in self._flags if flag in flags]

    def as_pip(self) -> Manifest:
        entries = [entry for word in self._arguments for entry in self._argument(word)]
        options = [*self._options(), *(entry for entry in entries if isinstance(entry, InstallerOption))]
        if self._installer == "pip":
            has_index = any(option.kind == "index-url" for option in options)
            options += [one for one in self._from_pips_variables() if not (has_index and one.kind == "index-url")]
        forced, upgrades = self._values("--force-reinstall", "--reinstall", "-I"), self._values("-U", "--upgrade")
        return Manifest(
            self._path,
            tuple(entry for entry in entries if isinstance(entry, RequirementLine)),
            # On a command line the order of the options does not matter.
            tuple(sorted(options, key=lambda option: (option.kind != "index-url", option.kind == "requirement"))),
            tuple(entry for entry in entries if isinstance(entry, BadLine)),
            installer=self._installer,
            replaces="all" if forced else "older" if upgrades else "unsatisfied",
            upgrades_dependencies=self._installer == "uv" or "eager" in self._values("--upgrade-strategy"),
            with_dependencies=not self._values("--no-deps", "--no-dependencies"),
        )

    def _from_pips_variables(self) -> Iterator[InstallerOption]:
        for name, kind in _PIP_VARIABLES.items():
            value = self._variables.get(name, "")
            for part in [f"${name}"] if value is None else value.split():
                yield InstallerOption(kind, part, origin=name, syntax="fixed")
        if is_on(self._variables.get("PIP_NO_INDEX")):
            yield InstallerOption("no-index", origin="PIP_NO_INDEX")

    def by_uv(self, manifest: Manifest, interface: Literal["pip", "project"]) -> Manifest:
        """With uv's variables. A flag takes the place of the variable of its name."""
        variables = {name: value for name, value in self._variables.items() if name.startswith("UV_")}
        variables |= {variable_of(name): value for name in VALUES for value in self._values(f"--{name}")}
        variables |= {variable_of(name): "1" for name in SWITCHES if self._values(f"--{name}")}
        variables |= {variable_of(option.setting): "" for option in manifest.options if option.setting}
        options = [*manifest.options, *variable_options(variables)]
        if interface == "project":
            options = [option for option in options if option.setting not in ONLY_FOR_PIP]
        variables |= {variable_of(setting): "" for setting in KINDS if variable_of(setting) in variables}
        return manifest._replace(options=tuple(options), uv_interface=interface, uv_variables=variables)

    def _options(self) -> Iterator[InstallerOption]:
        for flag, word, value in self._flags:
            if flag in _KINDS:
                span = word.span._replace(end=value.span.end)
                syntax = "fixed" if value.expanded or flag == "--torch-backend" else self._syntax
                option = self._option(flag, value.text)
                yield option._replace(span=span, value_span=value.content.span(), entry_span=span, syntax=syntax)
            elif flag == "--no-index":
                yield InstallerOption("no-index")

    def _option(self, flag: str, value: str) -> InstallerOption:
        kind = _KINDS[flag]
        setting = flag[2:] if flag[2:] in KINDS else kind
        return (
            uv_option(setting, value) if self._installer == "uv" and setting in KINDS else InstallerOption(kind, value)
        )

    def _argument(self, word: Word) -> Iterator[RequirementLine | InstallerOption | BadLine]:
        syntax = "fixed" if word.expanded else self._syntax
        head = re.match(r"[A-Za-z][\w.-]*", word.text)
        try:
            if project := local_project(word.text):
                yield InstallerOption("project", project, word.span, syntax="fixed")
            elif is_index_page(word.text):
                raise ValueError("it is the address of an index, not of a package")
            elif UNEXPANDED.search(word.text) and head:
                line = parse_requirement(word.content.part(0, head.end()), word.span)
                yield from [line._replace(span=word.span, url=word.text, syntax="fixed")] if line else ()
            elif UNEXPANDED.search(word.text):
                # It may hold any option, an index among them.
                yield InstallerOption("extra-index-url", word.text, word.span, syntax="fixed")
            elif line := parse_requirement(word.content, word.span):
                yield line._replace(syntax=syntax)
        except ValueError as error:
            yield refused(word.content, error)._replace(statement=word.span, syntax=syntax)

    def as_conda(self) -> Manifest:
        entries = [entry for word in self._arguments for entry in conda_entries(word.content)]
        lines = tuple(entry for entry in entries if isinstance(entry, RequirementLine))
        channels = [InstallerOption("channel", name) for name in self._values("-c", "--channel")]
        options = (*channels, *(entry for entry in entries if isinstance(entry, InstallerOption)))
        python = pinned_version(lines, "python")
        return Manifest(
            self._path, lines, options, installer="conda", runtime=RuntimeOverride(python) if python else None
        )

    def as_project_install(self) -> Manifest:
        kinds: Mapping[Literal["extra", "group"], list[str]] = {
            "extra": self._values("--extra", "-E", "--extras"),
            "group": self._values("--group", "--with"),
        }
        chosen = ",".join(
            name for names in kinds.values() for value in names for name in value.replace(",", " ").split()
        )
        skips_torch = "torch" in self._values("--no-install-package")
        project = InstallerOption("project", f".[{chosen}]", syntax="fixed", origin=self._installer)
        return Manifest(
            self._path, options=() if skips_torch else (*self._options(), project), installer=self._installer
        )
