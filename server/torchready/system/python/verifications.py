"""The results of `verify`, kept in the user's cache folder for as long as they still hold."""

import json
import logging
import os
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, get_args

from torchready.model.environment import Environment
from torchready.model.machine import Machine
from torchready.model.verification import DeviceKind, Verification
from torchready.system.user_folders import user_folder

logger = logging.getLogger(__name__)

_FORMAT = 1
_MAX_ENTRIES = 100
# The test runs these too, so replacing one of them can cure a failure or cause one.
_TESTED_PACKAGES = ("torch", "torchvision", "numpy")
_LIBRARIES = ("nvidia-cu", "nvidia-nccl", "nvidia-nv", "cuda-", "cudnn", "cudatoolkit", "libcu", "libtorch", "mkl")


def store_path(environ: Mapping[str, str]) -> str:
    """Return the file of results, which need not exist. It is replaced whole on every change."""
    return f"{user_folder('CACHE', environ, os.path.expanduser('~'))}/verifications.json".replace(os.sep, "/")


def remembered(environment: Environment, machine: Machine, environ: Mapping[str, str]) -> Verification | None:
    """Return the last result for this very install, these GPUs and this driver."""
    entry = _entries(store_path(environ)).get(environment.root)
    if not isinstance(entry, dict):
        return None
    if entry.get("key") != _key(environment, machine):
        logger.debug("the last `verify` no longer counts: torch, the GPUs or the driver have changed")
        return None
    result = _verification(entry.get("result"))
    if result is None:
        return None
    # Earlier releases stored the circumstances only of a failure.
    is_old_pass = result.passed and "amid" not in entry
    if not is_old_pass and entry.get("amid") != _circumstances(environment, machine, result):
        logger.debug("the last `verify` no longer counts: other packages or the library path have changed")
        return None
    logger.debug("the last `verify` still counts, and it %s", "passed" if result.passed else "failed")
    return result


def remember(
    environment: Environment, machine: Machine, environ: Mapping[str, str], verification: Verification
) -> None:
    """Store a result. Raise OSError where the cache folder cannot be written."""
    path = store_path(environ)
    entries = _entries(path)
    entries.pop(environment.root, None)
    entries[environment.root] = {
        "key": _key(environment, machine),
        "result": verification._asdict(),
        "amid": _circumstances(environment, machine, verification),
    }
    newest = dict(list(entries.items())[-_MAX_ENTRIES:])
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
    if not isinstance(store, dict) or store.get("format") != _FORMAT:
        return {}
    entries = store.get("environments")
    return entries if isinstance(entries, dict) else {}


def _key(environment: Environment, machine: Machine) -> dict[str, Any]:
    """Identify an install and its machine, in values that stay equal after a trip through JSON."""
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
    """Return what else a result rests on: for a pass the libraries that torch loaded, and for a failure any package."""
    names = [name for name in environment.packages if not result.passed or name.startswith(_LIBRARIES)]
    packages = sorted(f"{name} {environment.packages[name].version}" for name in names)
    return [" ".join(packages), machine.env.get("LD_LIBRARY_PATH", "")]


def _installed_at(site: str, name: str) -> int | None:
    """Return the metadata folder's time. The files' own times come from the installer's cache when it links them."""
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
    device_names, arch_list = stored.get("device_names"), stored.get("arch_list")
    if not isinstance(device_names, list) or not isinstance(arch_list, list):
        return None
    texts = [*device_names, *arch_list, result.cause, result.next_step]
    if result.cudnn is not None:
        texts.append(result.cudnn)
    if not all(isinstance(text, str) for text in texts):
        return None
    if not isinstance(result.passed, bool) or not isinstance(result.ran_kernels, bool):
        return None
    if result.device not in (None, *get_args(DeviceKind)):
        return None
    return result._replace(device_names=tuple(device_names), arch_list=tuple(arch_list), add_ons=())
