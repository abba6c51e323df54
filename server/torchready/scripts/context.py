"""What the analyser is given: a script's text, the files around it, and what it will run on."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple, Protocol

from torchready.backends.registry import backend_named, required_backend
from torchready.checker.report import Report
from torchready.checker.route import RouteResult
from torchready.model.machine import Python, System
from torchready.model.numbers import Numbers
from torchready.model.paths import ancestors
from torchready.model.text import Document
from torchready.model.variant import accelerator
from torchready.resolve.context import CheckContext
from torchready.resolve.requirements import exact_version
from torchready.rules.context import RuleContext
from torchready.rules.known_issue import FailingName, failing_names

if TYPE_CHECKING:
    from torchready.matrix.scripts import ScriptFacts, TritonSeries

Documents = tuple[Document, ...]
"""The text of a script: a whole file, or the cells of a notebook that is open in an editor."""


class ModuleFinder(Protocol):
    """The analyser's access to the files around a script."""

    def names_in(self, folder: str) -> Collection[str]:
        """Return the names of a folder's entries."""

    def read(self, path: str) -> Document | None:
        """Return a file's saved text, or None if it cannot be read."""

    def project_root(self, folder: str) -> str:
        """Return the top folder of the project that a folder is in."""

    def possible_importers(self, module: str, root: str) -> Iterator[tuple[str, Sequence[Document]]]:
        """Yield the path and the text, or the cells, of each file below `root` that may import this module."""


class ScriptContext(NamedTuple):
    """A check's context, with the torch and the packages that the project's scripts will run with.

    None means unknown throughout, and a rule that needs an unknown value stays silent. The analyser reads
    `check_context` only through the properties here, so that `cache_key` covers all that a result depends on.
    """

    check_context: CheckContext
    torch: Numbers | None = None
    """The release of torch: two or three parts, with no label."""
    accelerator: str | None = None
    """What that torch is built for, such as "cuda" or "rocm"."""
    packages: Mapping[str, str | None] | None = None
    """The installed packages, or else the listed ones, by normalised name, each with its version."""
    failing_names: tuple[FailingName, ...] = ()
    """The names that fail with these packages. Filled in only for a script that may use one."""

    @property
    def cache_key(self) -> tuple[object, ...]:
        """A value that is equal for two contexts if every script has the same findings in both."""
        machine = self.os, self.python, self.capabilities, self.cuda_available, self.env
        return machine, self.facts, self.torch, self.accelerator, self.packages, self.is_installed, self.failing_names

    @property
    def facts(self) -> "ScriptFacts":
        from torchready.matrix.scripts import script_facts

        return script_facts(self.check_context.matrix)

    @property
    def os(self) -> System:
        return self.check_context.machine.os

    @property
    def python(self) -> Python | None:
        return self.check_context.target.python

    @property
    def env(self) -> Mapping[str, str]:
        """The machine's environment variables, such as USE_LIBUV."""
        return self.check_context.machine.env

    @property
    def capabilities(self) -> tuple[Numbers | None, ...] | None:
        """The compute capability of each NVIDIA GPU that a script would see."""
        gpus = self.check_context.target.gpus
        if gpus is None:
            return None
        return tuple(gpu.capability for gpu in gpus)

    @property
    def cuda_available(self) -> bool | None:
        """What `torch.cuda.is_available()` will return. A ROCm build answers for AMD's GPUs."""
        target = self.check_context.target
        if self.os == "macos" or self.accelerator not in (None, "cuda", "rocm"):
            return False
        if self.is_rocm_build:
            backend = backend_named(self.accelerator)
            if required_backend(target) is backend:
                return True
            return None if target.machine.wsl or backend.devices(target) != () else False
        return None if self.capabilities is None else bool(self.capabilities)

    @property
    def is_rocm_build(self) -> bool:
        return self.accelerator == "rocm"

    @property
    def is_installed(self) -> bool:
        """Whether `packages` are an environment's, so that what torch brings is among them."""
        return self.check_context.installed is not None

    @property
    def start_method(self) -> str | None:
        """The default start method of `multiprocessing`. None if it depends on a Python that is not known."""
        defaults = [default for default in self.facts.start_methods if default.os == self.os]
        if self.python is None:
            return defaults[0].method if len(defaults) == 1 else None
        reached = [default for default in defaults if default.python_from <= self.python.version]
        return max(reached).method if reached else None

    @property
    def triton(self) -> "TritonSeries | None":
        """The series of triton that goes with this torch."""
        return self.facts.triton.get(self.torch[:2]) if self.torch else None


def script_context(report: Report, context: CheckContext) -> ScriptContext:
    """Work out what the project's scripts will run with. An environment that has torch counts before the files."""
    release, kind = _torch_build(report, context)
    return ScriptContext(context, release, kind, _packages(report, context))


def with_failing_names(context: ScriptContext, report: Report, folder: str) -> ScriptContext:
    """Add the names that fail in the environment, or else in every install of the sub-project around a folder."""
    installs: Sequence[RuleContext]
    if report.context.installed and report.environment:
        installs = [report.environment]
    else:
        routes = _own_routes_around(folder, report)
        is_known = bool(report.context.target.python) or all(route.selected for route in routes)
        installs = [route.install for route in routes] if is_known else []
    if not installs:
        return context
    first, *others = map(failing_names, installs)
    for other in others:
        first = [failing for failing in first if any(failing.name == each.name for each in other)]
    return context._replace(failing_names=tuple(first))


def _own_routes_around(folder: str, report: Report) -> list[RouteResult]:
    """Return the own routes of the innermost sub-project that has some."""
    sub_projects = report.project.sub_projects
    for each in (folder, *ancestors(folder)):
        routes = report.state.routes.of(sub_projects[each].routes) if each in sub_projects else []
        if own := sorted((checked for checked in routes if checked.rank), key=lambda checked: checked.rank):
            return [checked.result for checked in own]
    return []


def _torch_build(report: Report, context: CheckContext) -> tuple[Numbers | None, str | None]:
    """Return the release of torch and its kind of accelerator."""
    install: RuleContext | None = None
    stack = context.installed
    if stack:
        install = report.environment
    elif report.own_routes:
        route = report.own_routes[0]
        install = route.install
        if route.selected or context.target.python:
            stack = route.install.stack
    if stack is None:
        return None, None
    torch = stack.torch
    required = required_backend(context.target)
    is_for_other_hardware = required is not None and torch.accelerator is not None and torch.backend is not required
    if is_for_other_hardware and install and install.torch_is_wrong and not install.asks_for_cpu and install.solution:
        # That build is a fault of its own, and scripts will run with the one that its fix brings.
        replacement = install.solution.torch
        return replacement.version.release, accelerator(replacement.variant)
    return torch.version.release, torch.accelerator


def _packages(report: Report, context: CheckContext) -> Mapping[str, str | None] | None:
    if context.installed and context.environment:
        return {name: package.version for name, package in context.environment.packages.items()}
    if not report.own_routes:
        return None
    lines = (line for result in report.own_routes for line in result.install.prediction.lines)
    return {line.name: exact_version(str(line.specifier)) for line in lines if not line.constraint}
