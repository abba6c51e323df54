"""A package will be compiled from source, and that will fail, use the wrong torch, or is not needed.

PyPI has no wheels of flash-attn, torch-scatter, mmcv and their like, so the installer compiles them. It does so in an
isolated environment that lacks the project's torch, even where torch is listed first or is installed already.

```
torch==2.8.0
flash-attn==2.8.3    # No module named 'torch'
```

A package that declares torch for its build, as causal-conv1d does, gets the newest one there, and then fails on import.
The rule also reports a `-f` address that has no wheel of this package, a name under which PyPI has nothing or another
project (`detectron2`, `nunchaku`), and the project's own `setup.py`, if it imports torch and a command installs it.

The advice is the official wheel where one is known, and otherwise a torch that has one, or the way to build. Nothing is
reported for a package that is installed, or that one of the project's commands builds with `--no-build-isolation`. A
build that works, though a wheel exists, is `info`. [Add-ons](reference/add-ons.md) has the details.
"""

from collections.abc import Iterator

from torchready.matrix.add_ons import AddOnTable, BuildRecipe
from torchready.matrix.values import is_doubtful
from torchready.model.building import LocalBuild
from torchready.model.finding import Finding, Severity
from torchready.model.paths import name_of, parent, relative
from torchready.model.urls import redacted
from torchready.resolve.add_on_supply import Supply
from torchready.resolve.predict import predict_earlier
from torchready.rules.add_on_advice import (
    add_on_finding,
    is_installed,
    move_to_wheel,
    other_builders,
    sentences,
    subject_of,
    supplies,
    take_wheel,
    torch_to_advise_for,
    wheel_to_take,
)
from torchready.rules.context import PredictedInstall
from torchready.rules.cuda_only import cuda_only_supplies
from torchready.rules.platform_unsupported_package import misplaced
from torchready.rules.repairs import quoted
from torchready.rules.source_builds import BuildFault, SourceBuilder, builders_of_own_project

NAME = "extension-needs-wheel"


def check(install: PredictedInstall) -> Iterator[Finding]:
    for finding in (*_check_add_ons(install), *_check_local_builds(install)):
        yield finding._replace(severity="info") if _is_left_to_users(install) else finding


def _is_left_to_users(install: PredictedInstall) -> bool:
    """Tell whether a route is an optional part, such as an extra or requirements-flash.txt.

    A library cannot say where its extras' wheels are, and a file without torch is often given options by hand.
    """
    route, torch = install.route, install.requirements.get("torch")
    if route.root.extra is not None:
        return route.is_opt_in or any(line.published for line in route.lines)
    is_side_file = route.kind == "requirements" and name_of(route.path).lower() != "requirements.txt"
    return is_side_file and not route.requested_by_user and (torch is None or torch.via is not None)


def _check_add_ons(install: PredictedInstall) -> Iterator[Finding]:
    wanting = [supply for supply in supplies(install) if supply.kind in ("source", "absent")]
    for_other_systems = misplaced(install) if wanting else []
    for_cuda_only = [supply for supply, _ in cuda_only_supplies(install)] if wanting else []
    for supply in wanting:
        if supply.line in for_other_systems or supply in for_cuda_only or _is_seen_to(install, supply):
            continue
        if finding := _not_found(install, supply) if supply.kind == "absent" else _built(install, supply):
            yield finding


def _is_seen_to(install: PredictedInstall, supply: Supply) -> bool:
    """Tell whether an add-on is there before this install, or the project has its own way to get it."""
    if supply.line.prebuilt or supply.name in install.route.supplied_elsewhere:
        return True
    earlier = predict_earlier(install.route, install.target, install.matrix)
    if install.route.role == "image" and earlier and earlier.unknown:
        # An image such as NVIDIA's brings add-ons along with its own torch.
        return True
    step = install.route.before
    while step is not None:
        if any(line.name == supply.name and not line.constraint for line in step.lines):
            return True
        step = step.before
    return is_installed(install, supply.name, supply.specifier)


def _built(install: PredictedInstall, supply: Supply) -> Finding | None:
    assert supply.recipe is not None
    builder = SourceBuilder(install)
    if install.route.building.allowed_files(supply.name) == "wheels" and not supply.url:
        fault: BuildFault | None = BuildFault("error", "only wheels are allowed, so the install will fail")
    else:
        fault = builder.fault_of(supply.name, supply.recipe)
    if fault is None:
        return _needless(install, supply, supply.recipe)
    severity = "warning" if fault.severity == "error" and is_doubtful(supply.lack_of_wheel) else fault.severity
    if supply.option:
        page = redacted(supply.option.value)
        cause = f"{page} has no wheel of {subject_of(supply).rstrip(',')}, so it is built from source."
        fact = f"{cause} But {fault.clause}."
    else:
        where = "for this torch" if supply.lack_of_wheel else "on PyPI"
        origin = "is installed from a repository" if supply.url else f"has no wheel {where}"
        fact = f"{subject_of(supply)} {origin}, and {fault.clause}."
    argument = redacted(supply.url) if supply.url else f"{supply.name}{supply.specifier}"
    build = builder.advice(supply.name, quoted(argument, install))
    return _finding(supply, severity, fact, _advice(install, supply, build))


