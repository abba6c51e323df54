"""Refusing a plan that may cost a Jetson, or a machine with AMD's or Intel's GPU, the use of that GPU."""

from torchready.actions.install.choice import ChosenBuilds, is_fault_of_torch
from torchready.actions.install.installed_builds import is_installed
from torchready.actions.install.plan import InstallPlan
from torchready.backends.cpu import CPU
from torchready.backends.cuda import CUDA
from torchready.backends.registry import backend_of
from torchready.checker.route import RouteResult
from torchready.matrix.builds import Build
from torchready.model.errors import UserError
from torchready.resolve.context import CheckContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import build_name, listed
from torchready.session.session import Session
from torchready.system.python.environment import read_environment


def refuse_to_bypass_layer(route: RouteResult | None, session: Session) -> None:
    """Raise UserError if the files name no torch, but a package such as torch-directml that brings its own."""
    context = session.context
    torch = route.install.requirements.get("torch") if route else None
    if (route and not (torch and torch.via)) or context.installed:
        return
    routes = list(session.project.routes)
    # Beside `requirements-cpu.txt`, a `requirements-dml.txt` is only one of the project's choices.
    usual = [other for other in routes if other.intended_for.accelerator != "other"]
    if any(line.name == "torch" for other in usual for line in other.lines):
        routes = usual
    lines = (line for other in routes for line in other.lines if context.target.applies(line.marker))
    if line := next((line for line in lines if context.matrix.packages[line.name].sits_on_cpu_torch), None):
        raise UserError(f"Nothing was installed. {line.name} brings the torch that it needs, so install that package.")


def refuse_to_hide_unread_torch(session: Session) -> None:
    """Raise UserError if a machine file has kept a torch in the system's site-packages from being judged."""
    environment, target = session.context.environment, session.context.target
    if environment is None or session.source.machine_file is None or "torch" in environment.packages:
        return
    if target.gpus and not target.jetson:
        return
    if torch := read_environment(environment.root, environ=session.environ).packages.get("torch"):
        raise UserError(
            f"Nothing was installed. {environment.root} uses the torch {torch.version} of its base Python, which is not"
            " judged with a machine file, and a new torch would hide it. Run this without the machine file."
        )


def refuse_build_for_other_vendor(torch: Build | None, route: RouteResult | None, context: CheckContext) -> None:
    """Raise UserError if NVIDIA's build would come only because it is PyPI's, and no other is known to fit."""
    target = context.target
    if torch is None or backend_of(torch.variant) is not CUDA or is_installed(torch, context):
        return
    if target.gpus != () or target.gpus_hidden or (route and torch.variant in route.install.file_variants):
        return
    if unknown := [gpu.title for gpu in target.other_gpus if gpu.wants_gpu_build is not False]:
        raise UserError(
            f"Nothing was installed. Which build fits your {listed(unknown)} is not known, and {build_name(torch)} is"
            " for NVIDIA's GPUs. Name the index of the build that you want in the project's files, such as"
            f" {context.matrix.indexes.url}/cpu for the CPU."
        )


def refuse_to_guess(choice: ChosenBuilds, plan: InstallPlan, installed: InstalledEnvironment) -> None:
    """Raise UserError if a torch against which nothing speaks would give way to a build that nobody asked for.

    That is ZLUDA's CUDA build, DirectML's CPU build, a ROCm build under WSL, or a Jetson's own.
    """
    route, context, findings = plan.route, plan.context, plan.diagnosis.findings
    old, new, target = installed.torch, choice.builds.get("torch"), context.target
    if old is None or new is None or is_installed(new, context) or (target.gpus and not target.jetson):
        return
    if installed.is_unusable or any(is_fault_of_torch(finding, installed) for finding in findings):
        return
    # What the plan's own edit has written is not the user's word.
    is_named = route is not None and not plan.edits.applied and new.variant in route.install.file_variants
    if is_named and backend_of(new.variant) is not old.backend:
        return
    if route and route.install.asks_for_cpu and not target.other_gpus:
        return
    unmet = route.install.unmet_by(installed.stack) if route else []
    if not _is_guess(installed, new.variant, contradicts_files=bool(unmet)):
        return
    missing = [name for name in choice.builds if name not in installed.installed_packages]
    cure = "Name the build and its index in the project's files"
    if missing and not unmet:
        cure = f"Get {listed(missing)} from where that torch came from"
    raise UserError(
        f"Nothing was installed. The installed {old} may well use this machine's GPU, and {build_name(new)} is not"
        f" known to do as well. {cure}, or uninstall torch so that another build may replace it."
    )


def _is_guess(installed: InstalledEnvironment, variant: str, *, contradicts_files: bool) -> bool:
    old, target, backend = installed.torch, installed.target, backend_of(variant)
    assert old is not None
    if target.jetson:
        return old.backend is CUDA and (backend is not CUDA or not contradicts_files)
    if old.backend is CPU:
        packages = installed.matrix.packages
        return backend is not CPU and any(packages[name].sits_on_cpu_torch for name in installed.installed_packages)
    if old.backend is CUDA:
        # Beside small graphics, a CUDA build is only what PyPI gave.
        return backend is not CUDA and any(gpu.wants_gpu_build for gpu in target.other_gpus)
    return (
        old.backend.vendor is not None
        and backend is not old.backend
        and (target.machine.wsl or bool(target.other_gpus))
    )
