"""`torchready suggest`."""

import re
import shlex

import pytest

from tests.differential.generate import seeds
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, WINDOWS, machine
from tests.support.schema import validated
from tests.support.suggesting import pasted, sampled_machine, suggested
from tests.support.vendor_machines import RADEON, RADEON_ON_WINDOWS

pytestmark = pytest.mark.usefixtures("warm_matrix")

OTHERS = ["torchvision", "torchaudio", "timm", "tqdm", "vllm", "flash-attn", "xformers", "torch-scatter", "whisperx"]
OTHERS += ["onnxruntime-gpu", "faster-whisper", "bitsandbytes", "transformers[torch]", "mmcv", "a-private-package"]


def test_standard_output_holds_only_the_commands(sandbox):
    outcome = sandbox.given("torch==1.0\n").run("suggest", "torch==2.5.1", "torchvision", "tqdm>=4")
    assert outcome.code == 0
    assert outcome.out.splitlines() == [
        f"pip install torch==2.5.1+cu124 torchvision==0.20.1+cu124 --index-url {INDEX}/cu124",
        'pip install torch==2.5.1+cu124 "tqdm>=4"',
    ]
    assert "RTX 4090" in outcome.err


@pytest.mark.parametrize("installer", ["pip", "uv", "poetry"])
@pytest.mark.parametrize("seed", seeds(24))
def test_what_is_printed_passes_a_check_and_all_else_is_accounted_for(sandbox, seed, installer):
    chance, variants, on = sampled_machine(seed)
    packages = ["torch", *chance.sample(OTHERS, chance.randint(0, 3))]
    result = suggested(sandbox, *packages, "--installer", installer, on=on)

    if not result["commands"]:
        # AMD has no build for some cards on Python 3.10.
        assert not validated(sandbox.run("matrix", "show", "--format", "json", on=on).out)["builds"]["releases"]
        return
    outcome = pasted(sandbox, "\n".join(result["commands"]), on=on)
    assert outcome.code == 0, outcome.out + outcome.err
    assert re.match(variants, result["packages"][0]["variant"])
    named = {package["name"] for package in result["packages"]} | {problem["package"] for problem in result["problems"]}
    assert {package.partition("[")[0] for package in packages} <= named


@pytest.mark.parametrize("on", [WINDOWS, BLACKWELL, RADEON, RADEON_ON_WINDOWS, MAC])
def test_the_build_is_the_one_that_fix_leads_to(sandbox, on):
    fixed = sandbox.given("torch\ntorchvision\n", on=on).fix("--change-versions").predicted()
    torch = suggested(sandbox, "torch", "torchvision")["packages"][0]
    assert f"{torch['version']}+{torch['variant']}" == fixed["torch"]


def test_an_add_on_gets_the_torch_that_has_its_wheel(sandbox):
    torch, add_on = suggested(sandbox, "flash-attn", on=LINUX)["packages"]
    series = torch["version"].rpartition(".")[0]
    assert re.search(rf"torch{series}cxx11abi\w+-cp312-cp312-linux_x86_64\.whl$", add_on["requirement"])


def test_an_add_on_without_a_wheel_is_built_after_torch_where_it_can_be(sandbox):
    result = suggested(sandbox, "torch==2.5.1", "detectron2", on=LINUX | {"toolkit": "12.4"})
    first, tools, build = map(shlex.split, result["commands"])
    assert first == ["pip", "install", "torch==2.5.1"]
    assert "setuptools" in tools
    assert {"torch==2.5.1", "--no-build-isolation"} <= set(build)
    assert [package["compiled"] for package in result["packages"]] == [False, True]


@pytest.mark.parametrize(
    ("on", "package", "rule"),
    [
        (WINDOWS, "flash-attn", "toolkit-missing"),
        (WINDOWS, "vllm", "platform-unsupported-package"),
        (MAC, "flash-attn", "platform-unsupported-package"),
        (RADEON, "vllm", "extension-mismatch"),
    ],
)
def test_what_cannot_be_had_is_left_out_with_the_reason(sandbox, on, package, rule):
    result = suggested(sandbox, "torch", package, on=on)
    assert [(problem["package"], problem["rule"]) for problem in result["problems"]] == [(package, rule)]
    assert result["commands"] == suggested(sandbox, "torch", on=on)["commands"]


@pytest.mark.parametrize(
    ("packages", "nearest"), [(["torch==2.5.1"], "2.7.0+cu128"), (["torch==2.7.1", "whisperx==3.8.6"], "2.8.0")]
)
def test_a_pin_is_never_moved_unasked(sandbox, packages, nearest):
    outcome = sandbox.run("suggest", *packages, on=BLACKWELL)
    assert (outcome.code, outcome.out) == (1, "")
    assert nearest in outcome.err


