"""Advice and fixes where other packages than torch's companions have a say."""

import pytest

from tests.support.sandbox import INDEX, LINUX, WINDOWS, machine

OLD_DRIVER = machine("linux", "A100", "535.161.08")
RTX_5090 = machine("linux", "RTX 5090", "580.95.05", "3.11.9")
PYG = "https://data.pyg.org/whl"


def test_a_pinned_dependent_decides_the_release_without_a_cap(sandbox):
    sandbox.given("torch\nwhisperx==3.8.6\n", WINDOWS).fix()
    assert sandbox.text().endswith("\ntorch\nwhisperx==3.8.6\n")
    assert sandbox.predicted()["torch"].startswith("2.8.0+cu")


@pytest.mark.parametrize(
    ("text", "torch"),
    [("torch==2.9.1\npyannote.audio==4.0.2\n", "2.8.0"), ("torch==2.16.0\nunsloth\n", "2.14.1")],
    ids=["pinned", "would fall back"],
)
def test_torch_moves_before_a_dependent_does(sandbox, text, torch):
    sandbox.given(text, LINUX)
    assert f"torch {torch} " in sandbox.finding("dependency-conflict")["message"]
    sandbox.fix("--change-versions")
    assert sandbox.predicted()["torch"].startswith(f"{torch}+")
    assert text.splitlines()[1] in sandbox.text().splitlines()
    assert not sandbox.faults()


@pytest.mark.parametrize(
    ("line", "written"),
    [("vllm", "vllm<=0.19.1"), ("sglang", "sglang<=0.5.10.post1"), ("sglang==1.0.1", "sglang==0.5.10.post1")],
)
def test_a_package_built_for_a_newer_driver_is_held_back_on_its_own_line(sandbox, line, written):
    sandbox.given(f"{line}\n", OLD_DRIVER)
    assert sandbox.fix().text() == f"{line}\n"
    assert sandbox.fix("--change-versions").text().startswith(written)
    assert "torch" not in sandbox.text()
    assert not sandbox.faults()


def test_a_companion_that_only_the_new_release_pulls_in_gets_the_same_variant(sandbox):
    sandbox.given("torch==2.6.0\nsglang[srt]==0.4.6\n", RTX_5090).fix("--change-versions")
    assert sandbox.predicted()["torchaudio"] == "2.7.1+cu128"


def test_an_older_torch_with_a_wheel_beats_a_newer_one_without(sandbox):
    sandbox.given("torch\n", OLD_DRIVER)
    assert "torch 2.14.1+cu126" in sandbox.finding("driver-too-old")["message"]
    sandbox.given("torch\ntorch-scatter\n", OLD_DRIVER)
    assert "torch 2.12.1+cu126" in sandbox.finding("driver-too-old")["message"]


def test_torch_moves_for_an_add_on_whose_page_has_no_wheel(sandbox):
    text = f"--extra-index-url {INDEX}/cu126\n-f {PYG}/torch-2.13.0+cu126.html\ntorch==2.13.0+cu126\ntorch-scatter\n"
    assert sandbox.given(text, LINUX).fix().text() == text
    sandbox.fix("--change-versions")
    assert sandbox.predicted()["torch"] == "2.12.1+cu126"
    assert f"{PYG}/torch-2.12." in sandbox.text()
    assert not sandbox.faults()


def test_an_add_on_gets_the_wheel_for_the_torch_that_replaces_a_wrong_one(sandbox):
    finding = sandbox.given("torch==2.5.1\ntorch-scatter\n", WINDOWS).finding("extension-needs-wheel")
    assert "2.5.1+cu124" in finding["message"]
    assert "2.5.1+cu124" in finding["fixes"][0]["title"]


def test_a_fix_that_makes_a_package_fall_back_says_so_on_its_line(sandbox):
    on = machine("linux", driver="580.95.05", python="3.11.9")
    sandbox.given("torch==2.8.0\ntorchvision==0.23.0\nbasicsr\nunsloth\n", on).fix("--change-versions")
    assert sandbox.predicted()["torch"] == "2.1.2+cu121"
    assert "unsloth<=" in sandbox.text()


def test_a_torch_with_a_known_issue_beside_a_dependent_is_not_advised(sandbox):
    sandbox.given("whisperx==3.4.3\n", WINDOWS)
    assert "Use torch 2.8.0+cu" in sandbox.finding("cpu-only-build")["message"]


def test_a_release_that_does_not_bring_torch_is_no_cure(sandbox):
    message = sandbox.given("sglang\n", machine("linux", "V100", "470.256.02")).finding("driver-too-old")["message"]
    assert "Update the driver to 525.60.13 or newer, then use torch 2.9.1 (cu128) with sglang 0.5.10" in message


def test_the_cuda_major_that_a_runtime_fits_is_preferred(sandbox):
    assert sandbox.given("torch==2.11.0\n", WINDOWS).fix().predicted()["torch"] == "2.11.0+cu130"
    sandbox.given("torch==2.11.0\nfaster-whisper\n", WINDOWS).fix()
    assert sandbox.predicted()["torch"].startswith("2.11.0+cu12")


def test_a_clash_with_the_gpu_is_on_the_line_of_the_package_and_names_one_way_out(sandbox):
    finding = sandbox.given("torch\nchatterbox-tts==0.1.7\n", RTX_5090).finding("gpu-unsupported")
    assert finding["line"] == 2
    assert "chatterbox-tts 0.1.7 requires torch==2.6.0" in finding["message"]
    assert finding["message"].endswith("Install torch 2.7.0+cu128 first, and then chatterbox-tts with --no-deps.")
    assert not finding["fixes"]


