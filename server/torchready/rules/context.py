"""Everything that a rule may look at: one route, or one environment, on one machine."""

from collections.abc import Mapping
from functools import cached_property

from torchready.matrix.builds import PYPI, Build
from torchready.matrix.values import version
from torchready.model.environment import Environment
from torchready.model.requirement import Option
from torchready.model.variant import accelerator
from torchready.project.route import Route
from torchready.resolve.anchor import intended_torch
from torchready.resolve.candidates import Offers
from torchready.resolve.context import Context
from torchready.resolve.predict import predict
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import Want
from torchready.resolve.solve import Solution, Wish, solve
from torchready.resolve.sources import Source, pytorch_source
from torchready.resolve.stack import Stack, predicted_stack
from torchready.resolve.target import Target


class Scene:
    """What the two kinds of scene share."""

    def __init__(self, check_context: Context, stack: Stack | None, wants: Mapping[str, Want]) -> None:
        self.check_context = check_context
        self.matrix = check_context.matrix
        self.target = check_context.target
        self.machine = check_context.machine
        self.compiling = check_context.compiling
        self.stack = stack
        self.wants = wants

    @property
    def asks_for_cpu(self) -> bool:
        raise NotImplementedError

    @property
    def wish(self) -> Wish:
        raise NotImplementedError

    @cached_property
    def solution(self) -> Solution | None:
        return next(solve(self.wish, self._free_target, self.matrix), None)

    @property
    def _free_target(self) -> Target:
        """The machine, without what would change along with torch."""
        return self.target

    def _wish(self, wants: Mapping[str, Want], anchor: str | None, *variants: str | None) -> Wish:
        preferred = tuple(dict.fromkeys(variant for variant in variants if variant and accelerator(variant)))
        if self.asks_for_cpu:
            return Wish(wants, "cpu", anchor, preferred)
        return Wish(wants, "cuda" if self.target.gpus else None, anchor, preferred)


class RouteScene(Scene):
    """What a fresh install of a route would bring."""

    def __init__(self, check_context: Context, route: Route, installed: Stack | None = None) -> None:
        matrix, target = check_context.matrix, check_context.target
        self.route = route
        self.installed = installed
        self.prediction: Prediction = predict(route, target, matrix)
        super().__init__(check_context, predicted_stack(self.prediction, target, matrix), self.prediction.wants)

    @cached_property
    def file_variants(self) -> list[str]:
        """The variants that the file names: by a label, by a wheel's URL, or by its PyTorch sources."""
        torch, sources = self.wants.get("torch"), self.prediction.sources
        wheel = Offers(torch, sources, self.target, self.matrix).named_wheel if torch else None
        labels = [want.label for want in self.wants.values()]
        directories = [source.directory.rpartition("/")[2] for source in reversed(sources.pytorch)]
        given = self.prediction.picks.get("torch")
        given_variant = given.build.variant if given and given.source and given.source.kind == "given" else ""
        named = [wheel.build.variant if wheel else "", *labels, *directories, given_variant]
        return [variant for variant in named if accelerator(variant)]

    @property
    def unused_sources(self) -> list[Source]:
        """The CUDA indexes that serve other platforms only, or no package at all."""
        options = [option for option in self.route.options if option.package == "torch"]
        options += [Option("bound-index", url) for url in self.route.root.explicit_indexes]
        sources = filter(None, (pytorch_source(option, self.matrix) for option in options))
        return [source for source in sources if accelerator(source.directory) == "cuda"]

    @property
    def asks_for_cpu(self) -> bool:
        torch = self.wants.get("torch")
        if self.prediction.cpu_because == "" or any(
            self.matrix.packages.sits_on_cpu_torch(pin.name) for pin in self.prediction.pins
        ):
            return True
        if torch and (torch.label or torch.url):
            return accelerator(next(iter(self.file_variants), None)) == "cpu"
        kinds = set(map(accelerator, self.file_variants))
        return kinds == {"cpu"} or (not kinds and self.route.audience.accelerator == "cpu")

    @property
    def wish(self) -> Wish:
        installed = self.installed.torch.variant if self.installed and self.target.gpus else None
        wants = {name: self._as_version(want) for name, want in self.wants.items()}
        failure = self.prediction.failure
        failed = failure.want.exact if failure and failure.want.name == "torch" else None
        anchor = self.stack.torch.release if self.stack else wants["torch"].exact or failed or self._intended_torch()
        if kept := self._earlier_torch():
            wants["torch"] = Want("torch", f"=={kept.release}")
            return self._wish(wants, kept.release, kept.variant)
        wants |= {name: Want(name) for name in self.matrix.tracked if name in self.stranded}
        elsewhere = [source.directory for source in self.unused_sources if self.target.gpus]
        wish = self._wish(wants, anchor, *self.file_variants, *elsewhere, self.frozen_variant, installed)
        unavailable = failure.want.name if failure and failure.kind != "conflict" and not failure.want.label else None
        return wish._replace(locked=self.locked_release, unavailable=unavailable)

    def _earlier_torch(self) -> Build | None:
        """The one that an earlier install left, if this one keeps it, or replaces it only by the way."""
        before, torch = self.route.before, self.wants["torch"]
        if "torch" in self.prediction.inherited:
            pick = self.prediction.picks.get("torch")
        else:
            is_by_the_way = torch.via and not any(want.specifier for want in self.wants.values())
            pick = predict(before, self.target, self.matrix).picks.get("torch") if before and is_by_the_way else None
        return pick.build if pick else None

    @property
    def _free_target(self) -> Target:
        return self.target._replace(python=None).with_any_libc() if self.route.installer == "image" else self.target

    @property
    def locked_release(self) -> str | None:
        pick = self.prediction.picks.get("torch")
        return pick.build.release if pick and pick.want.locked else None

    @property
    def stranded(self) -> frozenset[str]:
        """The companions of an earlier torch, which this install does not ask for."""
        return self.prediction.inherited.difference(self.wants)

    @cached_property
    def frozen_variant(self) -> str | None:
        """The variant whose Linux libraries a `pip freeze` has pinned in the file."""
        torch, packages = self.wants["torch"], self.matrix.packages
        frozen = any(packages.is_pinned_by_torch(pin.name, release_changes=False) for pin in self.route.pins)
        if not frozen or not torch.exact:
            return None
        builds = self.matrix.builds("torch", "linux-x86_64").all()
        on_pypi = (build.variant for build in builds if PYPI in build.where and build.version == version(torch.exact))
        return torch.label or next(on_pypi, None)

    def _as_version(self, want: Want) -> Want:
        wheel = Offers(want, self.prediction.sources, self.target, self.matrix).named_wheel
        is_official = wheel and self.matrix.builds(want.name, self.target.platform).of(wheel.build.release)
        return want._replace(specifier=f"=={wheel.build.release}") if wheel and is_official else want

    def _intended_torch(self) -> str | None:
        admitted = Offers(self.wants["torch"], self.prediction.sources, self.target, self.matrix).releases
        return intended_torch(self.wants, admitted, self.target.platform, self.matrix)


