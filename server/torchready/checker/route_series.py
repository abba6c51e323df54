"""Files that offer one install for each version of CUDA or ROCm, as `requirements-rocm63.txt` and `-rocm72.txt` do."""

import re
from collections import defaultdict
from collections.abc import Iterable

from torchready.checker.route import RouteResult
from torchready.checker.route_intent import named_variants, names_gpu_build
from torchready.model.numbers import Numbers

_NUMBER = r"[0-9]+(?:[._][0-9]+)*"


def best_of_each_series(files: Iterable[RouteResult]) -> dict[str, RouteResult]:
    """Return, by route key, the file that a user takes in place of another whose name differs only in a number."""
    by_name: defaultdict[tuple[str, ...], list[RouteResult]] = defaultdict(list)
    for file in files:
        route = file.route
        if route.role == "manifest" and route.intended_for.accelerator and names_gpu_build(file):
            by_name[tuple(re.sub(_NUMBER, "#", name) for name in (route.path, route.root.name))].append(file)

    better: dict[str, RouteResult] = {}
    for series in by_name.values():
        judged = [file for file in series if file.fails or file.is_known_to_fit]
        best = max(judged, key=_merit, default=None)
        # Files with one index are steps, or are for several Pythons.
        better |= {file.route.key: best for file in judged if best and _version(file) != _version(best)}
    return better


def _merit(file: RouteResult) -> tuple[bool, bool, Numbers]:
    """Rank a file: one that fits, then one whose faults are not torch's, then the newest."""
    has_right_torch = file.install.stack is not None and not file.install.torch_is_wrong
    return file.is_known_to_fit, has_right_torch, _version(file)


def _version(file: RouteResult) -> Numbers:
    return max(tuple(map(int, re.findall("[0-9]+", variant))) for variant in named_variants(file))
