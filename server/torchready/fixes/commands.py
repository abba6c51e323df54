"""The command to run where a file must not be edited, or where its format cannot say what is needed."""

import re

from torchready.fixes.add_ons import add_on_commands
from torchready.fixes.device_extras import extras_to_have
from torchready.fixes.draft import Draft
from torchready.fixes.editable import is_editable, is_user_configuration
from torchready.fixes.regression import is_build_rule, package_at_fault
from torchready.fixes.search import solve_request_for
from torchready.fixes.sources.addresses import has_index, keeps_to_private_sources, needs_own_index, page_address
from torchready.fixes.sources.base import index_builds
from torchready.fixes.sources.dependencies import index_only_dependencies
from torchready.fixes.syntax import with_extras
from torchready.matrix.builds import PYPI, Build
from torchready.model.finding import Finding, Fix
from torchready.model.paths import name_of, parent
from torchready.model.requirement import Manifest
from torchready.resolve.solution import Solution
from torchready.rules import extension_mismatch, extension_needs_wheel
from torchready.rules.messages import build_name

_COMPILE_COMMANDS = {"pip-compile": "pip-compile", "uv": "uv pip compile --emit-find-links"}
"""By the generator that a compiled requirements file names in its header."""
_SAFE_IN_ANY_SHELL = re.compile(r"\w[\w.-]*")


def command_fixes(draft: Draft, finding: Finding) -> list[Fix]:
    """Return the commands that cure a finding, best first."""
    if finding.rule in (extension_mismatch.NAME, extension_needs_wheel.NAME):
        return add_on_commands(draft, finding)
    command = None if package_at_fault(finding) else _torch_command(draft, finding)
    return [command] if command else []


def _torch_command(draft: Draft, finding: Finding) -> Fix | None:
    """Return the command that installs, or compiles the file for, the nearest builds that fit."""
    install = draft.install
    is_private = keeps_to_private_sources(draft)
    if not is_build_rule(finding.rule) or finding.span is None or not (draft.route.role == "manifest" or is_private):
        return None
    solution = next(install.solutions(solve_request_for(draft, finding)), None)
    if solution is None or install.target.glibc == "musl":
        return None
    if solution.moves and not is_private and is_editable(draft, finding.span.path):
        return None

    needs_index = not solution.on_pypi or any(requirement.label for requirement in install.requirements.values())
    builds = index_builds(draft, solution)
    mirror = "YOUR_MIRROR" if is_private else None
    pins = [_pin(draft, build, mirror, with_label=needs_index) for build in builds]
    options = _index_options(draft, solution, mirror) if needs_index else []

    manifest = _manifest_at(draft, finding.span.path)
    file_name = name_of(manifest.path)
    torch = build_name(solution.torch, on_pypi=not needs_index)
    command = " ".join(["pip install", *pins, *options])
    short_title = f"Install {torch} by hand"
    if is_private and needs_index:
        is_vendors = solution.torch.is_vendors
        host = "no outside host is" if is_vendors else "PyTorch's own host is not"
        index = install.matrix.indexes.name_of(solution.torch) if is_vendors else "PyTorch's index"
        title = f"{file_name} keeps to private sources, so {host} added. Use {torch} from your own mirror of {index}"
        short_title = f"Use {torch} from your own mirror of {index}"
    elif _may_be_compiled(solution) and (compile_command := _compile_command(draft, manifest, pins, options)):
        title, command = f"Compile {file_name} again with {torch}", compile_command
        short_title = title
    elif is_editable(draft, manifest.path):
        title = short_title
        if needs_own_index(solution.torch):
            title += f", as no edit of {file_name} brings it and leaves every other install as it is"
    else:
        title = f"{short_title}, as {file_name} {_why_not_editable(draft, manifest)}"

    current = install.prediction.selected.get("torch")
    changes_release = current is not None and current.build.release != solution.torch.release
    fix = Fix(title, (), changes_version=solution.moves or changes_release, command=command)
    return fix._replace(title=short_title, description=title) if needs_own_index(solution.torch) else fix


def _manifest_at(draft: Draft, path: str) -> Manifest:
    for manifest in draft.route.manifests:
        if manifest.path == path:
            return manifest
    return draft.route.root


def _pin(draft: Draft, build: Build, mirror: str | None, *, with_label: bool) -> str:
    """Return the word of a command that asks for a build."""
    indexes = draft.matrix.indexes
    if not has_index(build, indexes) and (file := indexes.file_address_of(build, mirror)):
        return file
    extras = extras_to_have(draft.install, build)
    pin = f"{with_extras(build.package, extras)}=={build.full_version if with_label else build.release}"
    return f'"{pin}"' if extras else pin


def _index_options(draft: Draft, solution: Solution, mirror: str | None) -> list[str]:
    torch, indexes = solution.torch, draft.matrix.indexes
    if torch.is_vendors and not has_index(torch, indexes):
        return []
    index, builds = indexes.address_of(torch, mirror), index_builds(draft, solution)
    if any(_has_namesake_on_pypi(draft, build) for build in builds) or (torch.is_vendors and not torch.label):
        # Beside PyPI, pip might take either file.
        return [f"--index-url {index}"]
    if needs_own_index(torch):
        return [f"--extra-index-url {index}"]
    names = [*(build.package for build in builds), *index_only_dependencies(draft, solution)]
    return [f"-f {page_address(index, name)}" for name in names]


def _may_be_compiled(solution: Solution) -> bool:
    """Tell whether options alone lead the compiler to it. A vendor's extra or URL must stand in the `.in` file."""
    return not solution.moves and not solution.torch.is_vendors


def _has_namesake_on_pypi(draft: Draft, build: Build) -> bool:
    """Tell whether PyPI has another build of the same version. torchvision's CUDA builds for Arm have no label."""
    others = draft.matrix.builds(build.package, draft.install.target.platform).of(build.release)
    return not build.label and any(PYPI in other.where and other.variant != build.variant for other in others)


def _compile_command(draft: Draft, manifest: Manifest, pins: list[str], options: list[str]) -> str | None:
    """Return the command that generates the file again from the `.in` file beside it, if it has one."""
    file_name = name_of(manifest.path)
    if manifest.generator not in _COMPILE_COMMANDS or not _SAFE_IN_ANY_SHELL.fullmatch(file_name):
        return None
    source_name = f"{file_name.removesuffix('.txt')}.in"
    siblings = draft.project.files.names_in(parent(manifest.path))
    if siblings is None or source_name not in siblings:
        return None
    words = [_COMPILE_COMMANDS[manifest.generator]]
    if manifest.generator == "uv" and any(option.startswith("--") for option in options):
        words.append("--emit-index-url")
    if any(line.hashed for line in manifest.lines):
        words.append("--generate-hashes")
    return " ".join([*words, *options, *(f"-P {pin}" for pin in pins), source_name, "-o", file_name])


def _why_not_editable(draft: Draft, manifest: Manifest) -> str:
    if is_user_configuration(manifest.path, draft.project):
        return "is part of your own configuration"
    return "is generated" if manifest.generator else "holds hashes"
