"""Carrying out an install: stage it, have it approved, swap it in, and undo it if any step fails."""

import json
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TextIO

from torchready.actions import progress
from torchready.actions._interpreter import agent_script
from torchready.actions._output import say
from torchready.actions.transaction import journal, project_files
from torchready.actions.transaction.conda_records import refuse_conda_files
from torchready.actions.transaction.dependencies import RequirementInfo, broken_by, outstanding_requirements
from torchready.actions.transaction.files_in_use import files_in_use
from torchready.actions.transaction.guards import install_lock, interruptible, uninterrupted
from torchready.actions.transaction.inspection import importable_packages
from torchready.actions.transaction.install_request import InstallRequest, validate_request
from torchready.actions.transaction.location import InstallLocation, find_location, require_location
from torchready.actions.transaction.moves import plan_swap
from torchready.actions.transaction.package_files import is_whole, overwritten_by
from torchready.actions.transaction.package_installers import PackageInstaller, installer_for
from torchready.actions.transaction.placeholders import remove_placeholders
from torchready.actions.transaction.programs import run
from torchready.actions.transaction.project_tools import ProjectTool, SyncRequest, project_tool_for
from torchready.model.environment import Environment
from torchready.model.errors import UserError
from torchready.system.dist_info import Distribution, Distributions, distributions_in
from torchready.system.workspace.writing import Change


class StagedChange(NamedTuple):
    """The change that the installer has chosen, before any of it is made."""

    new: Distributions
    """The packages in the staging folder."""
    old: Distributions
    """The installed packages that will be replaced or removed."""
    broken: Sequence[RequirementInfo]
    """The requirements of other installed packages that the change leaves unmet."""
    overwritten: Sequence[tuple[str, str]]
    """Pairs of names: a package that stays installed, and a staged one that overwrites a library of it."""


Approval = Callable[[StagedChange], None]
"""A function that is called before the swap, and raises to call it off."""


def carry_out(
    environment: Environment,
    request: InstallRequest | SyncRequest,
    environ: Mapping[str, str],
    out: TextIO,
    edits: Sequence[Change] = (),
    approve: Approval | None = None,
) -> bool:
    """Install, and return whether any package changed. After any exception the old packages and files are in place."""
    location = require_location(environment)
    installer: PackageInstaller | ProjectTool
    if isinstance(request, SyncRequest):
        installer = project_tool_for(environment, location, request, environ)
    else:
        installer = installer_for(environment, location, validate_request(request), environ)
    try:
        with interruptible(), install_lock(location) as lock:
            # An installer that outlives a killed run is still writing to the work folder, so it holds the lock too.
            installer.inherited_descriptors = (lock,)
            _finalize(location, out)
            try:
                os.makedirs(location.work)
                return _Transaction(environment, installer, edits, approve, out).run()
            finally:
                _finalize(location, out)
    except OSError as error:
        raise UserError(f"{_describe(error)}, so nothing was changed. Correct that and try again.") from error


def is_unfinished(environment: Environment) -> bool:
    location = find_location(environment)
    return location is not None and journal.is_unfinished(location)


def recover(environment: Environment, out: TextIO) -> bool:
    """Undo an install that was killed. If this returns True, read the environment again."""
    location = find_location(environment)
    if location is None or not os.path.lexists(location.work):
        return False
    try:
        with install_lock(location):
            return _finalize(location, out)
    except OSError as error:
        raise UserError(f"{_describe(error)}, so an unfinished install is left. Correct that and try again.") from error


