"""Proves, by running it, that the project's torch computes on this machine's GPU."""

import os
from collections.abc import Mapping
from typing import Any, TextIO

from torchready.actions._interpreter import child_environ, interpreter_of
from torchready.actions._output import say
from torchready.actions.verify.watch import Ending, Event, watch
from torchready.matrix.errors import Errors, explain_error
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.machine import Gpu, Machine
from torchready.model.verification import DeviceKind, Verification
from torchready.system.python.verifications import remember, store_path

# Long enough for a first import through a virus scanner, and for the driver to compile PTX.
STEP_TIMEOUT = 300.0
_SHOWN_LINES = 12
_PLATFORMS = {"cuda": "CUDA", "rocm": "ROCm", "xpu": "XPU", "mps": "MPS"}


class _Progress:
    """Prints each step as it runs, and keeps what the steps have found."""

    def __init__(self, out: TextIO) -> None:
        self.out = out
        self.step: str | None = None
        self.facts: dict[str, Any] = {}
        self.gpus: list[Gpu] = []

    def __call__(self, event: Event) -> None:
        if "step" in event:
            self.step = event["step"]
            say(self.out, f"  {self.step} ...", end=" ")
        elif "ok" in event:
            self.step = None
            say(self.out, f"ok  {event['ok']}".rstrip())
        elif gpu := event["facts"].get("gpu"):
            self.gpus.append(Gpu(gpu["name"], tuple(gpu["capability"] or ()) or None))
        else:
            self.facts.update(event["facts"])


def verify(
    environment: Environment,
    machine: Machine,
    errors: Errors,
    environ: Mapping[str, str],
    out: TextIO,
    step_timeout: float = STEP_TIMEOUT,
    *,
    cpu_on_purpose: bool = False,
) -> Verification:
    """Run the test, print its steps and its verdict, and remember the result.

    `cpu_on_purpose` is for a project that asks for a CPU-only build, which is then not failed for leaving a GPU unused.
    """
    python = interpreter_of(environment)
    torch = environment.packages.get("torch")
    as_asked = cpu_on_purpose and torch is not None and not (torch.cuda or torch.hip or torch.xpu)
    required = None if as_asked else _required_device(environment, machine)
    extra_folders = _python_path(environ)
    child = child_environ(environment, environ)
    if extra_folders:
        child["PYTHONPATH"] = os.pathsep.join(extra_folders)

    say(out, f"Verifying torch with {python}")
    progress = _Progress(out)
    ending = watch(python, [required] if required else [], child, step_timeout, progress)
    result = Verification(
        passed=ending.kind == "done",
        device=progress.facts.get("device"),
        device_names=tuple(gpu.name for gpu in progress.gpus),
        arch_list=tuple(progress.facts.get("arch_list", ())),
        cudnn=progress.facts.get("cudnn"),
        ran_kernels=ending.kind == "done",
    )
    if result.passed:
        say(out, f"\nPASSED: {_success(result, progress.facts['version'], machine)}")
    else:
        # The GPU under test and the variables that it ran with are what the failure is about.
        tested = machine._replace(gpus=tuple(progress.gpus[-1:]) or machine.gpus, env={**machine.env, **environ})
        cause, next_step = _explain(ending, progress.step, errors, tested, _as_run(environment, progress.facts))
        result = result._replace(cause=cause, next_step=next_step)
        _show_failure(out, ending, progress.step, result)

    source = os.path.dirname(progress.facts.get("folder", ""))
    if source in extra_folders and not any(_same_folder(source, site) for site in environment.site_packages):
        say(out, "That torch came from PYTHONPATH, so the result says nothing about the environment's own.")
    elif "torch" in environment.packages:
        try:
            remember(environment, machine, environ, result)
        except OSError as error:
            say(out, f"The result could not be saved in {store_path(environ)} ({error.strerror}).")
    return result


def _has_nvidia(machine: Machine) -> bool:
    return bool(machine.gpus) or (machine.gpus is None and machine.driver.state in ("ok", "broken"))


