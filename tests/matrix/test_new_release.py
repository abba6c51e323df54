"""What an update learns, and what the checker then says."""

import os
import random

import pytest

from tests.matrix.indexes import LINUX, MAC, WINDOWS, Raw, wheel
from tests.matrix.support import TODAY, publish, publish_on_index, publish_on_pypi, rows, update
from tests.support import sandbox as machines
from tests.support.index import Wheel
from torchready.system.matrix_files import bundled_matrix, current_matrix, stored_matrix_marker

pytestmark = pytest.mark.slow

CU190 = f"-f {machines.INDEX}/cu190/torch/\n"


def matrix():
    return current_matrix(os.environ)


def needs(release):
    return release.specifier_for("torch"), release.built_against.torch, release.requires_python


def complete(package="torch"):
    return str(matrix().complete_through(package))


def newest_cuda_directory():
    builds = bundled_matrix().builds("torch", "windows-x86_64")
    return next(build.variant for build in builds.all() if build.directory and build.variant.startswith("cu"))


def test_a_new_release_is_learnt_whole(site, sandbox):
    publish(site)
    outcome = sandbox.bare("matrix", "update")
    assert outcome.code == 0, outcome.err
    assert "New releases of torch: 9.0.0\n" in outcome.out
    assert "New directories on PyTorch's index: cu190\n" in outcome.out
    assert "The kernels of torch 9.0.0+cu190 are not known" in outcome.out
    assert "] torchvision" in outcome.err and "] cu190" in outcome.err

    linux, windows = rows("torch", "9.0.0", "linux-x86_64"), rows("torch", "9.0.0", "windows-x86_64")
    assert linux.keys() == windows.keys() == {"pypi", "whl/cpu", "whl/cu190"}
    assert linux["pypi"][2:5] == ("cu190", "", "cp312 cp313 cp313t")
    assert (linux["pypi"].glibc, linux["pypi"].size_mb, linux["pypi"].evidence) == ((2, 28), 540, "seen")
    assert windows["whl/cu190"][2:5] == ("cu190", "cu190", "cp312 cp314")
    assert windows["pypi"].variant == rows("torch", "9.0.0", "macos-arm64")["pypi"].variant == "cpu"
    assert rows("torchvision", "9.0.0", "linux-x86_64")["pypi"].variant == "cu190"
    vision = matrix().release("torchvision", "9.0.0", "linux-x86_64")
    assert needs(vision) == ("==9.0.0", "==9.0.0", ">=3.12")
    assert (vision.built_against.cuda_match, vision.evidence) == ("major", "seen")
    assert matrix().release("torch", "9.0.0", "linux-x86_64").built_against.triton == "12.0.0"
    assert "cu190" in matrix().indexes.directories
    assert complete() == complete("torchvision") == "9.0.0"
    assert matrix().describe_sources(windows["whl/cu190"].source)


def test_the_checker_predicts_the_new_release_and_leaves_its_kernels_unknown(site, sandbox):
    sandbox.given(f"{CU190}torch==9.0.0\n")
    assert sandbox.predicted() == {"torch": None}
    publish(site)
    update()
    assert sandbox.predicted() == {"torch": "9.0.0+cu190"}
    assert sandbox.findings() == {"unknown-build": "info"}
    assert sandbox.given("torch==9.0.0\n").faults() == {"cpu-only-build"}
    assert sandbox.given("torch==9.0.0\ntorchvision==0.20.1\n").faults(on=machines.LINUX) == {"companion-mismatch"}


@pytest.mark.parametrize("gpu", ["RTX 4090", "A GPU that nobody has heard of"])
def test_only_builds_that_are_known_to_fit_are_offered(site, sandbox, gpu):
    publish(site)
    update()
    sandbox.given("torch\n", machines.machine(gpu=gpu))
    assert "cu190" not in sandbox.run("matrix", "show").out
    variant = sandbox.fix("--change-versions").predicted()["torch"].partition("+")[2]
    assert variant.startswith("cu") and variant != "cu190"


def test_unknown_kernels_do_not_make_an_older_series_the_last(site, sandbox):
    publish(site)
    update()
    newest = bundled_matrix().builds("torch", "linux-x86_64").releases[0]
    assert "last-supported-release" not in sandbox.given(f"torch=={newest}\n", machines.LINUX).findings()


def test_guesses_fill_in_for_a_stale_mirror_until_it_catches_up(site, sandbox):
    directory = newest_cuda_directory()
    publish_on_pypi(site)
    assert "The index does not list torch 9.0.0" in update()
    guesses = rows("torch", "9.0.0", "windows-x86_64")
    assert guesses["whl/cpu"].evidence == guesses[f"whl/{directory}"].evidence == "inferred"
    assert complete() != "9.0.0"
    sandbox.given(f"-f {machines.INDEX}/{directory}/torch/\ntorch==9.0.0\n")
    assert sandbox.faults() == set()

    publish_on_index(site)
    report = update()
    assert "confirmed" in report and "dropped" in report
    found = rows("torch", "9.0.0", "windows-x86_64")
    assert (found["whl/cpu"].evidence, found["whl/cpu"].pythons) == ("seen", "cp312 cp314")
    assert f"whl/{directory}" not in found
    assert complete() == "9.0.0"
    assert sandbox.faults() == {"cpu-only-build"}


