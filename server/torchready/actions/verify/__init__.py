"""Prove, by running it, that the project's torch computes on this machine's GPU."""

import os
from collections.abc import Mapping
from typing import Any, TextIO

from torchready.actions._interpreter import child_environ, interpreter_of
from torchready.actions._output import say
from torchready.actions.verify.watch import Ending, Event, watch
from torchready.backends.cuda import CUDA
from torchready.backends.registry import BACKENDS, backend_named, vendor_name
from torchready.matrix.errors import Errors, explain_error
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.machine import Gpu, Machine
from torchready.model.verification import Verification
from torchready.system.python.verifications import remember, store_path

# Long enough for a first import through a virus scanner, and for the driver to compile PTX.
STEP_TIMEOUT = 300.0
_SHOWN_LINES = 12
_LONGEST_SHOWN_LINE = 500
_LONGEST_QUOTE = 300
_IMPORT_STEP = "import torch"


class _Progress:
    """Prints each step of the test as it runs, and keeps what the steps have found."""

    def __init__(self, out: TextIO) -> None:
        self.out = out
        self.step: str | None = None
        """The step that is running. None between steps."""
        self.facts: dict[str, Any] = {}
        self.gpus: list[Gpu] = []
        """The GPUs in the order in which they were tested."""

    def __call__(self, event: Event) -> None:
        if "step" in event:
            self.step = event["step"]
            say(self.out, f"  {self.step} ...", end=" ")
        elif "ok" in event:
            self.step = None
            say(self.out, f"ok  {event['ok']}".rstrip())
        elif gpu := event["facts"].get("gpu"):
            capability = tuple(gpu["capability"]) if gpu["capability"] else None
            self.gpus.append(Gpu(gpu["name"], capability))
        else:
            self.facts.update(event["facts"])

    def result(self, *, passed: bool) -> Verification:
        return Verification(
            passed=passed,
            device=self.facts.get("device"),
            device_names=tuple(gpu.name for gpu in self.gpus),
            arch_list=tuple(self.facts.get("arch_list", ())),
            cudnn=self.facts.get("cudnn"),
            ran_kernels=passed,
        )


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
    required = _required_device(environment.packages.get("torch"), machine, cpu_on_purpose=cpu_on_purpose)
    python_path = _python_path(environ)
    variables = child_environ(environment, environ)
    if python_path:
        variables["PYTHONPATH"] = os.pathsep.join(python_path)

    say(out, f"Verifying torch with {python}")
    progress = _Progress(out)
    ending = watch(python, [required] if required else [], variables, step_timeout, progress)
    result = progress.result(passed=ending.kind == "done")
    if result.passed:
        say(out, f"\nPASSED: {_describe_pass(result, progress.facts['version'], machine)}")
    else:
        tested = _as_tested(machine, progress.gpus, environ)
        cause, next_step = _explain(ending, progress.step, errors, tested, _as_imported(environment, progress.facts))
        result = result._replace(cause=cause, next_step=next_step)
        _show_failure(out, ending, progress.step, result)

    imported_from = os.path.dirname(progress.facts.get("folder", ""))
    is_environments_own = any(_same_folder(imported_from, site) for site in environment.site_packages)
    if imported_from in python_path and not is_environments_own:
        say(out, "That torch came from PYTHONPATH, so the result says nothing about the environment's own.")
    elif "torch" in environment.packages:
        try:
            remember(environment, machine, environ, result)
        except OSError as error:
            say(out, f"The result could not be saved in {store_path(environ)} ({error.strerror}).")
    return result


def _required_device(torch: InstalledPackage | None, machine: Machine, *, cpu_on_purpose: bool) -> str | None:
    """Return the name of the backend that torch must compute on for the test to pass, or None if the CPU will do."""
    if cpu_on_purpose and torch and not (torch.cuda or torch.hip or torch.xpu):
        return None
    for backend in BACKENDS:
        if backend.must_be_used(torch, machine):
            return backend.name
    return None


