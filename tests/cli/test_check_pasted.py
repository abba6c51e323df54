"""`torchready check -`."""

import json

import pytest

from tests.support.index import PYPI, LoopbackIndex, Wheel
from tests.support.sandbox import BLACKWELL, INDEX, LINUX, WINDOWS
from tests.support.schema import validated
from tests.support.suggesting import pasted

pytestmark = pytest.mark.usefixtures("warm_matrix")

PLAIN = "pip install torch==2.5.1 torchvision"
CORRECTED = f"install torch==2.5.1+cu124 torchvision==0.20.1+cu124 --index-url {INDEX}/cu124"


def judged(sandbox, text, on=None):
    """Return the failing rules, and the commands to run instead."""
    outcome = pasted(sandbox, text, "--format", "json", on=on)
    failing = [finding for finding in validated(outcome.out)["findings"] if finding["severity"] != "info"]
    assert outcome.code == bool(failing)
    commands = [fix["command"] for finding in failing for fix in finding["fixes"]]
    return {finding["rule"] for finding in failing}, commands[0] if commands else None


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        f"```bash\n$ {PLAIN}\n```\n",
        f"(venv) me@box:~/project$ {PLAIN}  # for the GPU",
        f"PS C:\\Users\\me> {PLAIN}",
        f"(base) C:\\Users\\me>{PLAIN}",
        f"!{PLAIN} -q",
        f"%{PLAIN}",
        f"> 1. Run `{PLAIN}` first, and don't wait.",
        "pip install \\\n>   torch==2.5.1 \\\n>   torchvision",
        "pip install ^\r\nMore? torch==2.5.1 ^\r\n torchvision",
        "pip install `\r\n>> torch==2.5.1 `\r\n torchvision",
        "python -m venv .venv\rsource .venv/bin/activate\rpip install -U pip\rpip install torch==2.5.1 torchvision\r",
        "torch==2.5.1\n# pip install these\ntorchvision\n",
        "```\ntorch==2.5.1\ntorchvision\n```",
        f"{PLAIN}\r\n".encode("utf-16"),
        f"{PLAIN}\r\n".encode("utf-8-sig"),
    ],
)
def test_a_command_is_the_same_however_it_was_copied(sandbox, text):
    assert judged(sandbox, text) == ({"cpu-only-build"}, f"pip {CORRECTED}")


@pytest.mark.parametrize("start", ["pip3", "py -3.12 -m pip", ".\\python_embeded\\python.exe -m pip", "uv pip"])
def test_the_correction_starts_the_same_installer(sandbox, start):
    assert judged(sandbox, f"{start} install -U torch==2.5.1 torchvision")[1] == f"{start} {CORRECTED}"


@pytest.mark.parametrize(
    ("on", "text", "rule"),
    [
        (WINDOWS, "poetry add torch@^2.5", "cpu-only-build"),
        (WINDOWS, "uv add torch", "cpu-only-build"),
        (WINDOWS, "pip install --no-deps torch==2.5.1", "cpu-only-build"),
        (WINDOWS, "pip install pytorch", "wrong-package-name"),
        (WINDOWS, f"pip install torch \u2013index-url {INDEX}/cu128", "invalid-requirement"),
        (WINDOWS, f"pip install torch\npip install torch --index-url {INDEX}/cu128", "cpu-only-build"),
        (WINDOWS, f"pip install torch --index-url {INDEX}/cu128\npip install whisperx", "cpu-only-build"),
        (LINUX, f"# On Windows:\npip install torch --index-url {INDEX}/rocm6.4", "wrong-accelerator"),
        (LINUX, "pip install torch numpy=1.26", "invalid-requirement"),
        (LINUX, "pip install torch==2.8.0\npip install timm\npip install torch-scatter", "extension-needs-wheel"),
        (BLACKWELL, "conda install pytorch==2.4.0 pytorch-cuda=12.1 -c pytorch -c nvidia", "gpu-unsupported"),
        (BLACKWELL, f"pip install torch==2.4.0 -i {INDEX}/cu121 && pip install flash-attn", "gpu-unsupported"),
    ],
)
def test_a_fault_is_found_and_the_correction_passes(sandbox, on, text, rule):
    rules, command = judged(sandbox, text, on)
    assert rule in rules
    assert judged(sandbox, command, on) == (set(), None)


def test_the_python_is_that_of_the_environment_which_the_text_makes(sandbox):
    assert judged(sandbox, "pip install torch==2.0.1 numpy==1.26.4", LINUX)[0] == {"python-unsupported"}
    text = "conda create -n old python=3.10\nconda activate old\npip install torch==2.0.1 numpy==1.26.4"
    assert judged(sandbox, text, LINUX)[0] == set()


def test_neither_the_folders_faults_nor_its_environment_count(sandbox):
    files = {"requirements.txt": "torch==2.5.1\n", "torchready.toml": 'ignore = ["cpu-only-build"]'}
    sandbox.given(files, installed={"torch": "2.5.1+cu124"})
    outcome = pasted(sandbox, f"pip {CORRECTED}")
    assert (outcome.code, outcome.out) == (
        0,
        "No problems found. A fresh install gives torch 2.5.1+cu124, which fits your RTX 4090.\n",
    )
    assert judged(sandbox, PLAIN)[0] == {"cpu-only-build"}


