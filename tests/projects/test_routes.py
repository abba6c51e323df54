"""Which of a project's ways to install counts on a machine."""

import pytest

from tests.support.samples import notebook
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, PASCAL, WINDOWS, machine

pytestmark = pytest.mark.usefixtures("warm_matrix")

CPU = {"cpu-only-build"}
GPU = {"gpu-unsupported"}
LIBRARY = '[build-system]\nrequires = ["hatchling"]\n[project]\nname = "a"\nversion = "1"\n'
EXTRAS = f"""[project]
name = "a"
version = "1"
dependencies = ["torch==2.8.0"]
[project.optional-dependencies]
plain = ["torch"]
fast = ["torch"]
[tool.uv.sources]
torch = [{{ index = "c", extra = "plain" }}, {{ index = "g", extra = "fast" }}]
[[tool.uv.index]]
name = "c"
url = "{INDEX}/cpu"
explicit = true
[[tool.uv.index]]
name = "g"
url = "{INDEX}/cu128"
explicit = true
"""


def pinned(variant, release="2.7.1"):
    return f"--extra-index-url {INDEX}/{variant}\ntorch=={release}+{variant}\n"


def readme(*commands):
    return "".join(f"```\n{command}\n```\n" for command in commands)


def from_index(variant, packages="torch"):
    return f"pip install {packages} --index-url {INDEX}/{variant}"


