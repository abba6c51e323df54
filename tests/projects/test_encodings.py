"""Bytes that are not plain UTF-8: what is said of them is what the real tool does, and they survive."""

import json
import re
import subprocess
import sys

import pytest

from tests.support.samples import SAMPLES
from tests.support.sandbox import LINUX, WINDOWS

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("warm_matrix")]

PIN = "# caf\u00e9\ntorch==2.5.1\n"
REQUIREMENTS = {
    "utf-8": PIN.encode(),
    "marked utf-8": PIN.encode("utf-8-sig"),
    "utf-16": PIN.encode("utf-16"),
    "utf-32": PIN.encode("utf-32"),
    "latin-1": PIN.encode("latin-1"),
    "latin-1 after a mark": b"\xef\xbb\xbf" + PIN.encode("latin-1"),
    "declared": b"# coding: latin-1\n" + PIN.encode("latin-1"),
    "declared too late": b"\n\n# coding: latin-1\n" + PIN.encode("latin-1"),
    "declared wrongly": b"# coding: ascii\n" + PIN.encode(),
    "declared as nothing": b"# coding: style\n" + PIN.encode(),
    "unmarked utf-16": "torch==2.5.1\n".encode("utf-16-le"),
    "appended by PowerShell": b"torch==2.5.1\n" + "six\r\n".encode("utf-16-le"),
}
BLOCK = '# /// script\n# dependencies = ["torch==2.5.1"]\n# ///\n'
SCRIPTS = {
    "plain": BLOCK.encode(),
    "crlf": BLOCK.replace("\n", "\r\n").encode(),
    "bare cr": BLOCK.replace("\n", "\r").encode(),
    "mark before the fence": BLOCK.encode("utf-8-sig"),
    "mark before a comment": ("# note\n" + BLOCK).encode("utf-8-sig"),
    "space after the first fence": BLOCK.replace("script\n", "script \n").encode(),
    "space after the last fence": BLOCK.replace("///\n", "///\t\n").encode(),
    "declared": b"# coding: latin-1\n" + BLOCK.encode() + b"# caf\xe9\n",
}


def reaches_torch(sandbox, *command):
    """Whether the tool gets as far as looking for torch, which it is given no place to find."""
    done = subprocess.run([sys.executable, "-X", "utf8", "-m", *command], cwd=sandbox.folder, capture_output=True)
    return any(words in done.stderr for words in (b"satisfies the requirement torch==", b"torch was not found"))


@pytest.mark.parametrize("saving", REQUIREMENTS)
def test_a_requirement_file_is_refused_where_pip_refuses_it(sandbox, saving):
    sandbox.given({"requirements.txt": REQUIREMENTS[saving]}, on=LINUX)
    is_read = reaches_torch(sandbox, "pip", "download", "--isolated", "--no-index", "-r", "requirements.txt")
    assert sandbox.faults() == (set() if is_read else {"unreadable-file"})


@pytest.mark.parametrize("saving", REQUIREMENTS)
def test_a_requirement_file_is_refused_where_uv_refuses_it(sandbox, saving):
    sandbox.given({"requirements.txt": REQUIREMENTS[saving], "uv.toml": "[pip]\nstrict = true\n"}, on=LINUX)
    is_read = reaches_torch(sandbox, "uv", "pip", "compile", "--offline", "--no-index", "requirements.txt")
    assert sandbox.faults() == (set() if is_read else {"unreadable-file"})


@pytest.mark.parametrize("saving", SCRIPTS)
def test_a_script_block_is_named_where_uv_would_not_install_it(sandbox, saving):
    sandbox.given({"tool.py": SCRIPTS[saving]}, on=LINUX)
    is_read = reaches_torch(sandbox, "uv", "run", "--offline", "--no-index", "--python", sys.executable, "tool.py")
    assert sandbox.faults() == (set() if is_read else {"unreadable-file"})
    assert sandbox.predicted()["torch"] == "2.5.1+cu124"


def test_the_line_and_the_cure_are_named_in_an_included_file(sandbox):
    sandbox.given({"requirements.txt": "-r base.txt\n", "base.txt": b"torch==2.5.1\nsix  # caf\xe9\n"}, on=LINUX)
    found = sandbox.finding("unreadable-file")
    assert (found["path"], found["line"]) == ("base.txt", 2)
    assert found["message"] == "pip refuses base.txt: line 2 has the byte 0xE9, which is not UTF-8. Save it as UTF-8."


def test_pip_on_windows_has_the_code_page_to_fall_back_on(sandbox):
    sandbox.given({"requirements.txt": b"six  # \x95\\\ntorch==2.5.1  # caf\xe9\n"}, on=WINDOWS)
    assert sandbox.findings() == {"cpu-only-build": "warning", "unreadable-file": "info"}
    fixed = (sandbox.fix().folder / "requirements.txt").read_bytes()
    assert b"six  # \x95\\\n" in fixed and b"torch==2.5.1  # caf\xe9\n" in fixed


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_kept_bytes_are_printed_as_valid_text(sandbox, form):
    outcome = sandbox.given({"requirements.txt": b"torch==2.5.1\n-r caf\xe9.txt\n"}, on=LINUX).run(
        "check", "--format", form
    )
    shown = json.dumps(json.loads(outcome.out), ensure_ascii=False) if form in ("json", "sarif") else outcome.out
    assert outcome.code == 1
    assert "caf\ufffd.txt".encode() in shown.encode()


@pytest.mark.parametrize("name", SAMPLES)
def test_an_extension_in_capitals_is_the_same_format(sandbox, name):
    rule, text = SAMPLES[name]
    stem, dot, suffix = name.rpartition(".")
    name = stem + dot + suffix.upper()
    sandbox.given({name: text})
    assert sandbox.faults() == {rule}
    assert {one["rule"] for one in sandbox.check(name)["findings"] if one["severity"] != "info"} == {rule}


SMI = "| NVIDIA-SMI 550.78   Driver Version: 550.78   CUDA Version: 12.4 |\nGPU 0: Tesla T4 (UUID: GPU-1)\nOS: Linux\n"
COLLECTED = "PyTorch version: 2.5.1\nOS: Ubuntu 22.04 (x86_64)\nGPU models and configuration: GPU 0: Tesla T4\n"
ERROR = "RuntimeError: CUDA error: no kernel image is available for execution on the device\n"


@pytest.mark.parametrize(
    ("command", "text"),
    [(("machine", "--from"), SMI), (("machine", "--from"), COLLECTED), (("explain", "--error"), ERROR)],
)
@pytest.mark.parametrize("codes", ["\x1b[1;32m{}\x1b[0m", "\x1b[38:5:9m{}\x1b(B\x1b[m\x1b[K", "\x1b]0;title\x07{}"])
def test_colour_codes_in_a_paste_change_nothing(sandbox, command, text, codes):
    coloured = re.sub(r"\S+", lambda word: codes.format(word[0]), text)
    run = sandbox.bare if command[0] == "machine" else sandbox.run
    plain, painted = (sandbox.given({"pasted": one}) and run(*command, "pasted") for one in (text, coloured))
    assert plain.code == 0
    assert painted == plain


def test_a_setup_py_that_does_not_parse_is_not_taken_for_one_without_torch(sandbox):
    sandbox.given({"setup.py": 'setup(\n\u00a0   install_requires=["torch==2.5.1"],\n)\n'})
    assert " at line 2" in sandbox.finding("unreadable-file")["message"]
