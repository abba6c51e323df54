"""`install` gives the answer that `check` and `fix` do, and brings along what is tied to torch."""

import os
import re
from unittest import mock

import pytest

from tests.cli.test_install import plan_of, project
from tests.cli.test_install_removes import files_for, with_old_torchtext
from tests.support.environments import site_packages
from tests.support.index import PYPI, Wheel
from tests.support.pythons import python_up_to
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, WINDOWS, machine
from tests.support.systems import linux_only
from tests.support.workshop import CUDA, MIRROR, TORCH, torch_wheel
from torchready.resolve import add_on_wheels

really_installs = linux_only("a stand-in for the driver")


def installs(plan):
    return [line.split()[1] for line in plan if line.startswith("Install")]


@pytest.mark.parametrize(
    ("files", "on", "installed"),
    [
        ("torch", LINUX, {"torch": "2.5.1+cpu"}),
        ("", WINDOWS, {"torch": "2.5.1+cpu"}),
        ("torch>=2.7", LINUX, {"torch": "2.5.1+cpu"}),
        ("torch", WINDOWS, {"torch": "2.5.1+cpu"}),
        (f"-i {INDEX}/cu128\ntorch", WINDOWS, {"torch": "2.5.1+cpu"}),
        ("torch", machine("linux", "RTX 5090"), {"torch": "2.5.1+cu124"}),
        ("whisperx==3.8.6", WINDOWS, {}),
        ("torch\nwhisperx", WINDOWS, {"torch": "2.8.0+cpu", "whisperx": "3.8.6"}),
        ("vllm", machine("linux", "H100", "535.104.05"), {}),
    ],
    ids=range(9),
)
def test_the_plan_has_the_torch_that_check_names(sandbox, files, on, installed):
    planned = installs(plan_of(sandbox, files, on, installed))[0]
    advice = " ".join(finding["message"] for finding in sandbox.check()["findings"] if finding["severity"] != "info")
    [(release, label)] = set(re.findall(r"(?:such as|Use|Switch to) torch ([\d.]*\d)(\+\w+)?", advice))
    assert planned in (f"torch=={release}{label}", f"torch=={release}")
    assert "+cu" in planned or on["os"] == "linux"


def test_the_companions_that_a_dependent_demands_come_from_the_same_index(sandbox):
    planned = dict(text.split("==") for text in installs(plan_of(sandbox, "whisperx==3.8.6\n", WINDOWS, {})))
    assert planned["torch"].startswith("2.8.0+cu")
    assert planned["torchaudio"] == planned["torch"]


def test_a_demand_that_was_set_aside_holds_nothing_back(sandbox):
    installed = {"torch": "2.9.1+cpu", "chatterbox-tts": "0.1.4"}
    plan = plan_of(sandbox, "torch\n", LINUX, installed, [("chatterbox_tts", "torch==2.6.0")])
    assert installs(plan) == ["torch==2.9.1"]
    assert not [line for line in plan if "chatterbox" in line]


def test_a_demand_holds_although_torch_is_gone(sandbox):
    plan = plan_of(sandbox, "torch\n", LINUX, {"speech": "1.0"}, [("speech", "torch~=2.6.0")])
    assert installs(plan) == ["torch==2.6.0"]


def test_a_working_torch_is_not_exchanged_for_the_cuda_that_a_runtime_prefers(sandbox):
    plan = plan_of(sandbox, "torch\ntorchvision\n", LINUX, {"torch": "2.14.1+cu130", "ctranslate2": "4.6.3"})
    assert [text.partition("=")[0] for text in installs(plan)] == ["torchvision", "nvidia-cublas-cu12"]


def test_a_listed_dependent_moves_with_a_pinned_torch(sandbox):
    installed = {"torch": "2.5.1+cu124", "whisperx": "3.0"}
    plan = plan_of(sandbox, "torch==2.8.0\nwhisperx\n", LINUX, installed, [("whisperx", "torch<2.6")])
    assert "whisperx" in installs(plan)
    assert not [line for line in plan if "may stop working" in line]


def test_a_listed_add_on_comes_from_the_page_for_the_new_torch(sandbox):
    files = "-f https://data.pyg.org/whl/torch-2.5.1+cu124.html\ntorch==2.5.1\ntorch-scatter\n"
    plan = plan_of(sandbox, files, BLACKWELL, {})
    assert "torch-scatter==2.1.2+pt27cu128" in installs(plan)
    assert [line for line in plan if line.startswith("From") and "torch-2.7.0" in line]


def test_a_project_that_shuts_out_other_hosts_gets_no_makers_wheel(sandbox):
    installed = {"torch": "2.5.1+cu124", "flash-attn": "2.7.4"}
    plan = plan_of(sandbox, "--no-index\n-f https://wheels.example.com/\ntorch==2.8.0\n", LINUX, installed)
    assert not [line for line in plan if "github.com" in line]


def scatter_wheel(label):
    return Wheel(f"torch_scatter-2.1.2+{label}-py3-none-any.whl", [], {"torch_scatter/__init__.py": f"# {label}\n"})


