"""`suggest` on one machine: which installer and which Python are meant, and what the toolchain can build."""

from collections.abc import Sequence
from typing import NamedTuple

from torchready.backends.target import possible_pythons
from torchready.fixes.suggestion.asked import Asked, read_packages
from torchready.fixes.suggestion.choosing import as_written
from torchready.fixes.suggestion.search import Outcome, Wish, search
from torchready.fixes.suggestion.trial import drafts_of
from torchready.installers import PROFILES, InstallerProfile
from torchready.model.errors import UserError
from torchready.model.shell import portable_command
from torchready.model.urls import redacted
from torchready.resolve.context import CheckContext
from torchready.session.machines import MachineSource
from torchready.session.toolchain import ToolchainProbe

INSTALLERS = {name: profile for name, profile in PROFILES.items() if profile.source_editor == name}
"""Those for which commands are written: pip, uv and Poetry."""

_MOST_PYTHONS_TRIED = 6


class SuggestedInstall(NamedTuple):
    """What was asked, and what was found."""

    asked: Asked
    profile: InstallerProfile
    context: CheckContext
    """The machine, with the Python that the commands are for."""
    outcome: Outcome
    chose_python: bool = False
    """No Python was named or found, so the newest that serves was taken."""
    mirror: str | None = None
    """What stands in place of PyTorch's index."""


def suggest_commands(
    source: MachineSource, context: CheckContext, packages: Sequence[str], installer: str | None = None
) -> SuggestedInstall:
    """Find the commands that install packages. By default they are pip's, or uv's where uv made the environment."""
    if len(source.files) > 1:
        raise UserError("the commands are for one machine; give one machine file")
    profile = _profile(installer, context)
    if context.target.python:
        return _for_python(source, context, packages, profile)
    found = []
    for python in possible_pythons(context.target, context.matrix)[:_MOST_PYTHONS_TRIED]:
        found.append(_for_python(source, context.with_python(python), packages, profile))
        if not any(_shortcomings(found[-1])):
            break
    if not found:
        return _for_python(source, context, packages, profile)
    return min(found, key=_shortcomings)._replace(chose_python=True)


def _profile(installer: str | None, context: CheckContext) -> InstallerProfile:
    # Each kind of environment that is named after an installer is that installer's.
    name = installer or (context.environment.kind if context.environment else "")
    profile = next((profile for profile in INSTALLERS.values() if profile.name == name), None)
    if installer and profile is None:
        raise UserError(f"there are no commands for {installer!r}; the installers are {', '.join(INSTALLERS)}")
    return profile or next(iter(INSTALLERS.values()))


def _for_python(
    source: MachineSource, context: CheckContext, packages: Sequence[str], profile: InstallerProfile
) -> SuggestedInstall:
    asked = read_packages(packages or ["torch"], context)
    words = as_written(asked.lines)
    if words and source.is_this_computer(context.machine):
        project = drafts_of([f"pip install {' '.join(words)}"], context)[0].project
        context = ToolchainProbe().with_toolchain(context, project, source.environ)
    return SuggestedInstall(
        asked, profile, context, search(Wish(words, profile), context), mirror=_mirror(source, context)
    )


def _mirror(source: MachineSource, context: CheckContext) -> str | None:
    """Return the mirror that `install` would use, unless its address cannot be printed."""
    address = source.environ.get("TORCHREADY_MIRROR", "").rstrip("/")
    is_usable = source.is_this_computer(context.machine) and address and redacted(address) == address
    return address if is_usable and portable_command([address]) == address else None


def _shortcomings(suggestion: SuggestedInstall) -> tuple[int, ...]:
    trial, solution, left_out, *_ = suggestion.outcome
    builds = len(trial.steps.words("build")) if trial else 0
    return trial is None, len(left_out), builds, bool(solution and solution.is_inferred)
