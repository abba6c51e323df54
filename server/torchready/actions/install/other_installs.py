"""Installing the project's other requirements beside the torch that is there, and finding which of them fails."""

import io
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import TextIO

from torchready.actions._output import say
from torchready.actions.install.diagnosis import installed_environment
from torchready.actions.install.other_packages import WantedPackage, has_own_source
from torchready.actions.install.other_requests import companions_to_come, request_for_others, sync_for_others
from torchready.actions.install.plan import InstallPlan
from torchready.actions.install.project_options import with_normalized_mirror
from torchready.actions.install.project_rules import project_rules
from torchready.actions.install.review import Review
from torchready.actions.transaction.execute import StagedChange, carry_out
from torchready.actions.transaction.install_request import InstallRequest
from torchready.actions.transaction.programs import InstallerFailure
from torchready.actions.transaction.project_tools import SyncRequest
from torchready.checker.route import check_route
from torchready.model.errors import UserError
from torchready.model.paths import name_of
from torchready.project.route import Route
from torchready.rules.messages import listed
from torchready.session.fixing import Fixed
from torchready.session.session import Session

_MOST_FAILURES = 5
"""After so many, the cause is likely to be a common one, such as the network."""
_START_OF_ERROR = re.compile(r"(?im)^\s*(?:error\b|\u00d7|\u2a2f)")
_BEING_PREPARED = re.compile(r"(?m)^\s*(?:Collecting|Obtaining|Processing|Building wheel for) .*")
_LONGEST_REASON = 400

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
        session = self._reopen()
        context = session.context
        # The plan's route is of the edited files, and the user may have kept them as they were.
        on_disk = (other for other in session.project.routes_in(route.path) if other.key == route.key)
        result = check_route(next(on_disk, route), context)
        rules, installed = project_rules(result, context, session), installed_environment(result, context)
        step = InstallPlan(context, result, Fixed(applied=[], before={}, after={}), builds=companions_to_come(context))
        wanted = [package for package in wanted if package.replaces or package.name not in rules.installed]
        # A sync would put back what a repair has just removed.
        if wanted and not self._plan.lost and (sync := sync_for_others(rules, session.environ)):
            self._sync(step._replace(sync=sync), wanted, session)
            return
        for package in filter(has_own_source, wanted):
            self.failures.append(f"{package.name} has a source that only {route.tool} reads. Run {route.instruction}.")
        wanted = [package for package in wanted if not has_own_source(package)]
        companions = {name for name in result.install.requirements if name in step.builds}
        for _ in range(_MOST_FAILURES):
            if not wanted:
                return
            transcript = _Transcript(self._out)
            try:
                request = request_for_others(wanted, rules, installed, companions)
                self._carry_out(step._replace(request=request), companions, session, transcript)
            except _CompanionsNeeded as needed:
                companions |= needed.names
                say(self._out, f"{listed(sorted(needed.names))} must come from where torch did, so this starts again.")
            except UserError as error:
                failed = self._note_failure(wanted, error, transcript.getvalue())
                wanted = [package for package in wanted if package not in failed]
            else:
                return
        if wanted:
            names = listed(package.name for package in wanted)
            self.failures.append(f"After these failures, {names} had no further try.")

    def _sync(self, step: InstallPlan, wanted: Sequence[WantedPackage], session: Session) -> None:
        transcript = _Transcript(self._out)
        try:
            self._carry_out(step, step.context.matrix.family, session, transcript)
        except UserError as error:
            failed = self._note_failure(wanted, error, transcript.getvalue())
            if others := [package.name for package in wanted if package not in failed]:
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

    def _note_failure(self, wanted: Sequence[WantedPackage], error: UserError, output: str) -> Sequence[WantedPackage]:
        """Record why an install failed, and return the packages at fault: all of them, unless the error names some."""
        if isinstance(error, InstallerFailure) and (start := _START_OF_ERROR.search(output)):
            complaint = output[start.start() :]
            last_prepared = "".join(_BEING_PREPARED.findall(output[: start.start()])[-1:])
            reason = f'The installer says: "{_first_sentences(complaint)}"'
        else:
            complaint, last_prepared, reason = "" if isinstance(error, InstallerFailure) else str(error), "", str(error)
        suspects = (_named_in(text, wanted) for text in (_first_sentences(complaint), last_prepared, complaint))
        failed = next(filter(None, suspects), list(wanted))
        route = failed[0].route
        self.failures.append(
            f"{listed(package.name for package in failed)} could not be installed. {reason} torch is in place. "
            f"Check {name_of(route.path)} and your connection, then run `torchready install` again."
        )
        return failed


def _named_in(text: str, wanted: Sequence[WantedPackage]) -> list[WantedPackage]:
    """Return the packages whose name stands in a text as a word, and not as part of a path, or whose address does."""

    def is_named(package: WantedPackage) -> bool:
        name = re.escape(package.name).replace(r"\-", "[-_.]")
        if re.search(rf"(?i)(?<![\w./\\-]){name}(?![\w/\\-]|\.\w)", text):
            return True
        address = re.escape(package.text.split()[-1].partition("#")[0].partition("[")[0])
        return package.is_location and re.search(rf"{address}(?![\w/-])", text) is not None

    return list(filter(is_named, wanted))


def _first_sentences(complaint: str) -> str:
    """Return the start of an installer's error on one line, without its list of versions and its box drawing."""
    lines = [line for line in complaint.splitlines() if "Ignored the following" not in line]
    text = re.sub(r"\(from versions: [^)]*\)|[\u2500-\u25ff\u00d7\u2a2f]>?|(?i:\berror:)", "", " ".join(lines))
    return textwrap.shorten(text, _LONGEST_REASON, placeholder=" ...")
