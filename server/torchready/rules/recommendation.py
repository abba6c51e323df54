"""The last sentence of a message: the nearest build that works, or what is in the way of every build."""

from collections.abc import Mapping, Sequence

from torchready.backends.mps import ARM_PYTHON
from torchready.backends.registry import backend_of, required_backend, runtime_version
from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.finding import Advice
from torchready.model.numbers import dotted
from torchready.resolve.context import allows_python
from torchready.resolve.sharing import combined_target, may_share
from torchready.resolve.solution import Solution, SolveRequest
from torchready.resolve.solve import solve
from torchready.rules.conda_environment import conda_adviser
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import (
    first_to_change,
    from_vendor,
    listed,
    name_with_extras,
    solution_name,
)
from torchready.rules.registry import RULES

_CONDA_CUDA_PACKAGES = ("pytorch-cuda", "cudatoolkit")


def recommendation(context: RuleContext) -> Advice:
    """Advise the nearest build that works, which is the one that the fix and `install` choose."""
    if context.target.under_rosetta:
        return Advice(ARM_PYTHON)
    request, target = _for_all_that_share(context)
    adviser = conda_adviser(context)
    if adviser and (advice := adviser.another_build(request, target)):
        return advice
    solution = next(context.solutions(request, target), None) if context.sharing else context.solution
    if solution is None and isinstance(context, PredictedInstall):
        # Files may have a route for each machine, where an environment holds one build for all.
        solution = context.solution
    if solution is None:
        return Advice(why_nothing_fits(context.solve_request, context))
    if isinstance(context, PredictedInstall):
        change = f"{_change_to_files(context, solution)}."
        caveats = [*_lost_wheels(solution), *_clashes_after_move(solution), *_cuda_only_obstacles(solution, context)]
        return Advice(" ".join([change, *caveats]))
    name = solution_name(solution, context, on_pypi=False)
    if name == str(context.torch):
        # A build from source may bear the version of a published one that has other kernels.
        name = f"the published {name}"
    name += from_vendor(solution.torch, context.matrix)
    sentence = f"Run `torchready install` to get a build that fits, such as {name}."
    return Advice(" ".join([sentence, *_unmet_demands(solution), *_cuda_only_obstacles(solution, context)]), "install")


def move_for(context: RuleContext, package: str) -> str | None:
    """Say in a clause which torch an add-on has a wheel for, or a runtime fits. None if no torch that runs here."""
    solution = context.solution_for(package)
    if solution is None:
        return None
    return f"move to {solution_name(solution, context, on_pypi=_stays_on_pypi(solution, context))}"


def _unmet_demands(solution: Solution) -> list[str]:
    """Return a sentence on the first installed package that rejects the solution, as it does every other one."""
    for choice in solution.others.values():
        if choice.unmet:
            return [f"{choice.name} {choice.release} requires {choice.unmet}, and may not work with the new torch."]
    return []


def _cuda_only_obstacles(solution: Solution, context: RuleContext) -> list[str]:
    """Return a sentence on a package such as vllm, which the build for AMD's or Intel's GPU does not help."""
    backend = backend_of(solution.torch.variant)
    if not backend.needs_own_index:
        return []
    obstacles: list[str] = RULES["extension-mismatch"].module.obstacles_to(backend, context)
    return obstacles


def _lost_wheels(solution: Solution) -> list[str]:
    """Return a sentence on the add-ons whose page has no wheel for the solution, nor for any torch that runs here."""
    names = [choice.name for choice in solution.others.values() if choice.lacks_named_wheel]
    if not names:
        return []
    return [f"No wheel of {listed(names)} is known for that torch, so you would have to build from source."]


def _clashes_after_move(solution: Solution) -> list[str]:
    """Return a sentence on a runtime that does not fit once a dependent has moved, as an old whisperx's ctranslate2."""
    moved = [choice.name for choice in solution.moved_others]
    clashing = [choice for choice in solution.others.values() if choice.runtime == "clashes"]
    if not moved or not clashing:
        return []
    return [
        (
            f"But {clashing[0].name} {clashing[0].release} then needs another CUDA or cuDNN version than torch"
            f" includes, so it is safer to install {listed(moved)} in a separate environment."
        )
    ]


def _for_all_that_share(context: RuleContext) -> tuple[SolveRequest, Target]:
    """Return the context's request and its target, widened to all the machines that must share a build."""
    request, target = context.solve_request, context.target
    if not context.sharing:
        return request, target
    if context.environment:
        target = target._replace(python=context.environment.python)
    target = combined_target(target, context.sharing, context.matrix)
    return request._replace(backend=request.backend or required_backend(target)), target


