"""The little that one sub-project's route selection needs to know of the others."""

from collections.abc import Mapping
from typing import NamedTuple

from torchready.model.paths import ancestors
from torchready.project.project import Project
from torchready.project.reverse_index import ReverseIndex


class SubProjectSummary(NamedTuple):
    """The routes of a sub-project that can clear files outside it."""

    torch_manifest: str | None = None
    """The path of its first manifest that asks for torch by name. Files in the folders below go on top of that."""
    dockerfiles: Mapping[str, str] = {}
    """For each file that one of its working images installs, the path of the first such Dockerfile."""
    scripts: Mapping[str, str] = {}
    """For each file that its commands install with a GPU build that fits, the path of the first script or document."""


_NOTHING = SubProjectSummary()


class SubProjectSummaries(NamedTuple):
    """The summaries of a project's sub-projects."""

    project: Project
    by_folder: Mapping[str, SubProjectSummary] = {}
    files_in_images: ReverseIndex = ReverseIndex()
    """The keys of each folder's `dockerfiles`."""
    files_in_scripts: ReverseIndex = ReverseIndex()

    def first_torch_manifest(self, folder: str, *, only_above: bool) -> str | None:
        """Return the first manifest that asks for torch by name, in a folder or in those above it."""
        folders = list(ancestors(folder))
        if not only_above:
            folders.append(folder)
        paths = (self.by_folder.get(folder, _NOTHING).torch_manifest for folder in folders)
        return min(filter(None, paths), key=self.project.position, default=None)

    def dockerfile_installing(self, path: str) -> str | None:
        """Return the first Dockerfile whose image installs a file and fits the machine."""
        dockerfiles = (self.by_folder[folder].dockerfiles[path] for folder in self.files_in_images.keys_with(path))
        return min(dockerfiles, key=self.project.position, default=None)

    def script_installing(self, path: str, own_folder: str) -> str | None:
        """Return the first script or document of another sub-project that installs a file with a GPU build."""
        folders = (folder for folder in self.files_in_scripts.keys_with(path) if folder != own_folder)
        scripts = (self.by_folder[folder].scripts[path] for folder in folders)
        return min(scripts, key=self.project.position, default=None)

    def updated(self, project: Project, summaries: Mapping[str, SubProjectSummary]) -> "SubProjectSummaries":
        in_images = {folder: frozenset(summary.dockerfiles) for folder, summary in summaries.items()}
        in_scripts = {folder: frozenset(summary.scripts) for folder, summary in summaries.items()}
        return SubProjectSummaries(
            project,
            {**self.by_folder, **summaries},
            self.files_in_images.updated(in_images),
            self.files_in_scripts.updated(in_scripts),
        )

    def folders_affected_by(self, project: Project, summaries: Mapping[str, SubProjectSummary]) -> set[str]:
        """Return the sub-projects of `project` whose selection may change when these summaries replace ours."""
        affected: set[str] = set()
        prefixes = []
        for folder, new in summaries.items():
            old = self.by_folder.get(folder, _NOTHING)
            if new.torch_manifest != old.torch_manifest:
                prefixes.append(folder.rstrip("/") + "/")
            changed = (new.dockerfiles.items() ^ old.dockerfiles.items()) | (new.scripts.items() ^ old.scripts.items())
            for path, _ in changed:
                affected.update(route.project for route in project.routes_in(path))
        if prefixes:
            below = tuple(prefixes)
            affected.update([folder for folder in project.sub_projects if folder.startswith(below)])
        return affected
