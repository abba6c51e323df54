"""The workspace's own projects that a route builds, and the packages that its documents install in their own way."""

from collections.abc import Iterable, Sequence

from torchready.matrix.matrix import Matrix
from torchready.model.building import LocalBuild, OwnBuild
from torchready.model.paths import name_of
from torchready.model.requirement import Manifest
from torchready.model.text import Span
from torchready.project.route import Route


def local_build(folder: str, manifests: Sequence[Manifest], span: Span | None) -> LocalBuild | None:
    """Join what a project's files say about its build. Return None if torch has no part in it."""
    by_file = {name_of(manifest.path): manifest.own_build for manifest in manifests if manifest.own_build}
    declared, script = by_file.get("pyproject.toml", OwnBuild()), by_file.get("setup.py", OwnBuild())
    imports_torch = script.imports_torch if declared.runs_setup_py else None
    if imports_torch is None and declared.requires_torch is None:
        return None
    build = declared._replace(name=declared.name or script.name, imports_torch=imports_torch)
    return LocalBuild(folder, build, has_pyproject="pyproject.toml" in by_file, span=span)


def supplied_by(commands: Iterable[Route], matrix: Matrix) -> frozenset[str]:
    """Return the add-ons and the local projects for which some commands take care of the wheel or the build.

    `pip install flash-attn --no-build-isolation` does, and so does a URL, a page of links, or `mim install`.
    """
    supplied = set()
    for command in commands:
        building = command.building
        has_page = building.by_mim or any(option.kind == "find-links" for option in command.root.options)
        for line in command.lines:
            has_own_url = line.url is not None and line in command.root.lines
            is_supplied = has_page or has_own_url or building.isolation(line.name) == "off"
            if is_supplied and not line.constraint and matrix.packages.has_gpu_code(line.name):
                supplied.add(line.name)
        supplied |= {local.folder for local in command.local_builds if building.isolation(local.build.name) == "off"}
    return frozenset(supplied)
