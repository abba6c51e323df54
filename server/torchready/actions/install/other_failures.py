"""Reads from an installer's output which of several requirements made it fail, and why."""

import re
import textwrap
from collections.abc import Sequence

from torchready.actions.install.other_packages import WantedPackage
from torchready.actions.transaction.programs import InstallerFailure
from torchready.model.errors import UserError

_START_OF_ERROR = re.compile(r"(?im)^\s*(?:error\b|\u00d7|\u2a2f)")
_BEING_BUILT = re.compile(r"(?m)^\s*(?:Collecting|Obtaining|Processing|Building (?:wheel|editable) for) .*")
_FAILED_BUILD = re.compile(r"subprocess-exited-with-error|Command errored out|Failed to build")
_EXCEPTION = re.compile(r"(?m)^\s*((?:[\w.]+(?:Error|Exception)|error|fatal error): .*)")
_NO_NETWORK = re.compile(r"NewConnectionError|ConnectTimeoutError|ProxyError|SSLError|error sending request")
_NOISE = re.compile(r"\(from versions: [^)]*\)|\(from -r .*?\(line \d+\)\)|[\u2500-\u25ff\u00d7\u2a2f]>?|(?i:\berror:)")
_LONGEST_REASON = 400


def blame(wanted: Sequence[WantedPackage], error: UserError, output: str) -> tuple[Sequence[WantedPackage], str]:
    """Return the packages at fault, or none if the error does not tell, and the cause in sentences."""
    start = _START_OF_ERROR.search(output)
    if not isinstance(error, InstallerFailure) or start is None:
        is_ours = not isinstance(error, InstallerFailure)
        return (_named_in(str(error), wanted) or wanted) if is_ours else [], str(error)
    if _NO_NETWORK.search(output):
        return wanted, "A package index could not be reached, so check your connection."
    lines = [line for line in output[start.start() :].strip().splitlines() if "Ignored the following" not in line]
    complaint = "\n".join(lines)
    clues = [*lines[:1], complaint]
    if _FAILED_BUILD.search(complaint):
        # pip names the package before it builds it, and not in the error.
        clues[1:] = _BEING_BUILT.findall(output[: start.start()])[-1:]
        causes = [line for line in _EXCEPTION.findall(complaint) if not _FAILED_BUILD.search(line)]
        reason = (
            f"It has no wheel for this Python, and building it failed: {_quoted(''.join(causes[-1:]) or complaint)}"
        )
    else:
        reason = f"The installer says: {_quoted(complaint)}"
    return next(filter(None, (_named_in(clue, wanted) for clue in clues)), []), reason


def _named_in(text: str, wanted: Sequence[WantedPackage]) -> list[WantedPackage]:
    """Return the packages that a text names: as a word, as in "a->b", by a file such as /a-1.tar.gz, or by address."""

    def is_named(package: WantedPackage) -> bool:
        name = re.escape(package.name).replace(r"\-", "[-_.]")
        if re.search(rf"(?i)(?<![\w./\\-]){name}(?![\w/\\]|-\w|\.\w)|[/\\]{name}-\d[\w.]*\.(?:gz|zip)", text):
            return True
        address = re.escape(re.sub(r"^file://|[#\[].*", "", package.text.split()[-1]))
        return package.is_location and re.search(rf"{address}(?![\w/-])", text) is not None

    return list(filter(is_named, wanted))


def _quoted(complaint: str) -> str:
    text = textwrap.shorten(_NOISE.sub("", complaint), _LONGEST_REASON, placeholder=" ...")
    return f'"{text}"'
