"""`install` from end to end: real pip, uv and Poetry, a loopback index, and stand-ins for torch and the driver."""

import subprocess
import sys

import pytest

from tests.support.environments import site_packages, write, write_environment
from tests.support.index import PYPI
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, WINDOWS, machine, write_machine
from tests.support.systems import linux_only
from tests.support.workshop import CPU, CUDA, MIRROR, TORCH, VISION
from torchready.actions.transaction.pythons import InstalledPython
from torchready.system.python.environment import read_environment


@pytest.mark.parametrize("maker", ["venv", "uv"])
def test_a_cpu_build_is_replaced_with_its_companion_and_the_file_is_edited(shop, maker):
    shop.with_cpu_torch(maker).sandbox.given(f"torch=={TORCH}\n")
    done = shop.install(answers="\n")
    assert done.returncode == 0, done.stdout + done.stderr
    assert shop.holds() == CUDA
    assert f"Remove   torch {TORCH}+cpu" in done.stdout
    assert "127.0.0.1" in next(line for line in done.stdout.splitlines() if "not PyTorch's own host" in line)
    assert "PASSED" in done.stdout
    assert shop.sandbox.text().startswith(f"-f {INDEX}/cu126/torch/\ntorch=={TORCH}")

    downloads = len(shop.index.downloads)
    assert "Nothing needs to be installed" in shop.install().stdout
    assert len(shop.index.downloads) == downloads


def test_nothing_changes_without_a_yes_or_after_a_failed_download(shop):
    shop.with_cpu_torch().sandbox.given(f"torch=={TORCH}\n")
    assert shop.install("--dry-run").returncode == 0
    assert shop.install(answers="n\n").returncode == 0
    assert "--yes" in shop.install().stderr
    shop.index.cut_off(f"torchvision-{VISION}+cu126-py3-none-any.whl")
    assert shop.install("--yes").returncode == 2
    assert (shop.holds(), shop.sandbox.text()) == (CPU, f"torch=={TORCH}\n")


