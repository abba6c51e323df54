"""What `suggest` says beside its commands: why this build, what is left out, and what was not judged."""

from collections.abc import Iterator

from torchready.backends.cpu import CPU
from torchready.backends.registry import backend_of, required_backend
from torchready.checker.unjudged import unjudged_in_findings, unjudged_in_machine
from torchready.fixes.suggestion.search import faults_of
from torchready.fixes.suggestion.trial import Trial, is_of_machine
from torchready.matrix.builds import PYPI
from torchready.matrix.matrix import Matrix
from torchready.model.finding import Finding
from torchready.report.fitting_builds import describe_target
from torchready.resolve.add_on_wheels import is_tied_to_torch
from torchready.resolve.context import CheckContext
from torchready.resolve.obstacle import find_obstacle
from torchready.resolve.solution import Solution
from torchready.resolve.solve import fitting
from torchready.rules import compiler_unsupported, platform_unsupported_package, toolkit_mismatch, toolkit_missing
from torchready.rules.messages import build_name, listed
from torchready.rules.obstacles import describe_obstacle
from torchready.session.suggesting import SuggestedInstall


def problems_of(suggestion: SuggestedInstall) -> Iterator[tuple[str | None, str | None, str]]:
    """Yield each problem's package, rule and message."""
    trial, _, left_out, faults, request = suggestion.outcome
    for name, fault in left_out.items():
        yield name, fault.rule, f"{name} is left out. {_why_left_out(name, fault, suggestion.context.matrix)}"
    if trial:
        of_machine = (fault for draft in trial.drafts for fault in faults_of(draft, suggestion.context))
        yield from dict.fromkeys((None, fault.rule, fault.message) for fault in of_machine if is_of_machine(fault))
    elif faults:
        yield from ((None, fault.rule, fault.message) for fault in faults)
    elif request:
        install = request.install
        asked, target, matrix = install.solve_request, install.target, install.matrix
        if nearest := install.solution:
            yield None, None, f"No build of these versions is known to fit. The nearest is {build_name(nearest.torch)}."
        else:
            yield None, None, describe_obstacle(find_obstacle(asked, target, matrix), asked, target, matrix)


def _why_left_out(name: str, fault: Finding, matrix: Matrix) -> str:
    if fault.rule == platform_unsupported_package.NAME:
        # Its advice is a marker, for a file that other machines share.
        return fault.fact
    needs_tools = fault.rule in (toolkit_missing.NAME, toolkit_mismatch.NAME, compiler_unsupported.NAME)
    if needs_tools and is_tied_to_torch(name, matrix):
        return f"No wheel of it is known for this machine. {fault.message}"
    return fault.message


def notes_on(suggestion: SuggestedInstall) -> Iterator[str]:
    asked, context, (trial, solution, *_) = suggestion.asked, suggestion.context, suggestion.outcome
    yield f"For {describe_target(context.target)}."
    yield from _on_python(suggestion)
    yield from (f"The package that you call {name} is named {meant}." for name, meant in asked.renamed.items())
    if asked.for_other_machines:
        yield f"The marker of {listed(asked.for_other_machines)} does not hold there, so it needs no command."
    if trial is None:
        return
    if solution and not any(line.name == "torch" for line in asked.lines):
        yield "torch is named too, since its build decides which of the others work."
    is_known = all(context.matrix.packages.is_examined(line.name) and not line.url for line in asked.lines)
    if is_known and not solution:
        yield "This does not install torch. To get it too, name it with the others."
    if solution:
        yield _on_build(suggestion, solution)
        yield from _on_release(suggestion, solution)
    for name, item in trial.steps.items.items():
        if item.reason:
            yield f"{item.word} is there for this reason: {item.reason}"
        if item.phase == "build":
            yield (
                f"No wheel of {name} is known for this machine, so it is compiled from source. That needs a C++"
                " compiler, and for an NVIDIA GPU the CUDA toolkit, and it can take an hour."
            )
    notices = (finding for _, finding in trial.findings if not finding.fails and not _is_unjudged(finding))
    yield from dict.fromkeys(notice.message for notice in notices)
    yield from _on_environment(suggestion, solution)


def _is_unjudged(finding: Finding) -> bool:
    return any(unjudged_in_findings([finding]))


def _on_python(suggestion: SuggestedInstall) -> Iterator[str]:
    python = suggestion.context.target.python
    if suggestion.chose_python:
        yield f"No Python was named or found, so these are for {python}. For another, give --python."
    elif python and python.assumed_from:
        yield f"Python {python} is assumed from {python.assumed_from}. For another, give --python."


