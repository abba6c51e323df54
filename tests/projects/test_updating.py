"""A project that is updated for an edit equals one that is loaded afresh, and neither costs more than its job."""

import random
import sys

import pytest

from torchready.formats.registry import kind_of
from torchready.model.paths import ancestors
from torchready.model.text import Document
from torchready.project.files import EditedFiles, Unreadable
from torchready.project.project import load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.system.matrix_files import bundled_matrix

MATRIX = bundled_matrix()
TOP = "/work"
INDEX = "https://download.pytorch.org/whl/cu126"


class FilesInMemory:
    def __init__(self, texts):
        self.documents = {f"{TOP}/{name}": Document(f"{TOP}/{name}", text) for name, text in texts.items()}
        listings = {}
        for path in self.documents:
            for folder in ancestors(path):
                listings.setdefault(folder, set()).add(path.removeprefix(folder).lstrip("/").partition("/")[0])
        self._listings = {folder: sorted(names) for folder, names in listings.items()}

    def read(self, path):
        if path not in self.documents:
            raise Unreadable("it does not exist")
        return self.documents[path]

    saved = read

    def names_in(self, folder):
        return self._listings.get(folder)

    def cells_of(self, path):
        return ()

    def spelled(self, path):
        return path


def load(files, earlier=None):
    paths = [path for path in files.documents if kind_of(path) or path.endswith(".py")]
    return load_project(ReaderContext(TOP, files, MATRIX), Settings(), paths, earlier=earlier)


def edited(project, name, text):
    path = f"{TOP}/{name}"
    return EditedFiles(project.files, {path: Document(path, text)}), [path]


def pyproject(*dependencies, tables=""):
    return f'[project]\nname = "app"\ndependencies = {list(dependencies)}\n{tables}'


def lock(*names):
    return "".join(f'[[package]]\nname = "{name}"\nversion = "2.5.1"\n' for name in names)


REQUIREMENTS = [
    "",
    "torch==2.5.1\n",
    "torch==2.6.0  # torchready: ignore\n",
    "timm\n",
    "numpy\n# See https://pytorch.org/get-started\n",
    "-r ../common.txt\n",
    "-r ../requirements-base.txt\ntorchvision\n",
    "-r ../a/requirements-dev.txt\n",
    "-r ../b/requirements.txt\n-c ../common.txt\n",
    "-r requirements.txt\n",
    "-r missing.txt\n",
    "-e .\n",
]
COMMANDS = [
    "",
    "pip install timm\n",
    "pip install -r ../common.txt\n",
    "pip install -r requirements-dev.txt\n",
    f"pip install torch --index-url {INDEX}\npip install -r ../a/requirements.txt\n",
    f"# Take it from {INDEX}\n",
    "uv sync\n",
]
PYPROJECTS = [
    "[project",
    pyproject(),
    pyproject("torch==2.5.1"),
    pyproject("timm", tables='[project.optional-dependencies]\ngpu = ["torch"]\n'),
    pyproject(tables='[tool.setuptools.dynamic]\ndependencies = { file = ["requirements.txt"] }\n'),
    pyproject("torch", tables='[tool.uv]\nconstraint-dependencies = ["torch<2.6"]\nworkspace.members = ["a", "b*"]\n'),
    pyproject(tables=f'[tool.uv.pip]\nindex-url = "{INDEX}"\n'),
]
TEXTS = {
    "common.txt": REQUIREMENTS[:4],
    "requirements-base.txt": REQUIREMENTS[:4],
    "requirements.txt": REQUIREMENTS,
    "requirements-dev.txt": REQUIREMENTS,
    "requirements.in": REQUIREMENTS,
    "pyproject.toml": PYPROJECTS,
    "uv.toml": ["", f'index-url = "{INDEX}"\n', 'torch-backend = "cpu"\n'],
    "uv.lock": ["", lock("torch"), lock("torch", "timm")],
    "README.md": COMMANDS,
    "install.sh": COMMANDS,
    "Dockerfile": ["FROM python:3.12\nCOPY . .\nRUN " + command for command in COMMANDS],
    "launch.py": ["", 'run("pip install torch")\n', '# /// script\n# dependencies = ["torch"]\n# ///\n'],
}


def random_texts(chance):
    names = [f"{folder}{name}" for folder in ("", "a/", "b/", "b/docs/") for name in TEXTS]
    chosen = dict.fromkeys(["common.txt", "requirements-base.txt", *chance.sample(names, 14)])
    return {name: random_text(chance, name) for name in chosen}


def random_text(chance, name):
    return chance.choice(TEXTS[name.rpartition("/")[2]])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(20))
def test_an_updated_project_equals_one_loaded_afresh(seed):
    chance = random.Random(seed)
    texts = random_texts(chance)
    project = load(FilesInMemory(texts))
    for _ in range(10):
        names = chance.sample(list(texts), chance.choice((1, 1, 3)))
        texts |= {name: random_text(chance, name) for name in names}
        files = FilesInMemory(texts)
        project, afresh = project.updated(files, [f"{TOP}/{name}" for name in names]), load(files)

        assert project.routes == afresh.routes
        assert project.sub_projects == afresh.sub_projects
        assert all(project.route(route.key) is route for route in project.routes)
        for path in files.documents:
            assert project.routes_using(path) == [route for route in afresh.routes if path in route.paths]


