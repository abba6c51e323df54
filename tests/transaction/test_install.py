"""Installs that succeed, with real pip and real uv."""

import os
import shutil
import tarfile

import pytest

from tests.support.environments import write
from tests.support.index import PYPI
from tests.support.pythons import old_python
from tests.support.systems import posix_only
from tests.transaction.project import CUDA_TORCH, Project, nvidia_wheel, once, torch_wheel, wheel, with_pip
from torchready.actions.transaction.execute import carry_out
from torchready.actions.transaction.inspection import install_command
from torchready.actions.transaction.install_request import InstallRequest
from torchready.model.errors import UserError

CUDA = "2.5.1+cu124 0.20.1+cu124 1.0"


def test_a_cpu_build_is_replaced_with_its_companions_and_back(project):
    assert project.carry_out(project.request())

    assert project.imported() == CUDA
    assert os.listdir(project.site / "torch/lib") == ["cu124.so"]
    assert sorted(os.listdir(project.site / "nvidia")) == sorted(
        {"__init__.py", "cublas", "cudnn", *_bytecode(project)}
    )
    assert project.run(shutil.which("torchrun", path=os.path.dirname(project.environment.interpreter))) == "2.5.1+cu124"
    assert project.environment.packages["torch"].installer == project.installer
    assert "torch==2.5.1+cu124" in project.by_hand("freeze").split()
    project.by_hand("check")
    assert "- torch 2.5.1+cpu\n" in project.out.getvalue()
    assert not list(project.root.glob(".torchready*"))
    # A newer sympy is on the index, but the installed one satisfies.
    assert project.imported("sympy") == "1.0"
    assert not [name for name in project.index.downloads if name.startswith("sympy")]

    assert project.carry_out(project.request("cpu"))
    assert project.imported() == "2.5.1+cpu 0.20.1+cpu 1.0"
    assert {name.split("-")[0] for name in project.index.downloads} <= {"torch", "torchvision"}


def _bytecode(project):
    return ["__pycache__"] if project.installer == "pip" else []


@with_pip
def test_pip_downloads_each_wheel_once_and_leaves_the_real_scripts_alone(project):
    script = {"{dist-info}/entry_points.txt": "[console_scripts]\nisympy = sympy:main\n"}
    project.index.add(PYPI, wheel("sympy", "1.5", files={"sympy/__init__.py": "__version__ = '1.5'", **script}))
    project.index.add(PYPI, torch_wheel("2.6.0", "sympy>=2"))
    project.by_hand("install", "sympy==1.5")
    project.index.requests.clear()
    before = project.snapshot()

    def call_off(staged):
        assert sorted(staged.old) == ["sympy", "torch"]
        raise UserError("called off")

    with pytest.raises(UserError, match="called off"):
        carry_out(
            project.environment, InstallRequest(("torch==2.6.0",)), project.environ, project.out, approve=call_off
        )
    assert project.snapshot() == before
    assert sorted(project.index.downloads) == ["sympy-2.0-py3-none-any.whl", "torch-2.6.0-py3-none-any.whl"]


def test_the_installer_backtracks(project):
    project.index.add(PYPI, torch_wheel("2.6.0", "alpha", "beta==1.0"), wheel("beta", "1.0"), wheel("beta", "2.0"))
    project.index.add(PYPI, wheel("alpha", "1.0", "beta"), wheel("alpha", "2.0", "beta>=2"))
    project.carry_out(InstallRequest(("torch==2.6.0",)))
    assert project.imported("alpha", "beta") == "1.0 1.0"


def test_a_package_with_an_index_of_its_own_comes_from_there(project):
    project.index.add("/own/simple", torch_wheel("2.4.0", "beta"))
    project.index.add(PYPI, wheel("beta", "1.0"))
    project.carry_out(
        InstallRequest(("torch",), remove=("torch",), only_from={"torch": f"{project.index.url}/own/simple"})
    )
    assert project.imported("torch", "beta") == "2.4.0 1.0"


