"""Real Windows Python, laid out as ComfyUI's portable build lays out the embeddable package."""

import shutil
import zipfile

from tests.support.environments import install, write
from tests.windows.project import PINNED, Project
from tests.windows.test_install import index  # noqa: F401

_NOT_IN_THE_PACKAGE = {"site-packages", "venv", "ensurepip", "test", "idlelib", "tkinter"}


def embed(full, root):
    root.mkdir()
    for path in [full / "python.exe", *full.glob("*.dll"), *full.glob("DLLs/*.pyd"), *full.glob("Library/bin/*.dll")]:
        shutil.copy(path, root)
    with zipfile.ZipFile(root / "python311.zip", "w") as library:
        for path in (full / "Lib").rglob("*.py"):
            name = path.relative_to(full / "Lib")
            if not _NOT_IN_THE_PACKAGE.isdisjoint(name.parts):
                continue
            # Python cannot keep what it compiles from a zip file.
            compiled = path.parent / f"__pycache__/{path.stem}.cpython-311.pyc"
            if compiled.exists():
                library.write(compiled, name.with_suffix(".pyc"))
            else:
                library.write(path, name)
    write(root / "python311._pth", "../ComfyUI\r\npython311.zip\r\n.\r\nimport site\r\n")
    for part in (full / "Lib/site-packages").glob("pip*"):
        shutil.copytree(part, root / "Lib/site-packages" / part.name)


def test_it_is_found_installed_into_and_verified(wine, project, index):  # noqa: F811
    root = project.folder / "python_embeded"
    embed(wine.drive_c / "Python", root)
    install(root / "Lib/site-packages", "torch", "2.5.1", runtime="2.5.1+cpu")
    # Neither of these may be imported.
    install(project.folder / "user/Python311/site-packages", "torch", "2.4.0")
    install(project.folder / "path", "torch", "2.4.0")
    application = Project(wine, project.folder / "ComfyUI").given({"requirements.txt": PINNED, ".git/HEAD": ""})
    application.variables = project.variables | {
        "PYTHONUSERBASE": wine.path(project.folder / "user"),
        "PYTHONPATH": wine.path(project.folder / "path"),
    }

    outcome = application.run("install", "--yes")
    assert outcome.code == 0 and "PASSED: torch 2.5.1+cu124" in outcome.out, outcome
    assert not application.venv.exists() and (root / "Scripts/torchrun.exe").exists()
    assert application.check()["status"] == "ready"
