"""A Dockerfile: each stage's base image, and the install commands that run in it one after another."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from copy import copy

from packaging.specifiers import SpecifierSet

from torchready.formats.command_files import commands_in, configured, numbered
from torchready.formats.limits import MOST_INSTALLS, at_most
from torchready.formats.shell import Word, expanded, statements
from torchready.formats.source_text import SourceText
from torchready.matrix.images import Images
from torchready.model.copies import CopiedFiles
from torchready.model.errors import UserError
from torchready.model.numbers import dotted
from torchready.model.paths import name_of
from torchready.model.requirement import DRIVER_CUDA, Manifest, RequirementLine, RuntimeOverride
from torchready.model.text import Document

_INSTRUCTION = re.compile(
    r"(?im)^[ \t]*(FROM|ARG|ENV|RUN|COPY|ADD|WORKDIR)[ \t]+"
    r"([^\n]*<<-?[\"']?(\w+)[^\n]*\n(?s:.*?)(?:^\3\r?$|\Z)"
    r"|(?:[^\n]*\\[ \t]*\r?\n(?:[ \t]*(?:#[^\n]*)?\r?\n)*)*[^\n]*)"
)
_AFTER_BARE_CR = re.compile(r"(?i)\r[ \t]*(?:FROM|ARG|ENV|RUN|COPY|ADD|WORKDIR)[ \t]")
_FROM_STAGE = re.compile(r"(?:--|--mount=\S{0,200}?\b)from=([\w.-]+)")
_PIP_CONF = "pip.conf"
_COMMENT_LINE = re.compile(r"(?m)(?<=\n)[ \t]*(?:#[^\n]*)?\r?\n")
_PYTHON = re.compile(r"(?i)(?:python[ =@:-]*|pyenv (?:install|global) |python_version=)(3)\.([0-9]{1,2})\b")
_OWN_PYTHON = re.compile(r"(?i)conda|mamba|pyenv|deadsnakes|\buv (?:venv|sync|python)")


class _Stage:
    """What its instructions have built up so far."""

    def __init__(self, base: Word, images: Images) -> None:
        self.base = base
        self.image = images.describe(base.text)
        self.arch: str | None = None
        self.variables: dict[str, str | None] = {}
        self.environment: dict[str, str | None] = {}
        """The variables that a container has too, as an ARG is only for the build."""
        self.copies = CopiedFiles()
        self.installs: list[Manifest] = []
        self.text: list[str] = []
        if self.image.torch is not None:
            line = self.line("torch", f"=={self.image.torch}" if self.image.torch else "")
            line = line._replace(constraint=not self.image.surely_has_torch)
            self.installs.append(Manifest(base.span.path, (line,), installer="image"))

    def line(self, name: str, specifier: str) -> RequirementLine:
        """On the FROM line."""
        span = self.base.span
        return RequirementLine(
            name, SpecifierSet(specifier), span, span, span, span, span, syntax="fixed", image=self.base.text
        )

    def continued(self) -> "_Stage":
        child = copy(self)
        child.variables, child.environment = dict(self.variables), dict(self.environment)
        child.installs, child.text = list(self.installs), list(self.text)
        return child


def parse_dockerfile(document: Document, images: Images) -> list[Manifest]:
    if _AFTER_BARE_CR.search(document.text):
        raise UserError(f"{document.path}: saved with bare CR line ends, which Docker does not take for ends of lines")
    arguments: dict[str, str | None] = {}
    stages: dict[str, _Stage] = {}
    used: set[str] = set()
    stage = None
    for instruction, source in _instructions(document):
        variables = stage.variables if stage and instruction != "FROM" else arguments
        written = [one for words in statements(source, "sh") for word in words for one in expanded(word, variables)]
        words = [word for word in written if not word.text.startswith("--")]
        used.update(name.lower() for word in written for name in _FROM_STAGE.findall(word.text))
        if instruction == "FROM" and words:
            name = words[0].text.lower()
            used.add(name)
            stage = stages[name].continued() if name in stages else _Stage(words[0], images)
            stage.arch = _platform(source.text) or stage.arch
            stages[words[2].text.lower() if len(words) > 2 else str(len(stages))] = stage
        elif instruction in ("ARG", "ENV"):
            assigned = _assigned(instruction, words, arguments)
            variables.update(assigned)
            if stage and instruction == "ENV":
                stage.environment.update(assigned)
        elif stage and instruction == "RUN":
            _run(stage, source)
        elif stage and instruction == "WORKDIR" and words:
            stage.copies = stage.copies.entered(words[0].text)
        elif stage and len(words) > 1:
            _copy(stage, [word.text for word in words], from_context=not _FROM_STAGE.search(source.text))
        if stage and instruction != "FROM":
            stage.text.append(" ".join(word.text for word in written))
    manifests = []
    for name, one in stages.items():
        # A stage that only feeds another is never started with a GPU.
        demand = _demand(one) if one is stage or name not in used else []
        for manifest in (*numbered(one.installs, document.path, chained=True), *demand):
            hint = f"{name} {one.image.vendor}"
            manifests.append(
                manifest._replace(name=f"{name} {manifest.name}", runtime=_venue(one), platform_words=hint)
            )
    return manifests


def _demand(stage: _Stage) -> list[Manifest]:
    """What NVIDIA's container runtime asks of the driver before it starts the image."""
    cuda = dotted(stage.image.requires_cuda or ())
    if "NVIDIA_REQUIRE_CUDA" in stage.environment:
        own = re.search(r"cuda>=([0-9]{1,3}\.[0-9]{1,3})", stage.environment["NVIDIA_REQUIRE_CUDA"] or "")
        cuda = own[1] if own else ""
    if not cuda or (stage.environment.get("NVIDIA_DISABLE_REQUIRE") or "0").lower() not in ("0", "f", "false"):
        return []
    lines = (stage.line(DRIVER_CUDA, f">={cuda}"),)
    return [Manifest(stage.base.span.path, lines, name="start", installer="image", follows=bool(stage.installs))]


