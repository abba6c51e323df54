"""Changes an environment's packages, and the project's files with them, completely or not at all.

The installer only ever writes to a work folder: it downloads there, and installs there. The environment itself is
changed by renames alone, which a journal records first, so they can be undone after any failure.
"""

import json
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple, TextIO

from packaging.markers import default_environment
from packaging.requirements import Requirement

from torchready.actions._interpreter import agent_script
from torchready.actions._output import say
from torchready.actions.transaction import journal, project_files
from torchready.actions.transaction.conda_records import refuse_condas_files, refuse_condas_packages
from torchready.actions.transaction.dependencies import (
    Demand,
    broken_by,
    demands_of,
    merged,
    outstanding,
    unmet,
    usable,
)
from torchready.actions.transaction.distributions import Distribution, Packages, distributions_in
from torchready.actions.transaction.files_in_use import Holder, holders
from torchready.actions.transaction.guards import interruptible, locked, uninterrupted
from torchready.actions.transaction.install_request import InstallRequest, checked
from torchready.actions.transaction.installers import Installer, installer_for
from torchready.actions.transaction.moves import plan_swap
from torchready.actions.transaction.place import InstallLocation, find_place, place_of
from torchready.actions.transaction.programs import command_line, run
from torchready.actions.transaction.project_tools import ProjectTool, Sync, tools_environment
from torchready.actions.transaction.pythons import InstalledPython, create_venv, installed_pythons
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.model.numbers import dotted
from torchready.system.workspace.writing import Change

__all__ = [
    "Holder",
    "InstallRequest",
    "InstalledPython",
    "Staged",
    "Sync",
    "carry_out",
    "create_venv",
    "describe",
    "holders",
    "installed_pythons",
    "is_unfinished",
    "lacking",
    "recover",
    "requirements_in",
    "still_working",
    "tools_environment",
]


class Staged(NamedTuple):
    """The change that the installer has chosen, before any of it is made."""

    arriving: Packages
    leaving: Packages
    broken: Sequence[Demand]
    """The requirements of other installed packages that will no longer be met."""


def describe(environment: Environment, order: InstallRequest, environ: Mapping[str, str]) -> tuple[str, ...]:
    """The command that `carry_out` runs; none if every requirement is met already."""
    order, place = checked(order), place_of(environment)
    present = _present(place.sites)
    wanted = outstanding(order, present)
    if not wanted and all(Requirement(text).name in present for text in order.optional):
        return ()
    refuse_condas_packages(place.prefix, present, wanted, order.remove)
    return (command_line(installer_for(environment, place, order, environ).command(order)),)


def lacking(environment: Environment, names: Sequence[str]) -> list[Requirement]:
    """The dependencies of these installed packages that are missing, damaged or of the wrong version."""
    present = usable(_present(environment.site_packages))
    found = unmet([name for name in names if name in present], present, _assumed_markers(environment))
    return [Requirement(merged(name, demands)) for name, demands in found.items() if name not in names]


def still_working(environment: Environment, wanted: Collection[str], planned: Mapping[str, str | None]) -> list[str]:
    """The names of those requirements that would be met, dependencies and all, if only `planned` changed.

    `planned` has a version for each package that comes, and None for each that goes.
    """
    packages = {name: each for name, each in usable(_present(environment.site_packages)).items() if name not in planned}
    packages |= {name: Distribution(name, version, (), "") for name, version in planned.items() if version}
    markers = _assumed_markers(environment)
    return [Requirement(text).name for text in wanted if not unmet([text], packages, markers)]


def requirements_in(environment: Environment) -> list[tuple[str, Requirement]]:
    """Each installed package's name, with each thing that it requires."""
    markers, present = _assumed_markers(environment), _present(environment.site_packages)
    return [(name, demand.requirement) for name, each in present.items() for demand in demands_of(each, markers)]


def _assumed_markers(environment: Environment) -> dict[str, str]:
    """Good enough for a plan, which runs nothing: this system's, with the environment's Python."""
    markers = {name: str(value) for name, value in default_environment().items()}
    if python := environment.python:
        markers |= {"python_version": dotted(python.version[:2]), "python_full_version": dotted(python.version)}
    return markers


def carry_out(
    environment: Environment,
    order: InstallRequest | Sync,
    environ: Mapping[str, str],
    out: TextIO,
    edits: Sequence[Change] = (),
    approve: Callable[[Staged], None] | None = None,
) -> bool:
    """Return whether any package changed. After any exception the old packages and files are in place.

    `approve` is called before the swap, and raises to call it off.
    """
    place = place_of(environment)
    installer: Installer | ProjectTool
    if isinstance(order, Sync):
        installer = ProjectTool(environment, place, order, environ)
    else:
        installer = installer_for(environment, place, checked(order), environ)
    try:
        with interruptible(), locked(place) as lock:
            # An installer that outlives a killed run is still writing to the work folder.
            installer.held = (lock,)
            _settle(place, out)
            try:
                os.makedirs(place.work)
                return _install(environment, installer, edits, approve, out)
            finally:
                _settle(place, out)
    except OSError as error:
        raise UserError(f"{_describe(error)}, so nothing was changed. Correct that and try again.") from error


def is_unfinished(environment: Environment) -> bool:
    place = find_place(environment)
    return place is not None and journal.is_unfinished(place)


