"""Building torch from source: what is missing, and the steps. Nothing is changed."""

from typing import NamedTuple

from torchready.actions.build.choice import BuildTools, choose
from torchready.actions.build.prerequisites import prerequisites
from torchready.actions.build.smoke_test import smoke_test
from torchready.actions.build.steps import BuildStep, steps
from torchready.model.note import Note
from torchready.model.numbers import dotted
from torchready.model.shell import Shell
from torchready.rules.messages import build_name, gpus_with_capability
from torchready.session.session import Session
from torchready.session.survey import Survey


class Guide(NamedTuple):
    summary: str
    notes: list[Note]
    steps: list[BuildStep]
    shell: Shell


def guide_for(session: Session, survey: Survey) -> Guide:
    choice = choose(session, survey.machine)
    notes = list(prerequisites(choice, survey.shell))
    if survey.place and choice.toolkit:
        notes.append(smoke_test(choice, survey.place))
    return Guide(_summary(session, choice), notes, steps(choice, session, survey.shell), survey.shell)


def _summary(session: Session, choice: BuildTools) -> str:
    gpus = f" for your {gpus_with_capability(choice.target.gpus)}" if choice.target.gpus else ""
    kind = f" with CUDA {dotted(choice.cuda)}" if choice.cuda else " without CUDA"
    text = f"Building torch {choice.release} from source{kind}{gpus}."
    if not choice.recipe.was_read:
        text += (
            " The steps are those of the nearest release whose instructions are known; compare them with its README."
        )
    solution = next((route.install.solution for route in session.report.own_routes), None)
    if solution and not solution.moves:
        text += (
            f" You may not need to: the wheel of {build_name(solution.torch)} fits, and `torchready install` gets it."
        )
    return text
