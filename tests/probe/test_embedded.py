"""Windows' embeddable Python, as portable applications bundle it."""

import json

import pytest

from tests.support.environments import install, write, write_embedded, write_environment
from tests.support.sandbox import WINDOWS, machine
from torchready.actions.transaction.pythons import installed_pythons
from torchready.system.python.discovery import find_environment
from torchready.system.python.environment import read_environment

PLAIN = "python312.zip\r\n.\r\n\r\n# Uncomment to run site.main() automatically\r\n#import site\r\n"
COMFY = f"../ComfyUI\n{PLAIN}import site\r\n"


def find(folder):
    folder.mkdir(parents=True, exist_ok=True)
    return find_environment(str(folder), {})


def test_comfyuis_is_found_from_the_top_the_repository_and_a_custom_node(tmp_path):
    python = write_embedded(tmp_path / "python_embeded", path=COMFY).as_posix()
    node = tmp_path / "ComfyUI/custom_nodes/a-node"
    for repository in (tmp_path / "ComfyUI", node):
        (repository / ".git").mkdir(parents=True)
    assert [find(folder) for folder in (tmp_path, tmp_path / "ComfyUI", node, node / "src")] == [python] * 4
    assert find(tmp_path / "thesis") is None
    own = write_environment(tmp_path / "ComfyUI/.venv")
    assert find(tmp_path / "ComfyUI") == own.as_posix()


@pytest.mark.parametrize(
    ("place", "application", "launchers"),
    [
        ("python_embeded", "Fooocus", [r".\python_embeded\python.exe -s Fooocus\entry.py"]),
        ("system/python", "webui", [r"set PATH=%DIR%\python;%PATH%", "cd %~dp0webui\r\necho thesis"]),
    ],
)
def test_launchers_say_which_neighbour_it_runs(tmp_path, place, application, launchers):
    python = write_embedded(tmp_path / place).as_posix()
    (tmp_path / "thesis").mkdir()
    assert find(tmp_path / application) is None
    for number, text in enumerate(launchers):
        write(tmp_path / f"{number}.bat", text)
    assert (find(tmp_path / application), find(tmp_path / "thesis")) == (python, None)


def test_without_a_sign_only_a_telling_name_ties_it_to_its_one_neighbour(tmp_path):
    python = write_embedded(tmp_path / "one/python_embedded").as_posix()
    write_embedded(tmp_path / "two/python")
    write_embedded(tmp_path / "three/python_embeded", path=COMFY)
    assert [find(tmp_path / bundle / "app") for bundle in ("one", "two", "three")] == [python, None, None]


@pytest.mark.parametrize("name", ["runtime", "python-3.12.4-embed-amd64"])
def test_in_a_project_it_is_known_by_its_files(tmp_path, name):
    write(tmp_path / name / "__init__.py")
    assert find(tmp_path) is None
    python = write_embedded(tmp_path / name)
    assert find(tmp_path) == python.as_posix()
    assert installed_pythons({"PATH": str(python)}) == installed_pythons({"PATH": ""})


@pytest.mark.parametrize(
    ("path", "torch"),
    [
        (COMFY, "2.5.1+cpu"),
        (PLAIN, None),
        (f"{PLAIN}Lib\\site-packages\r\n", "2.5.1+cpu"),
        (f"..\\packages\r\n{COMFY}", "2.6.0+cpu"),
        (None, "2.4.0+cpu"),
    ],
)
def test_the_path_file_decides_which_torch_is_imported(tmp_path, path, torch):
    python = write_embedded(tmp_path / "python", {"torch": "2.5.1+cpu"}, path=path or "")
    if path is None:
        (python / "python312._pth").unlink()
    install(tmp_path / "packages", "torch", "2.6.0+cpu")
    install(tmp_path / "roaming/Python/Python312/site-packages", "torch", "2.4.0+cpu")
    environment = read_environment(str(python), environ={"APPDATA": str(tmp_path / "roaming")})
    assert (environment.kind, str(environment.python), environment.damage) == ("embedded", "3.12", ())
    versions = {name: package.version for name, package in environment.packages.items()}
    assert versions.get("torch") == torch


@pytest.mark.parametrize("named", ["python_embeded", "python_embeded/python.exe"])
def test_it_is_judged_and_installed_into_and_its_files_are_not_the_projects(sandbox, named):
    sandbox.given({"requirements.txt": "torch\n", "python_embeded/Tools/requirements.txt": "pytorch\n"})
    python = write_embedded(sandbox.folder / "python_embeded", {"torch": "2.5.1+cpu"})
    write(python / "Lib/site-packages/pip/__main__.py")
    sandbox.environment, sandbox.machine = sandbox.folder / named, machine(python=None)
    assert sandbox.faults() == {"cpu-only-build"}
    assert "python_embeded (embedded Python)" in sandbox.run("doctor").out
    assert "py -3.12 -m venv" in sandbox.run("doctor", "--build").out
    plan = sandbox.run("install", "--dry-run").out
    assert "Into     python_embeded (Python 3.12)" in plan and "Create" not in plan


def test_install_says_what_keeps_packages_off_the_path(sandbox):
    sandbox.given("torch\n", on=WINDOWS).environment = write_embedded(sandbox.root / "python", path=PLAIN)
    assert "Add the line `import site`" in sandbox.run("install", "--dry-run").err
    assert json.loads(sandbox.run("check", "--format", "json").out)["status"] != "ready"
