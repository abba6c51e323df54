"""`explain --error` on errors that it knows only by their kind, and on look-alikes that are not of the install."""

import pytest

from tests.toolchain.test_explain import explain
from tests.toolchain.test_explain_stack import SITE, answer, frames, next_step

TORCH = {"torch": "2.5.1+cu124"}


def importing(package: str) -> str:
    return frames("/app/main.py", f"{SITE}/{package}/core.py", function="<module>")


def calling(package: str, function: str = "run") -> str:
    return f'  File "{SITE}/{package}/utils.py", line 3, in {function}\n'


@pytest.mark.parametrize(
    "error",
    [
        "ImportError: cannot import name 'gone' from 'huggingface_hub.utils'",
        "ModuleNotFoundError: No module named 'huggingface_hub.gone'",
        calling("huggingface_hub", "__getattr__") + "AttributeError: module 'huggingface_hub' has no attribute 'gone'",
        calling("huggingface_hub") + "TypeError: hf_hub_download() got an unexpected keyword argument 'gone'",
        calling("huggingface_hub") + "ValueError: that name is taken",
    ],
)
def test_two_packages_that_do_not_go_together_are_named_with_their_versions(project, error):
    project.having(TORCH | {"some-tool": "1.2", "huggingface-hub": "1.1.0"})
    output = answer(project, importing("some_tool") + error)
    assert "some-tool 1.2" in output
    assert "huggingface-hub 1.1.0" in output


@pytest.mark.parametrize(
    ("user", "release", "transformers", "words"),
    [
        ("sentence-transformers", "3.0.1", "4.30.0", '"transformers>=4.34.0,<5.0.0", which sentence-transformers 3'),
        ("vllm", "0.10.0", "5.0.0", '"transformers<5", the limit that vllm sets from'),
        ("some-tool", "1.2", "99.0", "go back to an older transformers"),
        ("some-tool", "1.2", "4.40.0", "Upgrade some-tool and transformers together"),
    ],
)
def test_published_requirements_show_which_way_to_move(project, user, release, transformers, words):
    project.having(TORCH | {user: release, "transformers": transformers})
    text = importing(user.replace("-", "_")) + "ImportError: cannot import name 'Gone' from 'transformers'"
    assert words in next_step(project, text)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        ("AttributeError: module 'torch.compiler' has no attribute 'set_stance'", "Upgrade to a newer torch"),
        ("AttributeError: module 'pkgutil' has no attribute 'ImpImporter'", "another version of Python"),
        ("ImportError: cannot import name 'a' from 'some_tool.b'", "does not find its own"),
        (calling("google/protobuf") + "TypeError: Descriptors cannot be created directly.", "a call of protobuf"),
        (f"ImportError: {SITE}/some_tool/_C.so: undefined symbol: _PyGen_Send", "another Python"),
        (f"ImportError: {SITE}/some_tool/_C.so: undefined symbol: cuTensorMapEncodeTiled", "Update the driver"),
        ("ImportError: libXrender.so.1: cannot open shared object file", "some-tool 1.2 needs libXrender.so.1"),
    ],
)
def test_any_package_gets_the_answer_of_the_kind(project, error, words):
    project.having(TORCH | {"some-tool": "1.2"})
    assert words in answer(project, importing("some_tool") + error)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (importing("awq") + "ImportError: cannot import name 'Gone' from 'transformers'", "Upgrade autoawq"),
        (
            importing("llamafactory")
            + calling("transformers", "_compare_versions")
            + "ImportError: peft<0.9 is required for a normal functioning of this module, but found peft==0.9.0.",
            "llamafactory accepts only peft<0.9",
        ),
        ("Cannot import name 'guidedFilter' from 'cv2.ximgproc'", "Uninstall every opencv package"),
        ("ModuleNotFoundError: No module named 'kaolin.utils'", "not the real one"),
        ("DLL load failed while importing _C: The specified procedure could not be found.", "built for another torch"),
    ],
)
def test_the_package_to_change_is_the_right_one(project, text, words):
    project.having(TORCH | {"kaolin": "0.1"})
    assert words in answer(project, text)


def test_a_package_that_comes_as_a_folder_is_not_fetched_by_name(project):
    project.having(TORCH)
    assert "--no-build-isolation FOLDER`" in next_step(project, "ERROR: Failed building wheel for simple_knn")


@pytest.mark.parametrize(
    "error",
    [
        "AttributeError: module 'torch' has no attribute 'tensro'. Did you mean: 'tensor'?",
        "AttributeError: module 'numpy' has no attribute 'arrray'. Did you mean: 'array'?",
        "AttributeError: module 'os' has no attribute 'pth'",
        "AttributeError: 'numpy.ndarray' object has no attribute 'cuda'",
        "ImportError: cannot import name 'Net' from 'model' (/app/model.py)",
        "ModuleNotFoundError: No module named 'utils.helpers'",
        calling("transformers") + "TypeError: Net.forward() got an unexpected keyword argument 'labels'",
        calling("transformers") + "AttributeError: 'NoneType' object has no attribute 'shape'",
        calling("transformers") + calling("numpy") + "ValueError: operands could not be broadcast together",
    ],
)
def test_a_mistake_in_the_projects_code_is_not_blamed_on_the_install(project, error):
    project.having(TORCH | {"transformers": "4.56.0", "numpy": "2.1.0"})
    assert explain(project, frames("/app/main.py", function="<module>") + error)[0] == 1
