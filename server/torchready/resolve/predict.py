"""Predicts the torch and companions that a route's installer brings on a machine."""

from collections.abc import Mapping
from functools import lru_cache, partial

from torchready.backends.target import Target
from torchready.matrix.builds import Build
from torchready.matrix.matrix import Matrix
from torchready.matrix.values import satisfies
from torchready.model.contents import DeclaredRelease
from torchready.model.urls import file_name
from torchready.project.route import Route
from torchready.resolve.failures import Unpredictable
from torchready.resolve.lockfiles import pulled_by_lock, with_locked_versions
from torchready.resolve.others import Demand, OtherPackage, named_by
from torchready.resolve.prediction import Prediction
from torchready.resolve.requirements import MergedRequirement, active_lines, merge_requirements, overridden_away
from torchready.resolve.sources import Sources, sources_of
from torchready.resolve.wheels import WheelResolver

Declared = tuple[DeclaredRelease, ...]


def predict(route: Route, target: Target, matrix: Matrix, declared: Declared = ()) -> Prediction:
    """`declared` are the dependents of torch that are installed where the route installs."""
    asked = _read_route(route, target, matrix)
    if route.profile.is_image and any(line.name == "torch" for line in asked.lines):
        from torchready.resolve.base_image import predict_base_image

        return predict_base_image(asked, target, matrix)
    if route.profile.uses_wheels:
        return _predict_wheels(asked, WheelResolver(route, target, matrix), declared)
    if asked.requirements:
        from torchready.resolve.conda import predict_conda

        return predict_conda(asked, route, target, matrix)
    return asked


def predict_earlier(route: Route, target: Target, matrix: Matrix, declared: Declared = ()) -> Prediction | None:
    """Predict the install that runs before this one in the same environment, if there is one."""
    if route.before is None:
        return None
    return _predict_step(_Step(route.before, target, matrix), declared)


class _Step:
    """The key under which a step of a chain is remembered. A route is too large to hash, so its name stands in."""

    def __init__(self, route: Route, target: Target, matrix: Matrix) -> None:
        self.route = route
        self.target = target
        self.matrix = matrix

    def __hash__(self) -> int:
        return hash((self.route.key, self.target.platform))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Step):
            return NotImplemented
        return self.matrix is other.matrix and (self.route, self.target) == (other.route, other.target)


@lru_cache(maxsize=64)
def _predict_step(step: _Step, declared: Declared) -> Prediction:
    """Predict a step once, though every later step of its chain starts from it."""
    return predict(step.route, step.target, step.matrix, declared)


def _read_route(route: Route, target: Target, matrix: Matrix) -> Prediction:
    """Return a prediction that holds what the route asks for and where it looks, with nothing selected yet."""
    lines = active_lines(route.lines, target)
    sources = sources_of(route, target, matrix)
    pulled = pulled_by_lock(lines, route.locked, matrix)
    merged = merge_requirements(lines, matrix, pulled, follows_dependencies=route.root.with_dependencies)
    dropped = overridden_away(route.lines, target)
    if not merged or "torch" in dropped:
        return Prediction(lines, {}, sources, others=named_by(lines, matrix))
    requirements = {
        name: _with_settings(route, sources, matrix, merged[name]) for name in merged if name not in dropped
    }
    return Prediction(lines, requirements, sources, others=named_by(lines, matrix))


def _with_settings(route: Route, sources: Sources, matrix: Matrix, requirement: MergedRequirement) -> MergedRequirement:
    requirement = _with_source_url(requirement, sources)
    if requirement.name != "torch":
        return requirement
    return _capped_by_date(requirement, route.root.published_before, matrix)


def _with_source_url(requirement: MergedRequirement, sources: Sources) -> MergedRequirement:
    """Give a requirement the URL of its source, where that is a wheel, a folder or a repository, as uv allows."""
    source = sources.bound.get(requirement.name)
    if source is None or source.option is None or source.kind != "files" or not requirement.lines:
        return requirement
    first, *others = requirement.lines
    return requirement._replace(lines=(first._replace(url=source.option.value, syntax="fixed"), *others))


def _capped_by_date(torch: MergedRequirement, published_before: str, matrix: Matrix) -> MergedRequirement:
    if not published_before or torch.is_pinned:
        return torch
    newest = matrix.packages.newest_torch_on(published_before)
    return torch.narrowed(f"<={newest}") if newest else torch


