"""A Dockerfile: each stage's base image, and the install commands that run in it one after another."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from copy import copy

from packaging.specifiers import SpecifierSet

from torchready.formats.commands import commands_in, numbered, pip_config_variable
from torchready.formats.errors import FormatError
from torchready.formats.limits import MOST_INSTALLS, check_install_count, check_limit
from torchready.formats.requirement import fixed_requirement
from torchready.formats.shell import Variables, Word, expand, statements
from torchready.formats.source_text import SourceText
from torchready.matrix.images import Images
from torchready.matrix.matrix import Matrix
from torchready.model.copies import CopiedFiles
from torchready.model.numbers import Numbers, dotted
from torchready.model.paths import name_of
from torchready.model.requirement import DRIVER_CUDA, Manifest, RequirementLine, RuntimeOverride
from torchready.model.text import Document

_KEYWORDS = "FROM|ARG|ENV|RUN|COPY|ADD|WORKDIR"
_INSTRUCTION = re.compile(
    rf"(?im)^[ \t]*(?P<keyword>{_KEYWORDS})[ \t]+"
    r"(?P<arguments>[^\n]*<<-?[\"']?(?P<heredoc>\w+)[^\n]*\n(?s:.*?)(?:^(?P=heredoc)\r?$|\Z)"
    r"|(?:[^\n]*\\[ \t]*\r?\n(?:[ \t]*(?:#[^\n]*)?\r?\n)*)*[^\n]*)"
)
_AFTER_BARE_CR = re.compile(rf"(?i)\r[ \t]*(?:{_KEYWORDS})[ \t]")
_FROM_STAGE = re.compile(r"(?:--|--mount=\S{0,200}?\b)from=([\w.-]+)")
_COMMENT_LINE = re.compile(r"(?m)(?<=\n)[ \t]*(?:#[^\n]*)?\r?\n")
_JSON_PUNCTUATION = r'^\[|\]\s*$|(?<="),'
_PYTHON_VERSION = re.compile(r"(?i)(?:python[ =@:-]*|pyenv (?:install|global) |python_version=)(3)\.([0-9]{1,2})\b")
_INSTALLS_PYTHON = re.compile(r"(?i)conda|mamba|pyenv|deadsnakes|\buv (?:venv|sync|python)")
_INSTALLS_TOOLKIT = r"(?i)cuda[-_](?:toolkit|nvcc|compiler|home)|cudatoolkit|/usr/local/cuda"
_ADDS_LIBRARIES = r"(?i)libcublas|libcudnn|cudnn[0-9]-cuda|cuda-libraries|cuda-?toolkit|ld\.so\.conf"
_PIP_CONF = "pip.conf"


def parse_dockerfile(document: Document, matrix: Matrix) -> list[Manifest]:
    if _AFTER_BARE_CR.search(document.text):
        raise FormatError(document.path, "saved with bare CR line ends, which Docker does not take for ends of lines")
    build = _Build(Images(matrix.data("images")))
    for keyword, source in _instructions(document):
        build.apply(keyword, source)
    return list(build.manifests(document.path))


def _instructions(document: Document) -> Iterator[tuple[str, SourceText]]:
    for instruction in _INSTRUCTION.finditer(document.text):
        text = instruction["arguments"]
        if not instruction["heredoc"]:
            # Docker drops comments and empty lines before the shell sees the command.
            text = _COMMENT_LINE.sub(_as_spaces, text)
        if text.startswith("["):
            text = re.sub(_JSON_PUNCTUATION, _as_spaces, text)
        yield instruction["keyword"].upper(), SourceText.at(document.path, text, instruction.start("arguments"))


def _as_spaces(match: re.Match[str]) -> str:
    """Blank out a match, so that every position stays."""
    return " " * len(match.group())


class _Build:
    """The stages that a Dockerfile's instructions have made so far."""

    def __init__(self, images: Images) -> None:
        self._images = images
        self._global_arguments: dict[str, str | None] = {}
        """Those that are declared before the first FROM."""
        self._stages: dict[str, _Stage] = {}
        self._current: _Stage | None = None
        self._referenced: set[str] = set()
        """The names that a FROM or a --from has used."""

    def apply(self, keyword: str, source: SourceText) -> None:
        stage = None if keyword == "FROM" else self._current
        variables = stage.variables if stage else self._global_arguments
        words = [word for statement in statements(source, "sh") for word in expand(statement, variables)]
        self._referenced.update(name.lower() for word in words for name in _FROM_STAGE.findall(word.text))
        operands = [word for word in words if not word.text.startswith("--")]
        texts = [word.text for word in operands]

        if keyword == "FROM" and operands:
            self._start_stage(operands, source)
        elif keyword in ("ARG", "ENV"):
            assigned = _assigned(keyword, texts, self._global_arguments)
            variables.update(assigned)
            if stage and keyword == "ENV":
                stage.environment.update(assigned)
        elif stage and keyword == "RUN":
            stage.run(source)
        elif stage and keyword == "WORKDIR" and texts:
            stage.copies = stage.copies.entered(texts[0])
        elif stage and len(texts) > 1:
            stage.copy_files(texts[:-1], texts[-1], from_context=not _FROM_STAGE.search(source.text))
        if stage:
            stage.instructions.append(" ".join(word.text for word in words))

    def _start_stage(self, operands: Sequence[Word], source: SourceText) -> None:
        """Apply `FROM base` or `FROM base AS name`."""
        base, *naming = operands
        base_name = base.text.lower()
        self._referenced.add(base_name)
        stage = self._stages[base_name].continued() if base_name in self._stages else _Stage(base, self._images)
        if arch := _platform_arch(source.text):
            stage.arch = arch
        name = naming[1].text.lower() if len(naming) > 1 else str(len(self._stages))
        self._current = self._stages[name] = stage

    def manifests(self, path: str) -> Iterator[Manifest]:
        for name, stage in self._stages.items():
            manifests = numbered(stage.installs, path, chained=True)
            # A stage that only feeds another is never started with a GPU.
            is_started = stage is self._current or name not in self._referenced
            if is_started and (start := stage.container_start()):
                manifests.append(start)
            for manifest in manifests:
                yield manifest._replace(
                    name=f"{name} {manifest.name}",
                    runtime=stage.runtime(),
                    platform_words=f"{name} {stage.image.vendor}",
                )


