"""A workspace split by environment. Each partition is checked as a project of its own."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from torchready.backends.registry import BACKENDS
from torchready.backends.target import ScriptSign
from torchready.checker.report import Report, SubEnvironment
from torchready.model.compile_site import CompileSite
from torchready.model.environment import Environment
from torchready.model.paths import ancestors, is_notebook, is_within
from torchready.project.files import Files
from torchready.project.project import Project, load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.scripts.api import ScriptContext, script_context, with_failing_names
from torchready.session.checking import check_everywhere
from torchready.session.machines import MachineSource, machine_name
from torchready.session.toolchain import ToolchainProbe


class CheckInputs(NamedTuple):
    """What the checks of all the partitions share."""

    top: str
    files: Files
    settings: Settings
    source: MachineSource
    targets: Sequence[CheckContext]


class Partition:
    """The files of a workspace that are installed into one environment, and the last report on them."""

    def __init__(self, folder: str, context: CheckContext) -> None:
        self.folder = folder
        """Its top folder, or the path of the one notebook whose kernel is in this environment."""
        self.base_context = context
        """The context as it was loaded, before a check adds what depends on the project's files."""
        self.sub_environment: SubEnvironment | None = None
        """None for the top partition."""
        self.compiling: tuple[CompileSite, ...] = ()
        self.restored: frozenset[str] = frozenset()
        self.borrowed_context: CheckContext | None = None
        """A sub-project's context, by which the top's documents and scripts go while it lists no torch itself."""
        self.is_borrowing = False
        self._project: Project | None = None
        self._report: Report | None = None
        self._toolchain = ToolchainProbe()
        self._in_scripts: tuple[ScriptSign, ...] = ()
        self._script_context: ScriptContext | None = None
        self._script_context_is_current = False
        self._contexts_with_names: dict[str, tuple[Report, ScriptContext]] = {}
        """By sub-project, each with the report that it is known to hold for."""

    @property
    def project(self) -> Project:
        assert self._project is not None
        return self._project

    @property
    def report(self) -> Report:
        assert self._report is not None
        return self._report

    @property
    def is_of_kernel(self) -> bool:
        return self.sub_environment is not None and is_notebook(self.folder)

    @property
    def is_torch_project(self) -> bool:
        """Whether its own environment holds a torch, whole or not, or torch is listed in its manifests."""
        if self.is_borrowing:
            return False
        has_torch = self.base_context.installed is not None or bool(self.report.state.installed)
        return has_torch or self.report.has_torch_manifest

    def load(self, inputs: CheckInputs, paths: Iterable[str], named: Collection[str], elsewhere: Iterable[str]) -> None:
        """Read its files. `elsewhere` are files that other partitions check, which a plain command only repeats."""
        base = self.base_context
        uses_uv = base.environment is not None and base.environment.kind == "uv"
        reader = ReaderContext(inputs.top, inputs.files, base.matrix, base.pip_options, uses_uv, base.uv_configuration)
        self._project = load_project(
            reader, inputs.settings, paths, named, earlier=self._project, checked_elsewhere=frozenset(elsewhere)
        )
        self._in_scripts = _signs_in_scripts(base, inputs.files, self.folder)

    def read_edits(self, files: Files, edited: Collection[str]) -> None:
        self._project = self.project.updated(files, edited)

    def check(self, inputs: CheckInputs) -> None:
        # Whether to borrow shows only in a report, and hardly ever changes from one check to the next.
        self._check_once(inputs)
        should_borrow = self.borrowed_context is not None and not self.report.has_torch_manifest
        if should_borrow != self.is_borrowing:
            self.is_borrowing = should_borrow
            self._check_once(inputs)
        self._script_context_is_current = False

    def script_context(self) -> ScriptContext:
        """Return the context for scripts, which stays the same object until a script could tell the difference."""
        if self._script_context is None or not self._script_context_is_current:
            context = script_context(self.report, self.report.context)
            if self._script_context is None or context.cache_key != self._script_context.cache_key:
                self._script_context = context
            self._script_context_is_current = True
        return self._script_context

    def script_context_with_names(self, folder: str) -> ScriptContext:
        """Return the same for a script that may use a failing name. Which names fail depends on its sub-project."""
        sub_projects = self.project.sub_projects
        folder = next((each for each in (folder, *ancestors(folder)) if each in sub_projects), self.folder)
        report, earlier = self._contexts_with_names.get(folder, (None, None))
        if earlier and report is self.report:
            return earlier
        context = with_failing_names(self.script_context(), self.report, folder)
        if earlier and earlier.cache_key == context.cache_key:
            context = earlier
        self._contexts_with_names[folder] = self.report, context
        return context

    def _check_once(self, inputs: CheckInputs) -> None:
        report = check_everywhere(self.project, self._full_context(inputs), inputs.targets, self._report)
        if self.is_borrowing:
            report = report.without_environment_findings()
        if self.sub_environment:
            report = report.of_sub_environment(self.sub_environment)
        self._report = report

    def _full_context(self, inputs: CheckInputs) -> CheckContext:
        context = self.base_context
        if self.is_borrowing and self.borrowed_context:
            context = self.borrowed_context
        context = context._replace(
            compiling=self.compiling,
            restored=self.restored,
            target=context.target._replace(in_scripts=self._in_scripts),
        )
        if inputs.source.is_this_computer(context.machine):
            return self._toolchain.with_toolchain(context, self.project, inputs.source.environ)
        if inputs.targets and (machine_file := inputs.source.machine_file):
            return context._replace(name=machine_name(machine_file, inputs.source, inputs.settings))
        return context


