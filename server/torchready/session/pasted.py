"""A session on text from standard input, judged as a fresh install and apart from the folder's own files."""

import re
from functools import cached_property

from torchready.checker.route import RouteResult
from torchready.formats.file_names import PASTED
from torchready.formats.limits import LONGEST_LINE
from torchready.formats.pasted import has_commands, without_decoration
from torchready.model.errors import UserError
from torchready.model.finding import Finding, Fix
from torchready.model.paths import joined
from torchready.model.text import Document, apply_edits
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.rules.messages import listed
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

    installed_context: CheckContext
    """The context with the environment that is there today."""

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

        context = self.context
        if not any(line.name == "torch" for result in self.installs for line in result.route.lines):
            # Whoever only adds a package means to keep the torch that they have.
            today = self.installed_context
            context = context._replace(environment=today.environment, installed=today.installed)
        return correction(self.installs, self.buffers[self.path], context)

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
    """Open a session on commands or requirements. Raises UserError for a text that is too long, or neither."""
    if len(text) > LONGEST_TEXT:
        raise UserError(f"standard input: it is past the limit of {LONGEST_TEXT:,} characters; give only the commands")
    if max(map(len, text.splitlines()), default=0) > LONGEST_LINE:
        raise UserError(f"standard input: it is past the limit of {LONGEST_LINE:,} characters in a line")
    if re.search(_ANOTHER_FORMAT, text):
        raise UserError("standard input: it is a project's file, and no command or list of requirements; name the file")
    # Of the environment only its Python counts.
    installed_context = load_context(source, machine, folder, environment)
    context = installed_context.with_environment(None)
    workspace = Workspace(Settings(), DiscoveredFiles(), load_targets(source, Settings(), context.matrix))
    path = joined(folder, PASTED)
    session = PastedSession(folder, source, context, workspace, [path], current_folder=folder)
    session.installed_context = installed_context
    session.set_buffer(path, Document(path, without_decoration(text)))
    return session


def why_nothing_is_checked(session: PastedSession) -> str | None:
    """Return the reason, as a clause, where the text has no fault, no torch, and is not known to be without one."""
    installs = [result.install for result in session.report.routes]
    if unread := [
        file for install in installs if not install.route.manifests for file in install.route.unreadable_files
    ]:
        return unread[0].reason
    if any(finding.fails for finding in session.findings()) or any(install.requirements for install in installs):
        return None
    if unread := [file for install in installs for file in install.route.unreadable_files]:
        return f"{unread[0].name} cannot be read ({unread[0].reason}); run this in the folder that the commands are for"
    packages = session.context.matrix.packages
    if names := [line.name for install in installs for line in install.route.lines if packages.has_gpu_code(line.name)]:
        return (
            f"{names[0]} is checked against the torch beside it, and this installs none;"
            f" add the command for torch, or run `torchready suggest {names[0]}`"
        )
    unknown = [entry.package for entry in session.unjudged() if entry.reason == "unknown-package" and entry.package]
    if unknown and not any(install.route.bad_lines for install in installs):
        return f"whether torch comes with {listed(unknown)} is not known; add --online to ask the package index"
    lines = [line for install in installs for line in install.route.lines]
    if lines and not any(line.url for line in lines) and not any(install.route.bad_lines for install in installs):
        return None
    return "no command or requirement in it is known to bring torch"
