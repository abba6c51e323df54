"""What a check says of other packages' demands on torch, with the bundled releases."""

import pytest

from tests.support.environments import site_packages
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, PASCAL, WINDOWS

RULE = "dependency-conflict"


def lines(text):
    return text.replace(" ", "\n") + "\n"


@pytest.mark.parametrize(
    ("text", "severity", "line", "words"),
    [
        ("torch==2.9.1 pyannote.audio==4.0.2", "error", 2, ["4.0.2 requires torch==2.8.0", "asks for torch==2.9.1"]),
        ("whisperx==3.8.6 chatterbox-tts==0.1.7", "error", 2, ["torch==2.6.0", "torch~=2.8.0"]),
        ("whisperx==3.3.4 ctranslate2==4.6.0", "error", 1, ["requires ctranslate2<4.5.0"]),
        ("torch==2.9.1 chatterbox-tts", "error", 2, ["No other version of chatterbox-tts"]),
        ("torch==2.5.1 whisperx==3.7.2", "error", 2, ["3.7.2 requires"]),
        ("torch==2.16.0 whisperx", "warning", 2, ["torch~=2.8.0", "whisperx older than 3.7.4"]),
        ("torch torchvision whisperx", "warning", 3, ["whisperx older than 3.7.4"]),
        ("torch==2.16.0 unsloth", "warning", 2, ["unsloth older than 2026.3.12"]),
        ("torch==2.16.0 vllm", "warning", 2, ["a version of vllm older than"]),
    ],
)
def test_a_conflict_names_both_sides_on_the_dependents_line(sandbox, text, severity, line, words):
    finding = sandbox.given(lines(text), on=LINUX).finding(RULE)
    assert (finding["severity"], finding["line"]) == (severity, line)
    assert [word for word in words if word not in finding["message"]] == []


@pytest.mark.parametrize(
    "text",
    [
        "torch whisperx",
        "whisperx torch torchvision torchaudio",
        "torch==2.8.0 whisperx",
        "torch==2.2.2 torchvision==0.17.2 numpy<2 transformers accelerate lightning peft timm",
        "torch==2.4.1 torchaudio==2.4.1 pyannote.audio",
        "torch==2.4.1 xformers",
        "torch==2.8.0 vllm",
        "torch==2.16.0 whisperx==3.4.5",
        "torch==2.9.1 whisperx@git+https://example.org/whisperx",
    ],
)
def test_releases_that_go_together_are_no_conflict(sandbox, text):
    assert RULE not in sandbox.given(lines(text), on=LINUX).findings()


def test_two_packages_that_clash_with_one_pin_are_two_findings(sandbox):
    sandbox.given(lines("torch==2.9.1 whisperx==3.8.6 chatterbox-tts==0.1.7"), on=LINUX)
    assert [finding["line"] for finding in sandbox.check()["findings"] if finding["rule"] == RULE] == [2, 3]


def test_a_private_index_may_hold_other_metadata(sandbox):
    sandbox.given("-i https://example.org/simple\n" + lines("torch==2.9.1 pyannote.audio==4.0.2"), on=LINUX)
    assert sandbox.findings()[RULE] == "warning"


def test_a_forced_torch_that_does_not_fit_is_reported_on_the_line_that_forces_it(sandbox):
    assert sandbox.given(lines("torch numpy chatterbox-tts"), on=BLACKWELL).finding("gpu-unsupported")["line"] == 3


def test_a_later_command_that_brings_pypis_cpu_build_is_reported(sandbox):
    script = (
        f"pip install torch==2.9.1 torchaudio==2.9.1 --index-url {INDEX}/cu128\npip install chatterbox-tts==0.1.7\n"
    )
    finding = sandbox.given({"install.bat": script}, on=WINDOWS).finding("cpu-only-build")
    assert finding["line"] == 2
    assert "chatterbox-tts 0.1.7 requires torch==2.6.0, so pip replaces the earlier torch" in finding["message"]
    assert sandbox.given({"install.bat": script.replace("install chat", "install --no-deps chat")}).faults() == set()


def test_uvs_override_sets_the_demand_aside(sandbox):
    project = '[project]\nname = "demo"\nversion = "1"\ndependencies = ["chatterbox-tts==0.1.7"]\n[tool.uv]\n'
    project += 'override-dependencies = ["torch==2.8.0", "torchaudio==2.8.0"]\n'
    assert sandbox.given({"pyproject.toml": project}, on=BLACKWELL).faults() == set()
    assert sandbox.predicted()["torch"] == "2.8.0+cu128"


def with_private_dependent(sandbox, text, torch):
    sandbox.given(lines(text), on=LINUX, installed={"torch": torch, "private": "0.3"})
    metadata = site_packages(sandbox.environment) / "private-0.3.dist-info/METADATA"
    metadata.write_text(metadata.read_text() + "Requires-Dist: torch<2.6\n")
    return sandbox


def test_an_installed_package_that_the_matrix_lacks_holds_torch(sandbox):
    assert with_private_dependent(sandbox, "torch private", "2.5.1+cu124").predicted()["torch"] == "2.5.1+cu124"


def test_a_new_pin_that_an_installed_package_forbids_is_a_conflict(sandbox):
    assert with_private_dependent(sandbox, "torch==2.9.1 private==0.3", "2.5.1+cu124").findings()[RULE] == "error"


@pytest.mark.parametrize("text", ["torch==2.9.1", "torch private", "torch==2.9.1 private==0.3"])
def test_a_package_beside_a_newer_torch_than_it_admits_is_left_alone(sandbox, text):
    assert with_private_dependent(sandbox, text, "2.9.1+cu128").faults() == set()


def test_a_package_that_the_system_lacks_brings_no_torch_to_judge(sandbox):
    assert sandbox.given("vllm==0.10.1\n", on=WINDOWS).faults() == {"platform-unsupported-package"}
    assert "cpu-only-build" in sandbox.given("vllm==0.10.1\ntimm\n").faults()


def test_a_package_that_would_follow_torch_back_is_not_blamed_for_it(sandbox):
    finding = sandbox.given(lines("torch pytorch-metric-learning"), on=PASCAL).finding("gpu-unsupported")
    assert (finding["line"], "pytorch-metric-learning 3" in finding["message"]) == (1, False)
