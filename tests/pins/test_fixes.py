"""What `fix` writes in requirement files."""

import pytest

from tests.support.sandbox import BLACKWELL, INDEX, LINUX, MAC, PASCAL, WINDOWS, machine

pytestmark = pytest.mark.usefixtures("warm_matrix")

MIRROR = "https://mirror.example.edu/pytorch-wheels"
OLD_DRIVER = machine(driver="576.28")
HERE = 'sys_platform == "linux" and platform_machine == "x86_64"'
ELSEWHERE = 'sys_platform != "linux" or platform_machine != "x86_64"'
KEEPING = [
    (
        WINDOWS,
        "torch==2.5.1\ntorchvision==0.20.1\n",
        "-f B/cu124/torch/\n-f B/cu124/torchvision/\ntorch==2.5.1\ntorchvision==0.20.1\n",
    ),
    (WINDOWS, "flask\r\ntorch==2.5.1", "flask\r\n-f B/cu124/torch/\r\ntorch==2.5.1"),
    (WINDOWS, "torch>=2.4,<2.6\n", "-f B/cu124/torch/\ntorch>=2.4,<2.6\n"),
    (WINDOWS, "torch===2.5.1\n", "-f B/cu124/torch/\ntorch==2.5.1\n"),
    (WINDOWS, "--extra-index-url B/cu121/  # gpu\ntorch==2.7.1\n", "--extra-index-url B/cu126/  # gpu\ntorch==2.7.1\n"),
    (WINDOWS, "-f B/cu124\ntorch==2.5.1\n", "-f B/cu124/torch/\ntorch==2.5.1\n"),
    (WINDOWS, "-f B/torch_stable.html\ntorch==2.4.1+cu121\n", "-f B/cu121/torch/\ntorch==2.4.1+cu121\n"),
    (
        OLD_DRIVER,
        f"-f {MIRROR}/cu130\ntorch==2.10.0+cu130\n",
        f"-f {MIRROR}/cu130\n-f {MIRROR}/cu128/torch/\n"
        'torch==2.10.0+cu128; sys_platform == "win32"\ntorch==2.10.0+cu130; sys_platform != "win32"\n',
    ),
    (WINDOWS, f"-f {MIRROR}/cu121\ntorch==2.6.0+cu121\n", f"-f {MIRROR}/cu126\ntorch==2.6.0+cu126\n"),
    (WINDOWS, "torch==2.7.1\n", "-f B/cu126/torch/\ntorch==2.7.1\n"),
    (
        machine(gpu="RTX 5090"),
        "torch==2.7.1\n",
        '-f B/cu128/torch/\ntorch==2.7.1; sys_platform == "win32"\ntorch===2.7.1; sys_platform != "win32"\n',
    ),
    (
        BLACKWELL,
        "--index-url B/cu118\ntorch==2.7.1\n",
        '--index-url B/cu128\n-f B/cu118/torch/\ntorch==2.7.1; sys_platform == "linux"\n'
        'torch==2.7.1,!=2.7.1+cu128; sys_platform != "linux"\n',
    ),
    (
        OLD_DRIVER,
        "--index-url B/cu130\ntorch>=2.4,<2.11\n",
        '--index-url B/cu130\n-f B/cu128/torch/\ntorch==2.10.0+cu128; sys_platform == "win32"\n'
        'torch>=2.4,<2.11; sys_platform != "win32"\n',
    ),
    (MAC, "--index-url B/cu124\ntorch==2.5.1+cu124\n", "--extra-index-url B/cu124\ntorch==2.5.1\n"),
    (
        WINDOWS,
        "torch==2.6.0 --index-url B/cu124  # gpu\nflask\n",
        "--extra-index-url B/cu124\ntorch==2.6.0  # gpu\nflask\n",
    ),
    (WINDOWS, "torch==2.9.1\n", "-f B/cu128/torch/\ntorch==2.9.1\n"),
    (
        PASCAL,
        "--extra-index-url B/cu128\ntorch==2.8.0\n",
        f"--extra-index-url B/cu128\n-f B/cu126/torch/\ntorch==2.8.0+cu126; {HERE}\ntorch==2.8.0; {ELSEWHERE}\n",
    ),
    (
        WINDOWS,
        "torch==2.5.1\nxformers==0.0.28.post3\n",
        "-f B/cu124/torch/\n-f B/cu124/xformers/\ntorch==2.5.1\nxformers==0.0.28.post3\n",
    ),
    (
        WINDOWS,
        "-i B/cu128\ntorch==2.7.1\nrequests>=2.31\n",
        "--extra-index-url B/cu128\ntorch==2.7.1\nrequests>=2.31\n",
    ),
    (WINDOWS, "torch==2.5.1 -f B/cu124/torch/\nsix -f B/cu124/torch/\n", "-f B/cu124/torch/\ntorch==2.5.1\nsix\n"),
    (WINDOWS, "torch==2.5.1--find-links B/cu124/torch/\n", "--find-links B/cu124/torch/\ntorch==2.5.1\n"),
    (LINUX, "torch @ B/cu124\n", "--extra-index-url B/cu124\ntorch\n"),
    (LINUX, "torch==2.5.1\npytorch==1.0\n", "torch==2.5.1\n"),
    (WINDOWS, "nvidia-cudnn-cu12==8.9.2.26\n", 'nvidia-cudnn-cu12==8.9.2.26; sys_platform == "linux"\n'),
    (
        machine(gpu=None, python="3.7.4"),
        "torch==1.2.0\n",
        '-f B/cpu/torch/\ntorch==1.2.0+cpu; sys_platform == "win32"\ntorch===1.2.0; sys_platform != "win32"\n',
    ),
    (WINDOWS, "pytorch==2.5.1\n", "-f B/cu124/torch/\ntorch==2.5.1\n"),
    (LINUX, "pip install torch==2.5.1 torchvision==0.20.1\n", "torch==2.5.1\ntorchvision==0.20.1\n"),
    (WINDOWS, "\u2013index-url B/cu124\ntorch==2.5.1+cu124\n", "--index-url B/cu124\ntorch==2.5.1+cu124\n"),
    (LINUX, "torch==2.5.1; sys_platform == \u201clinux\u201d\n", 'torch==2.5.1; sys_platform == "linux"\n'),
    (LINUX, '"torch==2.5.1",\n', "torch==2.5.1\n"),
    (MAC, 'triton==3.1.0; python_version > "3"\n', 'triton==3.1.0; python_version > "3" and sys_platform == "linux"\n'),
    (machine("linux", gpu=None), "torch==2.5.1+rocm6.2\n", "--extra-index-url B/rocm6.2\ntorch==2.5.1+rocm6.2\n"),
    (
        WINDOWS,
        "nvidia-cublas-cu12==12.1.3.1\ntorch==2.4.1\n",
        "nvidia-cublas-cu12==12.1.3.1\n-f B/cu121/torch/\ntorch==2.4.1\n",
    ),
]
MOVING = [
    (WINDOWS, "torch>=2.4\n", "-f B/cu132/torch/\ntorch>=2.4,<=2.15.0\n"),
    (
        PASCAL,
        "timm\n",
        f"-f B/cu126/torch/\n-f B/cu126/torchvision/\ntorch<=2.14.1; {HERE}\ntorchvision<=0.29.1; {HERE}\ntimm\n",
    ),
    (
        BLACKWELL,
        "--index-url B/cu121\ntorch\n",
        "--index-url B/cu129\n-f B/cu121/torch/\n"
        'torch; sys_platform == "linux"\ntorch<=2.5.1; sys_platform != "linux"\n',
    ),
    (LINUX, "torch==2.5.1\ntorchaudio\n", "torch==2.5.1\ntorchaudio==2.5.1\n"),
    (LINUX, "-i B/cu118\ntorch\nflask\n", "--extra-index-url B/cu118\ntorch<=2.7.1\nflask\n"),
    (LINUX, "torch==2.10.0\ntorchcodec\n", f"torch==2.10.0\ntorchcodec==0.10.0; {HERE}\ntorchcodec; {ELSEWHERE}\n"),
    (LINUX, "torch==2.4.0\nxformers==0.0.22.post4\n", "torch==2.4.0\nxformers==0.0.27.post2\n"),
    (LINUX, "torch==2.3.2\n", "torch==2.3.1\n"),
    (
        machine("macos", None, arch="x86_64"),
        "torch==2.6.0\n",
        'torch==2.2.2; sys_platform == "darwin" and platform_machine == "x86_64"\n'
        'torch==2.6.0; sys_platform != "darwin" or platform_machine != "x86_64"\n',
    ),
    (LINUX, "torch==2.2.2\nnumpy>=1.20,<3\n", "torch==2.2.2\nnumpy>=1.20,<2\n"),
    (
        BLACKWELL,
        "torch==2.2.2  # old\n",
        '-f B/cu128/torch/\ntorch==2.7.0; sys_platform != "darwin"  # old\ntorch==2.2.2; sys_platform == "darwin"\n',
    ),
]


