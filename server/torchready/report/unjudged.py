"""The sentence that names what a check did not judge."""

from torchready.check.unjudged import Reason, Unjudged
from torchready.model.paths import relative
from torchready.rules.messages import listed
from torchready.session.session import Session

_PHRASES: dict[Reason, str] = {
    "unreadable": "{files}, which could not be read",
    "include": "what is included in {files} and could not be read",
    "unknown-build": "the torch of {files}, whose build is unknown (run `torchready verify` once it is installed)",
    "open-range": "the open range in {files}, whose default build would not run here (run `torchready install`)",
    "instructions": "the torch that {files} tells you to install first (run `torchready install`)",
    "no-route": "the build of torch, as no file says how to install it here (run `torchready install`)",
    "stale-lock": "the lock file of {files}, which is out of date and still has another torch (lock again)",
    "gpu": "the GPU, which is not known to be NVIDIA's or Apple's (run `torchready verify`)",
    "driver": "the driver, whose version is not known (run `torchready verify`)",
}
_INSTALLED = "the installed torch, whose build is unknown (run `torchready verify`)"


def not_judged(session: Session, folder: str) -> str:
    """Empty if everything was judged. Paths start from `folder`."""
    groups: dict[tuple[Reason, bool, str | None], list[Unjudged]] = {}
    for one in session.unjudged():
        groups.setdefault((one.reason, one.path is None, one.target), []).append(one)
    phrases = [_phrase(group, folder) for group in groups.values()]
    return f"Not judged: {'; '.join(phrases)}." if phrases else ""


def _phrase(group: list[Unjudged], folder: str) -> str:
    reason, path, target = group[0]
    wording = _INSTALLED if reason == "unknown-build" and path is None else _PHRASES[reason]
    phrase = wording.format(files=listed(relative(one.path, folder) for one in group if one.path))
    return f"on {target}, {phrase}" if target else phrase
