"""The record of a package's release, as it is gathered from the data files."""

import pytest

from torchready.matrix.matrix import Matrix
from torchready.system.matrix_files import bundled_matrix

MATRIX = bundled_matrix()
LINUX, WINDOWS = "linux-x86_64", "windows-x86_64"


def test_what_installers_see_can_be_looser_than_what_a_release_was_built_against():
    release = MATRIX.release("torchtext", "0.18.0", LINUX)
    assert release.specifier_for("torch") == ">=2.3.0"
    assert (release.works_with("2.3.1"), release.works_with("2.5.1")) == (True, False)


def test_one_platforms_wheel_can_require_any_torch():
    required = [MATRIX.release("torchvision", "0.12.0", one).specifier_for("torch") for one in (LINUX, "macos-arm64")]
    assert required == ["==1.11.0", ""]


@pytest.mark.parametrize(
    ("platform", "variant", "python", "expected"),
    [
        (LINUX, "cu124", (3, 12), ["triton==3.1.0"]),
        (LINUX, "cu124", (3, 13), []),
        (LINUX, "cu124", None, []),
        (LINUX, "cpu", (3, 12), []),
        (LINUX, "rocm6.2", (3, 12), ["pytorch-triton-rocm"]),
        (WINDOWS, "cu124", (3, 12), []),
    ],
)
def test_torchs_own_dependencies(platform, variant, python, expected):
    dependencies = MATRIX.release("torch", "2.5.1", platform).dependencies(variant=variant, python=python)
    assert list(map(str, dependencies)) == expected


def test_numpy_2_came_later_to_windows():
    assert [MATRIX.release("torch", "2.3.1", one).built_against.numpy_major for one in (LINUX, WINDOWS)] == [2, 1]


@pytest.mark.parametrize(("version", "specifier"), [("1.11.4", "<2"), ("1.13.0", ""), (None, "")])
def test_a_release_can_require_another_package_than_torch(version, specifier):
    assert MATRIX.release("scipy", version, LINUX).specifier_for("numpy") == specifier


@pytest.mark.parametrize(
    ("name", "extras", "pulled"),
    [
        ("timm", (), ["torch", "torchvision"]),
        ("transformers", (), []),
        ("transformers", ("torch",), ["torch"]),
        ("xformers", (), ["torch"]),
        ("torchcodec", (), []),
        ("requests", (), []),
    ],
)
def test_what_a_package_pulls_in(name, extras, pulled):
    assert MATRIX.packages[name].pulls_in(extras) == pulled


def test_a_release_that_is_not_listed_is_not_paired():
    release = MATRIX.release("torchvision", "99.0.0", LINUX)
    assert (release.is_paired, release.works_with("2.5.1"), release.builds) == (False, True, ())


def test_only_a_release_before_the_last_pin_predates_it():
    predates = [MATRIX.release("torchvision", one, LINUX).predates_torch_pin for one in ("0.1.6", "0.20.1", "0.29.2")]
    assert predates == [True, False, False]


def test_builds_are_read_only_when_they_are_asked_for():
    read = []
    matrix = Matrix(lambda name: read.append(name) or MATRIX.data(name))
    release = matrix.release("torchvision", "0.20.1", LINUX)
    assert f"builds/{LINUX}" not in read
    assert ("torchvision", "0.20.1", "cu124", "cu124") in [build.identity for build in release.builds]
