"""The acceptance cases in tests/cases: a machine, files, perhaps an environment, and the rules to be reported.

They are model-written and model-labelled, from public bug reports and set-up articles.
"""

from pathlib import Path

from tests.support.environments import install, site_packages
from torchready.formats.toml import parse_toml
from torchready.system.matrix_files import bundled_matrix

_FOLDER = Path(__file__).parents[1] / "cases"
CASES = sorted(f"{path.parent.name}/{path.stem}" for path in _FOLDER.glob("*/*.toml"))


def set_up_case(sandbox, name):
    """Give the sandbox the machine, files and environment of a case, and return the case."""
    path = _FOLDER / f"{name}.toml"
    case = parse_toml(path.read_text(encoding="utf-8"), path.name)
    encoding = case.get("encoding", "utf-8")
    sandbox.given({file: text.encode(encoding) for file, text in case.get("files", {}).items()}, on=case["machine"])
    if "installed" in case:
        site = site_packages(sandbox.given({}, installed={}).environment)
        for package, version in case["installed"].items():
            runtime = _runtime_version(package, version, case["machine"])
            install(site, package, version, runtime=runtime, cuda=case.get("source_build_cuda"))
    return case


def _runtime_version(package, version, machine):
    """Return what version.py says. A version with no label stands for PyPI's wheel, which has its label there."""
    matrix = bundled_matrix()
    if not matrix.packages[package].has_index_builds or machine["os"] == "macos":
        return version
    for build in matrix.builds(package, f"{machine['os']}-{machine['arch']}").of(version):
        if "pypi" in build.where:
            return version if build.variant == "any" else f"{version}+{build.variant}"
    return version
