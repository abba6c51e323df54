import subprocess

import pytest

from tests.support.systems import posix_only
from torchready.model.shell import Shell, shell_of

AWKWARD = "/opt/it's $HOME `x`/bin"


@posix_only("shell scripts")
def test_the_commands_for_sh_do_what_they_say():
    shell = Shell("sh")
    show = 'printf "%s\\n" "$A" "$PATH"'
    commands = [shell.set("A", "8.6;8.9"), shell.prepend_to_path([AWKWARD]), show, shell.drop_from_path(AWKWARD), show]
    done = subprocess.run(["/bin/sh", "-c", "\n".join(commands)], env={"PATH": "/usr/bin:/bin"}, capture_output=True)
    assert done.stdout.decode().splitlines() == ["8.6;8.9", f"{AWKWARD}:/usr/bin:/bin", "8.6;8.9", "/usr/bin:/bin"]


@pytest.mark.parametrize(
    ("system", "environ", "command"),
    [
        ("windows", {}, "$env:A = 'it''s'"),
        ("windows", {"PROMPT": "$P$G"}, 'set "A=it\'s"'),
        ("linux", {"SHELL": "/usr/bin/fish"}, "set -gx A 'it'\\''s'"),
        ("linux", {"SHELL": "/bin/tcsh"}, "setenv A 'it'\\''s'"),
        ("macos", {"SHELL": "/bin/zsh"}, "export A='it'\\''s'"),
    ],
)
def test_each_shell_has_its_own_words(system, environ, command):
    assert shell_of(system, environ).set("A", "it's") == command


def test_powershell_calls_a_quoted_program():
    assert Shell("PowerShell").program("C:/My Files/python.exe") == "& 'C:\\My Files\\python.exe'"
