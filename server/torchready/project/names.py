"""What a file's name says: how to read it, and which machines it is for."""

import re
from typing import Literal, NamedTuple

from torchready.model.paths import name_of, parent, suffix_of

Kind = Literal[
    "requirements",
    "pyproject",
    "pipfile",
    "setup.py",
    "setup.cfg",
    "conda",
    "pixi",
    "pylock",
    "dockerfile",
    "shell",
    "prose",
    "notebook",
    "inline-script",
    "launcher",
]

_BY_NAME: dict[str, Kind] = {
    "pyproject.toml": "pyproject",
    "pipfile": "pipfile",
    "setup.py": "setup.py",
    "setup.cfg": "setup.cfg",
    "pixi.toml": "pixi",
    "makefile": "shell",
    "justfile": "shell",
}
_STEM = re.compile(r"requi?re?ments?|constraints?|(?<![a-z])reqs?(?![a-z])")
_FOLDERS = ("requirements", "constraints", "reqs")
_ACCELERATORS = {
    "cuda": "cu# cuda cuda# gpu nvidia nv",
    "cpu": "cpu cpuonly nogpu nocuda",
    "rocm": "rocm rocm# amd hip zluda",
    "xpu": "xpu ipex intel arc",
    "other": "dml directml tpu npu ascend hpu gaudi musa mlu vulkan openvino neuron l4t jetson jetpack jetpack#",
}
"""The words for each, in which `#` stands for a number. "amd64" is no GPU."""
_SYSTEMS = {
    "macos": "mac macos macosx osx darwin apple mps metal m1",
    "windows": "win win# windows",
    "linux": "linux ubuntu ubuntu# wsl wsl#",
    "posix": "posix",
}
_ELSEWHERE = {"": "colab kaggle docker runpod space spaces heroku binder ci rtd readthedocs doc docs github sagemaker"}
_VENDORED = r"(?i)/_?(?:third[_-]?party|3rd[_-]?party|vendor|vendored|externals?|extern|submodules)/"
_AT_HOME = {"dockerfile": ("docker",), "prose": ("doc", "docs")}
"""Words that say "elsewhere" of other files."""


class IntendedPlatform(NamedTuple):
    accelerator: str | None = None
    system: str | None = None
    """Also "posix", for Linux and macOS."""
    elsewhere: bool = False
    """It is for a hosted service, an image or a documentation build."""
    vendored: bool = False
    """It came with a copy of another project."""

    def includes(self, system: str) -> bool:
        return self.system in (None, system) or (self.system == "posix" and system != "windows")


def kind_of(path: str) -> Kind | None:
    """None for a file that says nothing of installs, and for scripts, where only the content can tell."""
    name = path.rpartition("/")[2].lower()
    stem, _, suffix = name.rpartition(".")
    if name in _BY_NAME or suffix == "py":
        return _BY_NAME.get(name)
    if suffix in ("txt", "in") and (_STEM.search(stem) or _requirements_folder(path)):
        return "requirements"
    if suffix in ("yml", "yaml"):
        in_folder = name_of(parent(path)).lower() in ("env", "envs", "environment", "environments", "conda")
        return "conda" if in_folder or "env" in stem or "conda" in stem else None
    if suffix in ("sh", "bash", "command", "bat", "cmd", "ps1"):
        return "shell"
    if name == "readme" or suffix in ("md", "rst", "txt"):
        return "prose" if re.search(r"readme|install|setup|getting.?started|quick.?start", name) else None
    if suffix == "toml":
        return "pylock" if name.startswith("pylock.") else None
    return "dockerfile" if re.search(r"(?:docker|container)file(?!.*ignore)", name) else None


def is_requirements_file(path: str) -> bool:
    return kind_of(path) == "requirements"


def is_script(path: str) -> bool:
    return suffix_of(path) in ("py", "pyw", "ipynb")


def is_launcher(path: str) -> bool:
    """A Python script of the kind that installs torch before it starts the program."""
    is_named_so = re.search(r"(?i)launch|install|setup_|one.?click|start|webui|bootstrap", name_of(path))
    return is_named_so is not None and path.lower().endswith(".py") and not is_test(path)


def is_test(path: str) -> bool:
    """Tests hold commands that are wrong on purpose."""
    name = name_of(path).lower()
    return name.startswith("test_") or name.endswith("_test.py") or name == "conftest.py"


def is_constraints_file(path: str) -> bool:
    return "constraint" in name_of(path).lower() or name_of(parent(path)).lower() == "constraints"


def project_folder(path: str) -> str:
    """The folder whose requirement files are alternatives to one another."""
    return parent(_requirements_folder(path) or path)


def audience(path: str, kind: Kind, hint: str, workspace: str) -> IntendedPlatform:
    """The hint says the most, then the file's name, then its folders."""
    own = _words(f"{hint} {path[len(project_folder(path)) :]}")
    folders = _words(parent(path)[len(workspace) :]) if path.startswith(workspace) else []
    words = [word for word in own + folders[::-1] if word not in _AT_HOME.get(kind, ())]
    # "posix" is all that a .sh file says if nothing else does.
    words.sort(key=lambda word: word == "posix")
    system = _first_meaning(_SYSTEMS, words)
    # "gpu" says less than "amd" beside it, and "intel" on a Mac is the processor.
    accelerator = _first_meaning(_ACCELERATORS, sorted(words, key=lambda word: word == "gpu" and "gpu" in own))
    elsewhere = _first_meaning(_ELSEWHERE, words) is not None
    vendored = bool(folders) and re.search(_VENDORED, path[len(workspace) :]) is not None
    return IntendedPlatform(None if system == "macos" else accelerator, system, elsewhere, vendored)


def _words(text: str) -> list[str]:
    return re.findall("[a-z0-9]+", text.lower().replace("no-", "no").replace("no_", "no"))


def _first_meaning(meanings: dict[str, str], words: list[str]) -> str | None:
    spellings = [
        spelling for word in words for spelling in (word, word.rstrip("0123456789") + "#" * word[-1].isdigit())
    ]
    return next((meaning for word in spellings for meaning, known in meanings.items() if word in known.split()), None)


def _requirements_folder(path: str) -> str | None:
    near = (parent(path), parent(parent(path)))
    return next((folder for folder in near if name_of(folder).lower() in _FOLDERS), None)
