"""The examples in docs/api.md and docs/json.md."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import torchready
from tests.support.environments import write_environment
from tests.support.sandbox import LINUX
from tests.support.schema import validated
from torchready.report.json_schema import published_schema

DOCS = Path(__file__).parents[2] / "docs"
API_PAGE, JSON_PAGE = ((DOCS / name).read_text("utf-8") for name in ("api.md", "json.md"))
EXAMPLES = re.findall(r"(?s)```python\n(.*?)```\n\n```text\n(.*?)```", API_PAGE)
# Each comment would be reported as unused if the name had the type Any.
MISTAKES = """import torchready

torchready.check(paths=1)  # type: ignore[arg-type]
torchready.check().status = "ready"  # type: ignore[misc]
torchready.check().findings[0].rule + 1  # type: ignore[operator]
torchready.suggest("torch").command  # type: ignore[attr-defined]
torchready.detect_machine().gpus[0]  # type: ignore[index]
torchready.chek()  # type: ignore[attr-defined]
"""


def test_every_example_has_its_output():
    assert len(EXAMPLES) == API_PAGE.count("```python") > 0


@pytest.mark.usefixtures("warm_matrix")
@pytest.mark.parametrize(("code", "output"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_an_example_prints_what_the_page_says(here, monkeypatch, capsys, code, output):
    here.given("torch==2.5.1\n", on=LINUX)
    application = write_environment(here.root / "application", {"torch": "2.5.1+cu124"}, python="3.12.4", os="linux")
    monkeypatch.setattr(sys, "executable", str(application / "bin/python"))
    monkeypatch.chdir(here.folder)
    exec(code, {})
    assert capsys.readouterr() == (output, "")


@pytest.mark.slow
def test_the_examples_pass_strict_mypy_which_sees_the_real_types(tmp_path):
    names = "".join(f"print(torchready.{name})\n" for name in torchready.__all__)
    for number, code in enumerate([MISTAKES + names, *(code for code, _ in EXAMPLES)]):
        (tmp_path / f"example{number}.py").write_text(code)
    done = subprocess.run([sys.executable, "-m", "mypy", "--strict", "."], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("example", re.findall(r"(?s)```json\n(.*?)```", JSON_PAGE), ids=["error", "check"])
def test_a_document_on_the_page_fits_the_schema(example):
    assert validated(example)["schema"] == 1


def test_the_page_names_every_kind():
    kinds = [one["$ref"].rpartition("/")[2] for one in published_schema()["oneOf"]]
    assert [kind for kind in kinds if f"`{kind}`" not in JSON_PAGE] == []