CASES = {
    "one sibling fits": (
        BLACKWELL,
        set(),
        {"requirements-cu118.txt": pinned("cu118"), "requirements-cu128.txt": pinned("cu128")},
    ),
    "the meant one fails": (
        BLACKWELL,
        GPU,
        {"requirements.txt": "torch==2.9.1", "requirements/gpu.txt": pinned("cu118")},
    ),
    "a dev file is no alternative": (
        WINDOWS,
        CPU,
        {"requirements.txt": "torch==2.7.1", "requirements-dev.txt": pinned("cu128")},
    ),
    "the root includes the cuda file": (
        BLACKWELL,
        set(),
        {
            "requirements.txt": "-r requirements-cuda.txt",
            "requirements-cuda.txt": pinned("cu128"),
            "requirements-cuda-old.txt": pinned("cu118"),
        },
    ),
    "for a hosted service": (WINDOWS, set(), {"requirements-colab.txt": "torch", "docs/requirements.txt": "torch"}),
    "a cuda file on a mac": (MAC, set(), {"requirements-cuda.txt": pinned("cu128"), "requirements.txt": "torch"}),
    "sub-projects are apart": (
        WINDOWS,
        CPU,
        {"a/requirements-gpu.txt": pinned("cu128"), "b/requirements.txt": "torch"},
    ),
    "an add-on": (WINDOWS, set(), {"requirements.txt": pinned("cu128"), "demo/requirements.txt": "timm"}),
    "one readme command fits": (
        BLACKWELL,
        set(),
        {"README.md": readme(from_index("cu118"), from_index("cu128"), from_index("rocm6.3"))},
    ),
    "the file undoes the readme": (
        WINDOWS,
        CPU,
        {"README.md": readme(from_index("cu128")), "requirements.txt": "torch==2.5.1"},
    ),
    "the readme comes last": (
        WINDOWS,
        set(),
        {
            "README.md": readme("pip install -r requirements.txt", from_index("cu128", "torch==2.8.0")),
            "requirements.txt": "torch==2.5.1",
        },
    ),
    "the readme has only the cpu": (
        WINDOWS,
        CPU,
        {"README.md": readme(from_index("cpu")), "requirements.txt": "torch"},
    ),
    "the readme is for a mac": (WINDOWS, set(), {"README.md": "## macOS\n" + readme("pip install torch")}),
    "a table in the readme": (
        WINDOWS,
        set(),
        {"README.md": f"| NVIDIA | `{from_index('cu128')}` |", "requirements.txt": "torch"},
    ),
    "the readme sends to pytorch": (
        WINDOWS,
        set(),
        {"README.md": "See https://pytorch.org/get-started/", "requirements.txt": "timm"},
    ),
    "a launcher installs it": (WINDOWS, set(), {"launch.py": f"URL = '{INDEX}/cu128'", "requirements.txt": "torch"}),
    "a script's variable": (
        WINDOWS,
        set(),
        {
            "setup.bat": f"set URL={INDEX}/cu128\n%PYTHON% -m pip install -r requirements.txt --extra-index-url %URL%",
            "requirements.txt": "torch==2.7.1",
        },
    ),
    "a script that only echoes": (
        WINDOWS,
        CPU,
        {"go.ps1": "Write-Host pip install torch -i $url", "requirements.txt": "torch"},
    ),
    "a script for linux": (WINDOWS, CPU, {"install.sh": from_index("cu128"), "requirements.txt": "torch"}),
    "a library's range": (
        WINDOWS,
        set(),
        {"pyproject.toml": LIBRARY + 'dependencies = ["torch>=2"]', "README.md": readme("pip install torch")},
    ),
    "a library's exact pin": (WINDOWS, CPU, {"pyproject.toml": LIBRARY + 'dependencies = ["torch==2.5.1"]'}),
    "a library installed for work": (
        WINDOWS,
        set(),
        {"setup.py": "setup(install_requires=['torch'])", "requirements-dev.txt": "-e ."},
    ),
    "an extra fits": (WINDOWS, set(), {"pyproject.toml": EXTRAS}),
    "the gpu extra fails": (PASCAL, GPU, {"pyproject.toml": EXTRAS}),
    "a later cell replaces torch": (
        WINDOWS,
        CPU,
        {"a.ipynb": notebook(f"!{from_index('cu128')}", "%pip install torch==2.5.1")},
    ),
    "a later cell keeps torch": (
        WINDOWS,
        set(),
        {"a.ipynb": notebook(f"!{from_index('cu128')}", "%pip install torch timm-x")},
    ),
    "a side file": (WINDOWS, set(), {"requirements.txt": pinned("cu128"), "requirements-test.txt": "torch>=2"}),
    "a side file that replaces torch": (
        WINDOWS,
        CPU,
        {"requirements.txt": pinned("cu128"), "requirements-test.txt": "torch==2.5.1"},
    ),
    "a vendored file": (WINDOWS, set(), {"src/third_party/x/requirements.txt": "torch==1.4.0"}),
    "a backend on the cpu build": (WINDOWS, set(), {"requirements.txt": "torch==2.4.1\ntorch-directml"}),
    "a companion undoes the readme": (
        WINDOWS,
        CPU,
        {"README.md": readme(from_index("cu128")), "requirements.txt": "torchvision==0.22.1"},
    ),
    "a failing translation takes no blame": (
        machine(gpu="RTX 5090"),
        CPU,
        {
            "README.md": readme(from_index("cu128")),
            "README.ja.md": readme(from_index("cu121", "torch==2.4.1")),
            "requirements.txt": "torch==2.4.1",
        },
    ),
    "uv run undoes the readme": (
        WINDOWS,
        CPU,
        {
            "README.md": readme("uv sync", f"uv {from_index('cu128')} --reinstall"),
            "pyproject.toml": '[project]\ndependencies = ["torch"]\n[tool.uv]\n',
        },
    ),
    "already satisfied in a script": (
        WINDOWS,
        CPU,
        {"go.bat": f"pip install -r requirements.txt\n{from_index('cu128')}", "requirements.txt": "torch"},
    ),
    "reinstalled in a script": (
        WINDOWS,
        set(),
        {
            "go.bat": f"pip install -r requirements.txt\n{from_index('cu128')} --force-reinstall",
            "requirements.txt": "torch",
        },
    ),
    "upgraded in a script": (
        WINDOWS,
        CPU,
        {"go.bat": f"{from_index('cu128')}\npip install -U -r requirements.txt", "requirements.txt": "torch"},
    ),
    "a script's branches": (
        WINDOWS,
        set(),
        {"go.bat": f"if %1==cpu (\npip install torch\n) else (\n{from_index('cu128')}\n)"},
    ),
    "a powershell variable": (
        WINDOWS,
        set(),
        {"go.ps1": f'$Env:PIP_EXTRA_INDEX_URL = "{INDEX}/cu128"\npip install torch==2.7.1+cu128'},
    ),
    "a makefile": (
        LINUX,
        set(),
        {
            "Makefile": f"install:\n\t$(PIP) install -r requirements.txt -f {INDEX}/cu128/torch/",
            "requirements.txt": "torch==2.7.1+cu128",
        },
    ),
    "the readme makes an old python": (
        LINUX,
        set(),
        {"README.md": readme("conda create -n a python=3.8", "pip install torch==1.13.1")},
    ),
    "a script makes an old python": (LINUX, set(), {"go.sh": "python3.9 -m venv v\npip install torch==1.13.1"}),
    "a script makes too new a python": (
        LINUX,
        {"python-unsupported"},
        {"go.sh": "uv venv --python 3.13\nuv pip install torch==2.2.2"},
    ),
    "setup.py reads the file": (
        WINDOWS,
        set(),
        {"setup.py": "setup(install_requires=read('requirements.txt'))", "requirements.txt": "torch>=2"},
    ),
    "dynamic dependencies": (
        WINDOWS,
        set(),
        {
            "pyproject.toml": LIBRARY + '[tool.setuptools.dynamic]\ndependencies = { file = ["requirements.txt"] }',
            "requirements.txt": "torch>=2",
        },
    ),
    "setup.py reads another file": (
        WINDOWS,
        CPU,
        {"setup.py": "setup(install_requires=read('lib-requirements.txt'))", "requirements.txt": "torch>=2"},
    ),
    "a colab notebook": (WINDOWS, set(), {"a.ipynb": notebook("import google.colab", "!pip install torch")}),
}


