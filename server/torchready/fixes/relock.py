"""Lock files that are out of date, and the commands that write them again."""

from collections.abc import Collection
from typing import NamedTuple

from torchready.checker.route import check_route
from torchready.fixes.draft import Draft
from torchready.fixes.regression import build_fault
from torchready.installers import LockCommands
from torchready.model.finding import Finding, Fix
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.rules.messages import build_name


class OutdatedLock(NamedTuple):
    """A lock file whose project has been edited."""

    manifest: str
    """The path of the file that it was made from."""
    command: str
    renews_itself: bool
    """`uv sync` locks again. The other tools refuse the old lock, or install from it."""


def outdated_locks(project: Project, edited: Collection[str]) -> list[OutdatedLock]:
    """Return the locks that edits to these files leave out of date."""
    locks = []
    for route in project.routes_affected_by(edited):
        commands = _lock_commands(route)
        if commands and route.role == "manifest" and any(path in edited for path in route.paths):
            locks.append(OutdatedLock(route.path, commands.refresh, route.profile.syncs_on_every_run))
    return list(dict.fromkeys(locks))


def relock_fix(draft: Draft, finding: Finding) -> Fix | None:
    """Return the command to run where the project is right, and only its lock is out of date."""
    commands = _lock_commands(draft.route)
    if commands is None:
        return None
    relocked = check_route(draft.route.unlocked(), draft.context)
    fails_again = any(other.fails and other.rule == finding.rule for other in relocked.findings)
    if "torch" not in relocked.selected or fails_again or build_fault(relocked):
        return None
    title = f"Lock again, which gives {build_name(relocked.selected['torch'].build)}"
    return Fix(title, (), changes_version=True, command=commands.upgrading(list(draft.install.requirements)))


def _lock_commands(route: Route) -> LockCommands | None:
    """Return None for a route without a lock. A compiled requirements file is checked as a route of its own."""
    if not route.locked or route.kind == "requirements":
        return None
    return route.profile.lock_commands