def test_with_no_environment_one_is_made(shop):
    shop.sandbox.given({"requirements.txt": f"torch=={TORCH}\n", ".python-version": "{}.{}".format(*sys.version_info)})
    done = shop.install("--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Create   .venv" in done.stdout
    assert shop.holds() == {"torch": CUDA["torch"]}


def project(shop, more):
    head = f'[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = ["torch=={TORCH}"]\n'
    return {
        "pyproject.toml": head + more.replace("MIRROR", shop.index.url + MIRROR).replace("PYPI", shop.index.url + PYPI)
    }


def test_a_uv_project_is_synced_with_the_extra_that_fits(shop):
    extras = (
        '[project.optional-dependencies]\ngpu = ["torch"]\n[tool.uv.sources]\ntorch = { index = "g", extra = "gpu" }\n'
    )
    shop.with_cpu_torch("uv").sandbox.given(
        project(shop, extras + '[[tool.uv.index]]\nname = "g"\nurl = "MIRROR/cu126"\nexplicit = true\n')
    )
    shop.call("uv", "pip", "uninstall", "-q", "--python", shop.venv, "torchvision")
    shop.call("uv", "pip", "install", "-q", "--python", shop.venv, "flask")
    done = shop.install("--yes")
    assert "sync --inexact --extra gpu" in done.stdout, done.stdout + done.stderr
    assert shop.holds() == {"torch": CUDA["torch"]}
    assert "flask" in read_environment(str(shop.venv)).packages


def test_a_poetry_project_is_edited_and_installed_by_poetry(shop):
    shop.with_poetry()
    sources = '[[tool.poetry.source]]\nname = "default"\nurl = "PYPI"\n'
    sources += '[[tool.poetry.source]]\nname = "own"\nurl = "MIRROR/cu130"\npriority = "explicit"\n'
    table = '[tool.poetry]\npackage-mode = false\n[tool.poetry.dependencies]\ntorch = { source = "own" }\n'
    shop.with_cpu_torch().sandbox.given(project(shop, table + sources))
    shop.call("uv", "pip", "uninstall", "-q", "--python", shop.venv, "torchvision")
    done = shop.install("--yes")
    assert shop.holds() == {"torch": CUDA["torch"]}, done.stdout + done.stderr
    assert f"{MIRROR}/cu126" in shop.sandbox.text("pyproject.toml")


def planned(sandbox, files, on, installed):
    sandbox.given(files, on=on, installed=installed)
    outcome = sandbox.run("install", "--dry-run")
    return [
        line.split(maxsplit=1)[1] for line in outcome.out.splitlines() if line.startswith("  Install")
    ] or outcome.err


@pytest.mark.parametrize(
    ("files", "on", "installed", "plan"),
    [
        ("", WINDOWS, {"numpy": "2.0.0"}, ["torch==2.15.0+cu132"]),
        (
            "torch==2.5.1",
            BLACKWELL,
            {"torch": "2.5.1+cu124", "torchaudio": "2.5.1+cu124", "numpy": "2.0.0"},
            ["torch==2.7.0+cu128", "torchaudio==2.7.0+cu128"],
        ),
        ("torch", LINUX, {"torch": "2.2.2+cu121", "numpy": "2.0.0"}, ["numpy<2"]),
        (
            "torch\ntorchvision",
            LINUX,
            {"torch": "2.5.1+cu118", "torchvision": "0.19.0+cu118", "numpy": "2.0.0"},
            ["torchvision==0.20.1+cu118"],
        ),
        ("torch==2.5.1\nnumpy==1.26.4", LINUX, {}, ["torch==2.5.1", "numpy==1.26.4"]),
        (
            {"README.md": f"pip install torch==2.6.0 -i {INDEX}/cu118", "requirements.txt": "torch"},
            WINDOWS,
            {"numpy": "2.0.0"},
            ["torch==2.6.0+cu118"],
        ),
    ],
    ids=range(6),
)
def test_what_is_planned(sandbox, files, on, installed, plan):
    assert planned(sandbox, files, on, installed) == plan


def test_what_is_refused(sandbox):
    assert "unclear" in planned(sandbox, "torch=2.5.1", LINUX, {})
    sandbox.environment = write_environment(sandbox.root / "old", python="3.8.10")
    assert "with this Python" in planned(sandbox, "torch", machine("linux", "RTX 5090", python="3.8.10"), None)


@linux_only("an install for a machine that is described as Linux")
def test_the_python_to_get_is_named(sandbox, monkeypatch):
    monkeypatch.setattr("torchready.actions.install.target_environment.installed_pythons", lambda _environ: ())
    outcome = sandbox.given("torch==2.0.1\n", on=LINUX).run("install", "--yes")
    assert (outcome.code, "64-bit Python 3.11, 3.10, 3.9 or 3.8" in outcome.err) == (2, True)


@pytest.mark.parametrize("kind", ["system", "conda"])
def test_a_shared_python_and_condas_torch_are_left_alone_unasked(sandbox, monkeypatch, kind):
    sandbox.given("torch\n", on=LINUX | {"python": "{}.{}".format(*sys.version_info)})
    sandbox.environment = write_environment(sandbox.root / "shared", {"torch": "2.9.1+cpu"}, kind=kind)
    monkeypatch.setenv("TORCHREADY_EDITOR_COMMANDS", "1")
    command = [sys.executable, "-m", "torchready", "install", "--dry-run", "--env", sandbox.environment]
    command += ["--machine", write_machine(sandbox.root / "machine.toml", sandbox.machine)]
    plan = subprocess.run(command, cwd=sandbox.folder, capture_output=True, text=True)
    assert "Create   .venv" in plan.stdout, plan.stderr
    assert "Remove" not in plan.stdout

    monkeypatch.setenv("TORCHREADY_ENVIRONMENT_IS_CHOSEN", "1")
    write_machine(sandbox.root / "machine.toml", LINUX)
    plan = subprocess.run(command, cwd=sandbox.folder, capture_output=True, text=True)
    assert "conda install" in plan.stderr if kind == "conda" else "Install" in plan.stdout
    assert ".venv" not in plan.stdout


def plan_of(sandbox, files, on, installed, requires=()):
    """`requires` has pairs of an installed package and a line of its metadata."""
    sandbox.given(files, on=on, installed={"numpy": "2.0.0", **installed})
    for name, line in requires:
        metadata = next(site_packages(sandbox.environment).glob(f"{name}-*-info/METADATA"))
        metadata.write_text(f"{metadata.read_text().rstrip()}\nRequires-Dist: {line}\n")
    outcome = sandbox.run("install", "--dry-run")
    assert outcome.code == 0, outcome.err
    return [" ".join(line.split()) for line in outcome.out.splitlines()]


def test_what_is_installed_is_what_the_edit_writes(sandbox):
    installed = {"torch": "2.5.1+cu124", "xformers": "0.0.28.post3"}
    plan = plan_of(sandbox, "torch==2.5.1\nxformers==0.0.28.post3\n", BLACKWELL, installed)
    written = [line[2:] for line in plan if line.startswith(("+ torch==", "+ xformers=="))]
    assert len(written) == 2
    assert [line.split()[1].partition("+")[0] for line in plan if line.startswith("Install")] == written


@pytest.mark.parametrize(
    ("name", "requires"), [("whisperx", [("whisperx", "torch~=2.5.1")]), ("torch-scatter", [])], ids=str
)
def test_an_open_pin_spares_the_packages_that_depend_on_torch(sandbox, name, requires):
    plan = plan_of(sandbox, "torch\n", LINUX, {"torch": "2.5.1+cpu", name: "3.0"}, requires)
    assert "Install torch==2.5.1" in plan


def test_the_packages_that_cannot_be_spared_are_named(sandbox):
    installed = {"torch": "2.5.1+cu124", "whisperx": "3.0", "flash-attn": "2.7.4", "timm": "1.0"}
    requires = [("whisperx", "torch<2.6"), ("timm", "torch>=2"), ("timm", "torch<2; extra == 'old'")]
    plan = plan_of(sandbox, "torch==2.14.1\n", LINUX, installed, requires)
    demand, rebuild = [line for line in plan if line.startswith("Note")]
    assert demand == "Note whisperx 3.0 needs torch<2.6, so it may stop working."
    assert rebuild.startswith("Note flash-attn 2.7.4 was compiled for the old torch. Afterwards, compile it")
    assert "--no-build-isolation" in rebuild


def test_a_package_that_needs_numpy_2_is_named(sandbox):
    plan = plan_of(sandbox, "torch==2.2.2\n", LINUX, {"torch": "2.2.2+cu121", "jax": "0.7"}, [("jax", "numpy>=2")])
    assert "Note jax 0.7 needs numpy>=2, so it may stop working." in plan


def test_a_companion_without_a_release_is_named_and_the_others_move(sandbox):
    installed = {"torch": "2.3.1+cu121", "torchtext": "0.18.0", "xformers": "0.0.27"}
    plan = plan_of(sandbox, "torch==2.7.0\n", LINUX, installed)
    assert "Install xformers==0.0.30" in plan
    assert [line.split()[:2] for line in plan if "torchtext" in line] == [["Break", "torchtext"]]


@pytest.mark.parametrize("files", ["", f"-f {INDEX}/cu121/torch/\ntorch==2.4.0\n"], ids=["unlisted", "pinned"])
def test_a_torch_with_a_known_issue_of_its_own_is_replaced(sandbox, files):
    [line] = [line for line in plan_of(sandbox, files, WINDOWS, {"torch": "2.4.0+cu121"}) if line.startswith("Install")]
    assert line.startswith("Install torch==2.4.1+cu121" if files else "Install torch==2.4.1")


def test_a_project_that_compiles_gets_a_torch_for_its_toolkit(sandbox):
    plan = plan_of(sandbox, "torch==2.7.1\ndeepspeed\n", LINUX | {"toolkit": "11.8"}, {})
    assert "Install torch==2.7.1+cu118" in plan


def test_a_missing_dependency_is_added_and_a_nightly_stays(sandbox):
    plan = plan_of(sandbox, "torch\n", LINUX, {"torch": "2.6.0.dev20241001+cu124"}, [("torch", "sympy>=1.13")])
    assert [line for line in plan if line.startswith(("Install", "Remove"))] == ["Install sympy>=1.13"]


def offer_python(monkeypatch, *version):
    python = InstalledPython(executable="/opt/python", version=version, bits=64, free_threaded=False)
    monkeypatch.setattr("torchready.actions.install.target_environment.installed_pythons", lambda _environ: (python,))


def test_a_pin_that_the_new_venvs_python_can_install_is_not_edited(sandbox, monkeypatch):
    offer_python(monkeypatch, 3, 11, 9)
    plan = sandbox.given("torch==2.0.1\nnumpy<2\n", on=LINUX).run("install", "--dry-run").out
    assert plan.startswith("Plan")
    assert "Install  torch==2.0.1" in plan


def test_the_pins_of_a_conda_file_count_for_a_new_venv(sandbox, monkeypatch):
    offer_python(monkeypatch, 3, 12, 4)
    file = "channels: [pytorch]\ndependencies:\n- pytorch=2.5.1\n- pytorch-cuda=12.4\n"
    plan = sandbox.given({"environment.yml": file}, on=LINUX).run("install", "--dry-run").out
    assert "Install  torch==2.5.1" in plan
    assert "`conda env create -f environment.yml` makes the project's whole environment" in plan


@pytest.mark.parametrize("command", [("install", "--yes"), ("verify",)], ids=str)
def test_nothing_is_run_for_another_machine(sandbox, command):
    another = LINUX if sys.platform == "darwin" else MAC
    sandbox.given("torch\n", on=another, installed={"torch": "2.5.1"})
    for outcome in (sandbox.run(*command), sandbox.bare(*command, "--gpu", "RTX 5090")):
        assert (outcome.code, "describe another" in outcome.err) == (2, True)


def test_a_cpu_build_that_the_project_asks_for_passes(shop):
    shop.with_cpu_torch("uv").sandbox.given(f"-f {INDEX}/cpu/torch/\ntorch=={TORCH}+cpu\n")
    done = shop.install("--yes")
    assert (done.returncode, shop.holds()) == (0, CPU), done.stdout + done.stderr
    assert "The project asks for this build" in done.stdout


def test_a_file_that_cannot_be_edited_is_pointed_out(sandbox):
    plan = plan_of(sandbox, f"torch==2.5.1 --hash=sha256:{'0' * 64}\n", BLACKWELL, {})
    assert plan[-1].startswith("Note The files cannot be edited to match")


def test_a_working_torch_is_not_moved_for_a_package_that_it_already_displeases(sandbox):
    installed = {"torch": "2.7.1+cu126", "whisperx": "3.0"}
    plan = plan_of(sandbox, "torch\ntorchvision\n", LINUX, installed, [("whisperx", "torch<2.6")])
    assert [line for line in plan if line.startswith(("Install", "Remove"))] == ["Install torchvision==0.22.1"]


@pytest.mark.parametrize(
    "sources", ["", "--extra-index-url https://packages.example.com/simple\n"], ids=["pypi", "own"]
)
def test_only_the_wrong_companion_is_replaced_beside_a_torch_that_fits(sandbox, sources):
    installed = {"torch": "2.5.1+cu124", "torchvision": "0.19.0+cu124", "xformers": "0.0.28.post3"}
    plan = plan_of(sandbox, f"{sources}torch==2.5.1\ntorchvision\n", LINUX, installed)
    assert [line.split()[1] for line in plan if line.startswith("Remove")] == ["torchvision"]


def sources_in(plan):
    return [line.split()[1] for line in plan if line.startswith("From http")]


def test_the_page_of_a_triton_that_pypi_lacks_is_a_source_too(sandbox):
    sandbox.given(f"torch==2.7.1+cu128 --hash=sha256:{'0' * 64}\n", on=LINUX | {"arch": "arm64"})
    sandbox.environment = write_environment(sandbox.root / "arm", {"numpy": "2.0.0"}, arch="arm64")
    write(site_packages(sandbox.environment) / "pip/__main__.py")
    lines = [" ".join(line.split()) for line in sandbox.run("install", "--dry-run").out.splitlines()]
    assert [address.split("/")[-2] for address in sources_in(lines)] == ["torch", "triton"]


def test_a_project_with_only_a_private_index_gets_no_outside_host(sandbox, monkeypatch):
    monkeypatch.setenv("PIP_INDEX_URL", index := "https://packages.example.com/simple")
    assert sources_in(plan_of(sandbox, f"-i {index}\ntorch==2.5.1\n", WINDOWS, {})) == [index]