def _copy(stage: _Stage, paths: list[str], *, from_context: bool) -> None:
    *sources, destination = paths
    for source in sources if from_context else ():
        stage.copies = stage.copies.with_copy(source, destination)
    at_most(len(stage.copies.pairs), MOST_INSTALLS, "copies in one stage")
    if name_of(destination) == _PIP_CONF or _PIP_CONF in map(name_of, sources):
        # It may name any index.
        stage.variables.setdefault("PIP_EXTRA_INDEX_URL", _PIP_CONF)


def _run(stage: _Stage, source: SourceText) -> None:
    """A shell's variables and its folder end with the instruction, and pip's configuration stays."""
    commands, is_json = list(statements(source, "sh")), source.text.lstrip().startswith('"')
    starts, states = _copies_at(commands, stage)
    for one in commands_in(commands, "fixed" if is_json else "command", dict(stage.variables), branches=True):
        stage.installs.append(one._replace(as_json=is_json, copies=states[bisect_right(starts, one.offset) - 1]))
    stage.variables.update(filter(None, map(configured, commands)))
    stage.copies = stage.copies._replace(has_clone=any(one.has_clone for one in (stage.copies, *states)))
    at_most(len(stage.installs), MOST_INSTALLS, "installs in one file")


def _copies_at(commands: list[list[Word]], stage: _Stage) -> tuple[list[int], list[CopiedFiles]]:
    """Where each command of one RUN starts, and the files that it finds."""
    copies, states = stage.copies, []
    for command in commands:
        texts = [one.text for word in command for one in expanded(word, stage.variables)]
        for mount in (text.removeprefix("--mount=") for text in texts if text.startswith("--mount=")):
            keys = dict(part.partition("=")[::2] for part in mount.split(","))
            target = keys.get("target") or keys.get("dst") or keys.get("destination")
            if target and keys.get("type", "bind") == "bind" and "from" not in keys:
                copies = copies.with_copy(keys.get("source") or keys.get("src") or ".", target)
        texts = [text for text in texts if not text.startswith("--")]
        if len(texts) == 2 and texts[0] in ("cd", "pushd"):
            copies = copies.entered(texts[1])
        elif "git" in texts and "clone" in texts:
            copies = copies._replace(has_clone=True)
        states.append(copies)
    return [command[0].span.start for command in commands], states


def _platform(instruction: str) -> str | None:
    named = re.search(r"--platform=[\"']?linux/(?:(amd64|x86_64)|arm64|aarch64)", instruction)
    return ("x86_64" if named[1] else "aarch64") if named else None


def _instructions(document: Document) -> Iterator[tuple[str, SourceText]]:
    for found in _INSTRUCTION.finditer(document.text):
        # Docker drops comments and empty lines before the shell sees the command. Spaces keep every position.
        text = found[2] if found[3] else _COMMENT_LINE.sub(lambda line: " " * len(line.group()), found[2])
        if text.startswith("["):
            text = re.sub(r'^\[|\]\s*$|(?<="),', lambda mark: " " * len(mark.group()), text)
        yield found[1].upper(), SourceText.at(document.path, text, found.start(2))


def _assigned(instruction: str, words: list[Word], arguments: dict[str, str | None]) -> dict[str, str | None]:
    texts = [word.text for word in words]
    if instruction == "ENV" and texts and "=" not in texts[0]:
        return {texts[0]: " ".join(texts[1:])}
    pairs = (text.partition("=") for text in texts)
    return {name: value if equals else arguments.get(name) for name, equals, value in pairs}


def _venue(stage: _Stage) -> RuntimeOverride:
    """The image's Python, unless the stage installs another."""
    text = "\n".join(stage.text)
    named = {(int(major), int(minor)) for major, minor in _PYTHON.findall(text)}
    python = None if named or (_OWN_PYTHON.search(text) and not stage.image.is_python) else stage.image.python
    python = stage.image.python if stage.image.is_python else named.pop() if len(named) == 1 else python
    adds_toolkit = re.search(r"(?i)cuda[-_](?:toolkit|nvcc|compiler|home)|cudatoolkit|/usr/local/cuda", text)
    toolkit = None if adds_toolkit else stage.image.toolkit
    return RuntimeOverride(python, True, stage.image.glibc, toolkit, stage.arch, stage.image.requires_cuda)
