"""A guide to building torch from source: what is missing, and the steps. Nothing is changed."""

from typing import NamedTuple

from torchready.actions.build.choice import SourceBuild, choose, jetpack_cuda
from torchready.actions.build.prerequisites import prerequisites
from torchready.actions.build.smoke_test import smoke_test
from torchready.actions.build.steps import BuildStep, build_steps
from torchready.backends.mps import MPS
from torchready.backends.registry import gpu_devices
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.model.shell import Shell
from torchready.resolve.solution import Solution
from torchready.resolve.solve import fitting
from torchready.rules.messages import build_name, listed
from torchready.session.session import Session
from torchready.session.survey import Survey


class BuildGuide(NamedTuple):
    """What `doctor --build` prints."""

    summary: str
    notes: list[Note]
    """One for each prerequisite."""
    steps: list[BuildStep]
    shell: Shell
    """The shell that the commands are written for."""


def guide_for(session: Session, survey: Survey) -> BuildGuide:
    build = choose(session, survey.machine)
    notes = list(prerequisites(build, survey.shell))
    if survey.place and build.toolkit:
        notes.append(smoke_test(build, survey.place))
    return BuildGuide(_summary(session, build), notes, build_steps(build, session, survey.shell), survey.shell)


def _summary(session: Session, build: SourceBuild) -> str:
    devices = gpu_devices(build.target)
    for_gpus = f" for your {listed(map(str, devices))}" if devices else ""
    with_backend = f"with CUDA {dotted(build.cuda)}" if build.cuda else "without CUDA"
    if build.sdk:
        with_backend = f"with {build.sdk.backend.title}"
    elif build.cuda and build.target.jetson and jetpack_cuda(build.target, build.matrix) is None:
        with_backend = "with JetPack's CUDA"
    elif MPS.devices(build.target):
        with_backend = f"with {MPS.title}"
    sentences = [f"Building torch {build.release} from source {with_backend}{for_gpus}."]
    if build.has_steps and not build.recipe.was_read:
        sentences.append(
            "The steps are those of the nearest release whose instructions are known; compare them with its README."
        )
    routes = session.report.own_routes
    solution = routes[0].install.solution if routes else None
    if solution and not solution.moves:
        sentences.append(
            f"You may not need to build it: {_wheel(solution, build)} fits, and `torchready install` gets it."
        )
    elif (other := solution or next(fitting(build.target, build.matrix), None)) and other.torch.is_vendors:
        sentences.append(f"You may not need to build it, if you can use {_wheel(other, build)}.")
    return " ".join(sentences)


def _wheel(solution: Solution, build: SourceBuild) -> str:
    torch, indexes = solution.torch, build.matrix.indexes
    if torch.is_vendors:
        return f"torch {torch.full_version} from {indexes.name_of(torch)} ({indexes.address_of(torch)})"
    return f"the wheel of {build_name(torch)}"