@pytest.mark.parametrize("part", ["one directory", "one system"])
def test_what_a_partial_mirror_omits_stays_unknown(site, part):
    directory = newest_cuda_directory()
    publish(site)
    if part == "one directory":
        del site.directories[directory]
    else:
        site.directories = {name: [w for w in own if "win" not in w.filename] for name, own in site.directories.items()}
    assert "stays unknown" in update()
    assert rows("torch", "9.0.0", "linux-x86_64")["whl/cu190"].evidence == "seen"
    assert rows("torch", "9.0.0", "windows-x86_64")[f"whl/{directory}"].evidence == "inferred"
    assert rows("torch", "2.5.1", "windows-x86_64")["whl/cu124"].evidence == "seen"
    assert complete() != "9.0.0"


def test_a_partial_package_index_completes_nothing(site):
    site.pypi = [one for one in site.pypi if one.project != "torch"]
    publish(site)
    update()
    assert "pypi" in rows("torch", "2.5.1", "windows-x86_64")
    assert complete() != "9.0.0"


def test_a_release_is_not_complete_in_its_first_week(site):
    publish(site)
    site.uploaded[site.pypi[-2].filename] = "2090-06-10"
    update(TODAY)
    assert complete() != "9.0.0"
    update("2090-06-17")
    assert complete() == "9.0.0"


@pytest.mark.parametrize("layout", ["rewritten", "flat"])
def test_other_layouts_of_a_mirror_give_the_same_rows(site, layout):
    publish(site)
    site.add("cpu", wheel("torch", "9.0.0", MAC))
    update()
    official = matrix()
    os.remove(stored_matrix_marker(os.environ))
    site.layout, site.speaks_json = layout, False
    update()
    for platform in official.platforms:
        expected, found = (
            [build._replace(size_mb=0) for build in one.builds("torch", platform).all() if build.evidence == "seen"]
            for one in (official, matrix())
        )
        assert found == expected
    assert "whl/cpu" in rows("torch", "9.0.0", "macos-arm64")


def test_a_wheel_is_read_in_ranges_and_only_once(site):
    inside = wheel("torch", "9.0.0", LINUX, inside="__version__ = '9.0.0+cu190'\ncuda = '19.0'\n")
    big = inside._replace(files={**inside.files, "torch/lib/libtorch.so": random.Random(0).randbytes(2_000_000)})
    site.pypi.append(big)
    update()
    update()
    assert rows("torch", "9.0.0", "linux-x86_64")["pypi"].variant == "cu190"
    assert 0 < site.bytes_sent[f"/pypi/files/{big.filename}"] < 200_000


@pytest.mark.parametrize("speaks_json", [True, False])
def test_without_ranges_the_metadata_names_the_variant_or_it_is_a_guess(site, speaks_json):
    publish(site)
    site.serves_ranges, site.serves_metadata, site.speaks_json = False, True, speaks_json
    for one in site.pypi:
        site.spoil(f"/pypi/files/{one.filename}", lambda body: Raw(length=3_000_000_000))
    update()
    linux, windows = (rows("torch", "9.0.0", platform)["pypi"] for platform in ("linux-x86_64", "windows-x86_64"))
    assert (linux.variant, linux.evidence) == ("cu190", "seen")
    assert (windows.variant, windows.evidence) == ("cpu", "inferred")
    assert rows("torchvision", "9.0.0", "linux-x86_64")["pypi"].variant == "cu190"

    site.faults.clear()
    update()
    assert rows("torch", "9.0.0", "windows-x86_64")["pypi"].evidence == "seen"


def test_a_companion_whose_needs_cannot_be_read_stays_unknown(site):
    publish(site)
    publish(site, "9.1.0")
    for place, wheels in {"/pypi/files": site.pypi, **{f"/whl/{n}": w for n, w in site.directories.items()}}.items():
        for one in wheels:
            if one.filename.startswith("torchvision-9.0.0"):
                site.spoil(f"{place}/{one.filename}", lambda body: Raw(status=404))
    assert "torchvision 9.0.0 was left out" in update()
    assert rows("torchvision", "9.0.0", "linux-x86_64") == {}
    assert rows("torchvision", "9.1.0", "linux-x86_64")
    assert complete("torchvision") != "9.1.0"