def spelled(text):
    return text.replace(" B/", f" {INDEX}/")


@pytest.mark.parametrize(("on", "before", "after"), KEEPING, ids=range(len(KEEPING)))
def test_fix_that_keeps_versions(sandbox, on, before, after):
    assert sandbox.given(spelled(before), on=on).fix().text() == spelled(after)
    assert sandbox.faults() == set()


@pytest.mark.slow
@pytest.mark.parametrize(("on", "before", "after"), MOVING, ids=range(len(MOVING)))
def test_fix_that_changes_versions(sandbox, on, before, after):
    assert sandbox.given(spelled(before), on=on).fix().text() == spelled(before)
    assert sandbox.fix("--change-versions").text() == spelled(after)
    assert sandbox.faults() == set()


def test_a_freeze_loses_the_libraries_of_the_old_build(sandbox):
    sandbox.given("nvidia-nccl-cu12==2.21.5\nsix==1.16.0\ntorch==2.5.1\ntriton==3.1.0\n", on=BLACKWELL)
    assert sandbox.fix("--change-versions").text() == spelled(
        "six==1.16.0\n-f B/cu128/torch/\ntorch==2.7.0\ntriton==3.3.0\n"
    )


def test_the_second_action_is_an_extra_index(sandbox):
    titles = [fix["title"] for fix in sandbox.given("torch==2.5.1").finding("cpu-only-build")["fixes"]]
    assert titles[1:] == [f"{titles[0]}, searched for all packages"]


