"""Why torch comes from PyPI although the project names an index of GPU builds."""

from torchready.resolve.candidates import Candidate
from torchready.resolve.sources import Source
from torchready.rules.context import PredictedInstall


def why_source_does_not_help(install: PredictedInstall) -> str | None:
    """Say why torch does not come from an index that the project names."""
    candidate, sources = install.prediction.selected["torch"], install.prediction.sources
    if "torch" not in sources.bound and any(option.package == "torch" for option in install.route.options):
        return f"The `marker` of torch's source excludes {install.target.platform_name}"
    of_torch = sources.for_package("torch")
    if searched := [*of_torch.pytorch, *of_torch.vendors]:
        is_from_pypi = candidate.source is not None and candidate.source.kind == "pypi"
        return _why_pypi_wins(install, searched[0], candidate) if is_from_pypi else None
    if unused := install.unused_sources:
        cause = f"The project defines {unused[0].name}, but torch does not come from it"
        if candidate.requirement.via:
            return f"{cause}: a source applies only to a package that the project lists itself"
        return cause
    return None


def _why_pypi_wins(install: PredictedInstall, source: Source, candidate: Candidate) -> str:
    if source.kind == "empty":
        return f"{install.tool} gets nothing from {source.name}, as {source.note}"
    if source in install.prediction.sources.fallbacks:
        return f"{install.tool} asks {source.name} only for what PyPI lacks, as it is supplemental"
    builds = install.matrix.builds("torch", install.target.platform).of(candidate.build.release)
    if not any(map(source.offers, install.matrix.builds("torch", install.target.platform).all())):
        return f"{install.tool} picks this build because {source.name} has no wheels for {install.target.platform_name}"
    if any(source.offers(build) and not build.label and install.target.python_takes(build) for build in builds):
        return f"{install.tool} can pick PyPI's wheel, which has the same version as the one on {source.name}"
    if install.requirements["torch"].exact:
        return f"{install.tool} picks this build because {source.name} has no wheel of that version for this Python"
    return f"{install.tool} prefers this version to the older ones on {source.name}"