def test_a_companion_that_only_pytorchs_index_has_is_read_there(site):
    publish_on_index(site)
    update()
    assert matrix().release("torchvision", "9.0.0", "linux-x86_64").specifier_for("torch") == "==9.0.0"
    assert complete() != "9.0.0"


def test_the_lesser_companions_get_their_wheels_and_needs(site):
    publish(site)
    site.pypi += [
        wheel("xformers", "9.0", LINUX, "torch==9.0.0+cu190", python="py39-none", requires_python=">= 3.12"),
        wheel("xformers", "9.0", WINDOWS, "torch", python="cp312-abi3"),
        Wheel("xformers-9.0.tar.gz"),
        wheel("torchcodec", "9.0.0", "macosx_14_0_universal2"),
    ]
    update()
    assert needs(matrix().release("xformers", "9.0", "linux-x86_64")) == ("==9.0.0", "==9.0.0", ">=3.12")
    assert needs(matrix().release("xformers", "9.0", "windows-x86_64"))[:2] == ("", "==9.0.0")
    builds = matrix().builds("xformers", "windows-x86_64").of("9.0")
    assert [(build.pythons, build.from_source) for build in builds] == [("py3", False), ("py3", True)]
    codec = matrix().release("torchcodec", "9.0.0", "macos-arm64")
    assert (codec.requires, codec.evidence) == ((), "inferred")
    assert codec.works_with("9.0.0") and not codec.works_with("2.5.1")
    assert rows("torchcodec", "9.0.0", "macos-arm64") and rows("torchcodec", "9.0.0", "macos-x86_64")


def test_a_companion_that_follows_one_bound_to_a_series_is_left_out(site):
    site.pypi.append(wheel("torchcodec", "0.9.7", LINUX))
    assert "torchcodec 0.9.7 was left out, because it does not say which torch" in update()
    assert "0.9.7" not in matrix().packages["torchcodec"].paired_versions


def test_files_that_are_not_covered_are_ignored(site):
    before = bundled_matrix().builds("torch", "linux-x86_64").releases
    for version in ("9.0.0rc1", "9.0.0.dev20900101", "9.0.1+ours"):
        site.pypi.append(wheel("torch", version, LINUX))
    site.pypi += [wheel("torch", "9.0.2", tag) for tag in ("manylinux_2_28_s390x", "musllinux_1_2_x86_64")]
    site.pypi += [wheel("torch", "9.0.3", LINUX, python="pp310-pypy310_pp73"), Wheel("torch-nonsense.whl")]
    site.pypi += [wheel("torch", "0.1.2", LINUX), wheel("torch", "1.7.0", WINDOWS, python="cp38")]
    site.add("cu190_full", wheel("torch", "9.0.4+cu190", LINUX))
    site.add("cpu", wheel("torch", "9.0.5+cu190", LINUX))
    update()
    assert matrix().builds("torch", "linux-x86_64").releases == before
    assert "pypi" not in rows("torch", "1.7.0", "windows-x86_64")


def test_an_abi3_torch_keeps_its_oldest_python(site):
    site.add("cpu", wheel("torch", "9.0.0+cpu", LINUX, python="cp313-abi3"))
    update()
    pythons = rows("torch", "9.0.0", "linux-x86_64")["whl/cpu"].pythons.split()
    assert pythons[:2] == ["cp313", "cp314"] and not any(tag.endswith("t") for tag in pythons)


def test_yanks_and_late_pythons_reach_known_releases(site):
    site.yanked |= {one.filename for one in site.pypi if one.filename.startswith("torch-2.5.0-")}
    site.add("cu124", wheel("torch", "2.5.1+cu124", WINDOWS, python="cp314"))
    site.yanked.remove(next(name for name in site.yanked if name.startswith("torchvision-0.1.6-")))
    update()
    assert rows("torch", "2.5.0", "windows-x86_64")["pypi"].yanked
    assert not rows("torchvision", "0.1.6", "linux-x86_64")["pypi"].yanked
    assert rows("torch", "2.5.1", "windows-x86_64")["whl/cu124"].pythons == "cp39 cp310 cp311 cp312 cp314"

    site.yanked.clear()
    update()
    assert rows("torchvision", "0.1.6", "linux-x86_64")["pypi"].yanked, "a page without marks clears none"


def test_a_later_update_keeps_what_its_indexes_no_longer_show(site):
    old = list(site.pypi), {name: list(wheels) for name, wheels in site.directories.items()}
    publish(site)
    update()
    learnt = rows("torch", "9.0.0", "linux-x86_64")
    site.pypi, site.directories = old
    update()
    assert rows("torch", "9.0.0", "linux-x86_64") == learnt
    assert matrix().release("torchvision", "9.0.0", "linux-x86_64").is_paired
    assert (matrix().release("torch", "9.0.0", "linux-x86_64").built_against.triton, complete()) == ("12.0.0", "9.0.0")
