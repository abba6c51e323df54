"""A project's routes are alternatives, and only the one meant for this machine can fail it."""

import re
from collections.abc import Sequence

from torchready.check.audience import is_for_others, is_tagged, named_variants, names_cuda
from torchready.check.chains import in_one_chain, is_in_a_failing_image, is_replaced_later, keeps_torch
from torchready.check.covered import covered
from torchready.check.excuse import Excuse
from torchready.check.route import RouteResult
from torchready.model.paths import name_of, parent
from torchready.model.variant import cuda_version
from torchready.project.mentions import Mention
from torchready.project.route import Route
from torchready.resolve.context import CheckContext

_INSTALLER = re.compile(r"(?i)install|setup|launch|start|webui")


def excuses(results: Sequence[RouteResult], mentions: Sequence[Mention], context: CheckContext) -> list[Excuse | None]:
    """For each route, why its faults do not count here. None if they do."""
    replaced = {result.install.route.key for result in results if is_replaced_later(result, results)}
    passed_over = replaced | _after_other_hardware(results)
    members: dict[object, list[RouteResult]] = {}
    for result in results:
        is_final = result.install.route.key not in passed_over and not result.inherits_fault
        is_sound = result.fails or not is_in_a_failing_image(result, results)
        if result.install.requirements and is_final and is_sound and not is_for_others(result):
            members.setdefault(_group(result.install.route), []).append(result)
    groups = {key: _Alternatives(routes) for key, routes in members.items()}

    def excuse(result: RouteResult) -> Excuse | None:
        route = result.install.route
        if route.key in passed_over:
            return Excuse(None)
        alternatives = groups.get(_group(route)) or _Alternatives([])
        if route.role == "command":
            return alternatives.excuse_command(result)
        found = alternatives.excuse_file(result)
        if found or route.role != "manifest" or route.named:
            return found
        return covered(result, results, mentions, context)

    return list(map(excuse, results))


def _after_other_hardware(results: Sequence[RouteResult]) -> set[str]:
    """The keys of the commands that go on from a torch for other hardware, and only install a file."""
    commands = [result for result in results if result.install.route.role == "command"]
    for_others = {result.install.route.key for result in commands if is_for_others(result)}
    later = (result.install.route for result in commands if not result.install.route.root.lines)
    return {route.key for route in later if route.before and route.before.key in for_others}


def _group(route: Route) -> object:
    return route.key if route.role == "script" else (route.project, route.role == "image")


class _Alternatives:
    """The routes of one project that are meant for this machine.

    One excuses another only if it is known to fit, or if it fails and is reported in the other's place.
    """

    def __init__(self, results: Sequence[RouteResult]) -> None:
        self._results = results
        self._files = [one for one in results if one.install.route.role != "command"]
        self._commands = [one for one in results if one.install.route.role == "command"]
        failing = [one for one in self._commands if one.fails]
        fitting = [one for one in self._commands if one.is_known_to_fit and not _is_an_addition(one)]
        self._working = [one for one in fitting if not _any_in_chain(one, failing)]
        self._blamed = _closest([one for one in failing if self._is_unavoidable(one)])
        self._closest_failing = _closest(failing)

    def excuse_file(self, result: RouteResult) -> Excuse | None:
        route = result.install.route
        if route.named and not route.root.extra:
            return None
        if route.intended_for.vendored:
            return Excuse("It belongs to a copy of another project.")
        others = _outside_chain(result, [*self._files, *self._working, *self._blamed])
        alternatives = [other for other in others if _stands_in_for(other, result)]
        if fitting := next((other for other in alternatives if other.is_known_to_fit), None):
            return _in_favour_of(fitting, result, "On this machine, use")
        if is_for_others(result):
            return Excuse("This is meant for other machines.")
        meant = next((other for other in alternatives if _is_judged(other) and is_tagged(other)), None)
        if meant is None or is_tagged(result) or (meant.install.route.role == "command" and names_cuda(result)):
            return None
        return _in_favour_of(meant, result, "What is meant for this machine is")

    def excuse_command(self, result: RouteResult) -> Excuse | None:
        """A command gets a warning only when no other route would do, and then only the one that came closest."""
        if is_for_others(result):
            return Excuse(None)
        route, others = result.install.route, _outside_chain(result, self._results)
        if route.named and not any(other.install.route.path == route.path for other in others):
            return None
        if not result.install.requirements or result.inherits_fault:
            # It has at most a fault of its own lines, or of what it adds to an earlier torch.
            return None if self._is_only_way(result) else Excuse(None)
        if not result.fails:
            has_verdict = any(other.fails or other.is_known_to_fit for other in others)
            return None if not has_verdict and _any_in_chain(result, _closest(self._commands)) else Excuse(None)
        if _any_in_chain(result, self._blamed):
            return None
        fitting = next((one for one in self._files if one.is_known_to_fit), None)
        if fitting and names_cuda(result) and not self._working and _any_in_chain(result, self._closest_failing):
            return Excuse(f"On this machine, use {fitting.install.route.instruction}.")
        return Excuse(None)

    def _is_only_way(self, command: RouteResult) -> bool:
        others = _outside_chain(command, self._results)
        if any(other.is_known_to_fit or other.install.route.role != "command" for other in others):
            return False
        return all(_closeness(command) > _closeness(other) for other in others)

    def _is_unavoidable(self, command: RouteResult) -> bool:
        """Whether a command that fails is what people on this machine will run."""
        if _outside_chain(command, self._working):
            return False
        judged = [file for file in self._files if file.fails or file.is_known_to_fit]
        if judged and all(_is_overruled(file, command) for file in judged):
            return True
        if any(file.is_known_to_fit and not _is_installed_after(file, command) for file in judged):
            return False
        if not judged:
            return True
        return names_cuda(command) and any(_stands_in_for(command, file) and not is_tagged(file) for file in judged)


