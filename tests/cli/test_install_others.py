"""`install` brings the project's other requirements too: real installers, and a script that has to run in the end."""

import shutil
import signal
import subprocess
import sys

import pytest

from tests.cli.test_install import project
from tests.support.index import PYPI
from tests.support.systems import linux_only
from tests.support.workshop import CUDA, MIRROR, TORCH, VISION, torch_wheel
from tests.transaction.project import wheel

PYTHON = {".python-version": "{}.{}".format(*sys.version_info)}
CUDA_TORCH = {"torch": CUDA["torch"]}
TQDM, PLOTS = wheel("tqdm", "4.66"), wheel("plots", "3.0", "kiwi>=2")
KIWI = wheel("kiwi", "2.0")
BACKEND = """
import os, zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    files = {
        "mine.pth": os.path.abspath("src"),
        "mine-1.dist-info/METADATA": "Metadata-Version: 2.1\\nName: mine\\nVersion: 1\\nRequires-Dist: tqdm\\n",
        "mine-1.dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    files["mine-1.dist-info/RECORD"] = "".join(f"{name},,\\n" for name in (*files, "mine-1.dist-info/RECORD"))
    with zipfile.ZipFile(f"{folder}/mine-1-py3-none-any.whl", "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return "mine-1-py3-none-any.whl"

build_editable = build_wheel
"""
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'

both = pytest.mark.parametrize("maker", ["venv", "uv"])


@pytest.fixture
def shop(shop):
    shop.index.add(PYPI, TQDM, wheel("tqdm", "4.60"), PLOTS, KIWI, wheel("kiwi", "1.0"))
    return shop


def with_right_torch(shop, maker, *others):
    shop.with_venv(maker, "numpy", *others)
    source = f"{shop.index.url}{MIRROR}/cu126"
    shop.call("uv", "pip", "install", "-q", "--python", shop.venv, "--index-url", source, "torch")
    shop.index.requests.clear()
    return shop


def succeeds(shop, *flags, answers=""):
    done = shop.install(*flags, answers=answers)
    assert done.returncode == 0, done.stdout + done.stderr
    return " ".join(done.stdout.split())


def imports(shop, *modules):
    """Run a script with the environment's Python, as the user will."""
    script = shop.sandbox.folder / "run_me.py"
    script.write_text("".join(f"import {module}\n" for module in modules))
    done = subprocess.run([shop.environment().interpreter, script], env=shop.environ, capture_output=True, text=True)
    script.unlink()
    return done.returncode == 0


def doctor(shop, *flags):
    command = [sys.executable, "-m", "torchready", "doctor", *flags]
    done = subprocess.run(command, cwd=shop.sandbox.folder, env=shop.environ, capture_output=True, text=True)
    return " ".join((done.stdout + done.stderr).split())


def test_a_fresh_clone_runs_after_one_question(shop):
    files = {
        "requirements.txt": f"torch=={TORCH}\n-r more.txt\n-c limits.txt\nTQDM\nabsent; os_name == 'java'\n",
        "more.txt": "plots\n",
        "limits.txt": "tqdm<4.66\nflask==3.0.3\n",
    }
    shop.sandbox.given(files | PYTHON)
    out = succeeds(shop, answers="\n")
    assert out.count("[Y/n]") == 1
    assert "plots and tqdm<4.66, from requirements.txt" in out
    assert imports(shop, "torch", "tqdm", "plots", "kiwi")
    versions = shop.versions()
    assert (versions["torch"], versions["tqdm"], "flask" in versions) == (CUDA["torch"], "4.60", False)
    assert "Nothing to do" in doctor(shop)
    assert "Nothing needs to be installed" in succeeds(shop)


@pytest.mark.parametrize(("flags", "answers"), [((), "t\n"), (("--torch-only", "--yes"), "")])
def test_the_other_packages_can_be_declined_and_are_then_named_until_they_are_installed(shop, flags, answers):
    shop.with_venv("uv").sandbox.given(f"torch=={TORCH}\ntqdm\n")
    assert "lists tqdm, which is not installed" in succeeds(shop, *flags, answers=answers)
    assert (shop.holds(), imports(shop, "tqdm")) == (CUDA_TORCH, False)
    report = doctor(shop)
    assert "lists tqdm" in report
    assert report.endswith("Next: Run `torchready install`.")

    shop.index.requests.clear()
    succeeds(shop, answers="\n")
    assert (set(shop.index.downloads), imports(shop, "torch", "tqdm")) == ({TQDM.filename}, True)


@both
def test_what_fails_is_named_and_keeps_neither_torch_nor_the_rest_out(shop, maker):
    shop.index.add(PYPI, wheel("old", "1.0", "torch<2"), torch_wheel("1.13.0"), wheel("needy", "1.0", "nowhere"))
    with_right_torch(shop, maker).sandbox.given("torch\ntqdm\nmisspelt\nold\nneedy\nplots\n")
    done = shop.install("--yes")
    left = " ".join(done.stdout.partition("Left to do")[2].split())
    assert done.returncode == 1, done.stdout + done.stderr
    assert [name for name in ("tqdm", "misspelt", "old", "needy", "plots") if f"{name} could not" in left] == [
        "misspelt",
        "old",
        "needy",
    ], left
    assert "nowhere" in left
    assert (shop.holds(), imports(shop, "torch", "tqdm", "plots")) == (CUDA_TORCH, True)


