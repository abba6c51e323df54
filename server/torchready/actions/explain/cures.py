"""A next step with this machine's own values, for an error whose fault a check does not find."""

from collections.abc import Mapping

from torchready.actions.explain.scene import Scene
from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.registry import required_backend
from torchready.matrix.add_ons import AddOnTable
from torchready.matrix.errors import CureKind
from torchready.matrix.libraries import LibraryTable
from torchready.matrix.runtimes import Runtime, builds_like, runtime_of, runtimes_named
from torchready.matrix.values import satisfies
from torchready.model.machine import SYSTEM_NAMES
from torchready.resolve.add_on_wheels import AddOnWheel, wheels_for
from torchready.resolve.runtimes import RuntimeJudge
from torchready.rules.messages import listed


def cure_for(kind: CureKind, facts: Mapping[str, str], scene: Scene) -> str | None:
    """Return None where the matrix knows no better than the table of errors."""
    name = facts.get("package")
    if name is None:
        return None
    if leave_out := _not_for_this_machine(name, scene):
        return leave_out
    if scene.environment and scene.environment.conda_owns(name):
        return f"Install {name} and torch in one conda command, from one channel, so that conda matches their builds."
    if kind == "library":
        return _supply_library(name, facts, scene)
    if kind == "source-build":
        return _compile(name, scene, replaces=True)
    return _build_for_torch(name, scene, replaces=kind != "first-install")


def _not_for_this_machine(name: str, scene: Scene) -> str | None:
    target, release = scene.target, scene.release_of(name)
    limit = AddOnTable(scene.matrix).system_limit(name, release)
    systems = limit.systems if limit else scene.matrix.packages[name].only_systems(release)
    if systems and target.os not in systems:
        only = f"{name} exists only for {listed(SYSTEM_NAMES[system] for system in systems)}"
        return f"Run it in WSL (Linux on Windows): {only}." if target.os == "windows" else f"Leave it out: {only}."
    if limit and limit.needs_cuda and target.machine.gpus == () and not target.machine.container:
        return f"Leave {name} out: it needs an NVIDIA GPU, and this machine has none."
    if limit and limit.needs_cuda and scene.torch and scene.torch.variant == CPU.name:
        return f"Get a CUDA build of torch first: {name} does not work with {scene.torch}."
    return None


# A build for this torch


def _build_for_torch(name: str, scene: Scene, *, replaces: bool) -> str | None:
    torch = scene.torch
    if torch and torch.official and torch.variant and not torch.channel:
        if wheel := _best_wheel(wheels_for(name, torch.release, torch.variant, scene.target, scene.matrix), scene):
            return _install_wheel(wheel, _install_command(scene, replaces=replaces), scene)
        if release := _release_for(name, torch.release, scene):
            where = ", from the index that torch came from" if _is_on_torch_index(name, scene) else ""
            return f"Install {name} {release}, which goes with {torch}{where}."
    return _compile(name, scene, replaces=replaces)


def _best_wheel(wheels: list[AddOnWheel], scene: Scene) -> AddOnWheel | None:
    """Prefer the release that the project has, since other packages may not accept the newest."""
    usable = [wheel for wheel in wheels if wheel.page or wheel.url or wheel.on_pypi]
    return min(usable, key=lambda wheel: wheel.release != scene.release_of(wheel.name), default=None)


def _install_wheel(wheel: AddOnWheel, command: str, scene: Scene) -> str:
    requirement = f"{wheel.name}=={wheel.release}" + (f"+{wheel.label}" if wheel.needs_label else "")
    source = wheel.url or (f"{requirement} -f {wheel.page}" if wheel.page else requirement)
    return f"Install the official wheel for {scene.torch}: `{command} {source}`."


def _release_for(name: str, torch: str, scene: Scene) -> str | None:
    """Return the newest release that is built for a torch, unless the project has such a one already."""
    fitting = []
    for release in scene.matrix.packages[name].paired_versions:
        built_for = scene.matrix.release(name, release, scene.target.platform).built_against.torch
        if built_for and satisfies(torch, built_for):
            fitting.append(release)
    usable = [release for release in fitting if _has_kernels_for_torch(name, release, scene)]
    return usable[-1] if usable and scene.release_of(name) not in fitting else None


def _has_kernels_for_torch(name: str, release: str, scene: Scene) -> bool:
    if AddOnTable(scene.matrix).kernels_elsewhere(name, release):
        return False
    runtime, torch = runtime_of(name, release, (), scene.matrix), scene.torch_libraries
    return runtime is None or (torch is not None and (runtime.on_pytorch_index or runtime.cuda == torch.cuda[0]))


def _is_on_torch_index(name: str, scene: Scene) -> bool:
    runtimes = runtimes_named(name, scene.matrix)
    return scene.matrix.packages[name].has_index_builds or any(runtime.on_pytorch_index for runtime in runtimes)