def test_a_file_is_read_from_the_folder_that_the_command_runs_in(sandbox):
    sandbox.given("torch==2.5.1\n")
    assert judged(sandbox, "pip install -r requirements.txt")[0] == {"cpu-only-build"}
    outcome = pasted(sandbox, "git clone https://example.org/other\ncd other\npip install -r requirements.txt")
    assert (outcome.code, outcome.out) == (2, "")


def test_an_add_on_is_not_faulted_for_a_torch_that_an_unread_file_may_bring(sandbox):
    outcome = pasted(sandbox, "pip install -r requirements.txt\npip install flash-attn --no-build-isolation", on=LINUX)
    assert outcome.code == 0
    assert "Not checked" in outcome.out
    assert "fresh install gives" not in outcome.out


def test_the_correction_of_an_add_on_alone_keeps_the_installed_torch(sandbox):
    sandbox.given({}, on=LINUX, installed={"torch": "2.7.1+cu128"})
    command = judged(sandbox, "pip install flash-attn")[1]
    assert "torch==2.7.1+cu128" in command
    assert "cu12torch2.7cxx11" in command


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "empty"),
        ("# later\n", "known to bring torch"),
        ("Please see the wiki.", "known to bring torch"),
        ("pip install tqdm git+https://example.org/me/model.git", "known to bring torch"),
        ("pip install tqdm -e .", "nothing was checked"),
        ("pip install git+https://example.org/me/model.git", "known to bring torch"),
        ("pip install a-private-package", "--online"),
        ("pip install -r requirements.txt", "requirements.txt cannot be read"),
        ("pip install onnxruntime-gpu", "torchready suggest onnxruntime-gpu"),
        ('[project]\ndependencies = ["torch"]\n', "name the file"),
        pytest.param("pip install torch\n" * 20_000, "200,000", id="long"),
        pytest.param("`" * 100_000, "4,000", id="long line"),
        pytest.param("pip install torch\n" * 100, "50 installs of torch", id="many installs"),
        ("pip install torch\0", "NUL bytes"),
    ],
)
def test_what_cannot_be_checked_is_refused(sandbox, text, said):
    outcome = pasted(sandbox, text)
    assert (outcome.code, outcome.out) == (2, "")
    assert said in outcome.err


@pytest.mark.parametrize("text", ["sudo apt install git && pip install tqdm", "tqdm\nnumpy<2\n"])
def test_packages_that_are_known_to_need_no_torch_pass(sandbox, text):
    outcome = pasted(sandbox, text, "--format", "json")
    assert (outcome.code, validated(outcome.out)["status"]) == (0, "no-torch")
    assert "does not install torch" in pasted(sandbox, text).out


def test_the_correction_drops_the_backend_that_uv_was_given(sandbox):
    assert (
        judged(sandbox, "uv pip install torch==2.5.1 torchvision --torch-backend rocm6.2")[1] == f"uv pip {CORRECTED}"
    )


def test_commands_that_cannot_be_read_stay_and_the_others_are_corrected(sandbox):
    text = "cd app\npip install torch==2.6.0\npip install -r requirements.txt\nMAX_JOBS=4 pip install flash-attn"
    finding = validated(pasted(sandbox, text, "--format", "json", on=BLACKWELL).out)["findings"][0]
    assert "lines 2 and 4" in finding["fixes"][0]["title"]
    assert judged(sandbox, finding["fixes"][0]["command"], BLACKWELL) == (set(), None)


def test_every_format_has_the_correction(sandbox):
    assert f"\n  pip {CORRECTED}\n" in pasted(sandbox, PLAIN).out
    assert pasted(sandbox, PLAIN, "--format", "github").out.endswith(f"pip {CORRECTED}\n")
    (result,) = json.loads(pasted(sandbox, PLAIN, "--format", "sarif").out)["runs"][0]["results"]
    assert result["message"]["text"].endswith(f"pip {CORRECTED}")


@pytest.mark.parametrize("kind", ["text", "json", "github", "sarif"])
def test_no_password_is_printed(sandbox, kind):
    text = "pip install torch==2.5.1 'tqdm @ https://me:hunter2@example.org/tqdm-1-py3-none-any.whl'"
    outcome = pasted(sandbox, text, "--format", kind)
    assert outcome.code == 1
    assert "hunter2" not in outcome.out + outcome.err


def test_online_it_finds_the_torch_that_an_unknown_package_brings(here, monkeypatch):
    with LoopbackIndex() as index:
        index.add(PYPI, Wheel("a_private_package-1.0-py3-none-any.whl", ["torch==2.5.1"]))
        monkeypatch.setenv("PIP_INDEX_URL", index.url + PYPI)
        monkeypatch.setenv("NO_PROXY", "*")
        outcome = pasted(here, "pip install a-private-package", "--online")
    assert outcome.code == 1
    assert "torch==2.5.1+cu124" in outcome.out