class Partitions:
    """The partitions of one workspace. Only those that read an edited file are checked again."""

    def __init__(self, folder: str, context: CheckContext) -> None:
        self.top = Partition(folder, context)
        self.below: dict[str, Partition] = {}
        """Those of the sub-projects that have an environment of their own, by folder."""
        self._folders_by_input: dict[str, set[str]] = defaultdict(set)
        """For each file, the folders of the partitions that have read it."""
        self._has_new_contexts = False

    @property
    def all(self) -> list[Partition]:
        return [self.top, *self.below.values()]

    def owner(self, path: str) -> Partition:
        """Return a notebook's own partition, or else the one around the file."""
        return self.below.get(path) or self.around(path)

    def around(self, path: str) -> Partition:
        """Return the partition of the innermost folder around a file."""
        if not self.below:
            return self.top
        for folder in ancestors(path):
            if folder in self.below:
                return self.below[folder]
        return self.top

    def readers(self, path: str) -> list[Partition]:
        """Return a file's owner and the partitions that include it, in the order of `all`."""
        folders = {self.owner(path).folder, *self._folders_by_input.get(path, ())}
        return [self.below.get(folder, self.top) for folder in sorted(folders)]

    def set_contexts(self, context: CheckContext, below: Mapping[SubEnvironment, CheckContext]) -> None:
        """Take the environments as they are now. A partition that stays keeps its report, to start the next from."""
        self.top.base_context = context
        earlier, self.below = self.below, {}
        for sub_environment in sorted(below):
            folder = sub_environment.folder
            partition = self.below[folder] = earlier.get(folder, Partition(folder, below[sub_environment]))
            partition.base_context, partition.sub_environment = below[sub_environment], sub_environment
        self._has_new_contexts = True

    def set_compiling(self, sites_by_script: Mapping[str, Sequence[CompileSite]]) -> list[Partition]:
        """Give each partition the places where its scripts compile. Return those for which that is a change."""
        sites: dict[Partition, list[CompileSite]] = defaultdict(list)
        for path, script_sites in sites_by_script.items():
            sites[self.owner(path)] += script_sites
        changed = [partition for partition in self.all if partition.compiling != tuple(sites[partition])]
        for partition in changed:
            partition.compiling = tuple(sites[partition])
        return changed

    def set_restored(self, names_by_script: Mapping[str, frozenset[str]]) -> list[Partition]:
        """Give each partition the removed names that its scripts put back. Return those for which that is a change."""
        names: dict[Partition, frozenset[str]] = defaultdict(frozenset)
        for path, script_names in names_by_script.items():
            names[self.owner(path)] |= script_names
        changed = [partition for partition in self.all if partition.restored != names[partition]]
        for partition in changed:
            partition.restored = names[partition]
        return changed

    def load(self, inputs: CheckInputs, paths: Sequence[str], named: Sequence[str]) -> None:
        """Read the files of every partition."""
        paths_by_owner, named_by_owner = self._by_owner(paths), self._by_owner(named)
        below_top = [path for partition in self.below.values() for path in paths_by_owner[partition]]
        self._folders_by_input.clear()
        for partition in self.all:
            elsewhere = below_top if partition is self.top else []
            partition.load(inputs, paths_by_owner[partition], named_by_owner[partition], elsewhere)
            self._note_inputs(partition, partition.project.sub_projects)

    def read_edits(self, files: Files, edited: Collection[str]) -> list[Partition]:
        """Read edited files again, and return the partitions that they bear on."""
        edits: dict[Partition, list[str]] = defaultdict(list)
        for path in edited:
            for partition in self.readers(path):
                edits[partition].append(path)
        for partition, paths in edits.items():
            partition.read_edits(files, paths)
            inputs = partition.project.lookups.inputs
            self._note_inputs(partition, [folder for path in paths for folder in inputs.keys_with(path)])
        return list(edits)

    def check(self, inputs: CheckInputs, partitions: Collection[Partition]) -> None:
        """Check some partitions. The top comes last, as it may borrow the context of another."""
        for partition in sorted(partitions, key=lambda partition: partition.folder):
            if partition is not self.top:
                partition.check(inputs)
        if self._has_new_contexts:
            self.top.borrowed_context, self._has_new_contexts = self._context_to_borrow(), False
        if self.top in partitions:
            self.top.check(inputs)

    def _by_owner(self, paths: Iterable[str]) -> dict[Partition, list[str]]:
        paths_by_owner = defaultdict(list)
        for path in paths:
            paths_by_owner[self.owner(path)].append(path)
        return paths_by_owner

    def _note_inputs(self, partition: Partition, sub_projects: Iterable[str]) -> None:
        if not self.below:
            return
        for sub_project in sub_projects:
            for path in partition.project.lookups.inputs.values_of(sub_project):
                self._folders_by_input[path].add(partition.folder)

    def _context_to_borrow(self) -> CheckContext | None:
        """Return the context of a sub-project that uses torch, unless the top has a torch in its own folder."""
        environment = self.top.base_context.environment
        if environment and is_within(environment.root, self.top.folder) and _holds_torch(environment):
            return None
        sub_projects = [partition for partition in self.below.values() if not partition.is_of_kernel]
        contexts = [partition.base_context for partition in sub_projects if partition.is_torch_project]
        return min(contexts, key=lambda context: context.installed is None, default=None)


def _signs_in_scripts(context: CheckContext, files: Files, folder: str) -> tuple[ScriptSign, ...]:
    signs = [sign for backend in BACKENDS for sign in backend.signs_to_look_for(context.target, context.matrix)]
    if not signs:
        return ()
    from torchready.session.launchers import signs_found

    return signs_found(signs, files, folder)


def _holds_torch(environment: Environment) -> bool:
    """Tell whether torch is there, or may be among what an install left half done."""
    return "torch" in environment.packages or bool(environment.damage)
