"""Prove, by running them, that the project's torch computes on this machine's GPU and that its add-ons load."""

import os
import re
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any, TextIO

from torchready.actions._interpreter import agent_script, child_environ, interpreter_of
from torchready.actions._output import say
from torchready.actions.verify.add_ons import AddOnLoader
from torchready.actions.verify.causes import Explainer
from torchready.actions.verify.device_faults import graphics_before_card, harmful_override, unused_gpu
from torchready.actions.verify.devices import devices_to_test, expected_backend, torch_devices
from torchready.actions.verify.packages import packages_to_load
from torchready.actions.verify.process import AgentProcess, Ending
from torchready.actions.verify.progress import Progress
from torchready.actions.verify.verdict import describe_pass
from torchready.backends.base import Backend
from torchready.backends.cuda import CUDA
from torchready.backends.target import Target, target_of
from torchready.matrix.errors import parse_errors
from torchready.matrix.libraries import LibraryTable
from torchready.matrix.matrix import Matrix
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.finding import Finding
from torchready.model.machine import GPU_VARIABLES, Machine
from torchready.model.verification import AddOnResult, Verification
from torchready.rules.messages import listed
from torchready.system.python.verifications import remember, store_path

# Long enough for a first import through a virus scanner, and for the driver to compile PTX.
STEP_TIMEOUT = 300.0
_STACK_FRAME = re.compile(r' *File "(.*)", line [0-9]+ in ')
_C_STACK_HEADING = "Current thread's C stack trace"
"""From Python 3.14 on, a crash ends in dozens of the interpreter's own frames, which would crowd out the add-on's."""
_SHOWN_LINES = 12
_LONGEST_SHOWN_LINE = 500
# From the moment of its import, onnxruntime would otherwise report to its makers.
_NO_TELEMETRY = {"ORT_DISABLE_TELEMETRY": "1"}


def verify(
    environment: Environment,
    machine: Machine,
    matrix: Matrix,
    environ: Mapping[str, str],
    out: TextIO,
    step_timeout: float = STEP_TIMEOUT,
    *,
    cpu_on_purpose: bool = False,
    layer: str | None = None,
    findings: Sequence[Finding] = (),
) -> Verification:
    """Test torch and load its add-ons, print the steps and the verdict, and remember the result.

    `cpu_on_purpose` is for a project that asks for a CPU-only build, which is then not failed for leaving a GPU unused.
    `layer` names what else is meant to bring the GPU to this build, such as ZLUDA. The CPU will then do as well.
    `findings` are what a check says of the environment, and name the cause of a failure where they can.
    """
    python = interpreter_of(environment)
    as_run = machine._replace(env={**machine.env, **{name: environ[name] for name in GPU_VARIABLES if name in environ}})
    target = target_of(as_run, matrix, environment.python, environment.arch)
    torch = environment.packages.get("torch")
    expected = None if layer else expected_backend(torch, target, matrix, cpu_on_purpose=cpu_on_purpose)
    python_path = _python_path(environ)
    variables = child_environ(environment, environ) | _NO_TELEMETRY
    if python_path:
        variables["PYTHONPATH"] = os.pathsep.join(python_path)
    other_folders = [folder for folder in python_path if not _is_site_packages(folder, environment)]

    say(out, f"Verifying torch with {python}")
    progress = Progress(out)
    with closing(AgentProcess(python, variables)) as agent:
        ending = _test_torch(agent, expected, progress, target, matrix, step_timeout)
        explainer = Explainer(
            errors=parse_errors(matrix.data("errors")),
            machine=_as_tested(target, progress),
            environment=_as_imported(environment, progress.facts),
            findings=findings,
            prefers_findings=target.jetson or expected is not CUDA,
        )
        result = _result_of_torch(ending, progress, explainer, expected, target, matrix)
        is_torch_foreign = os.path.dirname(progress.facts.get("folder", "")) in other_folders
        if progress.imported_torch:
            gpus = progress.cuda_devices if result.passed else []
            loader = AddOnLoader(
                agent, explainer, LibraryTable(matrix), gpus=gpus, other_folders=other_folders, timeout=step_timeout
            )
            result = result._replace(add_ons=_load_add_ons(loader, environment, matrix, out))
    _show_verdict(out, result, progress, explainer, target, layer)

    if is_torch_foreign:
        say(out, "That torch came from PYTHONPATH, so the result says nothing about the environment's own.")
    elif "torch" in environment.packages:
        try:
            remember(environment, machine, environ, result)
        except OSError as error:
            say(out, f"The result could not be saved in {store_path(environ)} ({error.strerror}).")
    return result


def _test_torch(
    agent: AgentProcess, expected: Backend | None, progress: Progress, target: Target, matrix: Matrix, timeout: float
) -> Ending:
    required = expected.name if expected else None
    ending = agent.run("start_torch", required or "", timeout=timeout, listener=progress)
    if ending.kind != "done":
        return ending
    progress.devices = torch_devices(progress.facts, target, matrix)
    if harmful_override(progress, target):
        return ending
    names = [device.name for device in devices_to_test(progress.devices)]
    return agent.run("test_devices", *names, timeout=timeout, listener=progress)


