"""Commands as the user's own shell takes them. They are printed, never run."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

ShellName = Literal["sh", "fish", "csh", "PowerShell", "cmd"]

_PLAIN_WORD = re.compile(r"[\w./:+=@-]+")
_SAFE_IN_QUOTES = re.compile(r"(?:[\w./:+=@<>~,*#&? \[\]-]|!=|%[0-9][0-9A-Fa-f])+")


class Shell(NamedTuple):
    """A shell, which words a few commands in its own syntax."""

    name: ShellName

    @property
    def on_windows(self) -> bool:
        return self.name in ("PowerShell", "cmd")

    def native(self, path: str) -> str:
        return path.replace("/", "\\") if self.on_windows else path

    def quoted(self, text: str) -> str:
        if re.fullmatch(r"[\w./:+=\\-]+" if self.on_windows else r"[\w./:+=-]+", text):
            return text
        return self._literal(text)

    def program(self, path: str) -> str:
        quoted = self.quoted(self.native(path))
        return f"& {quoted}" if self.name == "PowerShell" and quoted.startswith("'") else quoted

    def set(self, variable: str, value: str) -> str:
        if self.name == "cmd":
            return f'set "{variable}={_for_cmd(value)}"'
        if self.name == "PowerShell":
            return f"$env:{variable} = {self._literal(value)}"
        start = {"sh": f"export {variable}=", "fish": f"set -gx {variable} ", "csh": f"setenv {variable} "}
        return start[self.name] + self.quoted(value)

    def prepend_to_path(self, folders: list[str]) -> str:
        joined = (";" if self.on_windows else ":").join(map(self.native, folders))
        if self.name == "cmd":
            return f'set "PATH={_for_cmd(joined)};%PATH%"'
        if self.name == "PowerShell":
            return f"$env:Path = {self._literal(joined + ';')} + $env:Path"
        if self.name == "fish":
            return f"set -gx PATH {' '.join(map(self.quoted, folders))} $PATH"
        return f'{self.set("PATH", joined)}:"$PATH"'

    def drop_from_path(self, folder: str) -> str:
        folder = self.native(folder)
        if self.name == "cmd":
            return f'set "PATH=%PATH:{_for_cmd(folder)};=%"'
        if self.name == "PowerShell":
            return (
                f"$env:Path = ($env:Path -split ';' | ? {{ $_.TrimEnd('\\') -ne {self._literal(folder)} }}) -join ';'"
            )
        if self.name == "fish":
            return f"set -gx PATH (string match -v -- {self.quoted(folder)} $PATH)"
        rest = f"printenv PATH | tr : '\\n' | grep -vxF -e {self.quoted(folder)} | paste -sd: -"
        return f'setenv PATH "`{rest}`"' if self.name == "csh" else f'export PATH="$({rest})"'

    def change_folder(self, path: str | None = None) -> str:
        """Return the command that goes to a folder, or without one to the home folder."""
        command, home = ("cd /d", '"%USERPROFILE%"') if self.name == "cmd" else ("cd", "~")
        folder = home if path is None else self.quoted(self.native(path))
        return f"{command} {folder}"

    def activate(self, venv: str) -> str:
        if self.name == "cmd":
            return f"call {venv}\\Scripts\\activate.bat"
        if self.name == "PowerShell":
            return f".\\{venv}\\Scripts\\Activate.ps1"
        if self.name == "sh":
            return f". {venv}/bin/activate"
        return f"source {venv}/bin/activate.{self.name}"

    def _literal(self, text: str) -> str:
        if self.name == "cmd":
            return f'"{_for_cmd(text)}"'
        if self.name == "PowerShell":
            # It ends a string at a typographic quote too.
            return "'" + re.sub("['\u2018-\u201b]", r"\g<0>\g<0>", text) + "'"
        escaped = text.replace("\\", "\\\\") if self.name == "fish" else text
        return "'" + escaped.replace("'", "'\\''") + "'"


def is_portable(word: str) -> bool:
    """Tell whether sh, cmd and PowerShell all take a word as it is, if need be between double quotes."""
    return _SAFE_IN_QUOTES.fullmatch(word) is not None


def portable_command(words: Sequence[str]) -> str:
    """Join words of which each `is_portable`."""
    return " ".join(word if _PLAIN_WORD.fullmatch(word) else f'"{word}"' for word in words)


def shell_of(system: str, environ: Mapping[str, str]) -> Shell:
    if system == "windows":
        # Only cmd defines PROMPT.
        return Shell("cmd" if "PROMPT" in environ else "PowerShell")
    name = environ.get("SHELL", "").rpartition("/")[2]
    if name == "fish":
        return Shell("fish")
    return Shell("csh" if name.endswith("csh") else "sh")


def _for_cmd(text: str) -> str:
    # cmd cannot escape a quote within quotes, and no Windows path holds one.
    return text.replace('"', "")