def test_a_labelled_build_gives_way_to_pypis_and_the_reverse(project):
    project.carry_out(InstallRequest(("torch==2.5.1",)))
    assert project.imported("torch") == "2.5.1"
    assert not project.carry_out(InstallRequest(("torch==2.5.1",)))

    project.carry_out(InstallRequest(("torch==2.5.1",), project.links("cu124")))
    assert project.imported("torch") == "2.5.1+cu124"


def test_the_installer_can_uninstall_what_was_put_in(project):
    project.carry_out(InstallRequest(("torch==2.5.1",)))
    project.by_hand("uninstall", "torch", *(["-y"] if project.installer == "pip" else []))
    assert not [*project.site.glob("torch"), *project.site.glob("torch-*"), *project.root.glob("*/torchrun*")]


@pytest.mark.parametrize("source", ["index_url", "extra_index_urls", "url"])
def test_each_kind_of_source(project, source):
    index = f"{project.index.url}/whl/cu124"
    request = {
        "index_url": InstallRequest(("torch",), index_url=f"{project.index.url}/whl/rocm6.2", remove=("torch",)),
        "extra_index_urls": InstallRequest(("torch==2.5.1+cu124",), extra_index_urls=(index,)),
        "url": InstallRequest((f"torch @ {index}/{CUDA_TORCH.replace('+', '%2B')}",)),
    }[source]
    project.index.add("/whl/rocm6.2", torch_wheel("2.4.0+rocm6.2"))
    project.carry_out(request)
    assert project.imported("torch") == ("2.4.0+rocm6.2" if source == "index_url" else "2.5.1+cu124")


@pytest.mark.parametrize("python", ["3.6", "3.7"])
def test_an_old_python_with_its_old_pip(tmp_path, index, python):
    project = Project.create(tmp_path / "project", index, "pip", old_python(python))
    index.add(PYPI, wheel("dataclasses_backport", "0.8"))
    index.add("/whl/cu113", torch_wheel("1.10.0+cu113", "dataclasses-backport; python_version < '3.7'"))
    project.carry_out(InstallRequest(("torch==1.10.0+cu113", "numpy<2"), project.links("cu113")[:1]))
    assert project.imported("torch", "numpy") == "1.10.0+cu113 1.0"
    assert ("dataclasses-backport" in project.environment.packages) == (python == "3.6")

    torch, sympy = torch_wheel("1.9.0"), wheel("sympy", "2.0")
    project.index.add(PYPI, torch, torch_wheel("1.8.0", "numpy>=2"))
    hashes = {"torch": (torch.digest,), "sympy": (sympy.digest,)}
    with pytest.raises(UserError):
        project.carry_out(
            InstallRequest(("torch==1.9.0",), constraints=("sympy==1.0",), hashes=hashes, remove=("sympy",))
        )
    project.carry_out(InstallRequest(("torch==1.9.0",), constraints=("sympy==2.0",), hashes=hashes))
    assert project.imported("torch", "sympy") == "1.9.0 2.0"
    # pip 18 installs this and only warns.
    with pytest.raises(UserError, match=r"torch 1\.8\.0 needs numpy>=2" if python == "3.6" else "could not install"):
        project.carry_out(InstallRequest(("torch==1.8.0",), constraints=("numpy<2",)))


def test_an_old_pip_installs_a_dependency_by_its_setup_py(tmp_path, index):
    project = Project.create(tmp_path / "project", index, "pip", old_python("3.6"))
    setup = "import setuptools; setuptools.setup(name='future', version='0.18', py_modules=['future'])"
    with tarfile.open(write(tmp_path / "sources/future-0.18.tar.gz"), "w:gz") as archive:
        for name, content in {"setup.py": setup, "future.py": "__version__ = '0.18'"}.items():
            archive.add(write(tmp_path / "future" / name, content), f"future-0.18/{name}")
    index.add(PYPI, torch_wheel("1.6.0", "future"))
    project.carry_out(InstallRequest(("torch==1.6.0",), (str(tmp_path / "sources"),)))
    assert project.imported("torch", "future") == "1.6.0 0.18"
    project.by_hand("uninstall", "-y", "future")
    assert not list(project.site.glob("future*"))


