"""Installing the project's other requirements beside the torch that is there, and finding which of them fails."""

import io
from collections.abc import Callable, Container, Iterable, Sequence
from typing import TextIO

from torchready.actions._output import say
from torchready.actions.install.diagnosis import installed_environment
from torchready.actions.install.other_failures import blame
from torchready.actions.install.other_packages import WantedPackage, has_own_source
from torchready.actions.install.other_requests import companions_to_come, request_for_others, sync_for_others
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_options import with_normalized_mirror
from torchready.actions.install.project_rules import ProjectRules, project_rules
from torchready.actions.install.review import Review
from torchready.actions.transaction.execute import StagedChange, carry_out
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.project_tools import SyncRequest
from torchready.checker.route import RouteResult, check_route
from torchready.model.errors import UserError
from torchready.model.paths import name_of
from torchready.project.route import Route
from torchready.rules.messages import listed
from torchready.session.fixing import no_edits
from torchready.session.session import Session

_MOST_FAILURES = 5
"""After so many, the cause is likely to be a common one, such as the network."""

Confirmation = Callable[[Review, Sequence[str]], None]
"""Shows a staged change, and raises to call it off. It is told which packages change that the plan did not name."""


class _CompanionsNeeded(Exception):
    """A requirement brings companions of torch, which have to come from where torch did."""

    def __init__(self, names: Iterable[str]) -> None:
        super().__init__()
        self.names = set(names)


class _Transcript(io.StringIO):
    """Keeps what is written, and passes it on."""

    def __init__(self, out: TextIO) -> None:
        super().__init__()
        self._out = out

    def write(self, text: str) -> int:
        print(text, end="", file=self._out, flush=True)
        return super().write(text)


class OtherInstalls:
    """The installs of one plan's other requirements. Each is complete or not made, and none changes torch."""

    def __init__(self, plan: InstallPlan, reopen: Callable[[], Session], confirm: Confirmation, out: TextIO) -> None:
        self.has_changed = False
        self.failures: list[str] = []
        """For each package that is not installed, why not, and what to do."""
        self._plan = plan
        self._reopen = reopen
        self._confirm = confirm
        self._out = out

    def run(self) -> None:
        wanted = self._plan.others.wanted
        for route in {package.route.key: package.route for package in wanted}.values():
            self._install_route(route, [package for package in wanted if package.route.key == route.key])

    def _install_route(self, route: Route, wanted: list[WantedPackage]) -> None:
        session, result, rules, step = self._read(route)
        wanted = [package for package in wanted if not _came_with_torch(package, rules.installed)]
        # A sync would put back what a repair has just removed.
        if wanted and not self._plan.lost and (sync := sync_for_others(rules, session.environ)):
            self._sync(step._replace(sync=sync), wanted, session)
            return
        for package in filter(has_own_source, wanted):
            self.failures.append(f"{package.name} has a source that only {route.tool} reads. Run {route.instruction}.")
        wanted = [package for package in wanted if not has_own_source(package)]
        companions = {name for name in result.install.requirements if name in step.builds}
        self._install_batches(route, wanted, companions)

    def _read(self, route: Route) -> tuple[Session, RouteResult, ProjectRules, InstallPlan]:
        """Read the project and the environment as they are now, and return them with a plan for nothing yet."""
        session = self._reopen()
        context = session.context
        # The plan's route is of the edited files, and the user may have kept them as they were.
        on_disk = (other for other in session.project.routes_in(route.path) if other.key == route.key)
        result = check_route(next(on_disk, route), context)
        step = InstallPlan(context, result, no_edits(), builds=companions_to_come(context))
        return session, result, project_rules(result, context, session), step

    def _install_batches(self, route: Route, wanted: list[WantedPackage], companions: set[str]) -> None:
        """Install the packages together, and after a failure again without those at fault."""
        batches, failures = [wanted] if wanted else [], 0
        while batches and failures < _MOST_FAILURES:
            batch, transcript = batches.pop(), _Transcript(self._out)
            session, result, rules, step = self._read(route)
            try:
                installed = installed_environment(result, step.context)
                request = request_for_others(batch, rules, installed, companions.difference(rules.installed))
                self._carry_out(step._replace(request=request), companions, session, transcript)
            except _CompanionsNeeded as needed:
                companions |= needed.names
                say(self._out, f"{listed(sorted(needed.names))} must come from where torch did, so this starts again.")
                batches.append(batch)
            except UserError as error:
                failed, reason = blame(batch, error, transcript.getvalue())
                if not failed and len(batch) > 1:
                    say(self._out, "The error does not say which package failed, so each half is tried by itself.")
                    batches += [batch[len(batch) // 2 :], batch[: len(batch) // 2]]
                    continue
                failures += 1
                self._note_failure(failed or batch, reason)
                if failed and (rest := [package for package in batch if package not in failed]):
                    batches.append(rest)
        if batches:
            names = listed(package.name for batch in reversed(batches) for package in batch)
            self.failures.append(f"After these failures, {names} had no further try.")

    def _sync(self, step: InstallPlan, wanted: Sequence[WantedPackage], session: Session) -> None:
        transcript = _Transcript(self._out)
        try:
            self._carry_out(step, step.context.matrix.family, session, transcript)
        except UserError as error:
            failed, reason = blame(wanted, error, transcript.getvalue())
            self._note_failure(failed or wanted, reason)
            if failed and (others := [package.name for package in wanted if package not in failed]):
                self.failures.append(f"{wanted[0].route.tool} installs all or nothing, so {listed(others)} must wait.")

    def _carry_out(self, step: InstallPlan, companions: Iterable[str], session: Session, out: TextIO) -> None:
        """Carry out a step. `companions` are those that it can fetch from where torch came from."""
        environment, matrix = step.context.environment, step.context.matrix
        assert environment is not None
        elsewhere = set(matrix.packages.companions_with_index_builds).difference(companions)
        before = self._plan.context.environment.packages if self._plan.context.environment else {}
        named = {package.name for package in self._plan.others.wanted}

        def approve(staged: StagedChange) -> None:
            for name in matrix.family:
                if name in staged.old:
                    raise UserError(f"The project's files would replace {name} {staged.old[name].version}.")
            if brought := elsewhere & staged.new.keys():
                raise _CompanionsNeeded(brought)
            review = Review(step, environment, staged, session.environ)
            review.refuse_what_was_not_planned()
            self._confirm(review, [name for name in staged.old if name in before and name not in named])

        request: InstallRequest | SyncRequest = step.sync or step.request
        environ = with_normalized_mirror(session.environ)
        self.has_changed |= carry_out(environment, request, environ, out, approve=approve)

    def _note_failure(self, failed: Sequence[WantedPackage], reason: str) -> None:
        self.failures.append(
            f"{listed(package.name for package in failed)} could not be installed, and torch is not affected. {reason} "
            f"Correct that, or take the line out of {name_of(failed[0].route.path)}, then run `torchready install`."
        )


def _came_with_torch(package: WantedPackage, installed: Container[str]) -> bool:
    has_extras = package.text.startswith(f"{package.name}[")
    return package.name in installed and not package.replaces and not has_extras