def install_beside_scatter(shop, tool):
    """Move torch from 2.5.1+cpu to 2.8.0+cu126, with the loopback index in place of PyG's host."""
    shop.python = python_up_to(12)
    shop.index.add(f"{MIRROR}/cpu", torch_wheel("2.5.1+cpu"), scatter_wheel("pt25cpu"))
    shop.index.add(f"{MIRROR}/cu126", torch_wheel("2.8.0+cu126"))
    shop.with_venv("venv" if tool == "pip" else "uv", "torch==2.5.1+cpu", "numpy")
    source = f"{shop.index.url}{MIRROR}/cpu"
    shop.call("uv", "pip", "install", "-q", "--python", shop.venv, "--index-url", source, "torch-scatter")
    files = files_for(shop, tool) if tool == "uv" else {"requirements.txt": f"-f {INDEX}/cu126/torch/\ntorch=={TORCH}"}
    shop.sandbox.given({name: text.replace(TORCH, "2.8.0") for name, text in files.items()})
    wheel = add_on_wheels._wheel

    def on_loopback(*arguments):
        found = wheel(*arguments)
        return found._replace(page=found.page.replace("https://data.pyg.org/whl", f"{shop.index.url}/pyg"))

    with mock.patch.dict(os.environ, shop.environ, clear=True), mock.patch.object(add_on_wheels, "_wheel", on_loopback):
        return shop.sandbox.bare("install", "--yes")


@really_installs
@pytest.mark.parametrize("tool", ["pip", "uv pip", "uv"])
def test_an_installed_add_on_moves_to_its_makers_wheel(shop, tool):
    shop.index.add_page("/pyg/torch-2.8.0+cu126.html", scatter_wheel("pt28cu126"))
    outcome = install_beside_scatter(shop, tool)
    assert outcome.code == 0, outcome.out + outcome.err
    assert (shop.versions()["torch"], shop.versions()["torch-scatter"]) == ("2.8.0+cu126", "2.1.2+pt28cu126")


@really_installs
def test_an_add_on_whose_wheel_is_missing_stays_and_the_install_is_no_success(shop):
    shop.index.add_page("/pyg/torch-2.8.0+cu126.html")
    outcome = install_beside_scatter(shop, "uv pip")
    assert (outcome.code, shop.versions()["torch-scatter"]) == (1, "2.1.2+pt25cpu"), outcome.out + outcome.err
    assert "--no-build-isolation" in outcome.out.partition("Left to do")[2]


@really_installs
@pytest.mark.parametrize("tool", ["uv", "poetry"])
def test_a_companion_that_the_project_does_not_list_follows_a_sync(shop, tool):
    shop.with_cpu_torch("uv").sandbox.given(files_for(shop, tool))
    done = shop.install("--yes")
    assert (done.returncode, shop.holds()) == (0, CUDA), done.stdout + done.stderr


@really_installs
@pytest.mark.parametrize(("answers", "stays"), [("\n", True), ("r\n", False)], ids=["enter", "agreed"])
def test_a_sync_asks_about_a_companion_without_a_release(shop, answers, stays):
    with_old_torchtext(shop, "uv")
    done = shop.install(answers=answers)
    assert (done.returncode, "torchtext" in shop.versions()) == (int(stays), stays), done.stdout + done.stderr


@really_installs
@pytest.mark.parametrize("lost", ["torch/version.py", "torch/__init__.py"])
def test_a_uv_project_without_a_lock_gets_the_release_that_it_lost(shop, lost):
    shop.index.add(PYPI, torch_wheel("2.8.0", "12.8"), torch_wheel("2.16.0", "13.2"))
    shop.with_new_driver().with_venv("uv", "torch==2.8.0", "numpy")
    shop.sandbox.given({"pyproject.toml": project(shop, "[tool.uv]\n")["pyproject.toml"].replace(f"=={TORCH}", "")})
    (site_packages(shop.venv) / lost).unlink()
    done = shop.install("--yes")
    assert (done.returncode, shop.holds()) == (0, {"torch": "2.8.0"}), done.stdout + done.stderr


def test_a_sync_fetches_a_listed_add_on_again_for_the_new_torch(sandbox):
    files = {
        "pyproject.toml": '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.10"\n'
        'dependencies = ["torch==2.8.0", "torch-scatter"]\n'
        '[tool.uv]\nfind-links = ["https://data.pyg.org/whl/torch-2.8.0+cu128.html"]\n'
    }
    plan = plan_of(sandbox, files, LINUX, {"torch": "2.5.1+cu124", "torch-scatter": "2.1.2+pt25cu124"})
    assert "Install the project's wheel of torch-scatter in place of torch-scatter 2.1.2+pt25cu124" in plan
    assert not [line for line in plan if "compile" in line]


def test_the_library_that_the_edit_adds_for_a_runtime_comes_along(sandbox):
    plan = plan_of(sandbox, "torch==2.14.1\nfaster-whisper\n", LINUX, {})
    [added] = [line[2:].partition("; ")[0].split()[0] for line in plan if line.startswith("+ nvidia-")]
    assert added in installs(plan)


def test_the_plan_has_the_edit_and_the_wheel_that_fix_writes_for_an_add_on(sandbox):
    plan = plan_of(sandbox, "torch\nflash-attn\n", LINUX, {})
    written = sandbox.fix("--change-versions").text().splitlines()
    assert [line[2:] for line in plan if line.startswith("+ ")] == written
    [wheel] = [line.split()[3] for line in plan if line.startswith("Install flash-attn @")]
    assert wheel in sandbox.text()
