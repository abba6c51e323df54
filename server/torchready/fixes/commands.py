"""What to run where a file must not be edited, or where its format cannot say what is needed."""

import re
from collections.abc import Collection
from typing import NamedTuple

from torchready.check.route import BUILD_FAULTS, check_route
from torchready.fixes.addresses import is_private, is_users_file
from torchready.fixes.draft import Draft
from torchready.fixes.search import sound_solutions, wish_for
from torchready.fixes.supply import only_on_the_index
from torchready.matrix.builds import PYPI, Build
from torchready.model.finding import Finding, Fix
from torchready.model.paths import name_of, parent
from torchready.project.project import Project
from torchready.rules.context import RuleContext
from torchready.rules.messages import build_name

_COMPILERS = {"pip-compile": "pip-compile", "uv": "uv pip compile --emit-find-links"}
_RELOCKS = {
    "uv": ("uv lock", "--upgrade-package "),
    "poetry": ("poetry update --lock", ""),
    "pdm": ("pdm update", ""),
    "pipenv": ("pipenv update", ""),
}
_LOCKS = {"uv": "uv lock", "poetry": "poetry lock", "pdm": "pdm lock --update-reuse", "pipenv": "pipenv lock"}


class OutdatedLock(NamedTuple):
    source: str
    """The file that it was made from."""
    command: str
    renews_itself: bool
    """`uv sync` locks again. The other tools refuse the old lock, or install from it."""


def outdated_locks(project: Project, edited: Collection[str]) -> list[OutdatedLock]:
    """Those that edits to the files in `edited` leave behind. A compiled requirements file is checked by itself."""
    locks = (
        OutdatedLock(route.path, _LOCKS[route.installer], route.installer == "uv")
        for route in project.routes
        if route.role == "manifest" and route.kind != "requirements" and route.installer in _LOCKS
        if route.locked and any(path in edited for path in route.paths)
    )
    return list(dict.fromkeys(locks))


def is_locked(draft: Draft, path: str) -> bool:
    manifests = [manifest for manifest in draft.route.manifests if manifest.path == path]
    is_sealed = any(one.generator or any(line.hashed for line in one.lines) for one in manifests)
    return is_sealed or is_users_file(path, draft.project)


def relock_for(draft: Draft, finding: Finding) -> Fix | None:
    """Where the project is right, and only its lock file is out of date."""
    if not draft.route.locked or draft.route.installer not in _RELOCKS or draft.route.kind == "requirements":
        return None
    afresh = check_route(draft.route.unlocked(), draft.context)
    if "torch" not in afresh.selected or any(
        one.rule in (*BUILD_FAULTS, finding.rule) and one.fails for one in afresh.findings
    ):
        return None
    command, flag = _RELOCKS[draft.route.installer]
    names = " ".join(flag + name for name in draft.install.requirements)
    return Fix(
        f"Lock again, which gives {build_name(afresh.selected['torch'].build)}", (), True, command=f"{command} {names}"
    )


def command_for(draft: Draft, finding: Finding) -> Fix | None:
    install = draft.install
    private = is_private(draft)
    if finding.rule not in BUILD_FAULTS or finding.span is None or not (draft.route.role == "manifest" or private):
        return None
    solution = next(sound_solutions(wish_for(draft, finding), install), None)
    if solution is None or install.target.glibc == "musl":
        return None
    if solution.moves and not (private or is_locked(draft, finding.span.path)):
        return None
    builds = [build for name, build in solution.builds.items() if name in install.matrix.tracked]
    needs_pages = not solution.on_pypi or any(requirement.label for requirement in install.requirements.values())
    index = f"{'YOUR_MIRROR' if private else install.matrix.indexes.url}/{solution.torch.directory}"
    names = [*(build.package for build in builds), *only_on_the_index(draft, solution)]
    pages = [f"-f {index}/{name}/" for name in names if needs_pages]
    if needs_pages and any(_has_a_namesake_on_pypi(build, install) for build in builds):
        pages = [f"--index-url {index}"]
    lines = [f"{build.package}=={build.full_version if needs_pages else build.release}" for build in builds]
    manifest = next((one for one in draft.route.manifests if one.path == finding.span.path), draft.route.root)
    name, torch = name_of(manifest.path), build_name(solution.torch, on_pypi=not needs_pages)
    present = install.prediction.selected.get("torch")
    moves = solution.moves or (present is not None and present.build.release != solution.torch.release)
    if private and needs_pages:
        why = f"{name} keeps to private sources, so PyTorch's own host is not added"
        title = f"{why}. Take {torch} from your own mirror of PyTorch's index"
        return Fix(title, (), moves, command=" ".join(["pip install", *lines, *pages]))
    source = f"{name.removesuffix('.txt')}.in"
    has_source = source in (draft.project.files.names_in(parent(manifest.path)) or ())
    compiler = _COMPILERS.get(manifest.generator or "")
    # A file's name goes into a command only if no shell could read anything else into it.
    if compiler and has_source and re.fullmatch(r"\w[\w.-]*", name) and not solution.moves:
        hashes = ["--generate-hashes"] if any(line.hashed for line in manifest.lines) else []
        words = [compiler, *hashes, *pages, *(f"-P {line}" for line in lines), source, "-o", name]
        return Fix(f"Compile {name} again with {torch}", (), moves, command=" ".join(words))
    reason = "is generated" if manifest.generator else "holds hashes"
    reason = "is part of your own configuration" if is_users_file(manifest.path, draft.project) else reason
    why = f", as {name} {reason}" * is_locked(draft, manifest.path)
    return Fix(f"Install {torch} by hand{why}", (), moves, command=" ".join(["pip install", *lines, *pages]))


def _has_a_namesake_on_pypi(build: Build, context: RuleContext) -> bool:
    """Then pip may take either file, as with torchvision for Arm, whose CUDA builds have no label."""
    rows = context.matrix.builds(build.package, context.target.platform).of(build.release)
    return not build.label and any(PYPI in row.where and row.variant != build.variant for row in rows)