@with_pip
def test_the_newest_pip(project):
    import pip

    shutil.rmtree(project.site / "pip")
    shutil.copytree(os.path.dirname(pip.__file__), project.site / "pip")
    project.carry_out(project.request())
    assert project.imported() == CUDA


@once
@pytest.mark.parametrize("damage", ["file", "package", "record", "metadata", "renamed", "twice"])
def test_a_half_installed_torch_is_replaced_by_the_same_version(project, damage):
    site, info = project.site, project.site / "torch-2.5.1+cpu.dist-info"
    write(site / "torch/stray.py")
    {
        "file": (site / "torch/cuda.py").unlink,
        "package": lambda: shutil.rmtree(site / "torch"),
        "record": (info / "RECORD").unlink,
        "metadata": lambda: shutil.rmtree(info),
        "renamed": lambda: [path.rename(site / f"~{path.name[1:]}") for path in (info, site / "torch")],
        "twice": lambda: shutil.copytree(info, site / "torch-2.4.0.dist-info"),
    }[damage]()

    assert project.carry_out(InstallRequest(("torch==2.5.1+cpu",), project.links("cpu")))

    assert project.imported("torch") == "2.5.1+cpu"
    assert project.environment.damage == ()
    assert not (site / "torch/stray.py").exists()


@once
def test_what_is_met_already_is_left_alone(project):
    request, before = (
        InstallRequest(("torch==2.5.1+cpu", "numpy>=1", "sympy==1.0"), project.links("cpu")),
        project.snapshot(),
    )
    assert install_command(project.environment, request, project.environ) is None
    assert not project.carry_out(request)
    assert (project.snapshot(), project.index.requests) == (before, [])


@once
def test_a_missing_dependency_of_a_good_torch_is_restored(project):
    project.by_hand("uninstall", "sympy")
    assert project.carry_out(InstallRequest(("torch==2.5.1+cpu",), project.links("cpu")))
    assert set(project.index.downloads) == {"sympy-2.0-py3-none-any.whl"}


def test_dependencies_follow_extras_and_later_limits(project):
    project.index.add(
        PYPI,
        torch_wheel("2.11.0", "toolkit[cublas]", "sympy>=2", "fsspec"),
        wheel("toolkit", "13.0", "nvidia-cublas-cu12; extra == 'cublas'", "absent; extra == 'all'", "fsspec<2"),
        wheel("fsspec", "1.0"),
        wheel("fsspec", "2.0", files={"fsspec/__init__.py": "", "fsspec/newer.py": ""}),
    )
    project.carry_out(InstallRequest(("torch==2.11.0",)))
    assert project.imported("sympy", "fsspec") == "2.0 1.0"
    assert not (project.site / "fsspec/newer.py").exists()
    assert "nvidia-cublas-cu12" in project.environment.packages


@once
def test_a_library_that_another_cuda_overwrote_is_fetched_again(project):
    project.index.add(PYPI, nvidia_wheel("cudnn", 13, "9.2"))
    project.carry_out(project.request())
    project.carry_out(InstallRequest(("nvidia-cudnn-cu13",)))
    project.carry_out(InstallRequest(reinstall=("nvidia-cudnn-cu12===9.1",), remove=("nvidia-cudnn-cu13",)))
    assert (project.site / "nvidia/cudnn/libcudnn.so").stat().st_size == 12
    assert "nvidia-cudnn-cu13" not in project.environment.packages


@once
def test_removing_spares_what_others_share(project):
    project.carry_out(project.request())
    project.carry_out(InstallRequest(remove=("NVIDIA_cudnn_cu12", "torchvision", "never-installed")))
    assert sorted(os.listdir(project.site / "nvidia")) == ["__init__.py", "cublas"]
    assert not list(project.site.glob("torchvision*"))


