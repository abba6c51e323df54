"""Checks that a project's PyTorch will use this machine's GPU.

The Python API is `check`, `suggest` and `detect_machine`. Each name is loaded when it is first used.
"""

__version__ = "0.1.0"

__all__ = [
    "CheckResult",
    "DetectedDriver",
    "DetectedGpu",
    "DetectedMachine",
    "EnvironmentInfo",
    "FindingInfo",
    "FixInfo",
    "GpuInfo",
    "MachineInfo",
    "PredictionInfo",
    "Problem",
    "SuggestResult",
    "SuggestedPackage",
    "TorchInfo",
    "TorchreadyError",
    "UnjudgedInfo",
    "WhatIf",
    "check",
    "detect_machine",
    "suggest",
]

# Type checkers know this name, and importing `typing` would take longer than all the rest.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from torchready.api import WhatIf, check, detect_machine, suggest
    from torchready.model.errors import TorchreadyError
    from torchready.report.described_machine import DetectedDriver, DetectedGpu, DetectedMachine
    from torchready.report.results import (
        CheckResult,
        EnvironmentInfo,
        FindingInfo,
        FixInfo,
        GpuInfo,
        MachineInfo,
        PredictionInfo,
        TorchInfo,
        UnjudgedInfo,
    )
    from torchready.report.suggest_result import Problem, SuggestedPackage, SuggestResult
else:
    _HOMES = ("model.errors", "api", "report.results", "report.described_machine", "report.suggest_result")

    def __getattr__(name):
        from importlib import import_module

        for home in _HOMES if name in __all__ else ():
            if found := getattr(import_module(f"{__name__}.{home}"), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]