def test_a_uv_project_is_told_to_override_as_a_sync_would_undo_an_install_by_hand(sandbox):
    project = '[project]\nname = "demo"\nversion = "1"\ndependencies = ["chatterbox-tts==0.1.7"]\n\n[tool.uv]\n'
    message = sandbox.given({"pyproject.toml": project}, RTX_5090).finding("gpu-unsupported")["message"]
    assert message.endswith('Add `override-dependencies = ["torch==2.7.0", "torchaudio==2.7.0"]` to [tool.uv].')


@pytest.mark.parametrize(
    ("other", "floor"), [("numpy", False), ("whisperx==3.8.6\nunheard-of", False), ("unheard-of", True)]
)
def test_torch_gets_a_floor_only_where_a_hidden_cap_could_reach_a_cpu_build(sandbox, other, floor):
    sandbox.given(f"torch\n{other}\n", WINDOWS).fix("--change-versions")
    assert ("torch>=" in sandbox.text()) == floor
    assert not sandbox.faults()


@pytest.mark.parametrize(
    ("text", "advised"),
    [("torch\n", "2.5.1+cu124"), ("torch==2.7.1\n", "2.7.1+cu126"), ("torch>=2.3\nwhisperx==3.8.6\n", "2.8.0+cu128")],
)
def test_the_advice_for_an_environment_keeps_within_the_files(sandbox, text, advised):
    sandbox.given(text, LINUX, installed={"torch": "2.5.1+cpu"})
    assert f"such as torch {advised}" in sandbox.finding("cpu-only-build")["message"]


def test_an_add_on_without_a_wheel_for_any_torch_that_runs_here_is_named(sandbox):
    sandbox.given("-f https://data.dgl.ai/wheels/torch-2.4/cu121/repo.html\ntorch==2.4.0\ndgl\n", RTX_5090)
    finding = sandbox.finding("gpu-unsupported")
    assert "No wheel of dgl is known for that torch" in finding["message"]
    assert not finding["fixes"]


@pytest.mark.slow
def test_packages_that_share_a_torch_and_still_clash_are_named(sandbox):
    sandbox.given("torch\ntorchvision\ntqdm\ntimm\nsentence-transformers\nwhisperx\nsglang\n", LINUX)
    messages = [one["message"] for one in sandbox.check()["findings"] if one["rule"] == "dependency-conflict"]
    assert "sentence-transformers, whisperx and sglang work together" in messages[0]


@pytest.mark.parametrize(
    ("line", "rule", "python"),
    [("whisperx==3.8.6", "python-unsupported", "3.13"), ("vllm", "dependency-conflict", "3.14")],
)
def test_a_package_that_refuses_the_python_needs_another_python(sandbox, line, rule, python):
    sandbox.given(f"{line}\n", machine("linux", "A100", "580.95.05", "3.15.0"))
    assert sandbox.finding(rule)["message"].endswith(f"not for 3.15. Use Python {python}.")


def test_a_move_that_brings_a_runtime_which_does_not_fit_says_so(sandbox):
    sandbox.given("whisperx==3.8.6\nchatterbox-tts==0.1.7\n", LINUX)
    assert "But ctranslate2 4.4.0 then needs another" in sandbox.finding("dependency-conflict")["message"]


def test_two_packages_without_a_common_torch_are_named_with_one_way_out(sandbox):
    finding = sandbox.given("chatterbox-tts==0.1.7\nsglang==1.0.1\n", LINUX).finding("dependency-conflict")
    assert finding["message"].endswith("Install them in separate environments.")
    assert not finding["fixes"]


def test_a_wheel_in_uvs_sources_keeps_its_release_as_a_url_on_its_line_does(sandbox):
    url = (
        "https://github.com/Dao-AILab/flash-attention/releases/download/v2.8.3/"
        "flash_attn-2.8.3+cu12torch2.8cxx11abiTRUE-cp312-cp312-linux_x86_64.whl"
    )
    head = '[project]\nname = "app"\nversion = "1"\ndependencies = ["torch", "flash-attn"]\n'
    sandbox.given({"pyproject.toml": f'{head}\n[tool.uv.sources]\nflash-attn = {{ url = "{url}" }}\n'}, LINUX)
    finding = sandbox.finding("extension-mismatch")
    assert "Move to torch 2.8.0" in finding["message"]
    assert [fix["title"] for fix in finding["fixes"]] == ["Cap torch at 2.8.0"]
    assert not sandbox.fix("--change-versions").faults()
    assert url in sandbox.text("pyproject.toml")
    assert sandbox.predicted()["torch"].startswith("2.8.0")


@pytest.mark.parametrize("clash", ["triton==3.1.0", "torchvision==0.20.1"])
def test_a_refused_install_hides_no_other_packages_fault(sandbox, clash):
    sandbox.given(f"torch==2.8.0\nonnxruntime-gpu\n{clash}\n", machine("linux", "RTX 4090", "580.95.05"))
    assert set(sandbox.faults()) == {"companion-mismatch", "runtime-library-conflict"}
    assert not sandbox.fix("--change-versions").faults()


def test_a_fall_back_to_a_release_that_requires_no_torch_is_reported(sandbox):
    message = sandbox.given("torch==2.6.0\nsglang\n", LINUX).finding("dependency-conflict")["message"]
    assert "silently installs a version of sglang" in message
