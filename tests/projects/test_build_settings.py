"""How files state build isolation, and what a project's own build does with torch."""

import pytest

from tests.projects.test_updating import MATRIX, TOP, FilesInMemory, load
from torchready.project.project import load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.system.python.pip_config import pip_options
from torchready.system.python.uv_config import uv_configuration

PROJECT = '[project]\nname = "app"\ndependencies = ["torch", "flash-attn"]\n'
PIXI = '[pypi-dependencies]\ntorch = "*"\nflash-attn = "*"\n[pypi-options]\n'
EXTRA = PROJECT + "[tool.uv.extra-build-dependencies]\n"
SETUP = "import torch  # for CUDAExtension\nfrom setuptools import setup\nsetup(name='Det_Kit')\n"


def last_route(files):
    return load(FilesInMemory(files)).routes[-1]


def script(text):
    return {"install.sh": f"{text} torch flash-attn\n"}


@pytest.mark.parametrize(
    ("files", "isolation"),
    [
        (script("pip install"), "isolated"),
        (script("pip install --no-build-isolation"), "off"),
        (script("pip install --no-use-pep517"), "off"),
        (script("PIP_NO_BUILD_ISOLATION=0 pip install"), "off"),
        (script("export PIP_NO_BUILD_ISOLATION=1\npip install"), "isolated"),
        (script("pip config set global.no-build-isolation false\npip install"), "off"),
        (script("PIP_NO_BUILD_ISOLATION=0 uv pip install"), "isolated"),
        (script("UV_NO_BUILD_ISOLATION=1 uv pip install"), "off"),
        (script("UV_NO_BUILD_ISOLATION=0 uv pip install"), "isolated"),
        (script("uv pip install --no-build-isolation-package Flash_Attn"), "off"),
        (script("uv pip install --no-build-isolation-package=mmcv"), "isolated"),
        ({"Dockerfile": "FROM python:3.12\nENV UV_NO_BUILD_ISOLATION=true\nRUN uv pip install torch\n"}, "off"),
        ({"pyproject.toml": PROJECT + "[tool.uv]\nno-build-isolation = true\n"}, "off"),
        ({"pyproject.toml": PROJECT + "[tool.uv]\nno-build-isolation = false\n"}, "isolated"),
        ({"pyproject.toml": PROJECT + '[tool.uv]\nno-build-isolation-package = ["flash_attn"]\n'}, "off"),
        ({"pyproject.toml": PROJECT + "[tool.uv.pip]\nno-build-isolation = true\n"}, "isolated"),
        ({"pyproject.toml": PROJECT, "uv.toml": 'no-build-isolation-package = ["flash-attn"]\n'}, "off"),
        ({"pyproject.toml": EXTRA + 'flash-attn = ["torch"]\n'}, "torch-added"),
        ({"pyproject.toml": EXTRA + 'flash-attn = ["torchvision"]\n'}, "isolated"),
        (
            {"pyproject.toml": EXTRA + 'flash-attn = [{ requirement = "torch", match-runtime = true }]\n'},
            "match-runtime",
        ),
        ({"pyproject.toml": PROJECT + '[tool.pdm.options]\ninstall = ["--no-isolation"]\n'}, "off"),
        ({"pixi.toml": PIXI + 'no-build-isolation = ["flash-attn"]\n'}, "off"),
        ({"pixi.toml": PIXI + "no-build-isolation = true\n"}, "off"),
    ],
)
def test_isolation(files, isolation):
    assert last_route(files).building.isolation("flash-attn") == isolation


def test_the_specifier_of_an_added_torch():
    building = last_route(
        {"pyproject.toml": EXTRA + 'Flash_Attn = ["ninja", "torch ==2.8.0; os_name == \'nt\'"]\n'}
    ).building
    assert (building.added_torch("flash-attn"), building.added_torch("mmcv")) == ("==2.8.0", None)


def test_a_flags_value_is_no_requirement():
    route = last_route(script("uv pip install --no-build-isolation-package mmcv"))
    assert [line.name for line in route.lines] == ["torch", "flash-attn"]


def test_a_true_value_of_pips_variable_is_noted():
    assert last_route(script("PIP_NO_BUILD_ISOLATION=1 pip install")).building.has_inverted_variable