def _required_device(environment: Environment, machine: Machine) -> DeviceKind | None:
    """What torch must use here for the test to pass."""
    if _has_nvidia(machine):
        return "cuda"
    torch = environment.packages.get("torch")
    if torch and torch.hip and "amd" in machine.other_gpus:
        return "rocm"
    if torch and torch.xpu and "intel" in machine.other_gpus:
        return "xpu"
    return None


def _python_path(environ: Mapping[str, str]) -> list[str]:
    """The user's PYTHONPATH, on which clusters provide packages, without the current folder."""
    entries = environ.get("PYTHONPATH", "").split(os.pathsep)
    return [os.path.normpath(entry) for entry in entries if os.path.isabs(entry) and not _same_folder(entry, os.curdir)]


def _same_folder(one: str, other: str) -> bool:
    try:
        return os.path.samefile(one, other)
    except OSError:
        return False


def _as_run(environment: Environment, facts: Mapping[str, Any]) -> Environment:
    """The environment with the torch that was really imported."""
    if "version" not in facts:
        return environment
    torch = environment.packages.get("torch", InstalledPackage("torch", facts["version"]))
    torch = torch._replace(runtime_version=facts["version"], cuda=facts["cuda"], hip=facts["hip"], xpu=facts["xpu"])
    return environment._replace(packages={**environment.packages, "torch": torch})


def _success(result: Verification, version: str, machine: Machine) -> str:
    if result.device in _PLATFORMS:
        verdict = f"torch {version} computes on {' and '.join(result.device_names)} with {_PLATFORMS[result.device]}."
        unseen = len(machine.gpus or ()) - len(result.device_names)
        return verdict + (f" {unseen} more of this machine's GPUs are not visible to it." if unseen > 0 else "")
    verdict = f"torch {version} works, on the CPU only."
    if machine.os == "macos":
        return f"{verdict} Apple's MPS is not available to it."
    if _has_nvidia(machine):
        return f"{verdict} The project asks for this build, which leaves the GPU unused."
    if machine.gpus is None:
        return f"{verdict} Whether this machine has an NVIDIA GPU is not known."
    if machine.other_gpus:
        vendors = " or ".join({"amd": "AMD", "intel": "Intel"}.get(vendor, vendor) for vendor in machine.other_gpus)
        return f"{verdict} It does not use this machine's {vendors} GPU."
    return f"{verdict} This machine has no NVIDIA GPU."


def _explain(
    ending: Ending, step: str | None, errors: Errors, machine: Machine, environment: Environment
) -> tuple[str, str]:
    where = f"at `{step}`" if step else "outside any step"
    if ending.kind == "hang":
        if step in (None, "import torch"):
            advice = "Run `torchready verify` again: a virus scanner or a network drive can make the first start slow."
        else:
            advice = "Close other programs that use the GPU; if it hangs again, restart the machine."
        return f"Python hung {where}, with {ending.summary}, and was stopped.", advice
    # The error itself comes first, because a warning printed on the way may be about something else.
    own = [ending.summary, ending.traceback] if ending.kind == "error" else []
    for text in [*own, f"{ending.summary}\n{ending.output}"]:
        if known := explain_error(errors, text, machine, environment):
            return known.cause, known.next_step
    first_line = ending.summary.strip().partition("\n")[0][:300].rstrip(". ")
    cause = f"torch failed {where} for a reason that torchready does not know: {first_line}."
    if step == "import torch":
        return cause, "Run `torchready install`, which puts back any file or dependency of torch that is missing."
    return cause, "Run `torchready doctor` to see whether this build fits the machine."


def _show_failure(out: TextIO, ending: Ending, step: str | None, result: Verification) -> None:
    if step:
        say(out, "FAILED")
    for text in (ending.output, ending.summary):
        for line in [line for line in text.splitlines() if line.strip()][-_SHOWN_LINES:]:
            say(out, f"    | {line[:500]}")
    say(out, f"\nFAILED: {result.cause}\nNext: {result.next_step}")
