"""Routes that are alternatives to one another, and which of them a user of this machine takes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain

from torchready.backends.registry import (
    runtime_version,
)
from torchready.checker.route import RouteResult
from torchready.checker.route_chains import (
    any_in_chain,
    any_outside_chain,
    earlier_steps,
    in_one_chain,
    keeps_torch,
    outside_chain,
)
from torchready.checker.route_downgrade import Downgrade
from torchready.checker.route_intent import (
    is_for_other_machines,
    is_less_specific,
    is_specific,
    named_variants,
    names_gpu_build,
    other_machines_reason,
)
from torchready.checker.route_series import best_of_each_series
from torchready.model.finding import Advice
from torchready.model.paths import name_of, parent
from torchready.project.route import Route

_INSTALL_SCRIPT_NAME = r"(?i)install|setup|launch|start|webui"


class CommandAlternatives:
    """The install commands of a sub-project's READMEs and scripts that are meant for this machine.

    A README may list a command for each CUDA version, and most of them fail on any one machine. So a failing command
    counts only if users cannot avoid it, and of several such only the closest does.
    """

    def __init__(self, candidates: Sequence[RouteResult]) -> None:
        self._candidates = candidates
        self._commands = [result for result in candidates if result.route.role == "command"]
        self._failing = [command for command in self._commands if command.fails]
        self._fitting = [command for command in self._commands if command.is_known_to_fit]
        self._files = [result for result in candidates if result.route.role != "command"]
        self._fitting_files = [file for file in self._files if file.is_known_to_fit]
        self._judged_files = [file for file in self._files if file.fails or file.is_known_to_fit]

    def downgrade_of(self, command: RouteResult) -> Downgrade | None:
        if is_for_other_machines(command):
            return Downgrade(other_machines_reason(command))
        if command.route.requested_by_user and not self._has_alternative_in_its_file(command):
            return None
        if not command.install.requirements or command.inherits_fault:
            # It has at most a fault in its own lines, or in what it adds to an earlier torch.
            return None if self._is_only_way(command) else Downgrade("it leaves the choice of torch to another route")
        if command.fails:
            return self._downgrade_of_failing(command)
        # A command with no fault may still have notices, such as that its build is unknown.
        judged = chain(self._judged_files, self._failing, self._fitting)
        if not any_outside_chain(command, judged) and any_in_chain(command, self._closest):
            return None
        return Downgrade("it is one of several ways to install")

    def _downgrade_of_failing(self, command: RouteResult) -> Downgrade | None:
        if any_in_chain(command, self.reported):
            return None
        is_best_command = not self.working and any_in_chain(command, self._closest_failing)
        if is_best_command and self._fitting_files and names_gpu_build(command):
            # A reader of the README would run this one, so it is shown, and points to the file.
            instruction = self._fitting_files[0].route.instruction
            return Downgrade(f"{instruction} fits", Advice(f"On this machine, use {instruction}."))
        return Downgrade("another route fits, or is reported in its place")

    @cached_property
    def working(self) -> list[RouteResult]:
        """The commands that install a torch which fits, and whose whole chain has no fault."""
        failing = defaultdict(list)
        for command in self._failing:
            failing[command.route.path].append(command)
        for_torch = (command for command in self._fitting if not _only_adds_packages(command))
        return [command for command in for_torch if not any_in_chain(command, failing[command.route.path])]

    @cached_property
    def reported(self) -> list[RouteResult]:
        """The one failing command that fails the check, with its chain. Empty if users can avoid them all."""
        return _closest_chain([command for command in self._failing if self._is_unavoidable(command)])

    @cached_property
    def _closest(self) -> list[RouteResult]:
        return _closest_chain(self._commands)

    @cached_property
    def _closest_failing(self) -> list[RouteResult]:
        return _closest_chain(self._failing)

    def _has_alternative_in_its_file(self, command: RouteResult) -> bool:
        return any(other.route.path == command.route.path for other in outside_chain(command, self._candidates))

    def _is_only_way(self, command: RouteResult) -> bool:
        installed_first = {path for step in earlier_steps(command.route) for path in step.paths}
        other_files = (file for file in self._files if file.route.path not in installed_first)
        if any_outside_chain(command, chain(other_files, self._fitting)):
            return False
        closeness = _closeness(command)
        return all(closeness > _closeness(other) for other in outside_chain(command, self._commands))

    def _is_unavoidable(self, command: RouteResult) -> bool:
        """Tell whether a failing command is what people on this machine will run."""
        if any_outside_chain(command, self.working):
            return False
        if not self._judged_files:
            return True
        if all(_is_overruled_by_install_script(file, command) for file in self._judged_files):
            return True
        if any(not _is_second_step(file, command) for file in self._fitting_files):
            return False
        # No file would do by itself, so users follow a command for their GPU rather than a plain file.
        plain_files = (file for file in self._judged_files if not is_specific(file))
        return names_gpu_build(command) and any(_is_substitute(command, file) for file in plain_files)


class FileAlternatives:
    """The routes into one environment that are not commands, with the commands that may take their place.

    A route that is specific to this machine, as `requirements-gpu.txt` is, is preferred to the plain one.
    """

    def __init__(self, candidates: Sequence[RouteResult], commands: CommandAlternatives) -> None:
        files = [result for result in candidates if result.route.role != "command"]
        self._better_in_series = best_of_each_series(files)
        files = [file for file in files if file.route.key not in self._better_in_series]
        routes = [*files, *commands.working, *commands.reported]
        # A plain file that includes no other takes nobody's place, and a folder may have thousands.
        substitutes = [
            other for other in routes if is_specific(other) or names_gpu_build(other) or other.route.paths[1:]
        ]
        self._fitting = [other for other in substitutes if other.is_known_to_fit]
        self._specific = [other for other in substitutes if _has_verdict(other) and is_specific(other)]
        self._most_specific = [
            other for other in self._specific if other.route.intended_for.accelerator and not is_less_specific(other)
        ]

    def downgrade_of(self, file: RouteResult) -> Downgrade | None:
        route = file.route
        if route.requested_by_user and not route.root.extra:
            return None
        if route.intended_for.vendored:
            return Downgrade(
                other_machines_reason(file),
                Advice("This file belongs to a copy of another project, so you can ignore it."),
            )
        in_series = self._better_in_series.get(route.key)
        if better := _first_substitute(file, self._fitting):
            return _in_favour_of(better, file, "On this machine, use")._replace(is_second_best=in_series is not None)
        if in_series:
            return _in_favour_of(in_series, file, "For this machine, the closest match is")
        if is_for_other_machines(file):
            return Downgrade(other_machines_reason(file), Advice("This is meant for other machines."))
        if is_specific(file) and not is_less_specific(file):
            return None
        # Nothing fits, so the faults of the route that is meant for this machine are reported in this one's place.
        intended = _first_substitute(file, self._most_specific if is_specific(file) else self._specific)
        if intended is None or (intended.route.role == "command" and names_gpu_build(file)):
            return None
        return _in_favour_of(intended, file, "This machine is meant to use")


def _only_adds_packages(command: RouteResult) -> bool:
    """Tell whether a command merely pulls torch in, as `pip install xformers` further down a README does."""
    is_pulled_in = command.install.requirements["torch"].via is not None
    return is_pulled_in and command.route.before is None and not names_gpu_build(command)


def _has_verdict(result: RouteResult) -> bool:
    """Tell whether a route was judged. Conda's solver is not imitated, so its files go by what they ask for."""
    return result.fails or result.is_known_to_fit or result.route.profile.uses_conda


