"""The installed packages that require torch or a companion, directly or not, with what they require."""

from collections.abc import Iterator

from torchready.model.contents import DeclaredRelease
from torchready.system.contents.packages import Reading, declared_texts


def installed_dependents(reading: Reading) -> Iterator[DeclaredRelease]:
    """Yield them with only the requirements that bear on the GPU stack."""
    packages = reading.matrix.packages
    declared = {
        name: list(declared_texts(package, reading.files))
        for name, package in reading.packages.items()
        if name not in packages.family and not package.is_repackaged and not _is_editable(name, reading)
    }
    required_by: dict[str, set[str]] = {}
    for name, requirements in declared.items():
        for required, text in requirements:
            # Half of all libraries name torch for their tests or their docs.
            if "extra" not in text.partition(";")[2] or required in packages.family:
                required_by.setdefault(required, set()).add(name)

    dependents: set[str] = set()
    pending = list(packages.family)
    while pending:
        new = required_by.get(pending.pop(), set()) - dependents
        dependents |= new
        pending += new

    def bears_on_stack(name: str) -> bool:
        return name in dependents or name in (*packages.family, *packages.needed_by_torch) or packages.is_followed(name)

    for name in sorted(dependents):
        requires = tuple(text for required, text in declared[name] if bears_on_stack(required))
        yield DeclaredRelease(name, reading.packages[name].version, requires)


def _is_editable(name: str, reading: Reading) -> bool:
    """Tell whether a package's sources may have changed since its metadata was written."""
    package = reading.environment.packages.get(name)
    return package is not None and package.editable