def _result_of_torch(
    ending: Ending, progress: Progress, explainer: Explainer, expected: Backend | None, target: Target, matrix: Matrix
) -> Verification:
    fault = harmful_override(progress, target)
    if ending.kind == "done" and fault is None:
        return progress.result(passed=True)
    if progress.step:
        say(progress.out, "FAILED")
    _show_error(progress.out, ending)
    cause, next_step = (
        fault
        or graphics_before_card(progress, target)
        or unused_gpu(progress, explainer, expected, target, matrix)
        or explainer.torch_failure(ending, progress.step, imported=progress.imported_torch)
    )
    return progress.result(passed=False)._replace(cause=cause, next_step=next_step)


def _load_add_ons(
    loader: AddOnLoader, environment: Environment, matrix: Matrix, out: TextIO
) -> tuple[AddOnResult, ...]:
    results = []
    for package in packages_to_load(environment, matrix):
        say(out, f"  {package.name} {package.version} ...", end=" ")
        result, ending = loader.load(package)
        results.append(result)
        if result.is_harmless:
            say(out, f"ok  one part does not load, but it is not needed here: {result.error}")
        elif result.verdict == "fails":
            say(out, "FAILED")
            _show_error(out, ending)
        elif result.verdict == "unknown":
            say(out, f"unknown  {result.error}")
        else:
            say(out, f"ok  {ending.summary}")
    return tuple(results)


def _python_path(environ: Mapping[str, str]) -> list[str]:
    """Return the user's PYTHONPATH, on which clusters provide packages, without the current folder."""
    entries = environ.get("PYTHONPATH", "").split(os.pathsep)
    return [os.path.normpath(entry) for entry in entries if os.path.isabs(entry) and not _same_folder(entry, os.curdir)]


def _is_site_packages(folder: str, environment: Environment) -> bool:
    return any(_same_folder(folder, site) for site in environment.site_packages)


def _same_folder(path: str, other: str) -> bool:
    try:
        return os.path.samefile(path, other)
    except OSError:
        return False


def _as_tested(target: Target, progress: Progress) -> Machine:
    """Return the machine as a failure concerns it: with its GPUs identified, or just the one that was under test."""
    machine = target.machine._replace(other_gpus=target.other_gpus, jetson=target.jetson)
    device = progress.last_tested
    if device and device.gpu:
        # The machine knows more of its only GPU than torch does, which an override misleads.
        alike = [gpu for gpu in target.other_gpus if gpu.vendor == device.gpu.vendor]
        is_only_one = len(alike) == len(progress.devices) == 1
        return machine._replace(gpus=(), other_gpus=(alike[0] if is_only_one else device.gpu,))
    if device and progress.facts["device"] == "cuda" and machine.gpus != ():
        return machine._replace(gpus=(progress.gpus[-1],))
    return machine


def _as_imported(environment: Environment, facts: Mapping[str, Any]) -> Environment:
    """Return the environment with the torch that was really imported."""
    if "version" not in facts:
        return environment
    torch = environment.packages.get("torch", InstalledPackage("torch", facts["version"]))
    torch = torch._replace(
        runtime_version=facts["version"], cuda=facts["cuda"], hip=facts["hip"], rocm=facts["rocm"], xpu=facts["xpu"]
    )
    return environment._replace(packages={**environment.packages, "torch": torch})


def _show_error(out: TextIO, ending: Ending) -> None:
    for text in (ending.output, ending.summary):
        before_c_stack = text.partition(_C_STACK_HEADING)[0]
        lines = [line for line in before_c_stack.splitlines() if line.strip() and not _is_import_machinery(line)]
        for line in lines[-_SHOWN_LINES:]:
            say(out, f"    | {line[:_LONGEST_SHOWN_LINE]}")


def _is_import_machinery(line: str) -> bool:
    """Tell whether a frame of a crash is in importlib or in the agent, and so would only crowd out the rest."""
    frame = _STACK_FRAME.match(line)
    return frame is not None and ("importlib" in frame[1] or frame[1] == agent_script("verify"))


def _show_verdict(
    out: TextIO, result: Verification, progress: Progress, explainer: Explainer, target: Target, layer: str | None
) -> None:
    say(out)
    if not result.passed:
        say(out, f"FAILED: {result.cause}")
        return
    torch_works = describe_pass(result, progress, explainer.environment.packages["torch"], target, layer)
    if result.failed_add_ons:
        say(out, torch_works)
        for add_on in result.failed_add_ons:
            say(out, f"FAILED: {explainer.add_on_cause(add_on)}")
        return
    say(out, f"PASSED: {torch_works}")
    if untested := [add_on.name for add_on in result.add_ons if add_on.verdict == "unknown"]:
        say(out, f"{listed(untested)} could not be tested.")
