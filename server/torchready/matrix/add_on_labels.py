"""Reads which torch, CUDA and C++ ABI a wheel is built for out of its label, its URL or the page that lists it."""

import re
from typing import NamedTuple

from packaging.version import InvalidVersion

from torchready.matrix.add_ons import AddOnTable, CxxAbi
from torchready.matrix.builds import EVERY_RELEASE_PLATFORM
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import series, version
from torchready.model.numbers import Numbers, numbers
from torchready.model.urls import file_name, host_and_path, unescaped
from torchready.model.variant import Accelerator

_TORCH = (
    r"(?P<word>torch|pyt|(?<![a-z])pt)[._]?(?P<major>[12])(?:\.(?P<minor>[0-9]{1,2})|(?P<digits>[0-9]{1,3}))(?![0-9])"
)
_CUDA = r"(?<![a-z])cu(?:da)?[._]?(?:(?P<dotted>1[0-9]\.[0-9])|(?P<digits>1[0-9]{1,2}|9[0-2]))(?![0-9])"
_OR_NEWER = ("andhigher", "stable")


class BuildTag(NamedTuple):
    """What a label or an address says that a wheel is built for. It says nothing of the parts that are empty."""

    torch: Numbers = ()
    """The series, such as (2, 8)."""
    accelerator: Accelerator | None = None
    cuda: Numbers = ()
    """(12, 8), or (12,) where only the major version is named."""
    abi: CxxAbi | None = None
    or_newer: bool = False
    """It uses torch's stable ABI, so any later torch will do."""

    def completed_by(self, other: "BuildTag") -> "BuildTag":
        if self.accelerator is None:
            return self._replace(torch=self.torch or other.torch, accelerator=other.accelerator, cuda=other.cuda)
        return self._replace(torch=self.torch or other.torch)


class AddOnPage(NamedTuple):
    """A page or an index of add-ons' wheels."""

    tag: BuildTag
    names: frozenset[str]
    """The only packages that it has. Empty for a collection, which may have any."""


def read_label(name: str, label: str, matrix: Matrix) -> BuildTag:
    """Read a local version such as pt212cu130, cu12torch2.8cxx11abiTRUE or cu.13.0.torch.2.13."""
    label = label.lower()
    abi: CxxAbi | None = None
    if stated := re.search("cxx11abi(true|false)", label):
        abi = "new" if stated[1] == "true" else "old"
    accelerator, cuda = _accelerator_in(label)
    or_newer = any(word in label for word in _OR_NEWER)
    return BuildTag(_torch_in(name, label, matrix), accelerator, cuda, abi, or_newer)


def label_of_wheel(url: str) -> tuple[str, str] | None:
    """Return the release and the label in a wheel's file name, or None if the address is of no wheel."""
    parts = file_name(url).split("-")
    if len(parts) < 5 or not parts[-1].endswith(".whl"):
        return None
    release, _, label = parts[1].partition("+")
    return (release, label) if is_version(release) else None


def is_version(text: str) -> bool:
    try:
        version(text)
    except InvalidVersion:
        return False
    return True


def read_wheel_url(name: str, url: str, matrix: Matrix) -> BuildTag | None:
    """Read a wheel's label, and its folder if that belongs to a known page. None if the address is of no wheel."""
    wheel = label_of_wheel(url)
    if wheel is None:
        return None
    tag, page = read_label(name, wheel[1], matrix), read_page(url, matrix)
    return tag.completed_by(page.tag) if page else tag


def read_page(url: str, matrix: Matrix) -> AddOnPage | None:
    """Read an address such as https://data.pyg.org/whl/torch-2.8.0+cu128.html. None if it is of no known kind."""
    address = unescaped("".join(host_and_path(url)))
    for pattern, names in AddOnTable(matrix).page_patterns():
        if match := re.match(pattern, address):
            parts = match.groupdict()
            label = parts.get("label") or f"{parts.get('variant') or ''}_torch{parts.get('torch') or ''}"
            return AddOnPage(read_label("", label, matrix), names)
    return None


def _accelerator_in(label: str) -> tuple[Accelerator | None, Numbers]:
    if match := re.search(_CUDA, label):
        digits = match["digits"] or ""
        if match["dotted"] or (len(digits) == 2 and digits.startswith("1")):
            return "cuda", numbers(match["dotted"] or digits)
        return "cuda", (int(digits[:-1]), int(digits[-1]))
    if "rocm" in label:
        return "rocm", ()
    return ("cpu" if "cpu" in label else None), ()


def _torch_in(name: str, label: str, matrix: Matrix) -> Numbers:
    """Return the series in a label. Without dots, pt210 is 2.10 and pyt210 is 2.1.0, but torch210 may be either."""
    match = re.search(_TORCH, label)
    if match is None:
        return ()
    major, digits = int(match["major"]), match["minor"] or match["digits"]
    if match["minor"] or len(digits) == 1:
        return major, int(digits)
    whole, without_patch = (major, int(digits)), (major, int(digits[:-1]))
    ends_with_patch = match["word"] == "pyt" or "{digits}0" in AddOnTable(matrix).makers(name).label
    if ends_with_patch or len(digits) == 3 or digits.startswith("0"):
        return without_patch
    if match["word"] == "pt" and digits.startswith("1"):
        return whole
    is_a_series = any(series(build.version) == whole for build in matrix.builds("torch", EVERY_RELEASE_PLATFORM).all())
    if not is_a_series:
        return without_patch
    return whole if match["word"] == "pt" else ()
