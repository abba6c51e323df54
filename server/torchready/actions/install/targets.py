"""Planning for all the machines that run the environment, as for a cluster's GPU nodes from its login node."""

from torchready.model.errors import UserError
from torchready.resolve.context import CheckContext
from torchready.resolve.sharing import combined_target
from torchready.resolve.solve import plain_request
from torchready.rules.messages import listed
from torchready.rules.recommendation import describe_clash, describe_machine
from torchready.session.session import Session


def aim_at_targets(session: Session) -> None:
    """Move the session to one machine that has the GPUs, the oldest driver and the oldest C library of them all."""
    context, base = session.context, session.base_context
    if not context.sharing:
        return
    target = combined_target(base.target, context.sharing, context.matrix)
    if not any(result.install.asks_for_cpu for result in session.report.own_routes):
        _refuse_clash(context)
    verification = base.verification
    if verification and verification.passed:
        # A test that passed here proves nothing about the others.
        verification = None
    session.set_context(base._replace(target=target, sharing=context.sharing, verification=verification))


def _refuse_clash(context: CheckContext) -> None:
    # A new environment may get another Python.
    sharing = {name: target._replace(python=None) for name, target in context.sharing.items()}
    if clash := describe_clash(plain_request(context.target), sharing, context.matrix):
        raise UserError(f"Nothing was installed. {clash}")


def machines_planned_for(context: CheckContext) -> str:
    """Name the machines that the plan's build must fit. Empty if that is only this one."""
    return listed(describe_machine(name, target) for name, target in context.sharing.items())