def _python_path(environ: Mapping[str, str]) -> list[str]:
    """Return the user's PYTHONPATH, on which clusters provide packages, without the current folder."""
    entries = environ.get("PYTHONPATH", "").split(os.pathsep)
    return [os.path.normpath(entry) for entry in entries if os.path.isabs(entry) and not _same_folder(entry, os.curdir)]


def _same_folder(path: str, other: str) -> bool:
    try:
        return os.path.samefile(path, other)
    except OSError:
        return False


def _as_tested(machine: Machine, tested_gpus: list[Gpu], environ: Mapping[str, str]) -> Machine:
    """Return the machine as a failure concerns it: with the GPU that was under test, and the test's variables."""
    gpus = (tested_gpus[-1],) if tested_gpus else machine.gpus
    return machine._replace(gpus=gpus, env={**machine.env, **environ})


def _as_imported(environment: Environment, facts: Mapping[str, Any]) -> Environment:
    """Return the environment with the torch that was really imported."""
    if "version" not in facts:
        return environment
    torch = environment.packages.get("torch", InstalledPackage("torch", facts["version"]))
    torch = torch._replace(runtime_version=facts["version"], cuda=facts["cuda"], hip=facts["hip"], xpu=facts["xpu"])
    return environment._replace(packages={**environment.packages, "torch": torch})


def _describe_pass(result: Verification, version: str, machine: Machine) -> str:
    backend = backend_named(result.device)
    if backend.vendor is None:
        return f"torch {version} works, on the CPU only. {_why_on_the_cpu(machine)}"
    verdict = f"torch {version} computes on {' and '.join(result.device_names)} with {backend.title}."
    unseen = len(machine.gpus or ()) - len(result.device_names)
    if unseen > 0:
        verdict += f" {unseen} more of this machine's GPUs are not visible to it."
    return verdict


def _why_on_the_cpu(machine: Machine) -> str:
    if machine.os == "macos":
        return "Apple's MPS is not available to it."
    if CUDA.must_be_used(None, machine):
        return "The project asks for this build, which leaves the GPU unused."
    if machine.gpus is None:
        return "Whether this machine has an NVIDIA GPU is not known."
    if machine.other_gpus:
        return f"It does not use this machine's {' or '.join(map(vendor_name, machine.other_gpus))} GPU."
    return "This machine has no NVIDIA GPU."


def _explain(
    ending: Ending, step: str | None, errors: Errors, machine: Machine, environment: Environment
) -> tuple[str, str]:
    """Return the cause of a failure, and what to do next."""
    where = f"at `{step}`" if step else "outside any step"
    if ending.kind == "hang":
        if step in (None, _IMPORT_STEP):
            advice = "Run `torchready verify` again: a virus scanner or a network drive can make the first start slow."
        else:
            advice = "Close other programs that use the GPU; if it hangs again, restart the machine."
        return f"Python hung {where}, with {ending.summary}, and was stopped.", advice
    texts = [f"{ending.summary}\n{ending.output}"]
    if ending.kind == "error":
        # The error itself comes first, because a warning printed on the way may be about something else.
        texts = [ending.summary, ending.traceback, *texts]
    for text in texts:
        if known := explain_error(errors, text, machine, environment):
            return known.cause, known.next_step
    first_line = ending.summary.strip().partition("\n")[0]
    quote = first_line[:_LONGEST_QUOTE].rstrip(". ")
    cause = f"torch failed {where} for a reason that torchready does not know: {quote}."
    if step == _IMPORT_STEP:
        return cause, "Run `torchready install`, which puts back any file or dependency of torch that is missing."
    return cause, "Run `torchready doctor` to see whether this build fits the machine."


def _show_failure(out: TextIO, ending: Ending, step: str | None, result: Verification) -> None:
    if step:
        say(out, "FAILED")
    for text in (ending.output, ending.summary):
        lines = [line for line in text.splitlines() if line.strip()]
        for line in lines[-_SHOWN_LINES:]:
            say(out, f"    | {line[:_LONGEST_SHOWN_LINE]}")
    say(out, f"\nFAILED: {result.cause}\nNext: {result.next_step}")