THREE = {"common.txt": "torch\n", "a/requirements.txt": "-r ../common.txt\n", "b/requirements.txt": "torch==2.5.1\n"}
THREE["c/pyproject.toml"] = pyproject("torch")


@pytest.mark.parametrize(
    ("name", "text", "folders"),
    [
        ("b/requirements.txt", "torch==2.6.0\n", ["b"]),
        ("b/requirements.txt", "torch==2.5.1\n# A comment may silence a finding.\n", ["b"]),
        ("b/requirements.txt", "torch==2.5.1\n", []),
        ("c/pyproject.toml", pyproject("torch==2.5.1"), ["c"]),
        ("common.txt", "torch==2.6.0\n", ["a"]),
        ("notes.txt", "torch\n", []),
    ],
)
@pytest.mark.parametrize("how", ["update", "load"])
def test_only_what_an_edit_changes_is_a_new_object(name, text, folders, how):
    before, files = load(FilesInMemory(THREE)), FilesInMemory({**THREE, name: text})
    after = before.updated(files, [f"{TOP}/{name}"]) if how == "update" else load(files, earlier=before)

    changed = [f"{TOP}/{folder}" for folder in folders]
    assert after.changed_since(before) == changed
    assert [new.project for old, new in zip(before.routes, after.routes, strict=True) if old is not new] == changed


def test_a_route_that_a_fix_destroys_stays_with_nothing_to_install():
    before = load(FilesInMemory(THREE))
    files, changed = edited(before, "c/pyproject.toml", pyproject())
    assert not before.reloaded(files, changed).route(changed[0]).lines

    before = load(FilesInMemory({"README.md": "pip install torch\n"}))
    after = before.reloaded(*edited(before, "README.md", ""))
    assert [(route.key, route.lines) for route in after.routes] == [(f"{TOP}/README.md#command 1", ())]


def uv_workspace(names):
    sources = "".join(f"{name} = {{ workspace = true }}\n" for name in names)
    root = pyproject(*names, tables=f"[tool.uv.workspace]\nmembers = {names}\n[tool.uv.sources]\n{sources}")
    return {"pyproject.toml": root, "uv.lock": lock(*names, "torch")}


# The files of each sub-project, of which the first is edited, and a function that gives those at the top.
MONOREPOS = {
    "requirements": ({"requirements.txt": "torch==2.5.1\n"}, lambda names: {}),
    "pyproject": ({"pyproject.toml": pyproject("torch==2.5.1")}, lambda names: {}),
    "uv workspace": ({"pyproject.toml": pyproject("torch==2.5.1")}, uv_workspace),
    "shared include": (
        {"requirements-dev.txt": "-r ../requirements-base.txt\n-e ..\n"},
        lambda names: {"requirements-base.txt": "torch\n", "pyproject.toml": pyproject()},
    ),
    "readmes": (
        {"requirements.txt": "numpy\n", "README.md": "pip install -r ../deps.txt\nSee https://pytorch.org \n"},
        lambda names: {"deps.txt": "torch\n"},
    ),
    "dockerfiles": (
        {
            "requirements.txt": "torch\n",
            "Dockerfile": "FROM python:3.12\nCOPY . .\nRUN pip install -r requirements.txt",
        },
        lambda names: {},
    ),
}


def monorepo(shape, size):
    each, at_top = MONOREPOS[shape]
    names = [f"p{number}" for number in range(size)]
    return FilesInMemory({**at_top(names), **{f"{name}/{file}": text for name in names for file, text in each.items()}})


def lines_run(action):
    """Count the lines of torchready that run, which unlike time does not depend on the machine."""
    count = 0

    def trace(frame, event, _):
        nonlocal count
        count += event == "line"
        return trace if frame.f_globals.get("__name__", "").startswith("torchready.") else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        action()
    finally:
        sys.settrace(earlier)
    return count


@pytest.mark.parametrize("shape", MONOREPOS)
@pytest.mark.slow
def test_loading_is_linear_in_the_sub_projects(shape):
    small, large = monorepo(shape, 40), monorepo(shape, 160)
    load(monorepo(shape, 1))
    assert lines_run(lambda: load(large)) <= 4.4 * lines_run(lambda: load(small))


@pytest.mark.parametrize("shape", MONOREPOS)
@pytest.mark.parametrize("method", ["updated", "reloaded"])
def test_an_edit_costs_the_same_among_many_sub_projects(shape, method):
    name, text = next(iter(MONOREPOS[shape][0].items()))

    def cost(size):
        project = load(monorepo(shape, size))
        # The first edit fills the readers' caches.
        project = project.updated(*edited(project, f"p0/{name}", f"{text}\n# first of {size}"))
        files, changed = edited(project, f"p0/{name}", f"{text}\n# second of {size}")
        return lines_run(lambda: getattr(project, method)(files, changed))

    assert cost(30) == cost(2)