def test_the_installed_variant_is_preferred(sandbox):
    sandbox.given("torch==2.5.1\n", installed={"torch": "2.4.1+cu118"}).fix()
    assert "cu118/torch/" in sandbox.text()


def test_a_shared_file_gets_no_source_that_would_change_its_other_routes(sandbox):
    files = {
        "requirements-gpu.txt": "-r base.txt\n",
        "requirements-cpu.txt": spelled("--extra-index-url B/cpu\n-r base.txt\n"),
        "base.txt": "torch==2.5.1\n",
    }
    sandbox.given(files).fix()
    assert sandbox.text("requirements-gpu.txt") == spelled("-f B/cu124/torch/\n-r base.txt\n")
    assert sandbox.text("base.txt") == files["base.txt"]


@pytest.mark.parametrize(
    ("files", "command"),
    [
        ({"requirements.txt": "torch==2.5.1 --hash=sha256:00\n"}, "pip install torch==2.5.1+cu124 -f"),
        (
            {
                "requirements.txt": "# This file is autogenerated by pip-compile\ntorch==2.5.1\n",
                "requirements.in": "six\n",
            },
            "pip-compile -f",
        ),
    ],
)
def test_hashed_and_generated_files_get_a_command(sandbox, files, command):
    (fix,) = sandbox.given(files).finding("cpu-only-build")["fixes"]
    assert fix["command"].startswith(command)
    assert sandbox.fix("--change-versions").text() == files["requirements.txt"]


def test_info_is_left_to_the_editor(sandbox):
    text = spelled("--extra-index-url B/cpu\ntorch==2.5.1+cpu\n")
    assert "cu124" in sandbox.given(text).finding("cpu-only-build")["fixes"][0]["title"]
    assert sandbox.fix("--change-versions").text() == text
