"""An inlay hint stands after the whole requirement, and never inside its quotes."""

import pytest
from lsprotocol import types

from tests.support.language_client import applied, editor
from tests.support.sandbox import LINUX

pytestmark = pytest.mark.slow

# Each @ is where a hint belongs.
FILES = {
    "a/pyproject.toml": """[project]\nname = "a"\ndependencies = ["torch>=2 ; os_name != 'x'"@, 'torchvision'@]\n""",
    "b/pyproject.toml": """[project]\nname = "b"\ndependencies = [\"\"\"torch\"\"\"@,\n  '''torchvision'''@,\n]\n""",
    "c/pyproject.toml": '[tool.poetry.dependencies]\ntorch = "^2.5"@\ntorchvision = { version = "*" }@  # why\n',
    "d/Pipfile": '[packages]\ntorch = "*"@\n',
    "e/setup.py": 'from setuptools import setup\n\nsetup(name="e", install_requires=["torch>=2"@])\n',
    "f/install.sh": "pip install \"torch>=2\"@ torchvision'>=0.20'@\n",
    "g/environment.yml": "dependencies:\n  - pip:\n      - 'torch>=2'@  # why\n      - torchvision@\n",
    "h/requirements.txt": 'torch>=2 ; os_name != "x"@  # why\n',
    "i/Dockerfile": 'FROM python:3.12\nRUN ["pip", "install", "torch>=2"@]\n',
    "j/README.md": "Run `pip install torch`@ first.\n",
    "train.py": '# /// script\n# dependencies = ["torch"@]\n# ///\nimport torch\ntorch.symeig(1)\n',
}


async def test_hints_stand_outside_quotes_in_every_format(sandbox):
    plain = {name: text.replace("@", "") for name, text in FILES.items()}
    whole = types.Range(types.Position(0, 0), types.Position(9, 0))
    async with editor(sandbox.given(plain, on=LINUX)) as ed:
        # Scripts are read after a pause, and a real client is then told to ask for the hints again.
        await ed.sees("known-issue", name="train.py")
        for name, text in plain.items():
            ed.open(text, name)
            hints = await ed.client.text_document_inlay_hint_async(types.InlayHintParams(ed.document(name), whole))
            marks = [types.TextEdit(types.Range(hint.position, hint.position), "@") for hint in hints]
            assert applied(text, marks) == FILES[name]
