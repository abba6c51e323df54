"""One workspace folder: its files, its environment, and the report on them."""

from collections.abc import Iterator, Sequence

from torchready.check.report import Report
from torchready.check.unjudged import Unjudged, unjudged_in_findings
from torchready.formats.file_names import is_script
from torchready.formats.registry import kind_of
from torchready.model.finding import Finding, Fix
from torchready.model.text import Document
from torchready.project.files import EditedFiles, Unreadable, try_read
from torchready.project.project import Project, load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.scripts.api import Documents, requirement_fixes, script_context
from torchready.session.checking import CheckedProject, check_everywhere
from torchready.session.host import Host
from torchready.session.script_texts import ScriptTexts, TorchImports
from torchready.session.scripts import ScriptCache
from torchready.system.fs import Disk
from torchready.system.workspace.discovery import Found, is_excluded


class Session:
    def __init__(
        self,
        folder: str,
        host: Host,
        context: CheckContext,
        settings: Settings,
        found: Found,
        targets: tuple[CheckContext, ...] = (),
        named: Sequence[str] = (),
    ) -> None:
        """`targets` are the other machines to check for. The user asked for the files in `named`."""
        self.folder = folder
        self.host = host
        self.base_context = context
        """The context as it was loaded, before a check adds what depends on the project's files."""
        self.settings = settings
        self.found = found
        self.disk = Disk()
        self.script_texts = ScriptTexts()
        self._imports = TorchImports()
        self.buffers: dict[str, Document] = {}
        self.notebooks: dict[str, Documents] = {}
        self.scripts = ScriptCache(folder, self._open_scripts)
        self._targets = targets
        self._named = named
        self._edited: set[str] | None = None
        """The files that were edited since the last check. None when anything may have changed."""
        self._from_scripts: object = ((), {})
        self._last: CheckedProject | None = None
        self._is_current = False

    @property
    def context(self) -> CheckContext:
        return self._checked().context

    @property
    def project(self) -> Project:
        return self._checked().project

    @property
    def report(self) -> Report:
        report = self._checked().report
        if report.status == "no-torch" and self._imports.found:
            return report.only_importing_torch()
        return report

    @property
    def target_reports(self) -> tuple[tuple[CheckContext, Report], ...]:
        return self._checked().elsewhere

    def _checked(self) -> CheckedProject:
        if self._last is None or not self._is_current:
            own, compiling = self.base_context, self.script_texts.compiling
            self._last = check_everywhere(self._load_project(), self.host, own, self._targets, compiling, self._last)
            self._is_current, self._edited = True, set()
        return self._last

    def _load_project(self) -> Project:
        installing, environment = self.script_texts.installing, self.base_context.environment
        in_scripts = {document.path: document for documents in installing.values() for document in documents}
        cells = {path: [cell.path for cell in installing[path]] for path in self.notebooks if path in installing}
        files = EditedFiles(self.disk, {**in_scripts, **self.buffers}, cells)
        if self._last and self._edited is not None:
            return self._last.project.updated(files, self._edited)
        uses_uv = environment is not None and environment.kind == "uv"
        context = ReaderContext(
            self.folder,
            files,
            self.host.matrix,
            self.base_context.pip_options,
            uses_uv,
            self.base_context.uv_configuration,
        )
        opened = [path for path in self.buffers if kind_of(path) and self.takes(path)]
        paths = [*self.found.manifests, *opened, *installing]
        return load_project(
            context, self.settings, paths, self._named, earlier=self._last.project if self._last else None
        )

    def _invalidate(self, path: str | None = None) -> None:
        """Check again at the next request. With a path, only the content of that file has changed."""
        self._is_current = False
        if path is None or self._edited is None:
            self._edited = None
        else:
            self._edited.add(path)

    def takes(self, path: str) -> bool:
        return not is_excluded(path, self.folder, self.settings)

    def set_buffer(self, path: str, document: Document | None) -> None:
        """Text that stands in for the file's, or None to read the file again."""
        was_open = path in self.buffers
        if document is None:
            self.buffers.pop(path, None)
            self.refresh()
        else:
            self.buffers[path] = document
        if kind_of(path) or not is_script(path):
            # Opening or closing a file may add it to the project, or take it away.
            self._invalidate(path if was_open and document is not None else None)

    def set_files(self, settings: Settings, found: Found, targets: tuple[CheckContext, ...]) -> None:
        self.settings, self.found, self._targets = settings, found, targets
        self.disk.forget_changed()
        self._invalidate()
        wanted = set(self.script_paths())
        self.script_texts.keep_only(wanted)
        self.scripts.keep_only(wanted)
        self._imports.keep_only(wanted)

    def set_context(self, host: Host, context: CheckContext) -> None:
        self.host, self.base_context = host, context
        self._invalidate()

    def refresh(self) -> None:
        if self.disk.forget_changed():
            self._invalidate()

    def document(self, path: str, finding: Finding | None = None) -> Document:
        """The text that the finding's span refers to. A script is checked after a pause, so its text may be older."""
        of_script = self.scripts.document(path) if finding is None or finding.route is None else None
        return of_script or try_read(self.project.files, path) or Document(path, "")

    def _open_scripts(self) -> dict[str, Documents]:
        return {path: (document,) for path, document in self.buffers.items() if is_script(path)} | self.notebooks

    def script_paths(self) -> list[str]:
        opened = [path for path in (*self.buffers, *self.notebooks) if is_script(path) and self.takes(path)]
        return list(dict.fromkeys([*opened, *self.found.scripts]))

    def check_scripts(self, paths: Sequence[str] | None = None) -> Iterator[str]:
        """Yields after each step, so that a server can attend to other things."""
        paths = self.script_paths() if paths is None else paths
        yield from self.read_scripts(paths)
        yield from self.analyse_scripts(paths)

    def analyse_scripts(self, paths: Sequence[str]) -> Iterator[str]:
        """Run the script rules on scripts that `read_scripts` has read, and yield after each."""
        context = None
        for path in paths:
            if documents := self.script_texts.texts.get(path):
                if context is None:
                    context = script_context(self.report, self.context)
                self.scripts.check(path, documents, context)
                yield path

    def read_scripts(self, paths: Sequence[str]) -> Iterator[str]:
        """For what they install, compile and import, all of which bears on the report."""
        for path in paths:
            self._read_script(path)
            yield path
        from_scripts = self.script_texts.compiling, dict(self.script_texts.installing)
        if from_scripts != self._from_scripts:
            self._from_scripts = from_scripts
            self._invalidate()
        if paths and self._checked().report.status == "no-torch":
            yield from self._look_for_imports()

    def _look_for_imports(self) -> Iterator[str]:
        imports = self._imports
        paths, opened = self.script_paths(), self._open_scripts()
        imports.keep_only(set(paths))
        for path in imports.in_order(paths):
            imports.look_at(path, opened.get(path) or None, self.host.matrix)
            if imports.found:
                return
            yield path

    def _read_script(self, path: str) -> None:
        documents = self.notebooks.get(path)
        try:
            if documents is None and path in self.buffers and self.takes(path):
                documents = (self.buffers[path],)
            elif documents is None and path in self.found.scripts and (document := self.script_texts.from_disk(path)):
                documents = (document,)
        except Unreadable as error:
            self.scripts.record_unreadable(path, error)
        else:
            if not documents:
                self.scripts.forget(path)
        self.script_texts.set(path, documents)

    def findings(self) -> list[Finding]:
        """With those of the scripts that have been checked so far."""
        return [*self.report.findings, *self._script_findings()]

    def _script_findings(self) -> list[Finding]:
        return [finding for finding in self.scripts.findings() if finding.rule not in self.settings.ignore]

    def unjudged(self) -> list[Unjudged]:
        return list(dict.fromkeys([*self.report.unjudged, *unjudged_in_findings(self._script_findings())]))

    def all_findings(self) -> list[Finding]:
        for _ in self.check_scripts():
            pass
        return self.findings()

    def fixes(self, finding: Finding) -> list[Fix]:
        if finding.topic != "script":
            return self._checked().fixes(finding) if finding.route else []
        return [*self.scripts.fixes(finding), *requirement_fixes(finding, self.project, self.report, self.context)]
