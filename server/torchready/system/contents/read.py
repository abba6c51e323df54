"""One whole reading of an environment's files."""

from collections.abc import Iterator, Mapping

from torchready.backends.target import Target
from torchready.matrix.matrix import Matrix
from torchready.model.contents import Contents, Unexamined
from torchready.model.environment import Environment
from torchready.system.contents.add_ons import judge_packages
from torchready.system.contents.conflicts import find_conflicts
from torchready.system.contents.damage import find_damage
from torchready.system.contents.dependents import installed_dependents
from torchready.system.contents.gpu_code import torch_gpu_code, with_gpu_code
from torchready.system.contents.packages import Reading, read_packages
from torchready.system.contents.parts import is_made_for_gpu
from torchready.system.contents.requirements import follow_requirements, limits_on, missing_for_companions, required_by
from torchready.system.contents.stamps import StampedFiles, search_variables


def reading_of(
    environment: Environment, target: Target, matrix: Matrix, environ: Mapping[str, str], *, files_only: bool = False
) -> Reading:
    files = StampedFiles()
    return Reading(
        environment=environment,
        packages=read_packages(environment, files),
        target=target,
        matrix=matrix,
        files=files,
        search_variables=search_variables(target, environ, files_only=files_only),
        files_only=files_only,
    )


def read_contents(reading: Reading) -> Contents:
    requirements = follow_requirements(reading)
    torch, add_ons, library_folders = judge_packages(reading, requirements.installed)
    on_gpu = dict.fromkeys(
        ("torch", *requirements.installed, *reading.matrix.family, *(add_on.name for add_on in add_ons))
    )
    conflicts = find_conflicts(reading, on_gpu)
    in_conflict = {name for conflict in conflicts for name in conflict.packages}
    failing_runtimes = [add_on.name for add_on in add_ons if add_on.failure and not add_on.links_torch]
    # What is left of onnxruntime-gpu after onnxruntime was removed may no longer show that it is an add-on.
    alternatives = [name for group in reading.matrix.packages.alternatives for name in group]
    return Contents(
        needed_by_torch=requirements.installed,
        unmet=(*requirements.unmet, *missing_for_companions(reading, requirements)),
        damaged=tuple(find_damage(reading, on_gpu | dict.fromkeys(alternatives), conflicts)),
        conflicts=conflicts,
        torch=torch,
        torch_gpu_code=torch_gpu_code(reading),
        add_ons=tuple(with_gpu_code(add_on, reading) for add_on in add_ons),
        unexamined=tuple(_unexamined(reading)),
        required_by=required_by(in_conflict, reading),
        library_folders=library_folders,
        limits=tuple(limits_on(failing_runtimes, reading)),
        dependents=tuple(installed_dependents(reading)),
    )


def _unexamined(reading: Reading) -> Iterator[Unexamined]:
    for package in reading.packages.values():
        if package.record_fault:
            bears_on_gpu = package.name.startswith("nvidia-") or is_made_for_gpu(package, reading)
            yield Unexamined(package.name, package.record_fault, bears_on_gpu)
