"""A reason for which a route does not fail the check."""

from typing import NamedTuple

from torchready.check.route import LINE_RULES, RouteResult
from torchready.model.finding import Finding

_LINE_RULES = {rule.NAME for rule in LINE_RULES}


class Excuse(NamedTuple):
    """Why a route's faults do not count on this machine."""

    reason: str | None
    """A sentence. None to leave the findings out altogether, as is done for the commands in a README."""
    whole: bool = True
    """False if it covers only which build comes, and not the way in which the lines are written."""
    is_still_installed: bool = False
    """Whether `install` takes the route all the same."""
    unjudged: str | None = None
    """The file whose advice takes the route's place, where that advice could not be judged."""

    def applied(self, result: RouteResult) -> list[Finding]:
        failure = result.install.prediction.failure
        # Pins that contradict each other do so whatever is installed first.
        stays = {*_LINE_RULES, "numpy-abi", *(["companion-mismatch"] if failure and failure.kind == "conflict" else [])}
        return [
            finding._replace(severity="info", advice=self.reason)
            if finding.fails and (self.whole or finding.rule not in stays)
            else finding
            for finding in result.findings
            if self.reason and finding.topic != "machine"
        ]
