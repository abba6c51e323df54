"""The wheels that an add-on's makers publish for a build of torch."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchready.backends.target import Target
from torchready.matrix.add_on_labels import label_of_wheel, read_page
from torchready.matrix.add_ons import AddOnTable, CxxAbi, Makers, WheelGroup
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import Evidence, matches, satisfies, series, version
from torchready.model.numbers import dotted
from torchready.model.requirement import InstallerOption, RequirementLine
from torchready.model.variant import cuda_version

_PLATFORM_TAGS = {"linux-x86_64": "linux_x86_64", "linux-aarch64": "linux_aarch64", "windows-x86_64": "win_amd64"}


class AddOnWheel(NamedTuple):
    """A wheel for one torch, and where an installer can find it. One of PyPI's has neither a page nor a URL."""

    name: str
    release: str
    label: str = ""
    """Such as "pt28cu128"."""
    page: str | None = None
    """The address to give to `-f`, where the makers have a page."""
    url: str | None = None
    """The file's own address, where they have none. It is for one Python, so it is None if that is not known."""
    evidence: Evidence = "seen"
    needs_label: bool = False
    """The page has wheels for every torch, so only a requirement with the label gets this one."""
    on_pypi: bool = False


def is_tied_to_torch(name: str, matrix: Matrix, release: str | None = None) -> bool:
    """Tell whether each of a release's wheels, and a build of it from source, is for one torch only.

    It is not so for mmcv 1 or sageattention 1, which are pure Python, nor for a package that compiles on first use.
    With no release, the answer is for the one that a bare name brings.
    """
    if not matrix.packages.has_gpu_code(name):
        return False
    table = AddOnTable(matrix)
    if release is None and table.not_on_pypi(name, EVERY_RELEASE_PLATFORM):
        # PyPI has only its early releases, if any.
        release = "0"
    if build := table.source_build(name, release, "linux"):
        return build.torch != "unused"
    on_pypi = [group.releases[0] for group in table.wheel_groups(name, EVERY_RELEASE_PLATFORM) if group.on_pypi]
    return bool(on_pypi) and (release is None or version(release) >= version(on_pypi[0]))


def wheels_for(name: str, torch: str, variant: str, target: Target, matrix: Matrix) -> list[AddOnWheel]:
    """Return the makers' wheels that the target can install beside a build of torch, the newest release first."""
    # The makers' wheels for Linux on Arm are for servers.
    if not matrix.packages.has_gpu_code(name) or target.jetson:
        return []
    table = AddOnTable(matrix)
    groups = [group for group in table.wheel_groups(name, target.platform) if _takes(group, variant, target)]
    if not groups:
        return []
    makers = table.makers(name)
    abi = table.cxx_abi(torch, variant, target.platform)
    wheels: dict[str, AddOnWheel] = {}
    for built_for in _torches_whose_wheels_load(torch, makers):
        for group in groups:
            if satisfies(built_for, group.torch) and group.abi in (None, abi):
                words = _words(built_for, variant, abi, target)
                for release in group.releases:
                    wheels.setdefault(release, _wheel(name, release, group, makers, words, target))
    return sorted(wheels.values(), key=lambda wheel: version(wheel.release), reverse=True)


def page_for(name: str, torch: str, variant: str, target: Target, matrix: Matrix) -> str | None:
    """Return the address that the makers' page for a build of torch would have, whether or not it has a wheel."""
    return _address(_page_form(AddOnTable(matrix).makers(name), variant), _words(torch, variant, None, target))


def takes_makers_wheel(
    name: str, line: RequirementLine | None, options: Iterable[InstallerOption], matrix: Matrix
) -> bool:
    """Tell whether the files name a page, a label or a wheel's URL for an add-on."""
    if line and line.name == name and (label_of_wheel(line.url) if line.url else "+" in str(line.specifier)):
        return True
    pages = (read_page(option.value, matrix) for option in options if option.package in ("", name))
    return any(page and name in page.names for page in pages)


def release_of_makers_wheel(name: str, url: str, matrix: Matrix) -> str | None:
    """Return the release at a URL, if that is one of the wheels which an add-on's makers publish."""
    start, wheel = AddOnTable(matrix).makers(name).url.partition("{")[0], label_of_wheel(url)
    return wheel[0] if wheel and start and url.startswith(start) else None


def _page_form(makers: Makers, variant: str) -> str:
    return makers.cpu_page if variant == "cpu" and makers.cpu_page else makers.page


def _takes(group: WheelGroup, variant: str, target: Target) -> bool:
    if not matches(variant, group.variants):
        return False
    python = target.python
    return python is None or (not python.free_threaded and satisfies(dotted(python.version[:2]), group.pythons))


def _torches_whose_wheels_load(torch: str, makers: Makers) -> Iterator[str]:
    yield torch
    own_series = dotted(series(version(torch)))
    yield from (f"{earlier}.0" for earlier, later in makers.also_loads if later == own_series)


def _words(torch: str, variant: str, abi: CxxAbi | None, target: Target) -> dict[str, str]:
    """Return what may stand between braces in the form of an address or a label."""
    torch_series, cuda = dotted(series(version(torch))), cuda_version(variant) or ()
    python = dotted(target.python.version[:2]).replace(".", "") if target.python else ""
    return {
        "torch": torch,
        "torch_digits": torch.replace(".", ""),
        "series": torch_series,
        "digits": torch_series.replace(".", ""),
        "variant": variant,
        "cuda_version": dotted(cuda),
        "cuda_major": dotted(cuda[:1]),
        "abi": "TRUE" if abi == "new" else "FALSE",
        "python": f"cp{python}",
        "python_digits": python,
        "platform": _PLATFORM_TAGS.get(target.platform, ""),
    }


def _wheel(
    name: str, release: str, group: WheelGroup, makers: Makers, words: dict[str, str], target: Target
) -> AddOnWheel:
    if group.on_pypi:
        return AddOnWheel(name, release, evidence=group.evidence, on_pypi=True)
    label = (makers.label if group.label is None else group.label).format_map(words)
    page_form = _page_form(makers, words["variant"])
    page, url = (_address(form, {**words, "release": release, "label": label}) for form in (page_form, makers.url))
    # PyG's wheels for macOS have shorter labels than the rest, or none.
    label = "" if target.os == "macos" else label
    return AddOnWheel(name, release, label, page, url, group.evidence, needs_label=page == page_form)


def _address(form: str, words: dict[str, str]) -> str | None:
    if not form or ("{python" in form and not words["python_digits"]):
        return None
    return form.format_map(words)
