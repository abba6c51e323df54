"""A check that starts from an earlier report gives what a fresh one gives, and judges only what an edit bears on."""

import logging
import random

import pytest

from torchready.backends.target import target_of
from torchready.checker.project import check_project
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.machine import Driver, Gpu, Machine, Python
from torchready.model.text import Document
from torchready.project.files import Unreadable
from torchready.project.project import load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.system.matrix_files import bundled_matrix

pytestmark = pytest.mark.slow

MATRIX = bundled_matrix()
PYTHON = Python((3, 12, 4))
INDEX = "https://download.pytorch.org/whl"
REQUIREMENTS = [
    "",
    "timm\n",
    "torch==2.5.1\n",
    "torch==2.5.1  # torchready: ignore\n",
    "torch==2.8.0\n",
    f"--index-url {INDEX}/cpu\ntorch==2.8.0\n",
    "torch==2.8.0\ntorchvision==0.20.1\n",
    "-r /w/common.txt\n",
]
READMES = ["", f"`pip install torch==2.8.0 --index-url {INDEX}/cu128`\n", f"`pip install torch -i {INDEX}/cu121`\n"]
DOCKERFILES = [
    "FROM python:3.12\n",
    "FROM python:3.12\nCOPY . .\nRUN pip install -r requirements.txt\n",
    f"FROM python:3.12\nCOPY . .\nRUN pip install torch==2.8.0 -i {INDEX}/cu128\n"
    "RUN pip install -r a/requirements.txt\n",
]
TEXTS = {
    "/w/requirements.txt": REQUIREMENTS,
    "/w/requirements-gpu.txt": REQUIREMENTS,
    "/w/README.md": READMES,
    "/w/Dockerfile": DOCKERFILES,
    "/w/a/requirements.txt": REQUIREMENTS,
    "/w/a/README.md": READMES,
    "/w/a/demo/requirements.txt": REQUIREMENTS,
    "/w/b/requirements.txt": REQUIREMENTS,
    "/w/b/Dockerfile": DOCKERFILES,
    "/w/common.txt": REQUIREMENTS[:-1],
}


class FilesInMemory:
    def __init__(self, texts):
        self.texts = dict(texts)

    def read(self, path):
        if path not in self.texts:
            raise Unreadable("it does not exist")
        return Document(path, self.texts[path])

    saved = read

    def names_in(self, folder):
        below = (path.removeprefix(f"{folder}/") for path in self.texts if path.startswith(f"{folder}/"))
        return sorted({path.partition("/")[0] for path in below}) or None

    def cells_of(self, path):
        return ()

    def spelled(self, path):
        return path


def context_for(system, gpu, installed=None, name=None):
    machine = Machine(system, "x86_64", PYTHON, Driver("ok", "581.57"), (Gpu(gpu),))
    context = CheckContext(MATRIX, target_of(machine, MATRIX, PYTHON), name=name, today=MATRIX.date)
    if installed is None:
        return context
    packages = {"torch": InstalledPackage("torch", installed, installed, installer="pip")}
    return context.with_environment(Environment("/w/.venv", "venv", PYTHON, None, (), packages))


def loaded(texts, earlier=None):
    paths = [path for path in texts if not path.endswith("common.txt")]
    return load_project(ReaderContext("/w", FilesInMemory(texts), MATRIX), Settings(), paths, earlier=earlier)


def shown(report):
    own = [result.route.key for result in report.own_routes]
    return report.status, report.findings, report.unjudged, own, [result.route for result in report.routes]


CONTEXTS = {
    "linux": context_for("linux", "RTX 5090"),
    "windows": context_for("windows", "RTX 4090"),
    "working-environment": context_for("windows", "RTX 5090", "2.8.0+cu128"),
    "cpu-environment": context_for("linux", "RTX 5090", "2.8.0+cpu"),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("machine", CONTEXTS)
def test_a_recheck_equals_a_fresh_check(machine, seed):
    chance, context = random.Random(seed), CONTEXTS[machine]
    texts = {path: chance.choice(choices) for path, choices in TEXTS.items()}
    project = loaded(texts)
    report = check_project(project, context)
    for _ in range(25):
        path = chance.choice(list(TEXTS))
        if path in texts and chance.random() < 0.8:
            texts[path] = chance.choice(TEXTS[path])
            project = project.updated(FilesInMemory(texts), [path])
        else:
            if texts.pop(path, None) is None:
                texts[path] = chance.choice(TEXTS[path])
            project = loaded(texts, earlier=project)
        report = check_project(project, context, report)
        assert shown(report) == shown(check_project(loaded(texts), context)), texts


def edited(texts, path, text, context):
    project = loaded(texts)
    before = check_project(project, context)
    return before, check_project(project.updated(FilesInMemory({**texts, path: text}), [path]), context, before)


def test_an_edit_rechecks_only_its_own_sub_project():
    texts = {f"/w/p{number}/requirements.txt": "torch==2.5.1\n" for number in range(20)}
    texts["/w/requirements.txt"] = "torch==2.5.1\n"
    for path, folder in (("/w/p3/requirements.txt", "/w/p3"), ("/w/requirements.txt", "/w")):
        before, after = edited(texts, path, "torch==2.6.0\n", CONTEXTS["windows"])
        assert after.rechecked == {folder}
        assert sum(old is not new for old, new in zip(before.routes, after.routes, strict=True)) == 1


def test_naming_torch_at_the_top_clears_a_file_below_that_only_pulls_it_in():
    texts = {"/w/requirements.txt": "tqdm\n", "/w/demo/requirements.txt": "timm\n"}
    gpu_torch = f"--index-url {INDEX}/cu128\ntorch==2.8.0\n"
    before, after = edited(texts, "/w/requirements.txt", gpu_torch, CONTEXTS["windows"])
    assert [finding.severity for finding in before.findings_of("/w/demo")] == ["warning"]
    assert [finding.severity for finding in after.findings_of("/w/demo")] == ["info"]


def test_each_route_is_logged_with_the_reason_why_it_counts_or_not(caplog):
    texts = {
        "/w/requirements.txt": "torch==2.5.1\n",
        "/w/requirements-gpu.txt": f"--index-url {INDEX}/cu128\ntorch==2.8.0\n",
        "/w/README.md": f"On AMD:\n\n`pip install torch -i {INDEX}/rocm6.2`\n",
    }
    with caplog.at_level(logging.DEBUG, "torchready.checker"):
        check_project(loaded(texts), CONTEXTS["windows"])
    plain, gpu, command = caplog.messages
    assert plain == (
        "route requirements.txt: installs torch 2.5.1 and fails cpu-only-build; "
        "it does not count, because requirements-gpu.txt fits"
    )
    assert gpu.startswith("route requirements-gpu.txt: installs torch 2.8.0+cu128, which fits; it counts")
    assert command.startswith("route README.md:3: ")
    assert command.endswith("it is for another accelerator (rocm)")
