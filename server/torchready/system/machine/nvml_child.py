"""Asks NVML, in a process of its own, since a bad driver can hang or kill whoever loads it.

Run as `python -I -S nvml_child.py PYNVML_FOLDER SECONDS`, so it cannot import torchready. It prints each fact as it
learns it, as a marked line of JSON: the library may print too.
"""

import faulthandler
import json
import os
import sys
from collections.abc import Callable
from typing import Any

MARK = "torchready-nvml "


def _tell(**facts: object) -> None:
    os.write(1, f"\n{MARK}{json.dumps(facts, default=lambda raw: raw.decode(errors='replace'))}\n".encode())


def _ask(nvml: Any) -> None:
    def optional(read: Callable[[], object]) -> object:
        try:
            return read()
        except (nvml.NVMLError, UnicodeDecodeError, AttributeError):
            return None

    def describe(handle: object) -> dict[str, object]:
        return {
            "name": optional(lambda: nvml.nvmlDeviceGetName(handle)),
            "capability": optional(lambda: nvml.nvmlDeviceGetCudaComputeCapability(handle)),
            "uuid": optional(lambda: nvml.nvmlDeviceGetUUID(handle)),
            "memory": optional(lambda: nvml.nvmlDeviceGetMemoryInfo(handle).total),
            "mig": optional(lambda: nvml.nvmlDeviceGetMigMode(handle)[0]),
        }

    nvml.nvmlInit()
    # The _v2 call follows libcuda, which a forward-compatibility package replaces.
    cuda = optional(nvml.nvmlSystemGetCudaDriverVersion_v2) or optional(nvml.nvmlSystemGetCudaDriverVersion)
    _tell(version=optional(nvml.nvmlSystemGetDriverVersion), cuda=cuda)
    gpus = []
    for index in range(nvml.nvmlDeviceGetCount()):
        try:
            gpus.append(describe(nvml.nvmlDeviceGetHandleByIndex(index)))
        except nvml.NVMLError as error:
            gpus.append({"error": error.value})
    _tell(gpus=gpus)


def _main(folder: str, seconds: float) -> None:
    # Ends this process even from inside a hung call, should the parent have been killed.
    faulthandler.dump_traceback_later(seconds, exit=True)
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    sys.path.append(folder)
    import pynvml

    try:
        _ask(pynvml)
    except pynvml.NVMLError as error:
        _tell(error=error.value)
    # Exiting releases what nvmlShutdown would, and cannot hang in the library's own clean-up.
    os._exit(0)


if __name__ == "__main__":
    _main(sys.argv[1], float(sys.argv[2]))