def recover(environment: Environment, out: TextIO) -> bool:
    """Undo an install that was killed. If this returns True, read the environment again."""
    place = find_place(environment)
    if place is None or not os.path.lexists(place.work):
        return False
    try:
        with locked(place):
            return _settle(place, out)
    except OSError as error:
        raise UserError(f"{_describe(error)}, so an unfinished install is left. Correct that and try again.") from error


def _install(
    environment: Environment,
    installer: Installer | ProjectTool,
    edits: Sequence[Change],
    approve: Callable[[Staged], None] | None,
    out: TextIO,
) -> bool:
    place = installer.place
    present = _present(place.sites)
    if isinstance(installer, ProjectTool) or outstanding(installer.order, present):
        _refuse_if_held(environment)
    project_files.require_unchanged(edits)
    markers = _markers(environment, installer, out)
    if isinstance(installer, ProjectTool):
        # The tool reads the project's files, so they are edited first.
        _edit(place, edits)
        edits = ()
    staged = installer.stage(present, markers, out)
    _require_whole(staged, installer, present)

    names = {*staged, *(installer.order.remove if isinstance(installer, Installer) else ())}
    replaced = {name: present[name] for name in sorted(names) if name in present}
    _refuse_if_hidden(place, list(replaced.values()))
    installed = [each for site in place.own_sites for each in distributions_in(site)]
    swap = plan_swap(place, names, installed, list(staged.values()))
    leaving = [each for each in installed if each.name in names]
    refuse_condas_files(place.prefix, swap.out, leaving, staged, markers)
    after = {name: each for name, each in present.items() if name not in names} | staged
    if approve:
        approve(Staged(staged, replaced, broken_by(names, present, after, markers)))
    if swap.out or swap.into:
        # Again, because the download may have taken an hour.
        _refuse_if_held(environment)
    if edits:
        _edit(place, edits)
    journal.apply(place, swap, [*leaving, *staged.values()])
    if not swap.out and not swap.into:
        say(out, "Everything is installed already.")
        return False
    for mark, changed in (("-", leaving), ("+", list(staged.values()))):
        for each in changed:
            say(out, f"{mark} {each.name} {each.version}")
    return True


def _edit(place: InstallLocation, edits: Sequence[Change]) -> None:
    journal.begin(place)
    project_files.edit(place, edits)


def _require_whole(staged: Packages, installer: Installer | ProjectTool, present: Packages) -> None:
    """An installer can end well and yet stage nothing, as when its configuration sends the files elsewhere."""
    due = [each.name for each in outstanding(installer.order, present)] if isinstance(installer, Installer) else []
    for name in (*due, *staged):
        if name not in staged or not staged[name].is_whole():
            raise UserError(f"The installer left {name} incomplete, so nothing was changed. Try again.")


def _settle(place: InstallLocation, out: TextIO) -> bool:
    """Undo an unfinished install, if there is one, and delete the work folder."""
    with uninterrupted():
        unfinished = journal.is_unfinished(place)
        try:
            kept, saved = journal.undo(place) if unfinished else ([], [])
        except OSError as error:
            raise UserError(
                f"{_describe(error)}, so the old packages are still in {place.aside}. Close the programs that use "
                "this environment, then run `torchready install` to put them back."
            ) from error
        journal.clear_work(place)
    if unfinished:
        exception = f", except {', '.join(kept)}, installed since" if kept else ""
        say(out, f"The install did not finish. The old packages are back{exception}.")
    for path in saved:
        say(out, f"{path} was changed meanwhile, so it stays as it is. It may still hold this install's edit.")
    return unfinished


def _present(sites: Sequence[str]) -> Packages:
    """What an import would find. Where one folder has a name twice, neither can be trusted."""
    present: dict[str, Distribution] = {}
    for site in reversed(sites):
        found = distributions_in(site)
        wheels = [each.name for each in found if each.path.endswith(".dist-info")]
        present |= {each.name: each for each in found}
        for name in wheels:
            if name.startswith("torch") and wheels.count(name) > 1:
                present.pop(name, None)
    return present


def _markers(environment: Environment, installer: Installer | ProjectTool, out: TextIO) -> dict[str, str]:
    result = f"{installer.place.work}/python.json"
    if status := run([installer.python, "-I", agent_script("markers"), result], installer.environ, out):
        raise UserError(
            f"{installer.python} does not run as Python 3.6 or newer (exit status {status}), so nothing was changed. "
            "Create the environment again."
        )
    with open(result, "rb") as file:
        answer = json.load(file)
    # Installers make this check themselves, but not for a staging folder.
    if environment.kind == "system" and answer["externally_managed"]:
        raise UserError(
            f"{installer.python} is managed by the system, which forbids installing into it. Use a virtual environment."
        )
    return dict(answer["markers"])


def _refuse_if_held(environment: Environment) -> None:
    if held := holders(environment):
        raise UserError(
            f"torch is in use ({held[0]}), so nothing was changed. Close that program, which may be a notebook's "
            "kernel, and try again."
        )


def _refuse_if_hidden(place: InstallLocation, replaced: Sequence[Distribution]) -> None:
    for each in replaced:
        if each.site not in place.own_sites and place.sites.index(each.site) < place.sites.index(place.site):
            raise UserError(
                f"{each.name} {each.version} in {each.site} would hide the one in {place.site}, so nothing was "
                f"changed. Run `pip uninstall {each.name}` first."
            )


def _describe(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error.strerror or error)
