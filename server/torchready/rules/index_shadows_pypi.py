"""`--index-url` replaces PyPI with PyTorch's or AMD's index, which lacks other packages that the file lists.

The option applies to the whole install, wherever it is written and whichever file includes it. PyTorch's indexes carry
torch's own dependencies and little else, and some of those only in an old release (`requests` 2.28.1). uv takes a
package from the first index that has its name, so it meets the old ones through an extra index too. What AMD's indexes
carry is less well known, so there it is a warning. The Jetson AI Lab's index passes other packages on from PyPI.

```
--index-url https://download.pytorch.org/whl/cu128
torch==2.7.1
flask
```

The fix turns it into `--extra-index-url`. pip then takes the highest version on either index, so an unpinned torch also
gets an upper limit. In a uv or Poetry project the fix makes the index explicit, and names it as the source of torch.
"""

from collections.abc import Iterator

from torchready.backends.registry import backend_of
from torchready.model.finding import Finding, Severity
from torchready.model.requirement import RequirementLine
from torchready.project.route import Route
from torchready.resolve.sources import Source
from torchready.rules.context import PredictedInstall
from torchready.rules.messages import listed

NAME = "index-shadows-pypi"

_PACKAGING_TOOLS = ("pip", "setuptools", "wheel")


def check(context: PredictedInstall) -> Iterator[Finding]:
    index = first_index(context)
    if index is None or index.option is None:
        return
    option, tool = index.option, context.tool
    missing, stale = shadowed(context), _stale_lines(context, index)
    is_flag = option.syntax != "table"
    origin = f" in {option.origin}" if option.origin else ""
    severity: Severity
    if missing:
        severity = "warning" if context.prediction.sources.vendors else "error"
        fact = (
            f"{'--index-url' if is_flag else 'This source'}{origin} replaces PyPI with {index.name} for the whole"
            f" install, so {tool} will not find {listed(missing)}."
        )
    elif stale:
        severity = "warning"
        name = stale[0].name
        fact = (
            f"{tool} looks for {name} only on {index.name}{origin}, which had nothing newer than"
            f" {context.matrix.indexes.stale_release(name)}, so {name}{stale[0].specifier} is likely to fail."
        )
    else:
        return

    if not is_flag:
        advice = "Mark that index as explicit, and name it as the source of torch."
    elif stale and context.installer.index_strategy == "first-index":
        advice = "Use -f for torch instead."
    else:
        advice = "Use --extra-index-url instead."
    span = option.span
    if span is None:
        # The option is from the user's own configuration, so the first line that suffers stands in for it.
        span = next(line.span for line in context.prediction.lines if line.name in missing or line in stale)
    yield Finding(NAME, severity, fact, advice, span=span)


def first_index(install: PredictedInstall) -> Source | None:
    """Return the index of torch at which the search for an ordinary package ends, if the index has that name."""
    sources = install.prediction.sources
    if sources.strategy == "first-match" and sources.has_pypi:
        return None
    indexes = [source for source in sources.tiers("")[0].all if source.is_index]
    if indexes and all(map(_is_for_torch, indexes)):
        return indexes[0]
    return None


def _is_for_torch(index: Source) -> bool:
    return index.is_pytorch or index.kind == "vendor"


def shadowed(install: PredictedInstall) -> list[str]:
    """Return the listed packages that none of the sources has."""
    sources, matrix = install.prediction.sources, install.matrix
    indexes = [source for source in sources.all if source.is_index]
    if not indexes or not all(map(_is_for_torch, indexes)) or sources.unknown or sources.fallbacks:
        return []
    # The project's own folder of wheels may hold anything.
    if any(source.kind == "files" and source.option and not source.option.origin for source in sources.all):
        return []
    # An address with nothing behind it is reported as the wrong index.
    failure = install.prediction.failure
    if failure and failure.kind == "wrong-index" and all(source.kind == "empty" for source in indexes):
        return []
    carried = {name for source in indexes if source.is_pytorch for name in matrix.indexes.carried_in(source.directory)}
    vendors = [source.vendor for source in sources.vendors if source.vendor and not source.page]
    if any(backend_of(source.directory).needs_own_index for source in indexes):
        carried |= matrix.packages.needed_by_torch
    with_own_source = {option.package for option in install.route.options}
    not_shadowed = {*carried, *with_own_source, *matrix.packages.with_index_builds, *matrix.packages.misnamed}
    present = _already_there(install.route)
    return [
        line.name
        for line in install.prediction.lines
        if not line.url
        and not line.constraint
        and line.name not in not_shadowed
        and all(vendor.lacks(line.name) for vendor in vendors)
        and (line.specifier or line.name not in present)
    ]


def _already_there(route: Route) -> set[str]:
    """Return the packages that need no index, since an earlier command installed them or an image comes with them."""
    if route.root.replaces == "all":
        return set()
    names = set(_PACKAGING_TOOLS) if route.role == "image" else set()
    earlier = route.before
    while earlier:
        names.update(line.name for line in earlier.lines if not line.constraint and not line.marker)
        earlier = earlier.before
    return names


def _stale_lines(install: PredictedInstall, index: Source) -> list[RequirementLine]:
    """Return the lines that the old release on a PyTorch index does not satisfy."""
    sources = install.prediction.sources
    if index.kind != "pytorch" or sources.unknown or sources.fallbacks or install.route.locked:
        return []
    with_own_source = {option.package for option in install.route.options}
    stale = []
    for line in install.prediction.lines:
        if line.url or line.constraint or line.name in with_own_source:
            continue
        release = install.matrix.indexes.stale_release(line.name)
        if release and not line.specifier.contains(release):
            stale.append(line)
    return stale