@both
def test_a_companion_that_a_requirement_brings_comes_from_where_torch_did(shop, maker):
    shop.index.add(PYPI, wheel("eyes", "1.0", "torchvision"))
    with_right_torch(shop, maker).sandbox.given("torch\neyes\n")
    succeeds(shop, "--yes")
    assert (shop.holds(), imports(shop, "eyes", "torchvision")) == (CUDA, True)


@both
@pytest.mark.parametrize("listed", ["bad", "wrapper"])
def test_a_build_that_fails_is_named_with_its_error(shop, maker, listed):
    shop.index.add(PYPI, wheel("wrapper", "1.0", "bad"))
    backend = "def get_requires_for_build_wheel(config_settings=None): raise RuntimeError('no gcc for tqdm')\n"
    shop.sandbox.given({"bad-1/pyproject.toml": BUILD_SYSTEM, "bad-1/backend.py": backend})
    links = shop.sandbox.root / "links"
    shutil.make_archive(str(links / "bad-1"), "gztar", shop.sandbox.folder, "bad-1")
    with_right_torch(shop, maker).sandbox.given(f"-f {links.as_uri()}\ntorch\ntqdm\n{listed}\nplots\n")
    done = shop.install("--yes")
    left = " ".join(done.stdout.partition("Left to do")[2].split())
    assert left.startswith(f"{listed} could not be installed"), done.stdout + done.stderr
    assert (done.returncode, "no gcc" in left, imports(shop, "tqdm", "plots")) == (1, True, True)


@both
def test_an_installed_package_gets_its_listed_extra(shop, maker):
    shop.index.add(PYPI, wheel("data", "1.0", "kiwi; extra == 'fruit'"))
    with_right_torch(shop, maker, "data").sandbox.given("torch\ndata[fruit]\n")
    succeeds(shop, "--yes")
    assert imports(shop, "data", "kiwi")


def test_numpy_stays_below_2_beside_a_torch_that_needs_that(shop):
    shop.index.add(PYPI, wheel("numpy", "1.26.4"), wheel("cv", "1.0", "numpy"), wheel("cv", "2.0", "numpy>=2"))
    shop.index.add(PYPI, torch_wheel("2.2.2", "12.1"))
    shop.with_venv("uv", "torch==2.2.2", "numpy==1.26.4").sandbox.given("torch==2.2.2\ncv\n")
    shop.install("--yes")
    assert shop.versions() == {"torch": "2.2.2", "numpy": "1.26.4", "cv": "1.0"}


def test_a_version_changes_only_where_the_plan_or_a_question_has_named_it(shop):
    with_right_torch(shop, "uv", "kiwi==1.0", "tqdm==4.60").sandbox.given("torch\ntqdm>=4.66\nplots\n")
    out = succeeds(shop, answers="\nn\n")
    assert "Replace tqdm 4.60, as the project asks for tqdm>=4.66" in out.partition("[Y/n]")[0]
    assert "Replace kiwi 1.0 with 2.0" in out
    assert (shop.versions()["kiwi"], imports(shop, "plots")) == ("1.0", False)
    succeeds(shop, answers="\ny\n")
    assert (shop.versions()["kiwi"], shop.versions()["tqdm"]) == ("2.0", "4.66")


@both
def test_hashes_are_checked(shop, maker):
    torch = torch_wheel(CUDA["torch"])
    lines = [f"-f {shop.index.url}{MIRROR}/cu126/torch/", f"torch=={CUDA['torch']} --hash={torch.digest}"]
    lines += [f"plots==3.0 --hash={PLOTS.digest}", f"kiwi==2.0 --hash={KIWI.digest}"]
    with_right_torch(shop, maker).sandbox.given("\n".join([*lines, f"tqdm==4.66 --hash={KIWI.digest}\n"]))
    done = shop.install("--yes")
    assert (done.returncode, imports(shop, "tqdm"), imports(shop, "plots", "kiwi")) == (1, False, True), done.stdout


@both
@pytest.mark.parametrize("requirements", [{"requirements.txt": "torch\n-e .\n"}, {}])
def test_the_project_itself_is_installed_as_editable(shop, maker, requirements):
    pyproject = f'[project]\nname = "mine"\nversion = "1"\ndependencies = ["torch", "tqdm"]\n{BUILD_SYSTEM}'
    files = {"pyproject.toml": pyproject, "backend.py": BACKEND, "src/mine.py": ""}
    with_right_torch(shop, maker).sandbox.given(files | requirements)
    assert " -e file:" in succeeds(shop, "--yes")
    assert (shop.holds(), imports(shop, "mine", "tqdm")) == (CUDA_TORCH, True)
    assert "Nothing needs to be installed" in succeeds(shop)


