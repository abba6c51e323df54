"""One workspace folder: its files, its environment, and the report on them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from torchready.check.report import Report
from torchready.check.unjudged import Unjudged, unjudged_in_findings
from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.finding import Finding, Fix
from torchready.model.text import Document
from torchready.project.files import EditedFiles, Files, Unreadable, try_read
from torchready.project.project import Project, load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.scripts.api import Documents, ScriptContext, requirement_fixes, script_context
from torchready.session.checking import check_everywhere, route_fixes
from torchready.session.machines import MachineSource, machine_name
from torchready.session.script_texts import ScriptTexts, TorchImports
from torchready.session.scripts import ScriptCache
from torchready.session.toolchain import ToolchainProbe
from torchready.system.fs import Disk
from torchready.system.workspace.discovery import DiscoveredFiles, is_excluded


class Workspace(NamedTuple):
    """A folder's settings, and what they lead to."""

    settings: Settings
    discovered: DiscoveredFiles
    targets: tuple[CheckContext, ...] = ()
    """The other machines to check for."""


class Session:
    """The state of one workspace folder. A change only marks the report as old; asking for it runs the check.

    The methods that work through scripts yield after each, so that a server can attend to other things.
    """

    def __init__(
        self, folder: str, source: MachineSource, context: CheckContext, workspace: Workspace, named: Sequence[str] = ()
    ) -> None:
        """Start a session. `named` are the files that the user asked for by name."""
        self.folder = folder
        self.source = source
        self.base_context = context
        """The context as it was loaded, before a check adds what depends on the project's files."""
        self.settings, self.discovered, self._targets = workspace
        self.disk = Disk()
        self.buffers: dict[str, Document] = {}
        """The texts that stand in for files: an editor's, or those of fixes that are not yet written."""
        self.notebooks: dict[str, Documents] = {}
        """The cells of the notebooks that are open in an editor."""
        self.script_texts = ScriptTexts()
        self.scripts = ScriptCache(folder, self._open_scripts)
        self._named = named
        self._toolchain = ToolchainProbe()

        self._report: Report | None = None
        self._is_current = False
        self._needs_reload = True
        self._edited: set[str] = set()
        """The files whose content changed since the last check."""
        self._project_paths: set[str] = set()
        """The files that the project was loaded from."""

        self._script_buffers: dict[str, Documents] = {}
        self._installing_texts: dict[str, Document] = {}
        """The scripts and cells that install something, which the project reads as its own files."""
        self._script_context: ScriptContext | None = None
        self._script_context_is_current = False
        self._imports = TorchImports()
        self._imports_are_current = False

    # The report

    @property
    def environ(self) -> Mapping[str, str]:
        return self.source.environ

    @property
    def context(self) -> CheckContext:
        return self.check().context

    @property
    def project(self) -> Project:
        return self.check().project

    @property
    def report(self) -> Report:
        report = self.check()
        if self._imports.found and report.status == "no-torch":
            return report.only_importing_torch()
        return report

    def findings(self) -> list[Finding]:
        """Return the report's findings, and those of the scripts that have been checked so far."""
        return [*self.report.findings, *self._script_findings()]

    def findings_in(self, path: str) -> list[Finding]:
        """Return those of `findings` that are shown in one project file, at a cost that the others do not add to."""
        of_scripts = self._script_findings() if is_script(path) else []
        in_file = [finding for finding in of_scripts if finding.span and finding.span.path == path]
        return [*self.check().findings_in(path), *in_file]

    def all_findings(self) -> list[Finding]:
        run_to_end(self.check_scripts())
        return self.findings()

    def unjudged(self) -> list[Unjudged]:
        return list(dict.fromkeys([*self.report.unjudged, *unjudged_in_findings(self._script_findings())]))

    def fixes(self, finding: Finding) -> list[Fix]:
        if finding.topic == "script":
            return [*self.scripts.fixes(finding), *requirement_fixes(finding, self.project, self.report, self.context)]
        if finding.route is None:
            return []
        return route_fixes(finding, self.check())

    def document(self, path: str, finding: Finding | None = None) -> Document:
        """Return the text that a finding's span refers to. A script's is the one that was last analysed."""
        is_of_route = finding is not None and finding.route is not None
        is_only_project_file = kind_of(path) is not None and not is_script(path)
        if not is_of_route and not is_only_project_file and (analysed := self.scripts.document(path)):
            return analysed
        return try_read(self.project.files, path) or Document(path, "")

    def _script_findings(self) -> list[Finding]:
        return [finding for finding in self.scripts.findings() if finding.rule not in self.settings.ignore]

    def check(self) -> Report:
        """Check the project's files and environment, unless nothing has changed since the last time."""
        if self._report is None or not self._is_current:
            project = self._current_project()
            self._report = check_everywhere(project, self._full_context(project), self._targets, self._report)
            self._is_current, self._needs_reload, self._edited = True, False, set()
            self._script_context_is_current = False
        return self._report

    def _full_context(self, project: Project) -> CheckContext:
        context = self.base_context._replace(compiling=self.script_texts.compiling)
        if not self.source.files:
            return self._toolchain.with_toolchain(context, project, self.environ)
        if self._targets and (machine_file := self.source.machine_file):
            return context._replace(name=machine_name(machine_file))
        return context

    def _current_project(self) -> Project:
        earlier = self._report.project if self._report else None
        if earlier and not self._needs_reload:
            return earlier.updated(self._files(), self._edited)
        base = self.base_context
        uses_uv = base.environment is not None and base.environment.kind == "uv"
        context = ReaderContext(
            self.folder, self._files(), base.matrix, base.pip_options, uses_uv, base.uv_configuration
        )
        opened = filter(self._is_project_file, self.buffers)
        paths = [*self.discovered.manifests, *opened, *self.script_texts.installing]
        self._project_paths = {*paths, *self._named}
        return load_project(context, self.settings, paths, self._named, earlier=earlier)

    def _files(self) -> Files:
        installing = self.script_texts.installing
        cells = {path: [cell.path for cell in installing[path]] for path in self.notebooks if path in installing}
        return EditedFiles(self.disk, self._installing_texts | self.buffers, cells)

    # Changes

    def takes(self, path: str) -> bool:
        """Tell whether a file is checked when an editor opens it."""
        return not is_excluded(path, self.folder, self.settings)

    def set_buffer(self, path: str, document: Document) -> None:
        """Make a text stand in for a file's."""
        self.buffers[path] = document
        if is_script(path):
            self._script_buffers[path] = (document,)
        if is_only_script(path):
            return
        if path not in self._project_paths and self._is_project_file(path):
            self._mark_for_reload()
        else:
            self._mark_edited([path])

    def close_buffer(self, path: str) -> None:
        """Read a file from the disk again."""
        self.buffers.pop(path, None)
        self._script_buffers.pop(path, None)
        self.refresh()
        if not is_only_script(path):
            self._mark_for_reload()

    def set_workspace(self, workspace: Workspace) -> None:
        self.settings, self.discovered, self._targets = workspace
        self.disk.forget_changed()
        self._mark_for_reload()
        paths = set(self.script_paths())
        self.script_texts.keep_only(paths)
        self.scripts.keep_only(paths)
        self._imports.keep_only(paths)
        installing = self.script_texts.installing.values()
        self._installing_texts = {document.path: document for documents in installing for document in documents}

    def set_context(self, context: CheckContext) -> None:
        self.base_context = context
        self._mark_for_reload()

    def refresh(self) -> None:
        """Notice the files that have changed on disk since they were read."""
        if self.disk.forget_changed():
            self._mark_for_reload()

    def _is_project_file(self, path: str) -> bool:
        return kind_of(path) is not None and self.takes(path)

    def _mark_edited(self, paths: Iterable[str]) -> None:
        self._edited.update(paths)
        self._is_current = False

    def _mark_for_reload(self) -> None:
        """Note a change to more than the content of files, such as to which files there are."""
        self._needs_reload = True
        self._is_current = False

    # Scripts

    def script_paths(self) -> list[str]:
        opened = [path for path in (*self._script_buffers, *self.notebooks) if is_script(path) and self.takes(path)]
        return list(dict.fromkeys([*opened, *self.discovered.scripts]))

    def check_scripts(self, paths: Sequence[str] | None = None) -> Iterator[str]:
        """Read and analyse some scripts, or all."""
        if paths is None:
            paths = self.script_paths()
        yield from self.read_scripts(paths)
        yield from self.analyse_scripts(paths)

    def recheck_scripts(self) -> Iterator[str]:
        """Bring the scripts' results in line with the report, after an edit to the project's other files."""
        if not self._imports_are_current:
            yield from self._look_for_imports()
        if self.script_texts.texts:
            context = self._context_for_scripts()
            yield from self.analyse_scripts(
                [path for path, result in self.scripts.results.items() if result.context is not context]
            )

    def read_scripts(self, paths: Sequence[str]) -> Iterator[str]:
        """Read scripts for what they install, compile and import, all of which bears on the report."""
        for path in paths:
            self._read_script(path)
            yield path
        if self._report and self._report.context.compiling != self.script_texts.compiling:
            self._is_current = False
        if paths:
            yield from self._look_for_imports()

    def analyse_scripts(self, paths: Sequence[str]) -> Iterator[str]:
        """Run the script rules on scripts that `read_scripts` has read."""
        for path in paths:
            if documents := self.script_texts.texts.get(path):
                self.scripts.check(path, documents, self._context_for_scripts())
                yield path

    def _context_for_scripts(self) -> ScriptContext:
        """Return the context for scripts, which stays the same object until a script could tell the difference."""
        self.check()
        if self._script_context is None or not self._script_context_is_current:
            context = script_context(self.report, self.context)
            if self._script_context is None or context.cache_key != self._script_context.cache_key:
                self._script_context = context
            self._script_context_is_current = True
        return self._script_context

    def _open_scripts(self) -> dict[str, Documents]:
        return self._script_buffers | self.notebooks

    def _read_script(self, path: str) -> None:
        try:
            documents = self._script_text(path)
        except Unreadable as error:
            documents = None
            self.scripts.record_unreadable(path, error)
        else:
            if not documents:
                self.scripts.forget(path)
        self._imports_are_current = False
        before = self.script_texts.installing.get(path, ())
        self.script_texts.set(path, documents)
        after = self.script_texts.installing.get(path, ())
        if after != before:
            self._replace_installing_texts(path, before, after)

    def _script_text(self, path: str) -> Documents | None:
        if path in self.notebooks:
            return self.notebooks[path]
        if path in self.buffers and self.takes(path):
            return (self.buffers[path],)
        if path in self.discovered.scripts and (document := self.script_texts.from_disk(path)):
            return (document,)
        return None

    def _replace_installing_texts(self, path: str, before: Documents, after: Documents) -> None:
        old_paths, new_paths = [document.path for document in before], [document.path for document in after]
        for old_path in old_paths:
            self._installing_texts.pop(old_path, None)
        self._installing_texts.update(zip(new_paths, after, strict=True))
        if new_paths == old_paths:
            self._mark_edited([path, *new_paths])
        else:
            self._mark_for_reload()

    def _look_for_imports(self) -> Iterator[str]:
        """Find out whether a project whose files do not list torch has a script that imports it."""
        if self.check().status != "no-torch":
            return
        paths, open_scripts = self.script_paths(), self._open_scripts()
        self._imports.keep_only(set(paths))
        for path in self._imports.in_order(paths):
            self._imports.look_at(path, open_scripts.get(path) or None, self.base_context.matrix)
            if self._imports.found:
                break
            yield path
        self._imports_are_current = True


def is_only_script(path: str) -> bool:
    """Tell whether a file is a script and nothing more, unlike setup.py, which is a project file too."""
    return is_script(path) and kind_of(path) is None


def run_to_end(steps: Iterable[str]) -> None:
    """Do all the steps of one of the session's methods on scripts."""
    for _ in steps:
        pass