def _predict_wheels(asked: Prediction, resolver: WheelResolver, declared: Declared) -> Prediction:
    route = resolver.route
    torch = asked.requirements.get("torch")
    if torch and route.root.prefers_oldest and not torch.is_pinned and not route.locked:
        return asked._replace(unknown=Unpredictable(torch, "uv is set to pick the lowest allowed versions"))
    if torch and route.root.has_unknown_extra and _is_open_to_extras(torch, asked.sources):
        return asked._replace(unknown=Unpredictable(torch, "the command's extra is named only when it runs"))

    earlier = predict_earlier(route, resolver.target, resolver.matrix, declared)
    if earlier is None:
        prediction = _resolve_all(asked, resolver, declared, {})
        if unknown := _decided_by_unread_wheel(prediction, resolver):
            return asked._replace(others=prediction.others, unknown=unknown)
        return prediction

    if earlier.channel:
        from torchready.resolve.conda import with_companions

        earlier = with_companions(earlier, resolver.target, resolver.matrix)
    if route.root.replaces != "all":
        resolver = resolver._replace(installed=earlier.selected)
    prediction = _resolve_all(asked, resolver, declared, earlier.others)
    if route.root.replaces == "all" or prediction.clashes or not _may_keep_unknown_torch(earlier, torch):
        return _on_top_of(earlier, prediction)
    reason = earlier.unknown.reason if earlier.unknown else "it depends on what the earlier command installs"
    unknown = Unpredictable(prediction.requirements.get("torch", MergedRequirement("torch")), reason)
    return asked._replace(
        requirements=prediction.requirements,
        others=_with_inherited(earlier.others, prediction.others),
        unknown=unknown,
        inherited=frozenset(["torch"]),
    )


def _is_open_to_extras(torch: MergedRequirement, sources: Sources) -> bool:
    """Tell whether an extra could change torch's release or its source."""
    return not torch.is_pinned or "torch" not in sources.bound


def _decided_by_unread_wheel(prediction: Prediction, resolver: WheelResolver) -> Unpredictable | None:
    """Return why torch is not known, if it comes with a wheel such as a nightly vllm's, which pins some release."""
    torch = prediction.requirements.get("torch")
    line = torch.via if torch and not torch.is_pinned else None
    if torch is None or line is None or line.name not in resolver.matrix.family:
        return None
    name, *release = file_name(line.url or "").split("-")[:2]
    if not (line.url or "").endswith(".whl") or not release:
        return None
    if release[0].partition("+")[0] in resolver.matrix.packages[line.name].paired_versions:
        return None
    return Unpredictable(torch, f"this wheel of {name} requires a torch of its own, which is not known")


def _may_keep_unknown_torch(earlier: Prediction, torch: MergedRequirement | None) -> bool:
    """Tell whether the earlier install's torch is not known, and may well satisfy this install's requirement."""
    if torch and torch.label:
        return False
    return earlier.failure is not None or earlier.unknown is not None or earlier.is_cpu_only


def _resolve(asked: Prediction, resolver: WheelResolver) -> Prediction:
    if not asked.requirements:
        return asked
    route = resolver.route
    if route.root.locks:
        from torchready.resolve.universal import resolve_universally

        return resolve_universally(asked, resolver)
    requirements = with_locked_versions(
        asked.requirements, route.locked, asked.sources, resolver.target, resolver.matrix
    )
    return resolver.resolve(asked, requirements)


def _resolve_all(
    asked: Prediction, resolver: WheelResolver, declared: Declared, earlier: Mapping[str, OtherPackage]
) -> Prediction:
    route, target, matrix = resolver.route, resolver.target, resolver.matrix
    if route.root.prefers_oldest or not _has_dependents(asked, route, matrix, declared):
        return _resolve(asked, resolver)

    from torchready.resolve.dependents import resolve_with_dependents
    from torchready.resolve.recorded import recorded_releases

    recorded = recorded_releases(route, declared, earlier, target, matrix)
    complete = partial(_with_settings, route, asked.sources, matrix)
    return resolve_with_dependents(asked, resolver, recorded, _resolve, complete)


def _has_dependents(asked: Prediction, route: Route, matrix: Matrix, declared: Declared) -> bool:
    """Tell whether any package but torch's own family may have a say. Most installs need not load that search."""
    if asked.others or any(map(matrix.packages.has_gpu_code, asked.requirements)):
        return True
    if declared and not {package.name for package in declared}.isdisjoint(line.name for line in asked.lines):
        return True
    return any(
        matrix.packages.is_followed(entry.name) or ("torch" in entry.needs and entry.name not in matrix.family)
        for entry in route.locked
    )


def _on_top_of(earlier: Prediction, prediction: Prediction) -> Prediction:
    """Add the packages that an earlier install left, and that this one does not replace."""
    prediction = prediction._replace(others=_with_inherited(earlier.others, prediction.others))
    if prediction.failure or (prediction.unknown and not prediction.selected):
        return prediction
    installed = earlier.selected
    selected = {**installed, **prediction.selected}
    inherited = frozenset(name for name in installed if selected[name] is installed[name])
    replacing = _replacing(installed["torch"].build, prediction) if "torch" in installed else None
    return prediction._replace(selected=selected, inherited=inherited, replaces_torch=replacing)


def _replacing(earlier: Build, prediction: Prediction) -> Demand | None:
    torch = prediction.requirements.get("torch")
    if torch is None or not torch.admits(earlier.full_version):
        return None
    demands = (demand for demand in prediction.demands if demand.name == "torch")
    return next((demand for demand in demands if not satisfies(earlier.full_version, demand.specifier)), None)


def _with_inherited(earlier: Mapping[str, OtherPackage], own: Mapping[str, OtherPackage]) -> Mapping[str, OtherPackage]:
    left = {name: other._replace(inherited=True, with_dependencies=False) for name, other in earlier.items()}
    return {**own, **{name: other for name, other in left.items() if name not in own}}
