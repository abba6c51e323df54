"""`install` takes the sources, options, pins and hashes that the project's own installer would."""

import json
import re

import pytest

from tests.support.environments import site_packages, write, write_environment
from tests.support.index import PYPI, Wheel
from tests.support.sandbox import INDEX, LINUX
from tests.support.workshop import CUDA, MIRROR, TORCH, torch_wheel
from tests.transaction.project import wheel

both = pytest.mark.parametrize("maker", ["venv", "uv"])
TORCH_WHEEL = torch_wheel(TORCH, "13.0", ["sympy>=1"])
SYMPY = {version: wheel("sympy", version) for version in ("1.0", "2.0", "3.0rc1")}
PIN = f"torch=={TORCH}"
WRONG = f"sha256:{'0' * 64}"
SECRET = "s3cr3t-t0ken"


@pytest.fixture
def shop(shop):
    shop.index.add(PYPI, TORCH_WHEEL, *SYMPY.values())
    return shop.with_new_driver()


def installs(shop, files, *flags):
    shop.sandbox.given(files)
    done = shop.install("--yes", *flags)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout + done.stderr


def refuses(shop, files):
    before = shop.versions()
    shop.sandbox.given(files)
    done = shop.install("--yes")
    assert (done.returncode, shop.versions()) == (2, before), done.stdout + done.stderr
    return done.stdout + done.stderr


def asked_default_index(shop):
    return [path for path in shop.index.requests if path.startswith(PYPI)]


@both
def test_hashes_are_checked_for_torch_and_for_its_dependencies(shop, maker):
    shop.with_venv(maker)

    def file(torch, sympy):
        return f"{PIN} \\\n --hash={WRONG} --hash={torch} # --hash={TORCH_WHEEL.digest}\nsympy==1.0 --hash {sympy}\n"

    assert TORCH_WHEEL.digest[7:] in refuses(shop, file(WRONG, SYMPY["1.0"].digest))
    assert SYMPY["1.0"].digest[7:] in refuses(shop, file(TORCH_WHEEL.digest, WRONG))
    installs(shop, file(TORCH_WHEEL.digest, SYMPY["1.0"].digest))
    assert shop.versions() == {"torch": TORCH, "sympy": "1.0"}


@both
def test_required_hashes_must_cover_every_dependency(shop, maker):
    shop.with_venv(maker)
    assert "sympy" in refuses(shop, f"--require-hashes\n{PIN} --hash={TORCH_WHEEL.digest}\n")


def test_hashes_for_a_build_that_does_not_fit_stop_it_before_the_download(shop):
    shop.with_venv("venv").with_old_driver()
    assert "Generate them again" in refuses(shop, f"{PIN} --hash={TORCH_WHEEL.digest}\n")
    assert shop.index.requests == []


@both
def test_the_files_own_index_is_the_only_one(shop, maker):
    shop.index.add("/api/pypi/approved/simple", TORCH_WHEEL, SYMPY["1.0"])
    said = installs(shop.with_venv(maker), f"--index-url {shop.index.url}/api/pypi/approved/simple\n{PIN}\n")
    assert (shop.versions(), asked_default_index(shop)) == ({"torch": TORCH, "sympy": "1.0"}, []), said


@both
def test_no_index_takes_a_folder_that_has_no_numpy(shop, maker):
    wheels = {f"sub/my wheels/{one.filename}": one.archive() for one in (TORCH_WHEEL, SYMPY["1.0"])}
    files = {"requirements.txt": "-r sub/base.txt\n", "sub/base.txt": f'--no-index\n-f "my wheels"\n{PIN}\n'}
    installs(shop.with_venv(maker), files | wheels)
    assert (shop.versions(), shop.index.requests) == ({"torch": TORCH, "sympy": "1.0"}, [])


@both
def test_variables_are_expanded_for_the_installer_alone(shop, maker):
    shop.index.add(f"/{SECRET}/simple", TORCH_WHEEL)
    shop.environ["TOKEN"] = SECRET
    address = shop.index.url.replace("://", "://bob:${TOKEN}@") + "/${TOKEN}/simple"
    said = refuses(shop.with_venv(maker), f"-i {address}\n{PIN}\n")
    shop.index.add(f"/{SECRET}/simple", SYMPY["1.0"])
    said += installs(shop, {})
    assert shop.index.credentials == {f"bob:{SECRET}"}
    assert SECRET not in said