def _needless(install: PredictedInstall, supply: Supply, recipe: BuildRecipe) -> Finding | None:
    """Point to the wheel of an add-on whose build works. One that fetches the wheel itself still needs nvcc."""
    is_on_purpose = supply.url or supply.line.published or install.route.building.allowed_files(supply.name) == "sdists"
    if is_on_purpose or (recipe.fetches_wheel and (install.machine.toolkit or install.route.role == "image")):
        return None
    wheel = wheel_to_take(install, supply)
    if wheel is None:
        return None
    fact = f"{subject_of(supply)} is built from source, which needs a CUDA toolkit, although a ready-made wheel exists."
    return _finding(supply, "info", fact, take_wheel(wheel, install))


def _not_found(install: PredictedInstall, supply: Supply) -> Finding:
    lack = AddOnTable(install.matrix).not_on_pypi(supply.name, install.target.platform)
    name, argument = supply.name, f"{supply.name}{supply.specifier}"
    severity: Severity = "error"
    if lack is None:
        fact = (
            f"PyPI has no wheel of {name} with a + suffix in its version, and the project names no other place to"
            " find one, so the install will fail."
        )
    elif lack.pypi_has == "another-project" and not supply.specifier:
        severity = "warning"
        fact = f"PyPI's {name} is an unrelated project of the same name, so the wrong package will be installed."
    elif lack.pypi_has == "placeholder" and not supply.specifier:
        fact = f"PyPI's {name} is only a placeholder, so the real package will be missing."
    else:
        fact = f"PyPI has no {argument} for {install.target.platform_name}, so the install will fail."
    if lack and lack.on_torch_index:
        return _finding(supply, severity, fact, "Install it from the same PyTorch CUDA index as torch.")
    build = SourceBuilder(install).advice(
        name, quoted(lack.repository if lack and lack.repository else argument, install)
    )
    return _finding(supply, severity, fact, _advice(install, supply, build))


def _advice(install: PredictedInstall, supply: Supply, build: str) -> str:
    """Advise a wheel, or else a torch that has one. Where torch is pinned, or none has a wheel, advise the build."""
    if supply.url or supply.line.published:
        return sentences(f"{build}.")
    if wheel := wheel_to_take(install, supply):
        return take_wheel(wheel, install)
    move = move_to_wheel(install, supply.name)
    if move and not install.requirements["torch"].is_pinned:
        return sentences(f"{move}.")
    torch = torch_to_advise_for(install, supply.name)
    return sentences(f"{build}.", other_builders(install, supply.name, torch, only_vendors=bool(move)))


def _finding(supply: Supply, severity: Severity, fact: str, advice: str) -> Finding:
    package = supply.name if supply.required_by else supply.line.name
    return add_on_finding(NAME, severity, fact, advice, supply.line.span, package)


def _check_local_builds(install: PredictedInstall) -> Iterator[Finding]:
    route = install.route
    for local in route.local_builds:
        # What a README's command builds is reported on that project's own setup.py.
        if route.role == "command" or local.folder in route.supplied_elsewhere or local.build.imports_torch is None:
            continue
        if is_installed(install, local.build.name) or not _depends_on_torch(install, local):
            continue
        for builder in [SourceBuilder(install)] if local.span else builders_of_own_project(install):
            if finding := _local_build_fault(install, local, builder):
                yield finding
                break


def _depends_on_torch(install: PredictedInstall, local: LocalBuild) -> bool:
    """Tell whether it matters which torch a project's build gets. One that declares torch may only read its version."""
    if local.build.requires_torch is None:
        return True
    return any(parent(site.span.path) == local.folder for site in install.compiling)


def _needs_cuda(install: PredictedInstall, local: LocalBuild) -> bool:
    own = (traits for span, traits in install.compiling if span.path == f"{local.folder}/setup.py")
    return any("optional" not in traits and "no-cuda" not in traits for traits in own)


def _local_build_fault(install: PredictedInstall, local: LocalBuild, builder: SourceBuilder) -> Finding | None:
    build = local.build
    is_declared = build.requires_torch is not None
    recipe = BuildRecipe("declared" if is_declared else "undeclared", build.requires_torch or "", local.has_pyproject)
    fault = builder.fault_of(build.name, recipe)
    if fault is None:
        return None
    folder = relative(local.folder, install.route.project) if local.folder != install.route.project else "."
    argument = "-e ." if folder == "." else quoted(folder if folder.startswith(".") else f"./{folder}", install)
    fact = f"{build.name or 'This project'} imports torch while it is being built, and {fault.clause}."
    advice = sentences(f"{builder.advice(build.name, argument)}.")
    if install.target.os == "macos" and _needs_cuda(install, local):
        advice = "Its CUDA code cannot be compiled on a Mac in any case, so leave it out on this machine."
    return add_on_finding(NAME, fault.severity, fact, advice, local.span or build.imports_torch, build.name)
