"""A file past a limit is refused by itself, and the rest is still checked."""

import os

import pytest

from tests.support.systems import needs_symlinks, posix_only

pytestmark = pytest.mark.slow

BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 40))


def refusal(sandbox, files):
    sandbox.given({"other/requirements.txt": "torch==2.5.1\n", **files})
    assert "cpu-only-build" in sandbox.faults()
    return sandbox.finding("unreadable-file")["message"]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"requirements.txt": "#" * 10_000_001}, "larger than 10 MB"),
        ({"requirements.txt": "-r a.txt\n", "a.txt": "-r b.txt\n", "b.txt": "-r a.txt\n"}, "includes itself"),
        (
            {"requirements.txt": "-r 0.txt\n", **{f"{n}.txt": f"-r {n + 1}.txt\n" for n in range(60)}},
            "more than 50 deep",
        ),
        ({"requirements.txt": "-r other\n"}, "not a regular file"),
        ({"requirements.txt": f"-r {os.devnull}\n"}, "not a regular file"),
        ({"requirements.txt": "-r https://example.org/r.txt?token=1\n"}, "not on this disk"),
        ({"requirements.txt": "torch\n".encode("utf-16")[:-1]}, "damaged"),
        ({"pyproject.toml": "torch = " + "[" * 5000}, "not valid TOML"),
        ({"environment.yml": "dependencies: " + "[" * 5000}, "nested more than 100 deep"),
        ({"train.py": "#" * 10_000_001}, "larger than 10 MB"),
        ({"requirements.txt": "a\n" * 10_001}, "10,000 requirements"),
        ({"requirements.txt": "torch>=1\n" * 201}, "200 lines about torch"),
        ({"README.md": "pip install torch\n" * 501}, "500 installs"),
        ({"Dockerfile": "FROM a\n" + "RUN pip install torch\n" * 60}, "50 installs of torch in a row"),
    ],
    ids=range(14),
)
def test_refusal(sandbox, files, words):
    assert words in refusal(sandbox, files)


@posix_only("named pipes")
def test_a_pipe_is_not_opened(sandbox):
    os.mkfifo(sandbox.folder / "requirements.txt")
    assert "not a regular file" in refusal(sandbox, {})


def test_an_alias_bomb_costs_nothing(sandbox):
    text = f"{BOMB}channels: *a39\ndependencies:\n  - *a39\n  - pip: [*a39, torch==2.5.1]\n"
    assert sandbox.given({"environment.yml": text}).faults() == {"cpu-only-build"}


def test_variables_that_double_and_overlong_lines_are_passed_over(sandbox):
    doubling = "set v0=ab\n" + "".join(f"set v{n + 1}=%v{n}%%v{n}%\n" for n in range(60))
    text = f"{doubling}pip install {'a ' * 3000}\npip install torch==2.5.1\n"
    assert sandbox.given({"go.bat": text}).predicted() == {"torch": "2.5.1+cpu"}


def test_includes_that_multiply_are_read_once(sandbox):
    files = {f"{n}.txt": f"-r {n + 1}.txt\n" * 10 for n in range(30)}
    assert sandbox.given({"requirements.txt": "-r 0.txt\n", **files, "30.txt": "torch==2.5.1\n"}).faults() == {
        "cpu-only-build"
    }


@needs_symlinks
def test_discovery_leaves_out_what_is_not_the_projects(sandbox):
    places = ("build", "keep/out", "node_modules/x", "env", ".github", "vendor")
    files = {f"{place}/requirements.txt": "torch==2.5.1\n" for place in (*places, "keep/in")}
    files |= {".gitignore": "/build/\n", "keep/.gitignore": "*\n!in/\n!*.txt\n", "env/pyvenv.cfg": ""}
    sandbox.given(files | {"torchready.toml": 'exclude = ["vendor"]'})
    (sandbox.folder / "keep/in/loop").symlink_to(sandbox.folder)
    assert [finding["path"] for finding in sandbox.check()["findings"]] == ["keep/in/requirements.txt"]
    assert [finding["path"] for finding in sandbox.check("vendor")["findings"]] == ["vendor/requirements.txt"]
