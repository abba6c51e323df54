"""One workspace folder: its files, its environments, and the reports on them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from torchready.checker.across_environments import is_said_once, merge_environments
from torchready.checker.report import Report, SubEnvironment
from torchready.checker.status import Status
from torchready.checker.unjudged import Unjudged, unjudged_in_findings
from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.finding import Finding, Fix
from torchready.model.paths import is_within, parent, relative
from torchready.model.shell import shell_of
from torchready.model.text import Document
from torchready.project.files import EditedFiles, Files, Unreadable, try_read
from torchready.project.project import Project
from torchready.project.route import Route
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.scripts.api import Documents, ScriptContext, requirement_fixes
from torchready.session.checking import route_fixes
from torchready.session.kernels import place_of_import
from torchready.session.machines import MachineSource
from torchready.session.partitions import CheckInputs, Partition, Partitions
from torchready.session.script_texts import ScriptTexts, TorchImports
from torchready.session.scripts import ScriptCache
from torchready.system.fs import Disk
from torchready.system.workspace.discovery import DiscoveredFiles, is_excluded

_WORST_FIRST: tuple[Status, ...] = ("problem", "not-installed", "unknown", "cpu", "ready", "no-torch")


class Workspace(NamedTuple):
    """A folder's settings, and what they lead to."""

    settings: Settings
    discovered: DiscoveredFiles
    targets: tuple[CheckContext, ...] = ()
    """The other machines to check for."""


