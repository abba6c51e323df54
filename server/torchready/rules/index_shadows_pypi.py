"""`--index-url` puts a PyTorch index in PyPI's place, and other listed packages are not on it.

The option holds for the whole install, wherever it stands and whichever file includes it. PyTorch's indexes carry
torch's own dependencies and little else, and some of those only in an old release (`requests` 2.28.1). uv takes a
package from the first index that has its name, so it meets the old ones through an extra index too.

```
--index-url https://download.pytorch.org/whl/cu128
torch==2.7.1
flask
```

The fix turns it into `--extra-index-url`. pip then takes the highest version on either index, so an unpinned torch
also gets a cap. In a uv or Poetry project the fix makes the index explicit, and names it as the source of torch.
"""

from collections.abc import Iterator

from torchready.model.finding import Finding
from torchready.model.requirement import RequirementLine
from torchready.resolve.sources import Source
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed

NAME = "index-shadows-pypi"


def check(context: PredictedInstall) -> Iterator[Finding]:
    missing, stale = shadowed(context), too_old(context)
    index = first_index(context)
    if not (missing or stale) or index is None or index.option is None:
        return
    origin = f" in {index.option.origin}" if index.option.origin else ""
    is_flag, tool = index.option.syntax != "table", context.route.tool
    if missing:
        fact = (
            f"{'--index-url' if is_flag else 'This source'}{origin} replaces PyPI with {index.name} for the whole"
            f" install, so {tool} will not find {listed(missing)}."
        )
    else:
        old = context.matrix.indexes.stale_release(stale[0].name)
        fact = (
            f"{tool} looks for {stale[0].name} only on {index.name}{origin}, which had nothing newer than {old},"
            f" so {stale[0].name}{stale[0].specifier} is likely to fail."
        )
    span = index.option.span or next(
        line.span for line in context.prediction.lines if line.name in missing or line in stale
    )
    by_flag = "Use -f for torch instead." if stale and tool == "uv" else "Use --extra-index-url instead."
    advice = by_flag if is_flag else "Make it explicit, and name it as the source of torch."
    yield Finding(NAME, "error" if missing else "warning", fact, advice, span)


def first_index(context: PredictedInstall) -> Source | None:
    """The PyTorch index at which the search for an ordinary package ends, if it has the name."""
    sources = context.prediction.sources
    if sources.strategy == "first-match" and sources.has_pypi:
        return None
    indexes = [source for source in sources.tiers("")[0].all if source.is_index]
    return indexes[0] if indexes and all(source.is_pytorch for source in indexes) else None


def too_old(context: PredictedInstall) -> list[RequirementLine]:
    """The lines that the old release on a PyTorch index does not satisfy."""
    sources, index = context.prediction.sources, first_index(context)
    if index is None or index.kind != "pytorch" or sources.unknown or sources.fallbacks or context.route.locked:
        return []
    own_source = {option.package for option in context.route.options}
    return [
        line
        for line in context.prediction.lines
        if (old := context.matrix.indexes.stale_release(line.name))
        and not (line.url or line.constraint or line.name in own_source or line.specifier.contains(old))
    ]


def shadowed(context: PredictedInstall) -> list[str]:
    """The listed packages that none of the sources has."""
    sources, matrix = context.prediction.sources, context.matrix
    indexes = [source for source in sources.all if source.is_index]
    if not indexes or not all(source.is_pytorch for source in indexes) or sources.unknown or sources.fallbacks:
        return []
    if any(source.kind == "files" and source.option and not source.option.origin for source in sources.all):
        return []
    failure = context.prediction.failure
    if failure and failure.kind == "wrong-index" and all(source.kind == "empty" for source in indexes):
        return []
    carried = {name for source in indexes for name in matrix.indexes.carried_in(source.directory)}
    carried |= {option.package for option in context.route.options}
    lines = [line for line in context.prediction.lines if not line.url and not line.constraint]
    return [line.name for line in lines if line.name not in (*carried, *matrix.tracked, *matrix.packages.misnamed)]