@both
def test_pins_and_constraints_hold_where_their_markers_do(shop, maker):
    files = {
        "requirements.txt": f"-c limits.txt\n{PIN}\nsympy==2.0; python_version < '3'\nflask\n",
        "limits.txt": "sympy<2\nabsent==1\n",
    }
    said = installs(shop.with_venv(maker, "sympy==2.0"), files)
    assert shop.versions() == {"torch": TORCH, "sympy": "1.0", "numpy": "2.1.0", "flask": "3.0.3"}
    assert said.index("Replace  sympy 2.0 with 1.0") < said.index("\n- sympy 2.0")


@both
def test_pre_is_passed_on(shop, maker):
    installs(shop.with_venv(maker), f"--pre\n--trusted-host example.invalid\n--only-binary=:all:\n{PIN}\n")
    assert shop.versions()["sympy"] == "3.0rc1"


@both
def test_no_binary_is_passed_on(shop, maker):
    assert "sympy" in refuses(shop.with_venv(maker), f"--no-binary sympy\n{PIN}\n")


def test_pips_install_section_and_constraint_variable_count(shop):
    shop.index.add("/team/simple", TORCH_WHEEL, *SYMPY.values(), "numpy-2.1.0-py3-none-any.whl")
    settings = f"[install]\nindex-url = {shop.index.url}/team/simple\nuser = true\nroot = {shop.sandbox.root}/root\n"
    shop.with_venv("venv").environ["PIP_CONFIG_FILE"] = str(write(shop.sandbox.root / "pip.conf", settings))
    del shop.environ["PIP_INDEX_URL"]
    # Were the section ignored, pip would ask a proxy that is only this index.
    shop.environ |= {"PIP_CONSTRAINT": "limits.txt", "HTTPS_PROXY": shop.index.url, "NO_PROXY": "127.0.0.1"}
    installs(shop, {"requirements.txt": f"{PIN}\n", "limits.txt": "sympy==1.0\n"})
    assert shop.versions()["sympy"] == "1.0"


def test_a_lock_holds_versions_and_hashes_without_its_tool(shop):
    def files(digest):
        entries = {"torch": (TORCH, TORCH_WHEEL.digest), "sympy": ("1.0", digest)}
        lock = {name: {"version": f"=={version}", "hashes": [one]} for name, (version, one) in entries.items()}
        return {"Pipfile": '[packages]\ntorch = "*"\n', "Pipfile.lock": json.dumps({"default": lock})}

    refuses(shop.with_venv("venv"), files(WRONG))
    installs(shop, files(SYMPY["1.0"].digest))
    assert shop.versions() == {"torch": TORCH, "sympy": "1.0"}


@pytest.mark.parametrize(("listed", "expected"), [('sympy = "<2"\n', "1.0"), ("", "2.0")])
def test_of_two_locked_versions_one_is_pinned_for_its_hash(shop, listed, expected):
    wheels = [("torch", TORCH, TORCH_WHEEL), *(("sympy", version, SYMPY[version]) for version in ("1.0", "2.0"))]
    lock = "".join(
        f'[[package]]\nname = "{name}"\nversion = "{version}"\nfiles = [\n{{hash = "{wheel.digest}"}},\n]\n'
        for name, version, wheel in wheels
    )
    files = {"pyproject.toml": f'[tool.poetry.dependencies]\ntorch = "*"\n{listed}', "poetry.lock": lock}
    shop.with_venv("venv").sandbox.given(files)
    done = shop.install("--yes", "--torch-only")
    assert shop.versions() == {"torch": TORCH, "sympy": expected}, done.stdout + done.stderr


@both
@pytest.mark.parametrize("layout", ["flat", "index"])
def test_a_mirror_stands_in_for_pytorchs_host_whatever_its_layout(shop, maker, layout):
    build = torch_wheel(CUDA["torch"], requires=["sympy"])
    (shop.index.add_page if layout == "flat" else shop.index.add)("/mirror/cu126", build)
    shop.environ["TORCHREADY_MIRROR"] = shop.index.url.replace("://", f"://bob:{SECRET}@") + "/mirror/"
    shop.environ |= {"HTTPS_PROXY": shop.index.url, "NO_PROXY": "127.0.0.1"}
    file = f"--index-url {INDEX}/cu126\n{PIN}\n"
    said = installs(shop.with_venv(maker), file)
    assert (shop.versions()["torch"], shop.sandbox.text()) == (CUDA["torch"], file)
    assert SECRET not in said and "127.0.0.1" in said