def _is_an_addition(command: RouteResult) -> bool:
    """`pip install xformers` further down a README is no other way to get torch."""
    install = command.install
    return bool(install.requirements["torch"].via) and install.route.before is None and not names_cuda(command)


def _is_judged(result: RouteResult) -> bool:
    """Conda's solver is not imitated, so its files are judged by what they ask for."""
    return result.fails or result.is_known_to_fit or result.install.route.installer in ("conda", "pixi")


def _in_favour_of(other: RouteResult, result: RouteResult, words: str) -> Excuse:
    alternative = other.install.route
    installs_it = result.install.route.path in alternative.paths and other.is_known_to_fit
    return Excuse(f"{words} {alternative.instruction}.", whole=alternative.role != "command" or installs_it)


def _outside_chain(result: RouteResult, others: Sequence[RouteResult]) -> list[RouteResult]:
    return [other for other in others if not in_one_chain(result.install.route, other.install.route)]


def _any_in_chain(result: RouteResult, others: Sequence[RouteResult]) -> bool:
    return any(in_one_chain(result.install.route, other.install.route) for other in others)


def _stands_in_for(other: RouteResult, result: RouteResult) -> bool:
    route, alternative = result.install.route, other.install.route
    if route.path in alternative.paths and route.path != alternative.path:
        return route.root.extra is None or alternative.root.extra in (None, route.root.extra)
    if alternative.role == "command":
        return names_cuda(other) and _survives(other, result)
    return is_tagged(other) or (alternative.kind != route.kind and names_cuda(other))


def _survives(command: RouteResult, result: RouteResult) -> bool:
    """Whether the torch of a command is what is left when the route is installed too."""
    route, install = command.install.route, result.install
    if not install.requirements:
        return True
    # A tool that syncs puts its own choice back, and `uv run` syncs every time.
    syncs = install.route.root.locks and not install.requirements["torch"].is_published_range
    insists = route.root.replaces != "unsatisfied" or command.install.requirements["torch"].specifier
    if syncs and install.route.installer == "uv" and command.install.stack:
        return False
    if command.install.stack is None or (insists and install.route.path in route.comes_after):
        return True
    return not syncs and keeps_torch(result, command)


def _is_installed_after(file: RouteResult, command: RouteResult) -> bool:
    """Whether a file that would fit by itself is only the second step, and the command's torch stays.

    That is so when the file leaves torch to the command, as `accelerate` alone does, and when a program runs both.
    """
    if is_tagged(file) or not names_cuda(command) or not _stands_in_for(command, file):
        return False
    return bool(file.install.requirements["torch"].via) or _runs_both(command, file)


def _runs_both(command: RouteResult, file: RouteResult) -> bool:
    """Whether the command's script goes on to install the file. A launcher is taken to."""
    route = command.install.route
    if route.kind == "launcher":
        return True
    return route.kind == "shell" and file.install.route.path in (*route.paths, *route.comes_before)


def _is_overruled(file: RouteResult, command: RouteResult) -> bool:
    """Whether the project's install script pins a torch of its own, which a file that fits by itself then keeps."""
    route = command.install.route
    if not file.is_known_to_fit or is_tagged(file) or not any(line.name == "torch" for line in route.root.lines):
        return False
    is_installer = parent(route.path) == route.project and _INSTALLER.search(name_of(route.path)) is not None
    pins_torch = bool(command.install.requirements["torch"].exact)
    return is_installer and pins_torch and _runs_both(command, file) and _survives(command, file)


def _closest(commands: Sequence[RouteResult]) -> list[RouteResult]:
    """The one for the newest CUDA, and of several the first in the plainest file, with the others of its chain."""
    if not commands:
        return []
    best = max(commands, key=_closeness)
    return [one for one in commands if in_one_chain(one.install.route, best.install.route)]


def _closeness(result: RouteResult) -> tuple[object, ...]:
    route = result.install.route
    cuda = max((cuda_version(variant) or () for variant in named_variants(result)), default=())
    names_torch = any(line.name == "torch" for line in route.root.lines)
    return cuda, names_torch, -route.path.count("/"), -len(route.path), -route.root.offset, route.key