@once
def test_a_record_cannot_reach_outside_the_environment(project):
    outside = write(project.root.parent / "train.py", "mine")
    record = project.site / "torchvision-0.20.1+cpu.dist-info/RECORD"
    record.write_text(f"{record.read_text()}{outside},,\n..,,\n.,,\n")
    project.carry_out(InstallRequest(remove=("torchvision",)))
    assert (outside.read_text(), project.imported("torch")) == ("mine", "2.5.1+cpu")


@with_pip
def test_a_dependency_with_no_wheel_is_built_before_anything_changes(project, tmp_path):
    built = wheel("future", "0.18")
    backend = f"import shutil\nname = {built.filename!r}\ndef build_wheel(to, *_): shutil.copy(name, to); return name"
    files = {
        "pyproject.toml": b'[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n',
        "backend.py": backend.encode(),
        built.filename: built.archive(),
    }
    with tarfile.open(write(tmp_path / "sources/future-0.18.tar.gz"), "w:gz") as archive:
        for name, content in files.items():
            archive.add(write(tmp_path / "future" / name, content), f"future-0.18/{name}")
    project.index.add(PYPI, torch_wheel("1.6.0", "future"))
    project.carry_out(InstallRequest(("torch==1.6.0",), (str(tmp_path / "sources"),)))
    assert project.imported("torch", "future") == "1.6.0 0.18"


def test_the_plan_shows_the_commands_that_run_and_no_credentials(project):
    links = tuple(url.replace("://", "://me:hunter2@") + "?key=hunter2" for url in project.links("cpu"))
    request = InstallRequest(("torch==2.5.1+cpu",), links, remove=("torch",))
    command = install_command(project.environment, request, project.environ)
    project.carry_out(request)
    printed = project.out.getvalue()
    assert [line[2:] for line in printed.splitlines() if line.startswith("> ")] == [command]
    assert "me:hunter2" in project.index.credentials
    assert "hunter2" not in printed


def test_the_current_folder_and_the_users_choice_of_target_have_no_say(project, monkeypatch, tmp_path):
    write(project.root.parent / "pip.py", "raise SystemExit('the project ran')")
    write(project.root.parent / "uv.toml", "not toml")
    monkeypatch.chdir(project.root.parent)
    del project.environ["UV_NO_CONFIG"]
    project.environ |= {"PYTHONPATH": os.getcwd(), "PIP_USER": "1", "PIP_TARGET": str(tmp_path / "elsewhere")}
    project.environ |= {"PIP_ROOT": str(tmp_path / "root"), "PIP_PREFIX": str(tmp_path / "prefix")}
    project.environ |= {"PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
    project.environ |= {"XDG_CONFIG_HOME": str(tmp_path), "XDG_CONFIG_DIRS": str(tmp_path)}
    project.carry_out(InstallRequest(("torch==2.5.1",)))
    assert project.imported("torch") == "2.5.1"


@once
def test_without_an_installer_it_says_which_to_get(project, tmp_path):
    project.environ |= {"PATH": "", "HOME": str(tmp_path)}
    with pytest.raises(UserError, match="Put uv on PATH"):
        project.carry_out(project.request())


@once
def test_a_python_that_the_system_manages_is_refused(project, tmp_path):
    write(tmp_path / "stdlib/EXTERNALLY-MANAGED")
    redirect = f"import sysconfig; sysconfig.get_path = lambda *_: {str(tmp_path / 'stdlib')!r}"
    write(project.site / "managed.pth", redirect)
    with pytest.raises(UserError, match="managed by the system"):
        carry_out(project.environment._replace(kind="system"), project.request(), project.environ, project.out)
    assert project.index.requests == []


@posix_only("pseudo-terminals")
@once
def test_on_a_terminal_the_installer_writes_to_it_directly(project):
    screen, terminal = os.openpty()
    with open(terminal, "w") as out:
        carry_out(
            project.environment,
            InstallRequest(("torch==2.5.1",)),
            project.environ | {"NO_COLOR": "", "TERM": "xterm", "UV_NO_PROGRESS": "1"},
            out,
        )
        shown = b""
        while not shown.endswith(b"+ torch 2.5.1\r\n"):
            shown += os.read(screen, 65536)
    os.close(screen)
    assert b"\x1b[" in shown