def _in_favour_of(better: RouteResult, result: RouteResult, opening: str) -> Downgrade:
    instruction = better.route.instruction
    verdict = "fits" if better.is_known_to_fit else "is meant for this machine"
    installs_the_file = better.is_known_to_fit and result.route.path in better.route.paths
    return Downgrade(
        f"{instruction} {verdict}",
        Advice(f"{opening} {instruction}."),
        file_is_used=better.route.role == "command" and not installs_the_file,
    )


def _first_substitute(file: RouteResult, others: Iterable[RouteResult]) -> RouteResult | None:
    return next((other for other in outside_chain(file, others) if _is_substitute(other, file)), None)


def _is_substitute(other: RouteResult, file: RouteResult) -> bool:
    """Tell whether a user could take `other` in place of installing `file` by itself."""
    route, other_route = file.route, other.route
    if route.path in other_route.paths and route.path != other_route.path:
        return route.root.extra is None or other_route.root.extra in (None, route.root.extra)
    if other_route.role == "command":
        return names_gpu_build(other) and _torch_survives(other, file)
    if is_specific(other):
        return True
    return other_route.kind != route.kind and names_gpu_build(other)


def _torch_survives(command: RouteResult, file: RouteResult) -> bool:
    """Tell whether a command's torch is the one that is left when the file is installed too."""
    if not file.install.requirements or command.install.stack is None:
        return True
    # A tool that locks puts its own choice back when it syncs.
    syncs = file.route.root.locks and not file.install.requirements["torch"].is_published_range
    if syncs and file.route.profile.syncs_on_every_run:
        return False
    forces_its_torch = command.route.root.replaces != "unsatisfied" or command.install.requirements["torch"].specifier
    if forces_its_torch and file.route.path in command.route.comes_after:
        return True
    return not syncs and keeps_torch(file, command)


def _is_second_step(file: RouteResult, command: RouteResult) -> bool:
    """Tell whether a file that fits by itself is installed only after the command, whose torch then stays.

    That is so when the file leaves torch to the command, as `accelerate` alone does, or when one script runs both.
    """
    if is_specific(file) or not names_gpu_build(command) or not _is_substitute(command, file):
        return False
    return file.install.requirements["torch"].via is not None or _script_runs_both(command, file)


def _script_runs_both(command: RouteResult, file: RouteResult) -> bool:
    """Tell whether the command's script goes on to install the file. A Python launcher is taken to do so."""
    route = command.route
    if route.kind == "launcher":
        return True
    return route.kind == "shell" and file.route.path in (*route.paths, *route.comes_before)


def _is_overruled_by_install_script(file: RouteResult, command: RouteResult) -> bool:
    """Tell whether a script such as `install.sh` pins a torch of its own, which a file that fits then keeps."""
    route = command.route
    if not file.is_known_to_fit or is_specific(file):
        return False
    if parent(route.path) != route.project or not re.search(_INSTALL_SCRIPT_NAME, name_of(route.path)):
        return False
    if not _names_torch(route) or not command.install.requirements["torch"].exact:
        return False
    return _script_runs_both(command, file) and _torch_survives(command, file)


def _names_torch(route: Route) -> bool:
    return any(line.name == "torch" for line in route.root.lines)


def _closest_chain(commands: Sequence[RouteResult]) -> list[RouteResult]:
    """Return the command that a user of a current GPU would most likely run, with the others of its chain."""
    if not commands:
        return []
    closest = max(commands, key=_closeness)
    return [command for command in commands if in_one_chain(command, closest)]


def _closeness(command: RouteResult) -> tuple[object, ...]:
    """Rank a command: the newest CUDA, then one that names torch, then the top README and its first command."""
    route = command.route
    newest_runtime = max(map(runtime_version, named_variants(command)), default=())
    return newest_runtime, _names_torch(route), -route.path.count("/"), -len(route.path), -route.root.offset, route.key
