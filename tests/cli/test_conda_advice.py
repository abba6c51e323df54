"""The commands that are printed for a torch that conda owns."""

import re
import shutil

import pytest

from tests.support.environments import install, site_packages, write, write_conda_record, write_environment
from tests.support.sandbox import BLACKWELL, LINUX, PASCAL, WINDOWS, machine
from tests.support.systems import linux_only

pytestmark = linux_only("the commands are quoted for sh")

CPU = {"torch": "2.5.1+cpu", "torchvision": "0.20.1+cpu"}
INDEX = "--index-url https://download.pytorch.org/whl"


def given_prefix(sandbox, packages, on, *, channel, also=(), made_by="/opt/conda/bin/conda", place="ml"):
    sandbox.given({}, on=on)
    root = write_environment(sandbox.root / place, packages, kind="conda", os=on["os"], python=on["python"])
    write_conda_record(root, "pytorch", packages["torch"].partition("+")[0], channel=channel)
    for name in also:
        write_conda_record(root, name, "1.0")
    write(root / "conda-meta/history", f"==> 2025-01-01 <==\n# cmd: {made_by} create -n ml python\n")
    sandbox.environment = root
    return root


def commands(sandbox):
    """Return the commands that `check` gives, with ROOT for the prefix, once `doctor` and `install` agree."""
    message = next(finding["message"] for finding in sandbox.check()["findings"] if finding["severity"] != "info")
    printed = re.findall("`(.+?)`", message)
    refusal = sandbox.run("install", "--dry-run")
    assert refusal.code == 2
    for output in (refusal.err, sandbox.run("doctor").out):
        assert all(command in " ".join(output.split()) for command in printed), output
    root = str(sandbox.environment)
    return [command.replace(root, "ROOT").replace(root.replace("/", "\\"), "ROOT") for command in printed]


@pytest.mark.parametrize("channel", ["pytorch", "https://repo.anaconda.com/pkgs/main/linux-64"])
def test_a_cpu_build_gets_the_pytorch_channels_cuda_build(sandbox, channel):
    given_prefix(sandbox, CPU, LINUX, channel=channel, also=["cpuonly"])
    assert commands(sandbox) == [
        "conda remove --prefix ROOT --force cpuonly",
        "conda install --prefix ROOT -c pytorch -c nvidia 'pytorch=2.5.1=*cuda12.4*' pytorch-cuda=12.4"
        " 'torchvision=0.20.1=*cu124'",
    ]


@pytest.mark.parametrize(
    ("torch", "on", "specs"),
    [
        ("2.10.0+cpu", LINUX, "'pytorch=2.10.0=cuda130*' cuda-version=13"),
        ("2.10.0+cpu", PASCAL, "'pytorch=2.10.0=cuda129*' cuda-version=12"),
        ("2.10.0+cu130", machine("linux", driver="550.54.14"), "'pytorch=2.10.0=cuda129*' cuda-version=12"),
        ("2.5.1+cpu", BLACKWELL, "'pytorch=2.7.1=cuda129*' cuda-version=12"),
        ("2.14.1+cpu", LINUX, "'pytorch=2.14.1=cuda130*' cuda-version=13"),
    ],
)
def test_conda_forges_build_fits_the_gpu_and_the_driver(sandbox, torch, on, specs):
    given_prefix(sandbox, {"torch": torch}, on, channel="conda-forge", made_by="micromamba")
    assert commands(sandbox) == [f"micromamba install --prefix ROOT -c conda-forge {specs}"]


def test_where_the_channel_has_nothing_the_wheels_follow_the_removal(sandbox):
    packages = {"torch": "2.5.1+cu124", "torchvision": "0.20.1+cu124"}
    given_prefix(sandbox, packages, BLACKWELL, channel="pytorch", also=["pytorch-cuda", "torchtriton"])
    assert commands(sandbox) == [
        "conda remove --prefix ROOT --force pytorch torchvision pytorch-cuda torchtriton",
        f"ROOT/bin/python3 -m pip install torch==2.7.0 torchvision==0.22.0 {INDEX}/cu128",
    ]


def test_pips_companion_makes_way_for_condas(sandbox):
    root = given_prefix(sandbox, {"torch": "2.4.0+cu124"}, LINUX, channel="pytorch", made_by="/a b/bin/mamba")
    install(site_packages(root), "torchvision", "0.20.1+cu124")
    assert commands(sandbox) == [
        "ROOT/bin/python3 -m pip uninstall torchvision",
        "mamba install --prefix ROOT -c pytorch -c nvidia pytorch=2.4.0=0 'torchvision=0.19.0=*cu124'",
    ]


def test_damaged_files_are_written_again_and_an_unknown_channel_is_not_named(sandbox):
    root = given_prefix(sandbox, {"torch": "2.5.1+cu124"}, LINUX, channel="https://x.example/lab", also=["libtorch"])
    shutil.rmtree(site_packages(root) / "torch")
    assert commands(sandbox) == ["conda install --prefix ROOT --force-reinstall pytorch=2.5.1=0 libtorch=1.0=0"]


def test_numpy_is_capped_with_conda(sandbox):
    given_prefix(sandbox, {"torch": "2.2.2+cu121", "numpy": "2.0.0"}, LINUX, channel="pytorch")
    assert commands(sandbox) == ["conda install --prefix ROOT -c pytorch -c nvidia 'numpy<2'"]


def test_pixi_is_told_of_the_driver_in_its_manifest(sandbox):
    given_prefix(sandbox, {"torch": "2.10.0+cpu"}, LINUX, channel="conda-forge", place="w/.pixi/envs/default")
    assert commands(sandbox) == [
        'cuda = "13"',
        f"pixi add --manifest-path {sandbox.root}/w 'pytorch=2.10.0=cuda130*' cuda-version=13",
    ]


def test_a_windows_prefix_is_quoted_for_the_users_shell(sandbox, monkeypatch):
    monkeypatch.setenv("PROMPT", "$P$G")
    made_by = r"C:\Program Files\conda\Scripts\mamba-script.py"
    given_prefix(sandbox, {"torch": "2.5.1+cpu"}, WINDOWS, channel="pytorch", made_by=made_by, place="my envs/ml")
    assert commands(sandbox) == [
        'mamba install --prefix "ROOT" -c pytorch -c nvidia "pytorch=2.5.1=*cuda12.4*" pytorch-cuda=12.4'
    ]


def test_a_pin_in_a_file_for_pip_is_kept(sandbox):
    given_prefix(sandbox, {"torch": "2.5.1+cu124"}, LINUX, channel="pytorch")
    sandbox.given("torch==2.4.1\n")
    assert "'pytorch=2.4.1=*cuda12.4*'" in commands(sandbox)[0]
    sandbox.given("torch==2.6.0\n")
    assert "pip install torch==2.6.0" in commands(sandbox)[1]