def test_where_no_torch_fits_no_other_package_is_blamed(sandbox):
    result = suggested(sandbox, "torch", "mmcv", on=RADEON_ON_WINDOWS | {"python": "3.10.4"})
    assert (result["commands"], [problem["package"] for problem in result["problems"]]) == ([], [None])


def test_a_fault_of_a_package_that_is_pulled_in_costs_only_one_that_was_named(sandbox):
    result = suggested(sandbox, "whisperx", "vllm", "--installer", "poetry", on=BLACKWELL | {"python": "3.13.4"})
    assert [problem["package"] for problem in result["problems"]] == ["vllm"]
    assert "whisperx" in result["commands"][-1]


def test_a_missing_driver_fails_but_does_not_withhold_the_commands(sandbox):
    result = suggested(sandbox, on=machine("linux", driver=None))
    assert result["commands"]
    assert [problem["rule"] for problem in result["problems"]] == ["driver-missing"]


def test_what_a_build_needs_beside_it_is_added(sandbox):
    result = suggested(sandbox, "pytorch==2.2.2", on=LINUX)
    assert result["commands"] == ['pip install torch==2.2.2 "numpy<2"']


def test_an_installed_torch_that_fits_is_kept(sandbox):
    sandbox.given({}, installed={"torch": "2.6.0+cu126"})
    result = suggested(sandbox, "torchvision")
    assert [package["requirement"] for package in result["packages"]] == [
        "torch==2.6.0+cu126",
        "torchvision==0.21.0+cu126",
    ]


def test_with_no_python_known_it_takes_one_that_has_every_wheel(sandbox):
    result = suggested(sandbox, "flash-attn", on=machine("linux", driver="580.95.05", python=None))
    assert f"-cp{result['python'].replace('.', '')}-" in result["packages"][-1]["requirement"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["--os", "linux"], "--gpu"), (["--gpu", "4090"], "--driver"), (["a-private-package"], "a-private-package")],
)
def test_what_is_not_known_is_named(sandbox, arguments, said):
    assert said in " ".join(suggested(sandbox, *arguments, on=MAC)["not_judged"])


def test_the_users_mirror_takes_the_place_of_the_index_unless_it_has_a_password(here, monkeypatch):
    monkeypatch.setenv("TORCHREADY_MIRROR", "https://mirror.example.org/whl/")
    assert here.run("suggest", "torch==2.5.1").out.split()[-1] == "https://mirror.example.org/whl/cu124"
    monkeypatch.setenv("TORCHREADY_MIRROR", "https://me:hunter2@mirror.example.org/whl/")
    assert here.run("suggest", "torch==2.5.1").out.split()[-1] == f"{INDEX}/cu124"


@pytest.mark.parametrize(
    "word",
    [
        "--index-url=https://example.org",
        "-e .",
        "torch; rm -rf x",
        "torch && calc",
        "torch\ncalc",
        "tqdm===$(calc",
        "tqdm===`calc`",
        'tqdm @ https://example.org/"&calc&".whl',
        "tqdm @ https://example.org/%PATH%.whl",
        "tqdm @ https://me:hunter2@example.org/tqdm-1-py3-none-any.whl",
        "evil.zip",
        "requirements.txt",
        "environment.yml",
        "2.5.1",
        "cu121",
        "cuda",
        "pip3 install torch",
        "torch=2.5.1",
        "",
    ],
)
def test_a_word_that_is_more_than_a_package_is_refused(sandbox, word):
    outcome = sandbox.bare("suggest", "--os", "mac", "--", "torch", word)
    assert (outcome.code, outcome.out) == (2, "")
    assert "hunter2" not in outcome.err


@pytest.mark.parametrize("between", [",", " ", ", "])
def test_packages_in_one_word_are_told_apart(sandbox, between):
    packages = ["torch >=2.4, <2.6", "transformers[torch,vision]", "ruamel.yaml"]
    assert suggested(sandbox, between.join(packages)) == suggested(sandbox, *packages)


def test_packages_that_bring_no_torch_are_said_to_and_pass_a_check(sandbox):
    outcome = sandbox.run("suggest", "transformers", "tqdm")
    assert "does not install torch" in outcome.err
    assert (outcome.code, pasted(sandbox, outcome.out).code) == (0, 0)


def test_an_add_on_that_has_a_wheel_but_no_code_for_the_gpu_is_left_out(sandbox):
    result = suggested(sandbox, "torch", "flash-attn", on=machine("linux", "Tesla T4"))
    assert [(problem["package"], problem["rule"]) for problem in result["problems"]] == [("flash-attn", "known-issue")]
    assert [package["name"] for package in result["packages"]] == ["torch"]