@pytest.mark.parametrize("name", CASES)
def test_routes(sandbox, name):
    on, faults, files = CASES[name]
    assert sandbox.given(files, on=on).faults() == faults


def test_the_route_that_fits_is_named(sandbox):
    findings = sandbox.given({"pyproject.toml": EXTRAS}).check()["findings"]
    assert any(finding["message"].endswith("use `uv sync --extra fast`.") for finding in findings)


def test_only_the_closest_command_is_warned_about(sandbox):
    commands = readme(from_index("cu118"), from_index("cu121"), from_index("cpu"))
    sandbox.given(
        {"README.md": commands, "README.ja.md": commands, "requirements.txt": "torch>=2"}, on=machine(gpu="RTX 5090")
    )
    assert [(one["path"], one["line"]) for one in sandbox.check()["findings"] if one["severity"] != "info"] == [
        ("README.md", 5)
    ]


def test_a_file_that_is_asked_for_is_judged(sandbox):
    sandbox.given({"requirements-rocm.txt": pinned("rocm6.3")}, on=LINUX)
    assert sandbox.faults() == set()
    assert [one["severity"] for one in sandbox.check("requirements-rocm.txt")["findings"]] == ["warning"]


def test_a_file_that_a_build_reads_gets_no_option(sandbox):
    files = {
        "setup.cfg": "[options]\ninstall_requires = file: requirements.txt\n",
        "requirements.txt": "torch==2.5.1\n",
    }
    assert sandbox.given(files).fix().text() == files["requirements.txt"]
    assert sandbox.finding("cpu-only-build")["fixes"][0]["command"].startswith("pip install torch==2.5.1+cu124")


def test_a_compiled_file_locks_its_source_and_only_one_is_warned_about(sandbox):
    files = {"requirements.in": "torch\n", "requirements.txt": "# autogenerated by pip-compile\ntorch==2.5.1\n"}
    [warning] = [one for one in sandbox.given(files).check()["findings"] if one["severity"] != "info"]
    assert warning["path"] == "requirements.in"
    assert warning["message"].startswith("The locked torch 2.5.1")


def test_a_companion_that_would_replace_torch_is_fitted_to_it(sandbox):
    first = from_index("cu128", "torch==2.7.1")
    sandbox.given({"go.bat": f"{first}\npip install torchvision\n"}).fix("--change-versions")
    assert sandbox.text("go.bat").startswith(first)
    assert sandbox.predicted() == {"torch": "2.7.1+cu128", "torchvision": "0.22.1+cu128"}
