"""Commands judged in memory, as `check -` would judge them."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

from torchready.fixes.draft import Draft
from torchready.fixes.lines import avoid_known_issue, cap_numpy
from torchready.fixes.runtimes import supply_runtime
from torchready.fixes.suggestion.choosing import with_changes
from torchready.fixes.suggestion.steps import Steps, commands_of
from torchready.fixes.syntax import NotEditable
from torchready.formats.file_names import PASTED
from torchready.installers import InstallerProfile
from torchready.model.finding import Finding
from torchready.model.shell import portable_command
from torchready.model.text import Document
from torchready.project.files import EditedFiles, NoFiles
from torchready.project.project import load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.rules import driver_too_old, known_issue, library_path_shadowing, numpy_abi, runtime_library_conflict

_FOLDER = "/nowhere"
_CURES = {
    numpy_abi.NAME: cap_numpy,
    known_issue.NAME: avoid_known_issue,
    runtime_library_conflict.NAME: supply_runtime,
    driver_too_old.NAME: supply_runtime,
}
"""The fixes that add or rewrite a requirement, and leave the choice of torch and of sources alone."""
_MOST_CURES = 4


def drafts_of(commands: Sequence[str], context: CheckContext) -> list[Draft]:
    """Return a draft for each install among commands that run in an empty folder."""
    path = f"{_FOLDER}/{PASTED}"
    files = EditedFiles(NoFiles(), {path: Document(path, "\n".join(commands))})
    reader = ReaderContext(_FOLDER, files, context.matrix, context.pip_options, uv=context.uv_configuration)
    project = load_project(reader, Settings(), (), [path])
    return [Draft(project, route.key, context) for route in project.routes]


def is_of_machine(finding: Finding) -> bool:
    """Tell whether a finding is about the machine, as a missing driver is, and says nothing against the commands."""
    return finding.topic == "machine" or finding.rule == library_path_shadowing.NAME


class Trial:
    """One way to install, judged as a fresh install."""

    def __init__(self, steps: Steps, profile: InstallerProfile, context: CheckContext) -> None:
        self.steps = steps
        self._profile = profile
        self._context = context

    @cached_property
    def commands(self) -> list[str]:
        commands = commands_of(self.steps, self._profile, self._context.target, self._context.matrix.indexes)
        return [portable_command(words) for words in commands]

    @cached_property
    def drafts(self) -> list[Draft]:
        return drafts_of(self.commands, self._context.with_environment(None))

    @cached_property
    def findings(self) -> list[tuple[Draft, Finding]]:
        return [(draft, finding) for draft in self.drafts for finding in draft.result.findings]

    @property
    def failing(self) -> Draft | None:
        """The first command with a fault that other commands could avoid."""
        return next((draft for draft, finding in self.findings if finding.fails and not is_of_machine(finding)), None)

    def cured(self) -> "Trial":
        """Return the trial with what the rules add beside torch, such as `numpy<2` or a runtime's libraries."""
        trial = self
        for _ in range(_MOST_CURES):
            steps = trial._with_next_cure()
            if steps is None:
                break
            trial = Trial(steps, self._profile, self._context)
        return trial

    def _with_next_cure(self) -> Steps | None:
        for draft, finding in self.findings:
            # In a project, NumPy is only a risk while nothing is known to bring it. In a command the cap costs nothing.
            if finding.rule not in _CURES or not (finding.fails or finding.rule == numpy_abi.NAME):
                continue
            with suppress(NotEditable):
                for edit in _CURES[finding.rule](draft, finding):
                    steps = with_changes(self.steps, draft, edit.draft, finding.fact)
                    if steps != self.steps and steps.items.get("torch") == self.steps.items.get("torch"):
                        return steps
        return None
