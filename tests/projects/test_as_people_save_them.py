"""A file gives the same result however it was saved, and no text makes a reader raise."""

import random

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.support.samples import SAMPLES
from torchready.model.text import Document
from torchready.project.files import EditedFiles
from torchready.project.project import load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.system.fs import Disk
from torchready.system.matrix_files import bundled_matrix

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]

SAVINGS = {
    "plain": lambda text: text.encode(),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "byte-order mark": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bare cr": lambda text: text.replace("\n", "\r").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "shift-jis": lambda text: text.replace("note", "\u4e00\u89a7\u8868").encode("cp932"),
    "latin-1": lambda text: text.replace("note", "caf\u00e9").encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "capitals": lambda text: text.replace("torch==", "Torch==").replace("torch = ", "Torch = ").encode(),
}


# Python and Jupyter themselves refuse these encodings, and YAML refuses tabs.
REFUSED = {
    "tool.py": ("utf-16", "utf-16-be"),
    "book.ipynb": ("utf-16", "utf-16-be", "shift-jis"),
    "environment.yml": ("tabs",),
    "Dockerfile": ("bare cr",),
}
TOML = ("pyproject.toml", "poetry/pyproject.toml", "Pipfile", "pixi.toml", "pylock.toml")
REFUSED |= dict.fromkeys(TOML, ("bare cr",))

# These are read and fixed all the same, but their own tools would stop at them, and that is said too.
UTF16, CODE_PAGES = ("utf-16", "utf-16-be"), ("shift-jis", "latin-1")
OBJECTED_TO = {
    **dict.fromkeys((*TOML, "setup.py"), (*UTF16, *CODE_PAGES)),
    **dict.fromkeys(("poetry/pyproject.toml", "setup.cfg"), (*UTF16, *CODE_PAGES, "byte-order mark")),
    "environment.yml": CODE_PAGES,
    "Dockerfile": UTF16,
    "tool.py": (*CODE_PAGES, "bare cr"),
}


@pytest.mark.parametrize("name", TOML)
def test_bare_cr_is_not_toml(sandbox, name):
    sandbox.given({name: SAVINGS["bare cr"](SAMPLES[name][1])})
    assert "not valid TOML" in sandbox.finding("unreadable-file")["message"]


def test_tabs_in_yaml_are_refused_with_their_line(sandbox):
    sandbox.given({"environment.yml": SAVINGS["tabs"](SAMPLES["environment.yml"][1])})
    assert "not valid YAML at line 5" in sandbox.finding("unreadable-file")["message"]


@pytest.mark.parametrize(
    ("name", "saving"), [(name, how) for name in SAMPLES for how in SAVINGS if how not in REFUSED.get(name, ())]
)
def test_same_finding_and_fix(sandbox, name, saving):
    rule, text = SAMPLES[name]
    clean = sandbox.given({name: text}).finding(rule)
    assert sandbox.faults() == {rule}
    saved = sandbox.given({name: SAVINGS[saving](text)}).finding(rule)
    objections = {"unreadable-file"} if saving in OBJECTED_TO.get(name, ()) else set()
    assert sandbox.faults() == {rule, *objections}
    assert (saved["line"], saved["message"]) == (clean["line"], clean["message"])
    if saving == "bare cr" and name in ("environment.yml", "tool.py"):
        assert all(fix["command"] for fix in saved["fixes"])
        return
    assert saved["fixes"] == clean["fixes"]
    if any(not fix["command"] for fix in clean["fixes"]):
        assert sandbox.fix("--change-versions").faults() == objections
        fixed = (sandbox.folder / name).read_bytes()
        assert fixed[:4] == SAVINGS[saving](text)[:4]
        assert saving != "bare cr" or b"\n" not in fixed
        assert saving != "crlf" or fixed.count(b"\n") == fixed.count(b"\r\n")


PIECES = (
    *"\n\r\t \\\"'#;:=<>[]{}(),$%!`^|&*@+-./",
    *(
        "\x00",
        "\u2028",
        "\U0001f600",
        "torch",
        "pytorch",
        "-r ",
        "-f ",
        "--index-url ",
        "https://",
        "[tool.uv.sources]\n",
    ),
    *(
        "FROM ",
        "RUN ",
        "pip install ",
        "uv sync ",
        "conda install ",
        "1e999",
        "9" * 30,
        "true",
        "[[",
        '"""',
        "extra",
        "&a ",
        "*a",
    ),
)
MATRIX = bundled_matrix()


@pytest.mark.parametrize("name", SAMPLES)
@settings(max_examples=40)
@given(st.text(max_size=60) | st.lists(st.sampled_from(PIECES), max_size=20).map("".join))
@example("[" * 5000)
def test_no_text_makes_a_reader_raise(name, text):
    path = f"/nowhere/{name}"
    project = load_project(
        ReaderContext("/nowhere", EditedFiles(Disk(), {path: Document(path, text)}), MATRIX), Settings(), [path]
    )
    spans = [pin.span for route in project.routes for pin in route.lines]
    assert all(0 <= span.start <= span.end <= len(text) for span in spans)


def mutated(chance, text):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        text = text[:start] + chance.choice(("", *PIECES)) + text[start + chance.choice((0, 0, 1, 4)) :]
    return text


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_still_checked_and_fixed(sandbox, name):
    chance = random.Random(name)
    for _ in range(15):
        sandbox.given({name: mutated(chance, SAMPLES[name][1])})
        assert sandbox.run("fix", "--change-versions").code in (0, 1)
