"""The words for a dependency of torch that cannot be had, which several rules report."""

from torchready.resolve.dependencies import Unmet
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import build_name


def unmet_need(unmet: Unmet, context: PredictedInstall) -> str:
    """As a clause."""
    need = f"{build_name(unmet.torch)} needs {unmet.dependency}"
    if unmet.clash:
        return f"{need}, and the project asks for {unmet.clash}"
    return f"{need}, which PyPI lacks for {context.target.platform_name} and no other source here offers"


def source_for(unmet: Unmet, context: PredictedInstall) -> str:
    """The advice for a dependency that no source offers."""
    name, directory = unmet.dependency.name, unmet.torch.directory or unmet.torch.variant
    if context.route.root.locks or "torch" in context.prediction.sources.bound:
        return f"List {name} as a dependency, with PyTorch's {directory} index as its source."
    return f"Add `-f {context.matrix.indexes.url}/{directory}/{name}/`."
