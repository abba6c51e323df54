"""The marks by which a message names one of torchready's commands, and what an editor shows in their place.

A message writes a command between backticks, as in "Run `torchready doctor --build`". That holds for the matrix's
texts and for stored results too. Only the mark has a meaning to code; the sentence around it has none. A flag of
ours is marked in the same way, as in "Choose one with `--env`".
"""

import re

EDITOR_VARIABLE = "TORCHREADY_EDITOR_COMMANDS"
"""Set by an editor for the commands that it runs. `torchready` is not on its user's PATH."""

# A short text, such as a row of the readiness report, marks `verify` without the program's name.
_MARK = r"`(?:torchready (?=[a-z])|(?=verify`))([a-z -]+)`"
_TAKES_A_PROJECT = r"`(torchready (?:install|verify|doctor|doctor --build))`"
_WITH_A_PROJECT = r"`torchready (install|verify|doctor --build|doctor) (--env )?([^-`][^`]*)`"
_ADVISED = r"`torchready (install|verify|doctor --build|matrix update|check --online)(?:`| [^-])"
_ACTIONS = {
    "install": "install",
    "verify": "verify",
    "doctor --build": "build-steps",
    "matrix update": "update-matrix",
    "check --online": "check-online",
}
_EDITOR_TITLES = {
    "install": '"Fix Torch Install"',
    "verify": '"Verify GPU"',
    "doctor": '"Show Report"',
    "doctor --build": '"Show Build Steps"',
    "matrix update": '"Update Build Data"',
    "matrix show": '"Show Report"',
    "machine": '"Copy Machine File"',
    "check --online": '"Check Online"',
    "explain": "torchready's manual",
    "check": "VS Code's Problems view",
    "fix": "A quick-fix",
    "fix --change-versions": "a quick-fix",
}
_FLAGS_IN_EDITOR = {
    "--env": '"Select Environment"',
    "--machine": "the setting torchready.machineFile",
    **dict.fromkeys(("--yes", "--dry-run", "--torch-only", "--change-versions", "--diff", "--gpu", "--driver", "--os")),
}
"""What an editor has in place of each flag that a message may mark. None where it has nothing."""


def commands_in(message: str) -> list[str]:
    """Return the commands that a message marks, such as "install" and "doctor --build"."""
    return re.findall(_MARK, message)


def advised_action(message: str) -> str | None:
    """Name the first marked command that an editor has a button for, as JSON and the server's messages do."""
    mark = re.search(_ADVISED, message)
    return _ACTIONS[mark[1]] if mark else None


def for_project(message: str, argument: str) -> str:
    """Add a project's path to each marked command that acts on one environment, as in `torchready install api`."""
    return re.sub(_TAKES_A_PROJECT, lambda mark: f"`{mark[1]} {argument}`", message)


def _title_for_project(mark: re.Match[str]) -> str:
    command, is_environment, path = mark.groups()
    title = _EDITOR_TITLES[command]
    # An editor's command takes no path. It acts on the project of the file in view.
    return f"{title} for {path}" if is_environment else f"{title} with a file of {path} open"


def for_editor(message: str) -> str:
    """Replace each marked command or flag by what an editor has in its place.

    An editor's user cannot pass a flag, so a sentence that still asks for one is left out.
    """
    message = re.sub(_WITH_A_PROJECT, _title_for_project, message)
    message = re.sub(_MARK, lambda mark: _EDITOR_TITLES.get(mark[1], mark[0]), message)
    message = re.sub(r"`(--[a-z-]+)`", lambda mark: _FLAGS_IN_EDITOR.get(mark[1]) or mark[0], message)
    flag = rf"`(?:torchready [^`]*--[^`]+|{'|'.join(_FLAGS_IN_EDITOR)})`"
    if not re.search(flag, message):
        return message
    return " ".join(sentence for sentence in re.split(r"(?<=\.) ", message) if not re.search(flag, sentence))