def _on_build(suggestion: SuggestedInstall, solution: Solution) -> str:
    target, torch = suggestion.context.target, solution.torch
    is_from_pypi = solution.on_pypi and not (suggestion.outcome.trial and suggestion.outcome.trial.steps.source)
    on_index = torch._replace(where=tuple(place for place in torch.where if place != PYPI))
    place = "PyPI" if is_from_pypi else suggestion.context.matrix.indexes.name_of(on_index)
    subject = f"{build_name(torch, on_pypi=is_from_pypi)} from {place}"
    lines, packages = suggestion.asked.lines, suggestion.context.matrix.packages
    backend, required = backend_of(torch.variant), required_backend(target)
    if layer := next((line.name for line in lines if packages[line.name].sits_on_cpu_torch), None):
        return f"{subject} is the build to which {layer} brings the GPU."
    if target.platform == "macos-arm64":
        return f"{subject} can use Apple's GPU."
    if backend is required:
        return f"{subject} is built for your {target.gpu_names or 'GPU'}."
    if backend is CPU:
        return f"{subject} runs on the CPU only."
    if target.gpus is None:
        return f"{subject} is built for NVIDIA's GPUs."
    return (
        f"{subject} will run on the CPU here, and brings several GB of NVIDIA's libraries for machines that have a GPU."
        f" To do without them, ask for torch=={torch.release}+{CPU.name}."
    )


def _on_release(suggestion: SuggestedInstall, solution: Solution) -> Iterator[str]:
    """Say why torch is not the newest release."""
    context, lines, torch = suggestion.context, suggestion.asked.lines, solution.torch
    if any(line.name == "torch" and line.specifier for line in lines):
        return
    if context.installed and context.installed.torch.release == torch.release:
        yield "That release is installed already, so it is kept."
        return
    alone = next(fitting(context.target, context.matrix), None)
    others = [line.name for line in lines if line.name != "torch" and line.name in {*solution.builds, *solution.others}]
    if alone and others and alone.torch.version > torch.version:
        yield f"Alone, torch could be {alone.torch.release}. This release is the best match for {listed(others)}."


def _on_environment(suggestion: SuggestedInstall, solution: Solution | None) -> Iterator[str]:
    context, profile = suggestion.context, suggestion.profile
    if not profile.has_pip_interface:
        yield f"Run them in a {profile.display_name} project whose environment has Python {context.target.python}."
    elif context.environment and context.environment.kind != "system":
        yield f"Run them with the environment {context.environment.root} activated."
    elif profile.lock_file:
        yield f"Run them in a virtual environment, which `uv venv --python {context.target.python}` makes."
    installed = context.installed.torch if context.installed else None
    if (
        solution
        and installed
        and (installed.release, installed.variant) != (solution.torch.release, solution.torch.variant)
    ):
        yield f"They replace its {installed}. Name all that is compiled for that torch too, such as torchvision."


def unjudged_in(suggestion: SuggestedInstall) -> Iterator[str]:
    context, (trial, solution, *_) = suggestion.context, suggestion.outcome
    if trial is None:
        return
    if solution:
        yield from _unjudged_hardware(context, solution)
    yield from _unjudged_packages(suggestion, trial)


def _unjudged_hardware(context: CheckContext, solution: Solution) -> Iterator[str]:
    for entry in unjudged_in_machine(context):
        if entry.reason == "gpu":
            yield 'The GPU is not known, so this may be the wrong build. Name it, as in --gpu "RTX 4090".'
        else:
            variant = solution.torch.variant
            floor = backend_of(variant).driver_floor(variant, context.target, context.matrix)
            needs = f", and this build needs {floor} or newer" if floor else ""
            yield f"The driver is not known{needs}. Give the version that nvidia-smi shows with --driver."


def _unjudged_packages(suggestion: SuggestedInstall, trial: Trial) -> Iterator[str]:
    packages, solution = suggestion.context.matrix.packages, suggestion.outcome.solution
    if solution and solution.is_inferred:
        yield "This build is expected on its index, but nobody has seen it there."
    yield from dict.fromkeys(finding.message for _, finding in trial.findings if _is_unjudged(finding))
    from_index = [
        name for name, item in trial.steps.items.items() if item.phase == "torch" and packages.has_gpu_code(name)
    ]
    if from_index and trial.steps.source:
        yield f"Which builds of {listed(from_index)} that index has is not known. PyPI's would not work here."
    unknown = listed(line.name for line in suggestion.asked.lines if not packages.is_examined(line.name))
    if unknown and solution:
        yield f"What {unknown} may require is not known. If that is another torch, its command fails and torch stays."
    elif unknown:
        yield f"Whether torch comes with {unknown} is not known. If so, name torch too, to get the right build."