@both
def test_a_cpu_wheel_under_the_planned_name_is_not_swapped_in(shop, maker):
    disguised = torch_wheel(f"{TORCH}+cpu")._replace(filename=f"torch-{TORCH}-1-py3-none-any.whl")
    files = {"requirements.txt": f"--no-index\n-f wheels\n{PIN}\n", f"wheels/{disguised.filename}": disguised.archive()}
    shop.with_venv(maker, f"{PIN}+cpu", "numpy")
    assert f"fetched torch {TORCH}+cpu" in refuses(shop, files)


def test_a_folder_with_a_cpu_wheel_does_not_beat_the_planned_build(shop):
    cpu = torch_wheel(f"{TORCH}+cpu")
    shop.with_venv("venv", f"{PIN}+cpu", "numpy")
    installs(shop, {"requirements.txt": f"-f wheels\n{PIN}\n", f"wheels/{cpu.filename}": cpu.archive()})
    assert shop.versions()["torch"] != f"{TORCH}+cpu"


def needing_sympy_2(shop, maker):
    shop.index.add(PYPI, torch_wheel(TORCH, "13.0", ["sympy>=2"]), wheel("mylib", "1.0", "sympy<2"))
    return shop.with_venv(maker, f"{PIN}+cpu", "numpy", "sympy==1.0", "mylib")


@both
def test_a_package_that_the_change_breaks_is_named_and_asked_about(shop, maker):
    before = needing_sympy_2(shop, maker).versions()
    shop.sandbox.given(f"{PIN}\n")
    done = shop.install(answers="y\nn\n")
    assert (done.returncode, shop.versions()) == (0, before)
    assert "mylib 1.0 needs sympy<2 and gets 2.0" in done.stdout


@both
def test_a_listed_package_is_kept_working_or_the_install_is_refused(shop, maker):
    assert "mylib" in refuses(needing_sympy_2(shop, maker), f"{PIN}\nmylib\n")
    shop.index.add(PYPI, wheel("mylib", "2.0", "sympy"))
    installs(shop, {})
    assert shop.versions()["mylib"] == "2.0"


@pytest.mark.parametrize("owned", ["metadata", "file"])
def test_what_conda_installed_is_not_replaced(shop, owned):
    needing_sympy_2(shop, "venv")
    shop.index.add(PYPI, Wheel("sympy-2.0-py3-none-any.whl", files={"sympy-2.0.data/data/lib/libgmp.so": "new"}))
    site = site_packages(shop.venv).relative_to(shop.venv)
    name, file = ("sympy", f"{site}/sympy-1.0.dist-info/METADATA") if owned == "metadata" else ("gmp", "lib/libgmp.so")
    library = write(shop.venv / "lib/libgmp.so", "old")
    write(shop.venv / f"conda-meta/{name}-1.0-0.json", json.dumps({"files": [file]}))
    assert f"`conda install --prefix {shop.venv} '{name}>=2'`" in refuses(shop, f"{PIN}\n")
    assert library.read_text() == "old"


def test_condas_numpy_is_refused_in_the_plan(sandbox):
    sandbox.given("torch==2.2.2\n", on=LINUX)
    sandbox.environment = write_environment(sandbox.root / "env", {"numpy": "2.0.0"}, kind="conda")
    write(site_packages(sandbox.environment) / "pip/__main__.py")
    outcome = sandbox.run("install", "--dry-run")
    assert outcome.code == 2 and re.search("""['"]numpy<2['"]`""", outcome.err)


def test_the_users_configuration_reaches_no_file_even_if_the_install_is_killed(shop):
    address = shop.index.url.replace("://", f"://bob:{SECRET}@")
    shop.index.add("/whl/cu126", torch_wheel(CUDA["torch"]))
    settings = f"[global]\nextra-index-url = {address}/whl/cu130\n"
    shop.with_venv("venv").environ["PIP_CONFIG_FILE"] = str(write(shop.sandbox.root / "pip.conf", settings))
    shop.index.add("/whl/cu130", torch_wheel(f"{TORCH}+cu130"))
    shop.with_old_driver().environ |= {"HTTPS_PROXY": shop.index.url, "NO_PROXY": "127.0.0.1"}
    shop.sandbox.given(f"{PIN}\n")

    def leaks():
        files = (path for path in shop.sandbox.folder.rglob("*") if path.is_file() and "pip" not in path.parts)
        return [path for path in files if SECRET.encode() in path.read_bytes()]

    shop.environ["TORCHREADY_MIRROR"] = address + MIRROR
    with shop.stalled_install(torch_wheel(CUDA["torch"]).filename):
        assert leaks() == []
    assert SECRET not in installs(shop, {})
    assert (shop.versions()["torch"], leaks()) == (CUDA["torch"], [])
    assert "127.0.0.1" not in shop.sandbox.text()