class _Transaction:
    """The steps of one install. The caller holds the lock, and undoes the steps if one raises."""

    def __init__(
        self,
        environment: Environment,
        installer: PackageInstaller | ProjectTool,
        edits: Sequence[Change],
        approve: Approval | None,
        out: TextIO,
    ) -> None:
        self._environment = environment
        self._installer = installer
        self._location = installer.location
        self._pending_edits = edits
        self._approve = approve
        self._out = out
        self._holds_torch = False
        self._installed = importable_packages(self._location.sites)

    def run(self) -> bool:
        """Return whether any package changed."""
        if isinstance(self._installer, ProjectTool):
            return self._sync(self._installer)
        return self._install(self._installer)

    def _sync(self, tool: ProjectTool) -> bool:
        self._refuse_if_in_use()
        project_files.require_unchanged(self._pending_edits)
        markers = self._query_markers()
        # The tool reads the project's files, so they are edited first.
        self._edit_project_files()
        progress.stage("downloading")
        staged = tool.stage(self._installed, markers, self._out)
        _require_complete(staged, staged)
        return self._swap_in(staged, tool.request.remove, markers)

    def _install(self, installer: PackageInstaller) -> bool:
        self._holds_torch = installer.request.holds_torch
        is_needed = installer.request.reinstall or outstanding_requirements(installer.request, self._installed)
        if is_needed and not self._holds_torch:
            self._refuse_if_in_use()
        project_files.require_unchanged(self._pending_edits)
        markers = self._query_markers()
        progress.stage("downloading")
        staged = installer.stage(self._installed, markers, self._out)
        # Staging can drop mirrors from the request, which bears on what counts as installed.
        expected = [requirement.name for requirement in outstanding_requirements(installer.request, self._installed)]
        _require_complete([*expected, *installer.request.reinstalled_names, *staged], staged)
        return self._swap_in(staged, installer.request.remove, markers)

    def _swap_in(self, staged: Distributions, remove: Sequence[str], markers: Mapping[str, str]) -> bool:
        location, installed = self._location, self._installed
        changed_names = {*staged, *remove}
        replaced = {name: installed[name] for name in sorted(changed_names) if name in installed}
        _refuse_if_hidden(location, replaced.values())

        in_own_sites = [package for site in location.own_sites for package in distributions_in(site)]
        uninstalled = [package for package in in_own_sites if package.name in changed_names]
        swap = plan_swap(location, changed_names, in_own_sites, list(staged.values()))
        refuse_conda_files(location.prefix, swap.out, uninstalled, staged, markers)
        if self._approve:
            kept = {name: package for name, package in installed.items() if name not in changed_names}
            broken = broken_by(changed_names, installed, {**kept, **staged}, markers)
            neighbours = [package for package in in_own_sites if package.name not in changed_names]
            remove_placeholders(location.staging)
            self._approve(StagedChange(staged, replaced, broken, overwritten_by(staged, neighbours)))

        progress.stage("installing")
        has_moves = bool(swap.out or swap.into)
        if swap.out or (swap.into and not self._holds_torch):
            # Again, because the download may have taken an hour.
            self._refuse_if_in_use()
        if self._pending_edits:
            self._edit_project_files()
        journal.apply(location, swap, [*uninstalled, *staged.values()])
        if not has_moves:
            say(self._out, "Everything is installed already.")
            return False
        say(self._out, "\nThe packages are in place:")
        for package in uninstalled:
            say(self._out, f"- {package.name} {package.version}")
        for package in staged.values():
            say(self._out, f"+ {package.name} {package.version}")
        return True

    def _edit_project_files(self) -> None:
        journal.begin(self._location)
        project_files.edit(self._location, self._pending_edits)
        self._pending_edits = ()

    def _query_markers(self) -> dict[str, str]:
        """Ask the environment's Python for its marker values, and refuse one that cannot be installed into."""
        python = self._installer.python
        answer_path = f"{self._location.work}/python.json"
        if status := run([python, "-I", agent_script("markers"), answer_path], self._installer.environ, self._out):
            raise UserError(
                f"{python} does not run as Python 3.6 or newer (exit status {status}), so nothing was changed. "
                "Create the environment again."
            )
        with open(answer_path, "rb") as file:
            answer = json.load(file)
        # Installers make this check themselves, but not for a staging folder.
        if self._environment.kind == "system" and answer["externally_managed"]:
            raise UserError(
                f"{python} is managed by the system, which forbids installing into it. Use a virtual environment."
            )
        return dict(answer["markers"])

    def _refuse_if_in_use(self) -> None:
        if in_use := files_in_use(self._environment):
            raise UserError(
                f"torch is in use ({in_use[0]}), so nothing was changed. Close that program, which may be a "
                "notebook's kernel, and try again."
            )


def _require_complete(names: Iterable[str], staged: Distributions) -> None:
    """Refuse an installer that ended well and yet left a package out, as when it is configured to write elsewhere."""
    for name in names:
        if name not in staged or not is_whole(staged[name], beside=staged.values()):
            raise UserError(
                f"The installer left {name} incomplete, so nothing was changed. Empty its cache, which may hold a "
                "damaged copy."
            )


def _refuse_if_hidden(location: InstallLocation, replaced: Iterable[Distribution]) -> None:
    """Refuse to replace a package that cannot be removed and comes first on the import path."""
    for package in replaced:
        comes_first = location.sites.index(package.site) < location.sites.index(location.site)
        if comes_first and package.site not in location.own_sites:
            raise UserError(
                f"{package.name} {package.version} in {package.site} would hide the one in {location.site}, so nothing "
                f"was changed. Run `pip uninstall {package.name}` first."
            )


def _finalize(location: InstallLocation, out: TextIO) -> bool:
    """Undo an unfinished install, delete the work folder, and return whether there was anything to undo."""
    with uninterrupted():
        if not journal.is_unfinished(location):
            journal.clear_work(location)
            return False
        try:
            left_alone = journal.undo(location)
        except OSError as error:
            raise UserError(
                f"{_describe(error)}, so the old packages are still in {location.backup}. Close the programs that use "
                "this environment, then run `torchready install` to put them back."
            ) from error
        journal.clear_work(location)
    exception = f", except {', '.join(left_alone.packages)}, installed since" if left_alone.packages else ""
    say(out, f"The install did not finish. The old packages are back{exception}.")
    for path in left_alone.files:
        say(out, f"{path} was changed meanwhile, so it stays as it is. It may still hold this install's edit.")
    return True


def _describe(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error.strerror or error)