class _Stage:
    """What one stage's instructions have built up so far."""

    def __init__(self, base: Word, images: Images) -> None:
        self.base = base
        self.image = images.describe(base.text)
        self.arch: str | None = None
        self.variables: dict[str, str | None] = {}
        self.environment: dict[str, str | None] = {}
        """The variables that a container has too, as an ARG is only for the build."""
        self.copies = CopiedFiles()
        self.installs: list[Manifest] = []
        self.instructions: list[str] = []
        if self.image.torch is not None:
            line = self._requirement_of_image("torch", f"=={self.image.torch}" if self.image.torch else "")
            line = line._replace(constraint=not self.image.surely_has_torch)
            self.installs.append(Manifest(base.span.path, (line,), installer="image"))

    def _requirement_of_image(self, name: str, specifier: str) -> RequirementLine:
        return fixed_requirement(name, SpecifierSet(specifier), self.base.span)._replace(image=self.base.text)

    def continued(self) -> "_Stage":
        """Return a new stage that starts from this one."""
        child = copy(self)
        child.variables, child.environment = dict(self.variables), dict(self.environment)
        child.installs, child.instructions = list(self.installs), list(self.instructions)
        return child

    def copy_files(self, sources: Sequence[str], destination: str, *, from_context: bool) -> None:
        if from_context:
            for source in sources:
                self.copies = self.copies.with_copy(source, destination)
        check_limit(len(self.copies.pairs), MOST_INSTALLS, "copies in one stage")
        if _PIP_CONF in map(name_of, (*sources, destination)):
            # It may name any index.
            self.variables.setdefault("PIP_EXTRA_INDEX_URL", _PIP_CONF)

    def run(self, source: SourceText) -> None:
        """Apply a RUN. A shell's variables and its folder end with the instruction, and pip's configuration stays."""
        commands = list(statements(source, "sh"))
        starts = [command[0].span.start for command in commands]
        copies, copies_by_command = self.copies, []
        for command in commands:
            copies = _copies_after([word.text for word in expand(command, self.variables)], copies)
            copies_by_command.append(copies)

        is_json = source.text.lstrip().startswith('"')
        for install in commands_in(commands, "fixed" if is_json else "command", self.variables, branches=True):
            position = bisect_right(starts, install.offset) - 1
            self.installs.append(install._replace(as_json=is_json, copies=copies_by_command[position]))
        self.variables.update(filter(None, map(pip_config_variable, commands)))
        self.copies = self.copies._replace(has_clone=copies.has_clone)
        check_install_count(len(self.installs))

    def container_start(self) -> Manifest | None:
        """Return what NVIDIA's container runtime asks of the driver before it starts the image."""
        cuda = self._required_cuda()
        is_disabled = (self.environment.get("NVIDIA_DISABLE_REQUIRE") or "0").lower() not in ("0", "f", "false")
        if not cuda or is_disabled:
            return None
        line = self._requirement_of_image(DRIVER_CUDA, f">={cuda}")
        return Manifest(self.base.span.path, (line,), name="start", installer="image", follows=bool(self.installs))

    def _required_cuda(self) -> str:
        if "NVIDIA_REQUIRE_CUDA" not in self.environment:
            return dotted(self.image.requires_cuda or ())
        match = re.search(r"cuda>=([0-9]{1,3}\.[0-9]{1,3})", self.environment["NVIDIA_REQUIRE_CUDA"] or "")
        return match[1] if match else ""

    def runtime(self) -> RuntimeOverride:
        text = "\n".join(self.instructions)
        return RuntimeOverride(
            python=self._python(text),
            is_image=True,
            glibc=self.image.glibc,
            toolkit=None if re.search(_INSTALLS_TOOLKIT, text) else self.image.toolkit,
            arch=self.arch,
            compatible_cuda=self.image.requires_cuda,
            runtimes=None if re.search(_ADDS_LIBRARIES, text) else self.image.runtimes,
        )

    def _python(self, text: str) -> Numbers | None:
        """Return the image's Python, unless the stage installs another."""
        if self.image.is_python:
            return self.image.python
        versions = {(int(major), int(minor)) for major, minor in _PYTHON_VERSION.findall(text)}
        if len(versions) == 1:
            return versions.pop()
        if versions or _INSTALLS_PYTHON.search(text):
            return None
        return self.image.python