class EnvironmentScene(Scene):
    """What is installed. `routes` are the ways to install the project that are meant for this machine."""

    def __init__(
        self, check_context: Context, environment: Environment, stack: Stack | None, routes: list[RouteScene]
    ) -> None:
        self.environment = environment
        self.routes = [route for route in routes if route.wants]
        self.route = next((route for route in self.routes if not self.unmet(route, stack)), None)
        self.route = self.route or next(iter(self.routes), None)
        super().__init__(check_context, stack, self.route.wants if self.route else {})

    def unmet(self, route: RouteScene, stack: Stack | None) -> list[Want]:
        """The route's wants that an installed package contradicts."""
        members = stack.members if stack else {}
        return [want for name, want in route.wants.items() if name in members and not self._meets(want, route, stack)]

    def _meets(self, want: Want, route: RouteScene, stack: Stack | None) -> bool:
        assert stack is not None
        member = stack.members[want.name]
        if want.url:
            wheel = Offers(want, route.prediction.sources, route.target, route.matrix).named_wheel
            return wheel is None or (
                wheel.build.release == member.release and wheel.build.variant in ("", member.variant)
            )
        # PyPI's and conda's builds are the labelled ones in all but name.
        labels = {"", member.label, member.variant if member.accelerator else ""}
        labels |= {want.label} if member.variant in (None, "any") else set()
        names = [f"{member.release}+{label}" if label else member.release for label in labels]
        return any(map(want.admits, names)) or (not member.official and want.admits(member.version.base_version))

    @property
    def asks_for_cpu(self) -> bool:
        return self.route is not None and self.route.asks_for_cpu

    @property
    def wish(self) -> Wish:
        """To keep the installed release where that can be done."""
        assert self.stack is not None
        torch = self.stack.torch
        wants = {name: Want(name) for name in self.stack.members}
        wants["torch"] = Want("torch", f"=={torch.version.base_version}")
        return self._wish(wants, torch.release, *(self.route.file_variants if self.route else ()), torch.variant)