def test_mim_is_pip_with_a_page_of_its_own():
    route = last_route(script("mim install"))
    assert (route.installer, route.building.by_mim) == ("pip", True)


@pytest.mark.parametrize(
    ("files", "allowed"),
    [
        ({"requirements.txt": "--only-binary :all:\ntorch\n"}, "wheels"),
        ({"requirements.txt": "--only-binary :all:\n--no-binary flash_attn\ntorch\n"}, "sdists"),
        ({"requirements.txt": "--no-binary a,flash-attn\n--no-binary :none:\ntorch\n"}, "any"),
        ({"env.yml": "dependencies:\n- pip:\n  - --only-binary flash-attn\n  - torch\n"}, "wheels"),
        (script("pip install --no-binary flash-attn"), "sdists"),
        (script("uv pip install --no-build"), "wheels"),
        ({"pyproject.toml": PROJECT + '[tool.uv]\nno-binary-package = ["flash-attn"]\n'}, "sdists"),
    ],
)
def test_wheels_or_sdists(files, allowed):
    assert last_route(files).building.allowed_files("flash-attn") == allowed


@pytest.mark.parametrize("uses_uv", [False, True])
def test_the_machines_own_variables_count(uses_uv):
    environ = {"PIP_CONFIG_FILE": "/dev/null", "UV_CONFIG_FILE": "/dev/null"}
    environ |= {"UV_NO_BUILD_ISOLATION": "1"} if uses_uv else {"PIP_NO_BUILD_ISOLATION": "no"}
    files = FilesInMemory({"requirements.txt": "torch\n"})
    context = ReaderContext(TOP, files, MATRIX, pip_options(environ, None), uses_uv, uv_configuration(environ))
    (route,) = load_project(context, Settings(), files.documents).routes
    assert (route.building.isolation("flash-attn"), route.options) == ("off", ())


def test_setup_py_that_imports_torch():
    (local,) = last_route({"setup.py": SETUP, "requirements.txt": "torch\n-e .\n"}).local_builds
    span = local.build.imports_torch
    assert (local.build.name, SETUP[span.start : span.end]) == ("det-kit", "import torch")
    assert (local.build.requires_torch, local.has_pyproject) == (None, False)


def test_a_folder_without_a_leading_dot():
    files = {"modules/knn/setup.py": SETUP, "requirements.txt": "torch\nmodules/knn\n"}
    route = load(FilesInMemory(files)).route(f"{TOP}/requirements.txt")
    assert [local.folder for local in route.local_builds] == [f"{TOP}/modules/knn"]


def test_torch_in_the_build_requirements():
    files = {"setup.py": SETUP, "pyproject.toml": '[build-system]\nrequires = ["setuptools", "torch>=2"]\n'}
    builds = [local.build for route in load(FilesInMemory(files)).routes for local in route.local_builds]
    assert [(build.requires_torch, bool(build.imports_torch)) for build in builds] == [(">=2", True)] * 2


@pytest.mark.parametrize(
    "files",
    [
        {"setup.py": "try:\n    import torch\nexcept ImportError:\n    pass\n"},
        {"setup.py": "def extensions():\n    import torch\n"},
        {"setup.py": "import torchvision_helper\n"},
        {"setup.py": SETUP, "pyproject.toml": '[build-system]\nbuild-backend = "hatchling.build"\n'},
    ],
)
def test_builds_that_do_not_need_torch(files):
    assert not any(route.local_builds for route in load(FilesInMemory(files)).routes)


@pytest.mark.parametrize(
    ("command", "supplied"),
    [
        ("pip install -r requirements.txt", set()),
        ("pip install --no-build-isolation -r requirements.txt", {"flash-attn", TOP}),
        ("pip install flash-attn --no-build-isolation", {"flash-attn"}),
        ("pip install --no-build-isolation -e .", {TOP}),
    ],
)
def test_a_manifest_knows_what_the_readme_sees_to(command, supplied):
    files = {"setup.py": SETUP, "requirements.txt": "torch\nflash-attn\n-e .\n", "README.md": f"    {command}\n"}
    assert load(FilesInMemory(files)).route(f"{TOP}/requirements.txt").supplied_elsewhere == supplied