class Session:
    """The state of one workspace folder. A change only marks the report as old; asking for it runs the check.

    Where sub-projects have environments of their own, `report`, `context` and `project` are those of the partition
    that holds the file in view, or else of the least ready one. The findings are those of all.

    The methods that work through scripts yield after each, so that a server can attend to other things.
    """

    def __init__(
        self,
        folder: str,
        source: MachineSource,
        context: CheckContext,
        workspace: Workspace,
        named: Sequence[str] = (),
        *,
        sub_contexts: Mapping[str, CheckContext] = {},
        current_folder: str | None = None,
    ) -> None:
        """Start a session. `named` are the files that the user asked for by name."""
        self.folder = folder
        self.source = source
        self.base_context = context
        """The top's context as it was loaded, before a check adds what depends on the project's files."""
        self.sub_contexts = sub_contexts
        """The same for each sub-project that has an environment of its own, by folder, and so for notebooks."""
        self.focus: str | None = None
        """The file in view in an editor."""
        self._focus_imports_torch = False
        self.current_folder = current_folder
        """Where the user runs our commands. None in an editor that has commands of its own."""
        self.settings, self.discovered, self._targets = workspace
        self.disk = Disk()
        self.buffers: dict[str, Document] = {}
        """The texts that stand in for files: an editor's, or those of fixes that are not yet written."""
        self.notebooks: dict[str, Documents] = {}
        """The cells of the notebooks that are open in an editor."""
        self.script_texts = ScriptTexts(context.matrix)
        self.scripts = ScriptCache(folder, self._open_scripts)
        self._named = named

        self._partitions = Partitions(folder, context)
        self._unchecked: set[Partition] = set()
        self._checked_files: Files = self.disk
        self._least_ready: Partition | None = None
        self._merged_findings: Sequence[Finding] | None = None
        self._partition_saying: dict[tuple[str, str | None], str | None] = {}
        """For each rule and target of a finding that is said once, the partition whose finding was kept."""
        self._needs_reload = True
        self._edited: set[str] = set()
        """The files whose content changed since the last check."""
        self._project_paths: set[str] = set()
        """The files that the project was loaded from."""

        self._script_buffers: dict[str, Documents] = {}
        self._installing_texts: dict[str, Document] = {}
        """The scripts and cells that install something, which the project reads as its own files."""
        self._imports = TorchImports()
        self._imports_are_current = False

    # The report

    @property
    def environ(self) -> Mapping[str, str]:
        return self.source.environ

    @property
    def context(self) -> CheckContext:
        return self.main_partition().report.context

    @property
    def project(self) -> Project:
        return self.main_partition().project

    @property
    def report(self) -> Report:
        report = self.main_partition().report
        if report.status == "no-torch" and (self._imports.found or self._focus_imports_torch):
            return report.only_importing_torch()
        return report

    @property
    def partitions(self) -> list[Partition]:
        """The top partition, then those of the sub-projects that have an environment of their own."""
        self.check()
        return self._partitions.all

    @property
    def has_sub_environments(self) -> bool:
        self.check()
        return bool(self._partitions.below)

    def environment_reports(self) -> dict[str, Report]:
        """Return the report on each environment that is in use, by the folder that it serves."""
        in_use = [partition for partition in self.partitions if not partition.is_borrowing]
        return {partition.folder: partition.report for partition in in_use if partition.base_context.environment}

    def reports_using(self, path: str) -> list[Report]:
        """Return the reports of the partitions that read a file, first that of the one which it lies in."""
        self.check()
        owner = self._partitions.owner(path)
        includers = [partition for partition in self._partitions.readers(path) if partition is not owner]
        return [partition.report for partition in (owner, *includers)]

    def routes_using(self, path: str) -> list[Route]:
        return [route for report in self.reports_using(path) for route in report.project.routes_using(path)]

    def report_of(self, finding: Finding) -> Report:
        """Return the report of the partition that a finding belongs to."""
        self.check()
        if finding.topic == "script" and finding.span:
            return self._partitions.owner(self.scripts.file_of(finding.span.path) or finding.span.path).report
        return self._partitions.below.get(finding.partition or "", self._partitions.top).report

    def argument_for(self, folder: str) -> str:
        """Return a folder as the user would write it after one of our commands."""
        path = relative(folder, self.current_folder or self.folder)
        if path.startswith("-"):
            path = f"./{path}"
        return shell_of(self.base_context.machine.os, self.environ).quoted(path)

    def findings(self) -> list[Finding]:
        """Return the reports' findings, and those of the scripts that have been checked so far."""
        findings = self._project_findings()
        if self.notebooks and self._partitions.below:
            findings = [self._in_notebook(finding) for finding in findings]
        return [*findings, *self._script_findings()]

    def _in_notebook(self, finding: Finding) -> Finding:
        """Give a kernel's finding a place. With no pin in the notebook, that is where it imports torch."""
        result = self.scripts.results.get(finding.partition or "")
        if finding.span or result is None:
            return finding
        return finding._replace(span=place_of_import(result.documents, finding.rule))

    def findings_in(self, path: str) -> list[Finding]:
        """Return those of `findings` that are shown in one project file, at a cost that the others do not add to."""
        of_scripts = self._script_findings() if is_script(path) else []
        in_file = [finding for finding in of_scripts if finding.span and finding.span.path == path]
        findings = [finding for report in self.reports_using(path) for finding in report.findings_in(path)]
        if self._partitions.below:
            findings = merge_environments(finding for finding in findings if not self._is_said_elsewhere(finding))
        return [*findings, *in_file]

    def all_findings(self) -> list[Finding]:
        run_to_end(self.check_scripts())
        return self.findings()

    def unjudged(self) -> list[Unjudged]:
        entries = [entry for partition in self.partitions for entry in self._unjudged_in(partition)]
        return list(dict.fromkeys([*entries, *unjudged_in_findings(self._script_findings())]))

    def fixes(self, finding: Finding) -> list[Fix]:
        report = self.report_of(finding)
        if finding.topic == "script":
            return [*self.scripts.fixes(finding), *requirement_fixes(finding, report.project, report, report.context)]
        if finding.route is None:
            return []
        return route_fixes(finding, report)

    def document(self, path: str, finding: Finding | None = None) -> Document:
        """Return the text that a finding's span refers to. A script's is the one that was last analysed."""
        is_of_route = finding is not None and finding.route is not None
        is_only_project_file = kind_of(path) is not None and not is_script(path)
        if not is_of_route and not is_only_project_file and (analysed := self.scripts.document(path)):
            return analysed
        self.check()
        return try_read(self._checked_files, path) or Document(path, "")

    def _script_findings(self) -> list[Finding]:
        return [finding for finding in self.scripts.findings() if finding.rule not in self.settings.ignore]

    def _project_findings(self) -> Sequence[Finding]:
        self.check()
        if not self._partitions.below:
            return self._partitions.top.report.findings
        if self._merged_findings is None:
            # A fault of the machine is best shown on a sub-project's pin, which the top may not have.
            partitions = sorted(self.partitions, key=lambda partition: partition.is_borrowing)
            merged = merge_environments(finding for partition in partitions for finding in partition.report.findings)
            said_once = filter(is_said_once, merged)
            self._partition_saying = {(finding.rule, finding.target): finding.partition for finding in said_once}
            self._merged_findings = merged
        return self._merged_findings

    def _is_said_elsewhere(self, finding: Finding) -> bool:
        partition = self._partition_saying.get((finding.rule, finding.target), finding.partition)
        return is_said_once(finding) and partition != finding.partition

    def _unjudged_in(self, partition: Partition) -> Iterator[Unjudged]:
        is_main = partition is self.main_partition()
        report = self.report if is_main else partition.report
        for entry in report.unjudged:
            if entry.path is None and not is_main and not partition.is_torch_project:
                continue
            yield entry

    def main_folder_partition(self) -> Partition:
        """Return the main partition, or if that is a notebook's, the one of the folder around the notebook."""
        main = self.main_partition()
        return self._partitions.around(main.folder) if main.is_of_kernel else main

    def main_partition(self) -> Partition:
        """Return the partition that `report` describes."""
        self.check()
        if not self._partitions.below:
            return self._partitions.top
        if self.focus:
            owner = self._partitions.owner(self.focus)
            if owner.is_torch_project or (self._focus_imports_torch and not owner.is_borrowing):
                return owner
        if self._least_ready is None:
            self._least_ready = min(self.partitions, key=_readiness)
        if self._imports.found and self._least_ready.report.status == "no-torch":
            return self._partitions.owner(min(self._imports.importers))
        return self._least_ready

    def check(self) -> None:
        """Check the files and the environments of each partition that has changed since the last time."""
        if not (self._needs_reload or self._edited or self._unchecked):
            return
        self._least_ready, self._merged_findings = None, None
        inputs = CheckInputs(self.folder, self._files(), self.settings, self.source, self._targets)
        if self._needs_reload:
            self._reload(inputs)
        else:
            self._unchecked.update(self._partitions.read_edits(inputs.files, self._edited))
        self._checked_files, self._needs_reload, self._edited = inputs.files, False, set()
        self._partitions.check(inputs, self._unchecked)
        self._unchecked.clear()

    def _reload(self, inputs: CheckInputs) -> None:
        # A folder may have been excluded, or lost its files, since its environment was read.
        known = {*self.discovered.environment_folders, *self.notebooks}
        folders = [folder for folder in self.sub_contexts if folder in known]
        below = {self._sub_environment(folder): self.sub_contexts[folder] for folder in folders}
        self._partitions.set_contexts(self.base_context, below)
        self._partitions.set_compiling(self.script_texts.compile_sites)
        self._partitions.set_restored(self.script_texts.restored)
        opened = filter(self._is_project_file, self.buffers)
        paths = [*self.discovered.manifests, *opened, *self.script_texts.installing]
        self._project_paths = {*paths, *self._named}
        self._partitions.load(inputs, paths, self._named)
        self._unchecked = set(self._partitions.all)

    def _sub_environment(self, folder: str) -> SubEnvironment:
        environment = self.sub_contexts[folder].environment
        assert environment is not None
        name = environment.root
        if is_within(name, self.folder):
            name = relative(name, self.current_folder or self.folder)
        if self.current_folder is None:
            return SubEnvironment(folder, name, None)
        if folder in self.notebooks:
            return SubEnvironment(folder, name, f"--env {self.argument_for(environment.root)}")
        return SubEnvironment(folder, name, self.argument_for(folder))

    def _files(self) -> Files:
        installing = self.script_texts.installing
        cells = {path: [cell.path for cell in installing[path]] for path in self.notebooks if path in installing}
        return EditedFiles(self.disk, self._installing_texts | self.buffers, cells)

    # Changes

    def takes(self, path: str) -> bool:
        """Tell whether a file is checked when an editor opens it."""
        return not is_excluded(path, self.folder, self.settings)

    def set_focus(self, path: str | None) -> None:
        self.focus = path
        self._focus_imports_torch = path is not None and self.script_texts.imports_torch(path)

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

    def set_sub_contexts(self, contexts: Mapping[str, CheckContext]) -> None:
        self.sub_contexts = contexts
        self._mark_for_reload()

    def keep_only_top(self) -> None:
        """Leave out the sub-projects that have an environment of their own, for a command that acts on the top's."""
        self.check()
        partitions = self._partitions
        if not partitions.below:
            return

        def in_top(paths: Iterable[str]) -> list[str]:
            return [path for path in paths if partitions.owner(path) is partitions.top]

        manifests, scripts = tuple(in_top(self.discovered.manifests)), dict.fromkeys(in_top(self.discovered.scripts))
        self.discovered = self.discovered._replace(manifests=manifests, scripts=scripts)
        self._named = in_top(self._named)
        self.set_sub_contexts({})

    def refresh(self) -> None:
        """Notice the files that have changed on disk since they were read."""
        if self.disk.forget_changed():
            self._mark_for_reload()

    def _is_project_file(self, path: str) -> bool:
        return kind_of(path) is not None and self.takes(path)

    def _mark_edited(self, paths: Iterable[str]) -> None:
        self._edited.update(paths)

    def _mark_for_reload(self) -> None:
        """Note a change to more than the content of files, such as to which files there are."""
        self._needs_reload = True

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
            results = self.scripts.results
            outdated = [path for path in results if results[path].context is not self._context_for_script(path)]
            yield from self.analyse_scripts(outdated)

    def read_scripts(self, paths: Sequence[str]) -> Iterator[str]:
        """Read scripts for what they install, compile and import, all of which bears on the report."""
        for path in paths:
            self._read_script(path)
            yield path
        self._unchecked.update(self._partitions.set_compiling(self.script_texts.compile_sites))
        self._unchecked.update(self._partitions.set_restored(self.script_texts.restored))
        if paths:
            yield from self._look_for_imports()

    def analyse_scripts(self, paths: Sequence[str]) -> Iterator[str]:
        """Run the script rules on scripts that `read_scripts` has read."""
        for path in paths:
            if documents := self.script_texts.texts.get(path):
                self.scripts.check(path, documents, self._context_for_script(path))
                yield path

    def _context_for_script(self, path: str) -> ScriptContext:
        self.check()
        partition = self._partitions.owner(path)
        if path in self.script_texts.using_failing_names:
            return partition.script_context_with_names(parent(path))
        return partition.script_context()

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
        if path == self.focus:
            self.set_focus(path)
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
        if self.main_partition().report.status != "no-torch":
            return
        paths, open_scripts = self.script_paths(), self._open_scripts()
        self._imports.keep_only(set(paths))
        for path in self._imports.in_order(paths):
            self._imports.look_at(path, open_scripts.get(path) or None, self.base_context.matrix)
            if self._imports.found:
                break
            yield path
        self._imports_are_current = True


def _readiness(partition: Partition) -> tuple[int, bool]:
    """Return a key that puts first the partition whose status stands for the workspace."""
    status = partition.report.status
    if not partition.is_torch_project and status != "problem":
        # A README that mentions torch does not make a workspace less ready than its projects are.
        return len(_WORST_FIRST) + _WORST_FIRST.index(status), partition.is_borrowing
    return _WORST_FIRST.index(status), not partition.is_torch_project


def is_only_script(path: str) -> bool:
    """Tell whether a file is a script and nothing more, unlike setup.py, which is a project file too."""
    return is_script(path) and kind_of(path) is None


def run_to_end(steps: Iterable[str]) -> None:
    """Do all the steps of one of the session's methods on scripts."""
    for _ in steps:
        pass
