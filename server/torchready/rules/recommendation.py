"""The last sentence of a message: the nearest build that works, or what is in the way of every build."""

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import version
from torchready.model.finding import Advice
from torchready.model.numbers import dotted, numbers
from torchready.model.variant import cuda_version
from torchready.resolve.obstacle import Obstacle, find_obstacle
from torchready.resolve.solve import Solution, SolveRequest
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.messages import build_name, first_to_change, gpus_with_capability, solution_name


def recommendation(context: RuleContext, instead: str = "") -> str | Advice:
    """`instead` is a remedy that leaves the files alone, such as "update the driver"."""
    solution = context.solution
    if solution is None:
        request, target, matrix = context.solve_request, context.target, context.matrix
        return describe_obstacle(find_obstacle(request, target, matrix), request, target, matrix)
    name = solution_name(solution, context)
    other = f", or {instead}" if instead else ""
    if not isinstance(context, PredictedInstall):
        return Advice(f"Run `torchready install` to get a build that fits, such as {name}{other}.", "install")
    if context.route.installer in ("image", "conda", "pixi"):
        return f"{_without_wheels(context, solution)}{other}."
    if solution.moves:
        return f"Move to the nearest release that works here, {name}{other}."
    if solution.on_pypi and context.locked_release not in (None, solution.torch.release) and not context.file_variants:
        return f"Lock again, which gives {name}{other}."
    package = first_to_change(context, solution)
    name = name if package == "torch" else build_name(solution.builds[package], on_pypi="+" not in name)
    place = "PyPI" if solution.on_pypi and "+" not in name else f"PyTorch's {solution.torch.directory} index"
    return f"Take {name} from {place}{other}."


def _without_wheels(context: PredictedInstall, solution: Solution) -> str:
    torch, cuda = solution.torch, dotted(cuda_version(solution.torch.variant) or ())
    if context.route.installer == "image":
        return f"Use an image with torch {torch.release}{f' and CUDA {cuda}' if cuda else ''}"
    runtime = next(
        (line.name for line in context.prediction.lines if line.name in ("pytorch-cuda", "cudatoolkit")), None
    )
    if cuda and runtime and torch.version <= version(context.matrix.data("conda")["pytorch_channel"]["last_torch"]):
        return f"Ask conda for pytorch {torch.release} with CUDA {cuda}"
    return f"Take torch out of conda's list, and install {build_name(torch)} with pip"


def describe_obstacle(obstacle: Obstacle, request: SolveRequest, target: Target, matrix: Matrix) -> str:
    kinds, solution = obstacle.kinds, obstacle.solution
    if kinds == ("gpu",):
        return (
            f"The GPU is in the way: no published build has kernels for your {gpus_with_capability(target.gpus or ())}"
            f"{' and these companions' if len(request.requirements) > 1 else ''}. Run `torchready doctor --build`"
            " for the steps to build torch from source."
        )
    if solution is None:
        kind = f"{request.backend.title} build" if request.backend and request.backend.vendor else "build"
        return (
            f"No {kind} of these packages is published for {target.platform_name}. Run `torchready doctor --build`"
            " for the steps to build them from source."
        )
    name = build_name(solution.torch, on_pypi=solution.on_pypi)
    if kinds == ("companion",):
        return f"{obstacle.companion} is in the way: no release of it suits a torch that fits. Drop it for {name}."
    if kinds == ("libc",):
        return f"The C library is in the way: use a system or an image with a newer glibc, and take {name}."
    if kinds == ("one-gpu",):
        kept = obstacle.target.gpu_names
        return f"No one build runs all of these GPUs: show only the {kept} with CUDA_VISIBLE_DEVICES, and take {name}."
    steps = []
    if "python" in kinds:
        steps.append(f"use 64-bit Python {obstacle.target.python}")
    if "driver" in kinds:
        floor = matrix.driver_floor(cuda_version(solution.torch.variant) or (0,), target.driver_system)
        newer = f"update the driver to {floor.version} or newer" if floor else "update the driver"
        steps.append("move to a newer JetPack" if target.jetson else newer)
    blockers = " and ".join("Python" if kind == "python" else "the driver" for kind in kinds)
    verb = "are" if len(kinds) > 1 else "is"
    advice = f"No build fits, and {blockers} {verb} in the way: {', '.join(steps)}, then take {name}."
    if "python" in kinds and _has_cuda_builds_for_python(target, matrix):
        return f"{advice} To keep this Python, see `torchready doctor --build`."
    return advice


def _has_cuda_builds_for_python(target: Target, matrix: Matrix) -> bool:
    """Then the source supports this Python, and only its published builds pass over the GPU."""
    builds = matrix.builds("torch", target.platform).all() if target.gpus else ()
    return any(cuda_version(build.variant) and target.python_takes(build) for build in builds)


def driver_can_reach(context: RuleContext, needed: str) -> bool:
    """False when a GPU's last driver is older than `needed`."""
    known = [context.matrix.gpus.capability(gpu.capability) for gpu in context.target.gpus or () if gpu.capability]
    return all(not one or not one.last_driver or one.last_driver >= numbers(needed)[0] for one in known)
