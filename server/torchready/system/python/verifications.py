"""The results of `verify`, kept in the user's cache folder for as long as they still hold."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

from torchready.model.environment import Environment
from torchready.model.machine import Machine
from torchready.model.verification import DeviceKind, Verification
from torchready.system.user_folders import user_folder

_FORMAT = 1
_MOST_ENTRIES = 100
# The test runs these too, so replacing one of them can cure a failure or cause one.
_TESTED_PACKAGES = ("torch", "torchvision", "numpy")
_LIBRARIES = ("nvidia-cu", "nvidia-nccl", "nvidia-nv", "cuda-", "cudnn", "cudatoolkit", "libcu", "libtorch", "mkl")


def store_path(environ: Mapping[str, str]) -> str:
    """The file, which need not exist. It is replaced whole on every change."""
    return f"{user_folder('CACHE', environ, os.path.expanduser('~'))}/verifications.json".replace(os.sep, "/")


def remembered(environment: Environment, machine: Machine, environ: Mapping[str, str]) -> Verification | None:
    """The last result for this very install, these GPUs and this driver."""
    entry = _entries(store_path(environ)).get(environment.root)
    if not isinstance(entry, dict) or entry.get("key") != _key(environment, machine):
        return None
    result = _verification(entry.get("result"))
    if result is None:
        return None
    # Earlier releases stored the circumstances only of a failure.
    is_undated = result.passed and "amid" not in entry
    return result if is_undated or entry.get("amid") == _circumstances(environment, machine, result) else None


def remember(
    environment: Environment, machine: Machine, environ: Mapping[str, str], verification: Verification
) -> None:
    """Raises OSError where the cache folder cannot be written."""
    path = store_path(environ)
    entries = _entries(path)
    entries.pop(environment.root, None)
    entries[environment.root] = {
        "key": _key(environment, machine),
        "result": verification._asdict(),
        "amid": _circumstances(environment, machine, verification),
    }
    newest = dict(list(entries.items())[-_MOST_ENTRIES:])
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = f"{path}.{os.getpid()}"
    try:
        with open(draft, "w", encoding="utf-8") as file:
            json.dump({"format": _FORMAT, "environments": newest}, file, indent=1)
        os.replace(draft, path)
    finally:
        with suppress(FileNotFoundError):
            os.remove(draft)


def _entries(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            store = json.load(file)
    except (OSError, ValueError, RecursionError):
        return {}
    entries = store.get("environments") if isinstance(store, dict) and store.get("format") == _FORMAT else None
    return entries if isinstance(entries, dict) else {}


def _key(environment: Environment, machine: Machine) -> dict[str, Any]:
    """Only lists, dictionaries and scalars, so that it equals itself after a trip through JSON."""
    packages = {
        name: [package.location, package.version, package.runtime_version, _installed_at(package.location, name)]
        for name in _TESTED_PACKAGES
        if (package := environment.packages.get(name))
    }
    return {
        "packages": packages,
        "gpus": None if machine.gpus is None else [[gpu.name, gpu.uuid] for gpu in machine.gpus],
        "other_gpus": list(machine.other_gpus),
        "visible": machine.env.get("CUDA_VISIBLE_DEVICES"),
        "driver": [machine.driver.state, machine.driver.version],
    }


def _circumstances(environment: Environment, machine: Machine, result: Verification) -> list[str]:
    """A pass rests on the libraries that torch loaded. Any package may be the cause of a failure, or its cure."""
    names = [name for name in environment.packages if not result.passed or name.startswith(_LIBRARIES)]
    packages = sorted(f"{name} {environment.packages[name].version}" for name in names)
    return [" ".join(packages), machine.env.get("LD_LIBRARY_PATH", "")]


def _installed_at(site: str, name: str) -> int | None:
    """The metadata folder's time: the files' own times come from the installer's cache when it links them."""
    try:
        marks = [entry for entry in os.listdir(site) if entry.startswith(f"{name}-") and entry.endswith("-info")]
        return max(os.stat(f"{site}/{mark}").st_mtime_ns for mark in marks or [f"{name}/version.py"])
    except OSError:
        return None


def _verification(stored: Any) -> Verification | None:
    try:
        result = Verification(**stored)
    except TypeError:
        return None
    lists: tuple[Any, Any] = (result.device_names, result.arch_list)
    if not all(isinstance(items, list) for items in lists):
        return None
    texts = (*lists[0], *lists[1], result.cause, result.next_step, "" if result.cudnn is None else result.cudnn)
    sound = {type(result.passed), type(result.ran_kernels)} == {bool} and result.device in (None, *get_args(DeviceKind))
    if not sound or not all(isinstance(text, str) for text in texts):
        return None
    return result._replace(device_names=tuple(lists[0]), arch_list=tuple(lists[1]))