def _compile(name: str, scene: Scene, *, replaces: bool) -> str | None:
    table, target, release = AddOnTable(scene.matrix), scene.target, scene.release_of(name)
    missing = table.not_on_pypi(name, target.platform)
    repository = missing.repository if missing else None
    recipe = table.source_build(name, None if repository else release, target.os, from_git=bool(repository))
    if recipe is None or (scene.environment and scene.environment.kind == "embedded"):
        return None
    if (backend := required_backend(target)) and backend.vendor != CUDA.vendor:
        # The recipes are for CUDA, or for no GPU.
        return None
    source = repository or f"--no-binary {name} {name}{f'=={release}' if release else ''}"
    if repository is None and not scene.matrix.packages[name].published:
        # Such a package comes as a folder of the project, and a package of its name on an index is a stranger's.
        source = "FOLDER"
    no_cache = "--no-cache" if _uses_uv(scene) else "--no-cache-dir"
    command = f"{_install_command(scene, replaces=replaces)} {no_cache} --no-build-isolation {source}"
    torch = scene.torch_libraries
    needs = "a C++ compiler"
    if torch or (scene.torch is None and target.gpus != ()):
        needs += f" and the CUDA {torch.cuda[0]} toolkit" if torch else " and the toolkit of torch's CUDA"
    advice = f"With torch installed, compile {name} against it, which needs {needs}: `{command}`."
    if source == "FOLDER":
        advice += " FOLDER is the folder or the git address of its source."
    if recipe.fetches_wheel and target.os == "linux":
        advice += " It downloads a wheel instead if there is an official one for that torch."
    return advice


def _install_command(scene: Scene, *, replaces: bool) -> str:
    """Return the start of a command. One that replaces a package must not install torch again with it."""
    if _uses_uv(scene):
        return "uv pip install --reinstall --no-deps" if replaces else "uv pip install"
    return "python -m pip install --force-reinstall --no-deps" if replaces else "python -m pip install"


def _uses_uv(scene: Scene) -> bool:
    return scene.environment is not None and scene.environment.kind == "uv"


# A missing CUDA library


def _supply_library(name: str, facts: Mapping[str, str], scene: Scene) -> str | None:
    runtime = _runtime_at_fault(name, facts.get("product"), scene)
    if runtime is None:
        return _build_for_torch(name, scene, replaces=True)
    torch = scene.torch_libraries
    judge = RuntimeJudge(torch, scene.target, scene.matrix)
    misfit = judge.misfit(runtime)
    if torch is None:
        return _without_torch(runtime, facts, scene)
    if misfit is None:
        return f"Import torch before {name}, as it loads the libraries that both need."
    if cure := next(judge.cures(runtime, misfit), None):
        wanted = listed(f'"{part}"' for part in [*filter(None, [cure.build]), *cure.wheels])
        in_place = f" instead of {name}" if cure.build and cure.build.name != name else ""
        return f"Install {wanted}{in_place}, and import torch before {name}."
    if runtime.finds == "torch":
        return (
            f"Install a version of {name} that is built for CUDA {torch.cuda[0]}. If there is none, use a torch for"
            f" CUDA {runtime.cuda}."
        )
    return (
        f"Install a build of torch for CUDA {runtime.cuda}. To leave torch unchanged, install the CUDA"
        f" {runtime.cuda} toolkit."
    )


def _runtime_at_fault(name: str, product: str | None, scene: Scene) -> Runtime | None:
    """Return what the project's release needs, or else the newest release that needs the library's CUDA or cuDNN."""
    release = scene.release_of(name)
    known = runtime_of(name, release, (), scene.matrix) if release else None
    candidates = [known] if known else []
    if product:
        # The name may be a family's, as cupy is.
        rows = runtimes_named(name, scene.matrix)
        candidates += builds_like(rows[0] if rows else Runtime(name, 0, "loaded", "inferred"), scene.matrix)
    return next((row for row in candidates if product in (None, f"CUDA {row.cuda}", f"cuDNN {row.cudnn}")), None)


def _without_torch(runtime: Runtime, facts: Mapping[str, str], scene: Scene) -> str | None:
    """Advise where no CUDA build of torch is known, so that its libraries can neither help nor clash."""
    library, path = facts.get("library"), facts["library_path"]
    if library is None or runtime.finds == "torch":
        return None
    if facts.get("product") == f"cuDNN {runtime.cudnn}":
        newest = builds_like(runtime, scene.matrix)[0]
        return f'Install "{newest.build}", which needs no cuDNN.' if newest.cudnn is None else None
    table = LibraryTable(scene.matrix)
    wheels = [row["wheel"] for row in scene.matrix.data("libraries")["preloaded"]]
    fitting = [wheel for wheel in wheels if wheel.endswith(f"-cu{runtime.cuda}") and table.wheel_holds(wheel, library)]
    source = fitting[0] if fitting else f"the CUDA {runtime.cuda} toolkit"
    return f"Install {source}, and add the folder in which it puts {library} to {path}."
