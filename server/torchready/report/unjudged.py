"""The sentence that names what a check did not judge."""

from torchready.checker.unjudged import Reason, Unjudged
from torchready.model.encoding import legible
from torchready.model.paths import relative
from torchready.rules.messages import listed
from torchready.session.session import Session

_PHRASES: dict[Reason, str] = {
    "unreadable": "{files}, which could not be read",
    "include": "what is included in {files} and could not be read",
    "unknown-build": (
        "the torch that {files} {install}, whose build is unknown (run `torchready verify` once it is installed)"
    ),
    "open-range": ("the unpinned torch in {files}, whose default build would not run here (run `torchready install`)"),
    "instructions": "the torch that {files} tells you to install first (run `torchready install`)",
    "no-route": "the build of torch, as no file says how to install it here (run `torchready install`)",
    "stale-lock": "the lock file of {files}, which is out of date and still has another torch (regenerate it)",
    "gpu": "the GPU, about which too little is known (run `torchready verify`)",
    "driver": "the driver, whose version is not known (run `torchready verify`)",
    "binaries": "whether {packages} will load, as {detail} (run `torchready verify`)",
    "record": "the files of {packages}, as {detail} (run `torchready verify`)",
    "unknown-package": "which torch {some_packages} may need (run `torchready check --online`)",
    "untold-package": "which torch {some_packages} may need, as no package index says (pin torch with ==)",
}
_UNKNOWN_INSTALLED_BUILD = "the installed torch, whose build is unknown (run `torchready verify`)"


def not_judged(session: Session, folder: str) -> str:
    """Return the sentence, with paths that start from `folder`, or "" if everything was judged."""
    phrases = unjudged_phrases(session, folder)
    return f"Not checked: {'; '.join(phrases)}." if phrases else ""


def unjudged_phrases(session: Session, folder: str) -> list[str]:
    groups: dict[tuple[Unjudged, bool], list[Unjudged]] = {}
    for entry in session.unjudged():
        groups.setdefault((entry._replace(path=None, package=None), entry.path is None), []).append(entry)
    return [_phrase(group, folder) for group in groups.values()]


def _phrase(group: list[Unjudged], folder: str) -> str:
    first = group[0]
    if first.reason == "unknown-build" and first.path is None:
        phrase = _UNKNOWN_INSTALLED_BUILD
    else:
        files = listed(relative(entry.path, folder) for entry in group if entry.path)
        packages = listed(entry.package for entry in group if entry.package)
        some = listed((entry.package for entry in group if entry.package), most=4)
        parts = {"files": files, "packages": packages, "some_packages": some, "detail": legible(first.detail)}
        parts["install"] = "install" if len({entry.path for entry in group}) > 1 else "installs"
        phrase = _PHRASES[first.reason].format_map(parts)
    if first.environment:
        phrase = f"in {first.environment}, {phrase}"
    return f"on {first.target}, {phrase}" if first.target else phrase
