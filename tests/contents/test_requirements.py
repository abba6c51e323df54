import pytest

from tests.contents.unpacked import Unpacked, torch_wheel, wheel
from torchready.model.contents import UnmetRequirement

TOOLKIT = wheel(
    "cuda-toolkit",
    "13.0.3.0",
    requires=["nvidia-cublas==13.1.*; extra == 'cublas'", "nvidia-npp; extra == 'npp'"],
)


def test_a_missing_and_a_wrong_requirement_are_named_with_who_needs_them(tmp_path):
    torch = torch_wheel(["Jinja2", "nvidia_cudnn_cu13 (==9.24.0.43)", "sympy>=1.13"])
    contents = Unpacked(tmp_path, torch, wheel("jinja2", requires=["MarkupSafe>=2"]), wheel("sympy", "1.12")).contents()
    assert contents.unmet == (
        UnmetRequirement("nvidia-cudnn-cu13", "==9.24.0.43", "torch", None),
        UnmetRequirement("sympy", ">=1.13", "torch", "1.12"),
        UnmetRequirement("markupsafe", ">=2", "jinja2", None),
    )


def test_only_the_extras_that_torch_asks_for_are_followed(tmp_path):
    torch = torch_wheel(["cuda-toolkit[cublas]==13.0.3", "optree; extra == 'optree'"])
    unpacked = Unpacked(tmp_path, torch, TOOLKIT)
    assert [unmet.name for unmet in unpacked.contents().unmet] == ["nvidia-cublas"]
    unpacked.add(wheel("nvidia-cublas", "13.1.1.3"))
    contents = unpacked.contents()
    assert (contents.unmet, contents.needed_by_torch) == ((), ("cuda-toolkit", "nvidia-cublas"))


@pytest.mark.parametrize(("platform", "missing"), [("linux-x86_64", ["triton"]), ("windows-x86_64", [])])
def test_markers_are_those_of_the_target_and_of_the_environments_python(tmp_path, platform, missing):
    torch = torch_wheel(["triton; platform_system == 'Linux'", "dataclasses; python_version < '3.12'"])
    assert [unmet.name for unmet in Unpacked(tmp_path, torch).contents(platform).unmet] == missing


def test_cycles_pre_releases_and_broken_lines_are_no_fault(tmp_path):
    torch = torch_wheel(["triton>=3.0", "what is this?"])
    contents = Unpacked(tmp_path, torch, wheel("triton", "3.9.0.dev1+git1", requires=["torch"])).contents()
    assert (contents.unmet, contents.needed_by_torch) == ((), ("triton",))


def test_conda_chooses_dependencies_by_its_own_names(tmp_path):
    assert Unpacked(tmp_path, torch_wheel(["fsspec"], installer="conda")).contents().unmet == ()


def test_what_a_companion_lacks_is_unmet_but_not_its_pin_on_torch(tmp_path):
    files = {"torchvision/__init__.py": ""}
    vision = wheel("torchvision", "0.28.0", files, requires=["torch==2.13.0", "pillow>=5.3", "numpy<2"])
    contents = Unpacked(tmp_path, torch_wheel(), vision, wheel("numpy", "2.4")).contents()
    assert contents.unmet == (UnmetRequirement("pillow", ">=5.3", "torchvision", None),)


def test_a_requirement_by_address_is_not_asked_of_an_index(tmp_path):
    torch = torch_wheel(["vendor-runtime @ https://example.org/vendor_runtime-1.0-py3-none-any.whl"])
    assert Unpacked(tmp_path, torch).contents().unmet == ()


def test_a_companions_requirement_by_address_is_not_asked_for_by_name(tmp_path):
    files = {"torchvision/__init__.py": ""}
    vision = wheel("torchvision", "0.29.1", files, requires=["decoder @ https://example.org/decoder.whl"])
    assert Unpacked(tmp_path, torch_wheel(), vision).contents().unmet == ()


def test_the_dependents_of_torch_keep_the_requirements_that_bear_on_it(tmp_path):
    unpacked = Unpacked(
        tmp_path,
        torch_wheel(),
        wheel("engine", "2.0", requires=["Torch<2.5", "requests", "triton>=3; sys_platform == 'linux'"]),
        wheel("front", requires=["engine~=2.0", "flask"]),
        wheel("flask", requires=["front; extra == 'test'"]),
    )
    assert [tuple(one) for one in unpacked.contents().dependents] == [
        ("engine", "2.0", ("Torch<2.5", "triton>=3; sys_platform == 'linux'")),
        ("front", "1.0", ("engine~=2.0",)),
    ]
