"""Whether a project compiles CUDA code, and where. The toolchain's rules say nothing otherwise."""

import re
from typing import NamedTuple

from torchready.matrix.toolchain import compiled_packages, packages_with_nvcc
from torchready.model.finding import Finding, Severity
from torchready.model.paths import name_of
from torchready.model.requirement import Pin
from torchready.model.text import Span
from torchready.project.route import Route
from torchready.rules.context import EnvironmentScene, RouteScene, Scene

# The label of a prebuilt wheel, such as +cu126torch2.7 or +pt24cu121.
_BUILT_FOR = r"\+.*(cu|torch|pt)[0-9]"


class Need(NamedTuple):
    what: str
    """As a noun: "flash-attn", "the CUDA code in setup.py"."""
    span: Span | None
    optional: bool = False
    """Without a toolkit it is left out."""
    prebuilt: bool = False
    """Given a toolkit, it may download a binary and compile nothing."""
    at_run_time: bool = False
    own_targets: bool = False
    sets_targets: bool = False
    """The script sets TORCH_CUDA_ARCH_LIST itself."""
    in_script: bool = False

    @property
    def is_sure(self) -> bool:
        return not (self.optional or self.prebuilt)


def compile_needs(scene: Scene) -> list[Need]:
    """The surest first."""
    needs = [*filter(None, map(_of_script, scene.compiling)), *_of_packages(scene)]
    return sorted(needs, key=lambda need: (need.optional, need.prebuilt, need.at_run_time, not need.own_targets))


def brings_toolkit(scene: Scene) -> bool:
    """Whether the project has a toolkit of its own, so that the machine's does not count."""
    if isinstance(scene, EnvironmentScene):
        installed = scene.environment.packages
        if any(name in installed for name in packages_with_nvcc(scene.matrix, conda=False)):
            return True
        # conda's toolkit leaves no trace in site-packages.
        return scene.environment.kind == "conda" and any(map(brings_toolkit, scene.routes))
    assert isinstance(scene, RouteScene)
    route: Route | None = scene.route
    while route:
        names = packages_with_nvcc(scene.matrix, conda=_is_conda(route))
        if any(pin.name in names and not pin.constraint and scene.target.applies(pin.marker) for pin in route.pins):
            return True
        route = route.before
    return False


def on_machine(scene: Scene, rule: str, severity: Severity, fact: str, advice: str, span: Span | None) -> Finding:
    """A route's finding counts as one on its pins, so that an environment that works is believed over it."""
    return Finding(rule, severity, fact, advice, span, "pins" if isinstance(scene, RouteScene) else "machine")


def _is_conda(route: Route) -> bool:
    return route.installer in ("conda", "pixi")


def _of_script(span: Span) -> Need | None:
    from torchready.model.compile_site import traits_of

    traits: frozenset[str] = traits_of(span)
    if "no-cuda" in traits:
        return None
    return Need(
        f"the CUDA code in {name_of(span.path)}",
        Span(*span),
        optional="optional" in traits,
        at_run_time="at-run-time" in traits,
        own_targets="own-targets" in traits,
        sets_targets="sets-targets" in traits,
        in_script=True,
    )


def _of_packages(scene: Scene) -> list[Need]:
    installed = scene.environment.packages if isinstance(scene, EnvironmentScene) else {}
    route = scene.route if isinstance(scene, EnvironmentScene) else scene
    if isinstance(route, RouteScene) and _is_conda(route.route):
        # conda's packages are binaries, and bring nvcc where they need it.
        return []
    listed = route.prediction.pins if isinstance(route, RouteScene) else []
    pins = {pin.name: pin for pin in listed if not pin.constraint}
    needs = []
    for name, compiles in compiled_packages(scene.matrix, scene.target.os).items():
        pin = pins.get(name)
        if (pin and _names_a_binary(pin)) or (name in installed and re.search(_BUILT_FOR, installed[name].version)):
            continue
        if compiles == "when-run":
            if name in installed or (pin and route is scene):
                # One that was only pulled in may never be imported.
                unused = pin is None and route is not None
                span = pin.span if pin else None
                needs.append(Need(f"the CUDA code in {name}", span, optional=unused, at_run_time=True))
        elif pin and name not in installed and isinstance(route, RouteScene) and _is_from_source(pin, route):
            needs.append(Need(name, pin.span, compiles == "if-toolkit", compiles == "unless-prebuilt"))
    return needs


def _names_a_binary(pin: Pin) -> bool:
    return bool(pin.build or ".whl" in (pin.url or "") or re.search(_BUILT_FOR, str(pin.specifier)))


def _is_from_source(pin: Pin, scene: RouteScene) -> bool:
    pytorch = {source.option for source in scene.prediction.sources.pytorch}
    # Any other page of links, or an index for this package alone, may well be there for its wheels.
    others = (one for one in scene.route.options if one.kind == "find-links" or one.package == pin.name)
    return bool(pin.url) or all(option in pytorch for option in others)
