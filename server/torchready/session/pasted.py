"""A session on text from standard input, judged as a fresh install and apart from the folder's own files."""

import re
from functools import cached_property

from torchready.checker.route import RouteResult
from torchready.checker.unjudged import unknown_lines
from torchready.formats.file_names import PASTED
from torchready.formats.pasted import has_commands, without_decoration
from torchready.model.errors import UserError
from torchready.model.finding import Finding, Fix
from torchready.model.paths import joined
from torchready.model.text import Document, apply_edits
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.session.context import load_context
from torchready.session.machines import MachineSource, load_targets
from torchready.session.session import Session, Workspace
from torchready.system.workspace.discovery import DiscoveredFiles

LONGEST_TEXT = 200_000
_ANOTHER_FORMAT = (
    r"(?m)^(?:\[(?:project|tool\.|build-system|packages)|dependencies:|FROM \S+|\{\s*\"(?:cells|metadata)\")"
)


class PastedSession(Session):
    """Its one file cannot be edited, so each fix is the text to run in its place."""

    @property
    def path(self) -> str:
        return joined(self.folder, PASTED)

    @property
    def installs(self) -> list[RouteResult]:
        """Those that bear on torch or on the GPU, in the order in which they run."""
        return [result for result in self.report.routes if _is_judged(result)]

    @cached_property
    def correction(self) -> list[Fix] | None:
        """The commands that cure all the faults at once. None where the text can only be edited fault by fault."""
        failing = {finding.route for finding in self.findings() if finding.fails}
        # No one set of commands is solved for several machines, or for several environments.
        if self.report.other_targets or not any(result.route.key in failing for result in self.installs):
            return None
        if not all(result.route.root.follows for result in self.installs[1:]):
            return None
        from torchready.fixes.suggestion.correcting import correction

        return correction(self.installs, self.buffers[self.path], self.context)

    def fixes(self, finding: Finding) -> list[Fix]:
        if finding.fails and finding.topic == "pins" and self.correction is not None:
            return self.correction
        if any(line.span != finding.span for route in self.project.routes for line in route.root.bad_lines):
            # The edited text would still be refused.
            return []
        return [fix for edit in super().fixes(finding) if (fix := self._as_command(edit))]

    def _as_command(self, fix: Fix) -> Fix | None:
        """Turn an edit of pasted commands into the edited commands. An edit of a file that they install stays one."""
        paths, text = {edit.span.path for edit in fix.edits}, self.buffers[self.path].text
        if self.path not in paths:
            return fix
        if len(paths) > 1 or not has_commands(text):
            return None
        lines = [line.strip() for line in apply_edits(text, fix.edits).splitlines()]
        return fix._replace(edits=(), command="\n".join(filter(None, lines)))


def _is_judged(result: RouteResult) -> bool:
    install, packages = result.install, result.install.matrix.packages
    if install.requirements or install.route.unreadable_files:
        return True
    if any("torch" in line.text.lower() for line in install.route.bad_lines):
        return True
    names = (line.name for line in install.route.lines)
    return any(packages.is_followed(name) or name in packages.misnamed for name in names) or result.fails


def open_pasted(
    text: str, source: MachineSource, machine: CheckContext, folder: str, environment: str | None
) -> PastedSession:
    """Open a session on commands or requirements. Raises UserError if they hold nothing that can be judged."""
    if len(text) > LONGEST_TEXT:
        raise UserError(f"standard input: it is past the limit of {LONGEST_TEXT:,} characters; give only the commands")
    if re.search(_ANOTHER_FORMAT, text):
        raise UserError("standard input: it is a project's file, and no command or list of requirements; name the file")
    # Of the environment only its Python counts.
    context = load_context(source, machine, folder, environment).with_environment(None)
    workspace = Workspace(Settings(), DiscoveredFiles(), load_targets(source, Settings(), context.matrix))
    path = joined(folder, PASTED)
    session = PastedSession(folder, source, context, workspace, [path], current_folder=folder)
    session.set_buffer(path, Document(path, without_decoration(text)))
    _refuse_if_nothing_is_judged(session)
    return session


def _refuse_if_nothing_is_judged(session: PastedSession) -> None:
    installs = [result.install for result in session.report.routes]
    if session.findings() or any(install.requirements for install in installs):
        return
    packages = session.context.matrix.packages
    if names := [line.name for install in installs for line in install.route.lines if packages.has_gpu_code(line.name)]:
        raise UserError(
            f"standard input: {names[0]} is checked against the torch beside it, and this installs none;"
            f" add the command for torch, or run `torchready suggest {names[0]}`"
        )
    # The report names a package that may bring torch as not checked.
    if not any(unknown_lines(install) and not install.route.bad_lines for install in installs):
        raise UserError(
            "standard input: there is nothing to check, as it has no command or requirement that brings torch"
        )