def why_nothing_fits(request: SolveRequest, context: RuleContext) -> str:
    target, matrix = context.target, context.matrix
    if context.environment and (clash := describe_clash(request, context.sharing, matrix)):
        return clash
    if request.others:
        from torchready.rules.package_clash import describe_package_clash

        if clash := describe_package_clash(request, context):
            return clash
    from torchready.resolve.obstacle import find_obstacle
    from torchready.rules.obstacles import describe_obstacle

    obstacle = find_obstacle(request, target, matrix)
    advice = describe_obstacle(obstacle, request, target, matrix)
    python = obstacle.target.python if obstacle.solution and "python" in obstacle.kinds else None
    if python and isinstance(context, PredictedInstall) and not allows_python(context.route, python):
        required = context.route.root.requires_python
        return f"{advice} The project requires Python {required}, so it may not run with {python}."
    return advice


def describe_clash(request: SolveRequest, sharing: Mapping[str, Target], matrix: Matrix) -> str | None:
    """Name the fewest machines that have no build in common, though each has one of its own."""

    def has_common_build(names: Sequence[str]) -> bool:
        if not may_share(sharing[name] for name in names):
            return False
        target = combined_target(sharing[names[0]], {name: sharing[name] for name in names}, matrix)
        return any(solve(request._replace(backend=required_backend(target)), target, matrix))

    clashing = [name for name in sharing if has_common_build([name])]
    if not clashing or has_common_build(clashing):
        return None
    for name in list(clashing):
        others = [other for other in clashing if other != name]
        if not has_common_build(others):
            clashing = others
    machines = listed(describe_machine(name, sharing[name]) for name in clashing)
    return (
        f"No single build fits {machines}, so they cannot share an environment. Create an environment for each, and"
        " name only one of them in the `machines` setting."
    )


def describe_machine(name: str, target: Target) -> str:
    """Name a machine with what decides its build, as in "cluster (A100, driver 535.183)"."""
    facts = [target.gpu_names or "no GPU"]
    if target.gpus and target.driver.version:
        facts.append(f"driver {target.driver.version}")
    return f"{name} ({', '.join(facts)})"


def _change_to_files(install: PredictedInstall, solution: Solution) -> str:
    if install.installer.is_image:
        return _other_image(solution, install.matrix)
    if install.installer.uses_conda:
        return _other_conda_build(install, solution)
    stays_on_pypi = _stays_on_pypi(solution, install)
    name = solution_name(solution, install, on_pypi=stays_on_pypi)
    if solution.moves:
        return f"Switch to {name}{from_vendor(solution.torch, install.matrix)}, the nearest version that works here"
    if solution.on_pypi and install.locked_release not in (None, solution.torch.release) and not install.file_variants:
        return f"Regenerate the lock file to get {name}"
    shows_label = bool(solution.torch.label) and not stays_on_pypi
    package = first_to_change(install, solution)
    if package != "torch":
        name = name_with_extras(solution.builds[package], install.target, install.matrix, on_pypi=not shows_label)
        shows_label = shows_label and bool(solution.builds[package].label)
    if solution.torch.is_vendors:
        return f"Use {name}{from_vendor(solution.torch, install.matrix)}"
    source = "PyPI" if solution.on_pypi and not shows_label else _pytorch_index(solution.torch)
    return f"Use {name} from {source}"


def _pytorch_index(torch: Build) -> str:
    """Name an index so that it explains the build's label, as "PyTorch's index for CUDA 12.4" does +cu124."""
    runtime = _runtime_name(torch.variant)
    if runtime and torch.directory == torch.variant:
        return f"PyTorch's index for {runtime}"
    return f"PyTorch's {torch.directory} index"


def _stays_on_pypi(solution: Solution, context: RuleContext) -> bool:
    if not isinstance(context, PredictedInstall):
        return False
    sources = context.prediction.sources
    return solution.on_pypi and not (context.file_variants or sources.pytorch or sources.vendors)


def _other_image(solution: Solution, matrix: Matrix) -> str:
    torch, backend = solution.torch, backend_of(solution.torch.variant)
    advice = f"Use an image with torch {torch.release}"
    if torch.is_vendors:
        return f"Use an image without torch, and install torch {torch.release}{from_vendor(torch, matrix)}"
    if runtime := _runtime_name(torch.variant):
        return f"{advice} and {runtime}"
    return f"{advice} for {backend.title}" if backend.vendor else advice


def _other_conda_build(install: PredictedInstall, solution: Solution) -> str:
    torch = solution.torch
    runtime = _runtime_name(torch.variant)
    lists_runtime = any(line.name in _CONDA_CUDA_PACKAGES for line in install.prediction.lines)
    if runtime and lists_runtime and not torch.is_vendors:
        last_on_conda = version(install.matrix.data("conda")["pytorch_channel"]["last_torch"])
        if torch.version <= last_on_conda:
            return f"Ask conda for pytorch {torch.release} with {runtime}"
    name = name_with_extras(torch, install.target, install.matrix) + from_vendor(torch, install.matrix)
    return f"Remove torch from the conda dependencies, and install {name} with pip"


def _runtime_name(variant: str) -> str | None:
    """Return "CUDA 12.4" for cu124, and None for a variant without such a version."""
    runtime = runtime_version(variant)
    return f"{backend_of(variant).title} {dotted(runtime)}" if runtime else None
