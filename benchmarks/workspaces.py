"""The projects that the benchmark checks."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchready.system.matrix_files import bundled_matrix, stored_matrix_marker
from torchready.system.matrix_store import write_store

MACHINE = """os = "windows"
arch = "x86_64"
python = "3.12.4"
driver = "581.57"
gpus = [{ name = "NVIDIA GeForce RTX 4090", compute_capability = "8.9" }]
"""
LINUX_MACHINE = MACHINE.replace("windows", "linux").replace("3.12.4", "3.11.9")
INDEX = "https://download.pytorch.org/whl/cu124"
UV_SOURCES = f"""
[tool.uv.sources]
torch = {{ index = "pytorch" }}
torchvision = {{ index = "pytorch" }}

[[tool.uv.index]]
name = "pytorch"
url = "{INDEX}"
explicit = true
"""
RELEASES_PER_PACKAGE = 24
OTHERS = "numpy>=1.26\npillow\ntqdm\nflask==3.0.3\nrequests>=2.31\npyyaml\nmatplotlib\nscipy\n"
PINS = "torch==2.5.1\ntorchvision==0.20.1\n"

FUNCTION = '''
def step_{n}(model, batch, scale=0.5):
    """One of many functions that have nothing to do with workers."""
    total = sum(model(item) * scale for item in batch if item is not None)
    return {{"step": {n}, "mean": total / max(len(batch), 1)}}
'''
PLAIN = "import torch\n" + "".join(FUNCTION.format(n=n) for n in range(30))
WITH_WORKERS = f"""{PLAIN}

def main():
    for batch in torch.utils.data.DataLoader(range(8), num_workers=4):
        print(step_0(abs, batch))


if __name__ == "__main__":
    main()
"""
ONE_IN = 20
"""How rare a file that starts workers is. In 28 public projects it was 240 of 4,363."""
VENV_FILES_PER_SCRIPT = 12

READ_AND_PARSE = """
import ast, os
for folder, _, names in os.walk("src"):
    for name in names:
        with open(os.path.join(folder, name), "rb") as file:
            data = file.read()
        if b"num_workers" in data:
            ast.parse(data)
"""


def small_project(folder: Path, *, healthy: bool) -> Path:
    folder.mkdir()
    source = f"--extra-index-url {INDEX}\n" if healthy else ""
    (folder / "requirements.txt").write_text(source + PINS + OTHERS)
    (folder / ".gitignore").write_text("__pycache__/\n*.pyc\n.venv/\n")
    (folder / "README.md").write_text("# A project\n\n    pip install -r requirements.txt\n")
    (folder / "model.py").write_text(PLAIN)
    return folder


def large_project(folder: Path, *, scripts: int) -> Path:
    small_project(folder, healthy=True)
    for number in range(scripts):
        path = folder / f"src/part{number // 500}/group{number // 20}/module{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {number}\n{PLAIN if number % ONE_IN else WITH_WORKERS}")
    (folder / "venv").mkdir()
    (folder / "venv/pyvenv.cfg").write_text("version = 3.12.4\n")
    for number in range(scripts * VENV_FILES_PER_SCRIPT):
        package = f"{folder}/venv/Lib/site-packages/package{number // 100}"
        if number % 100 == 0:
            os.makedirs(package)
        os.close(os.open(f"{package}/module{number}.py", os.O_CREAT))
    return folder


def monorepo(folder: Path, *, sub_projects: int, healthy: bool, manifest: str = "requirements.txt") -> Path:
    """Write sub-projects that all differ. One that is not healthy would get a CPU build on Windows."""
    for number in range(sub_projects):
        project = folder / f"project{number}"
        project.mkdir(parents=True)
        requirements = [*PINS.split(), "numpy", f"requests>=2.{number}"]
        if manifest == "pyproject.toml":
            text = f'[project]\nname = "project{number}"\nversion = "1"\ndependencies = {requirements}\n'
            source = UV_SOURCES
        else:
            text = "".join(f"{requirement}\n" for requirement in requirements)
            source = f"--extra-index-url {INDEX}\n"
        (project / manifest).write_text(text + source if healthy else text)
        (project / "train.py").write_text("import torch\n")
    return folder


def venv_with_torch(folder: Path) -> Path:
    """Write the files by which a check knows an installed torch. It is not the one that the projects pin."""
    site = folder / "Lib/site-packages"
    (site / "torch-2.4.1+cu124.dist-info").mkdir(parents=True)
    (site / "torch").mkdir()
    (site / "torch/__init__.py").touch()
    (site / "torch/version.py").write_text("__version__ = '2.4.1+cu124'\ncuda = '12.4'\n")
    (folder / "pyvenv.cfg").write_text("version = 3.12.4\n")
    return folder


def project_with(folder: Path, requirements: Sequence[str]) -> Path:
    folder.mkdir()
    (folder / "requirements.txt").write_text("".join(f"{requirement}\n" for requirement in requirements))
    return folder


def store_loose_packages(environ: Mapping[str, str], *, count: int) -> list[str]:
    """Store a matrix with made-up packages, and return their names.

    Each release of the first `count` needs a newer torch than the one before. The last package needs an older torch
    than any of them, so no choice of releases works.
    """
    bundled = bundled_matrix()
    torches = bundled.builds("torch", "linux-x86_64").releases[:RELEASES_PER_PACKAGE][::-1]

    def release(number: int, requires: str) -> dict[str, object]:
        wheels = {"any": "py3"}
        return {"version": f"{number}.0", "requires": requires, "wheels": wheels, "evidence": "seen", "source": "pypi"}

    releases = [release(number, f">={torch}") for number, torch in enumerate(torches, 1)]
    packages = {f"addon{number}": releases for number in range(count)}
    packages["conflicting"] = [release(1, f"<{torches[0]}")]
    files = {"meta": bundled.data("meta"), "companions": bundled.data("companions") | packages}
    write_store(stored_matrix_marker(environ), files, bundled)
    return list(packages)
