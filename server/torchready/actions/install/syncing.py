"""Planning an install through the project's own tool, whose next run would undo any other."""

import re
from collections.abc import Mapping

from torchready.actions.install.choice import ChosenBuilds
from torchready.actions.transaction.programs import find_program
from torchready.actions.transaction.project_tools import PROJECT_TOOLS, SyncRequest
from torchready.checker.route import RouteResult
from torchready.model.errors import UserError
from torchready.model.paths import parent
from torchready.resolve.candidates import finder_for
from torchready.system.fs import search_path

_EXTRA_NAME = re.compile(r"[A-Za-z0-9][\w.-]*")


def plan_sync(result: RouteResult, environ: Mapping[str, str], *, relock: bool) -> SyncRequest | None:
    """Return None for a project that no tool in `PROJECT_TOOLS` manages, or where the tool is not installed.

    With `relock`, the locked builds of torch and its companions do not fit, and must be chosen again.
    """
    route = result.route
    tool = PROJECT_TOOLS.get(route.installer)
    if tool is None or route.kind != "pyproject" or not route.root.locks or route.lock_path is None:
        return None
    program = _find_tool(route.installer, environ)
    if program is None:
        return None
    if route.root.extra and not _EXTRA_NAME.fullmatch(route.root.extra[1]):
        raise UserError(
            f"{route.root.extra[1]!r} is not the name of an extra or a group, so it is not passed to {route.tool}"
        )
    _, verb, *selection = route.root.command
    return SyncRequest(
        tool=route.installer,
        program=program,
        folder=parent(route.path),
        lock_path=route.lock_path,
        lock_command=[program, *tool.lock_arguments(_packages_to_upgrade(result, relock))],
        install_command=[program, verb, *tool.install_arguments(selection)],
        addresses=[option.value for option in route.options if "://" in option.value],
    )


def steered(sync: SyncRequest, result: RouteResult, choice: ChosenBuilds) -> SyncRequest | None:
    """Have the tool lock the chosen releases, where it would take the newest. Return None if it cannot be told to."""
    chosen = {requirement.name: requirement.exact for requirement in choice.as_written}
    chosen |= {name: build.release for name, build in choice.builds.items()}
    install, pins = result.install, []
    for name, requirement in install.requirements.items():
        release, build, selected = chosen.get(name), choice.builds.get(name), result.selected.get(name)
        if build and selected:
            if selected.build.identity_without_label == build.identity_without_label:
                continue
            offered = finder_for(requirement, install.prediction.sources, install.target, install.matrix).best(
                build.release
            )
            if offered is None or offered.build.variant != build.variant:
                return None
        elif release is None or requirement.is_pinned:
            continue
        pins.append(f"{name}=={release}")
    if not pins:
        return sync
    # The lock is for every platform and extra, and the index of another may lack the release.
    tool, route = PROJECT_TOOLS[sync.tool], result.route
    has_forks = len(route.root.explicit_indexes) > 1 or any(line.marker for line in route.lines if line.name in chosen)
    if not tool.locks_given_release or has_forks:
        return None
    _, *upgrades = tool.lock_arguments(pins)
    return sync._replace(lock_command=[*sync.lock_command, *upgrades])


def _packages_to_upgrade(result: RouteResult, relock: bool) -> list[str]:
    names = list(result.install.requirements)
    if result.route.profile.keeps_stale_lock:
        # `poetry lock` keeps a locked build as long as its source has the same name, whatever that points to.
        locked = {entry.name for entry in result.route.locked}
        return [name for name in names if name in locked and not _is_lock_current(name, result)]
    return names if relock else []


def _is_lock_current(name: str, result: RouteResult) -> bool:
    if candidate := result.selected.get(name):
        return candidate.requirement.locked
    # Of an unknown source nothing is predicted, so only its address can show that the entry is out of date.
    addresses = {option.value.rstrip("/") for option in result.route.options}
    entries = [entry for entry in result.route.locked if entry.name == name]
    return all(entry.version and (entry.source is None or entry.source.rstrip("/") in addresses) for entry in entries)


def _find_tool(name: str, environ: Mapping[str, str]) -> str | None:
    home = environ.get("HOME") or environ.get("USERPROFILE", "")
    return find_program(name, [*search_path(environ.get("PATH", "")), *search_path(f"{home}/.local/bin")])