def _assigned(keyword: str, operands: Sequence[str], global_arguments: Variables) -> dict[str, str | None]:
    if keyword == "ENV" and operands and "=" not in operands[0]:
        return {operands[0]: " ".join(operands[1:])}
    pairs = (operand.partition("=") for operand in operands)
    return {name: value if equals else global_arguments.get(name) for name, equals, value in pairs}


def _platform_arch(instruction: str) -> str | None:
    platform = re.search(r"--platform=[\"']?linux/(amd64|x86_64|arm64|aarch64)", instruction)
    if platform is None:
        return None
    return "x86_64" if platform[1] in ("amd64", "x86_64") else "aarch64"


def _copies_after(command: Sequence[str], copies: CopiedFiles) -> CopiedFiles:
    """Follow what one command of a RUN does to the files in reach: a mount, a `cd` or a `git clone`."""
    for word in command:
        if word.startswith("--mount="):
            copies = _with_mount(word.removeprefix("--mount="), copies)
    match [word for word in command if not word.startswith("--")]:
        case ["cd" | "pushd", folder]:
            return copies.entered(folder)
        case words if "git" in words and "clone" in words:
            return copies._replace(has_clone=True)
    return copies


def _with_mount(mount: str, copies: CopiedFiles) -> CopiedFiles:
    settings = {key: value for key, _, value in (part.partition("=") for part in mount.split(","))}
    targets = [settings[key] for key in ("target", "dst", "destination") if settings.get(key)]
    sources = [settings[key] for key in ("source", "src") if settings.get(key)]
    if not targets or settings.get("type", "bind") != "bind" or "from" in settings:
        return copies
    return copies.with_copy(sources[0] if sources else ".", targets[0])