UV_SOURCES = (
    '[tool.uv.sources]\ntorch = { index = "g" }\n[[tool.uv.index]]\nname = "g"\nurl = "MIRROR/cu126"\nexplicit = true\n'
)
POETRY_SOURCES = (
    '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\ntorch = { source = "own" }\n'
    '[[tool.poetry.source]]\nname = "default"\nurl = "PYPI"\n'
    '[[tool.poetry.source]]\nname = "own"\nurl = "MIRROR/cu126"\npriority = "explicit"\n'
)


def managed(shop, tables):
    files = project(shop, tables)
    return {name: text.replace('dependencies = ["', 'dependencies = ["tqdm", "') for name, text in files.items()}


@pytest.mark.parametrize(
    ("tables", "verb"), [(UV_SOURCES, "uv sync"), (POETRY_SOURCES, "poetry install")], ids=["uv", "poetry"]
)
def test_beside_the_right_torch_the_projects_own_tool_brings_the_rest(shop, tables, verb):
    with_right_torch(shop.with_poetry(), "uv").sandbox.given(managed(shop, tables))
    plan, ran, _ = succeeds(shop, "--yes").partition(f"> {verb}")
    assert ran and f"writes {verb.split()[0]}.lock" in plan
    assert (shop.holds(), imports(shop, "torch", "tqdm")) == (CUDA_TORCH, True)


def test_a_uv_project_can_get_torch_alone(shop):
    shop.with_venv("uv").sandbox.given(managed(shop, UV_SOURCES))
    succeeds(shop, answers="t\n\n")
    assert (shop.holds(), imports(shop, "tqdm")) == (CUDA_TORCH, False)


@linux_only("it sends a signal")
def test_ctrl_c_among_the_other_packages_leaves_the_new_torch(shop):
    shop.sandbox.given({"requirements.txt": f"torch=={TORCH}\ntqdm\n"} | PYTHON)
    with shop.stalled_install(TQDM.filename) as process:
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130
    assert (imports(shop, "torch"), imports(shop, "tqdm"), (shop.venv / ".torchready").exists()) == (True, False, False)
    succeeds(shop, "--yes")
    assert imports(shop, "torch", "tqdm")


def test_a_lone_script_gets_torch_and_the_companions_that_it_imports_and_nothing_by_a_guess(shop):
    script = "import os, helper, torch, tqdm\nfrom torchvision import ops\nif False:\n  import kiwi\n"
    shop.sandbox.given({"train.py": script, "helper.py": ""} | PYTHON)
    (shop.sandbox.folder / "requirements.txt").unlink(missing_ok=True)
    assert doctor(shop).endswith("Next: Run `torchready install`.")
    assert "train.py will fail on importing tqdm." in succeeds(shop, "--yes")
    assert (shop.holds(), imports(shop, "tqdm")) == ({"torch": CUDA["torch"], "torchvision": f"{VISION}+cu126"}, False)

    shop.sandbox.given("tqdm\n")
    succeeds(shop, "--yes")
    assert imports(shop, "torch", "torchvision", "tqdm")


def test_an_import_that_the_files_forgot_is_named_once_after_an_install(shop):
    files = {
        "requirements.txt": "torch\ntqdm\n",
        "train.py": "import tqdm, kiwi\nfrom torch.utils.tensorboard import SummaryWriter\n",
        "demo/requirements.txt": "torch\nplots\n",
        "demo/show.py": "import plots\n",
    }
    with_right_torch(shop, "uv").sandbox.given(files)
    assert "train.py will fail on importing kiwi and tensorboard." in succeeds(shop, "--yes")
    assert "will fail" not in succeeds(shop, "--yes")


@pytest.mark.parametrize(("root", "named"), [(".venv", ".venv"), ("gpu", "gpu/bin/python")])
def test_a_deleted_environment_is_made_again_where_it_was(shop, root, named):
    shop.venv = shop.sandbox.folder / root
    shop.sandbox.given({"requirements.txt": f"torch=={TORCH}\ntqdm\n"} | PYTHON)
    assert doctor(shop, "--env", named).endswith(f"Run `torchready install --env {root}` to make it again.")
    assert f"{root} is gone" in succeeds(shop, "--yes", "--env", named)
    assert imports(shop, "torch", "tqdm")


@pytest.mark.parametrize("tables", [UV_SOURCES, POETRY_SOURCES], ids=["uv", "poetry"])
def test_the_deleted_environment_of_a_managed_project_is_filled_by_its_tool(shop, tables):
    shop.with_poetry().sandbox.given(managed(shop, tables) | PYTHON)
    succeeds(shop, "--yes", "--env", ".venv")
    assert (shop.holds(), imports(shop, "torch", "tqdm")) == (CUDA_TORCH, True)
