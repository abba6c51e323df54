"""After a failed test: finding damage that only the files' hashes show, as where a file has kept its size."""

from collections.abc import Mapping, Sequence

from torchready.actions.install.diagnosis import has_failed_by_itself, installed_environment, standing_findings
from torchready.resolve.context import CheckContext
from torchready.system.contents.packages import Reading, RecordedPackage
from torchready.system.contents.read import reading_of
from torchready.system.contents.records import RecordedFile


def suspects_of_failed_test(context: CheckContext) -> list[str]:
    """Return the installed packages whose files may have made the last `verify` fail."""
    environment, verification = context.environment, context.verification
    if environment is None or verification is None or verification.is_all_well:
        return []
    names = [result.name for result in verification.failed_add_ons]
    if has_failed_by_itself(verification, standing_findings(installed_environment(None, context), context)):
        names += [*context.matrix.family, *environment.contents.needed_by_torch, "numpy"]
    return [name for name in dict.fromkeys(names) if name in environment.packages]


def find_altered(context: CheckContext, suspects: Sequence[str], environ: Mapping[str, str]) -> dict[str, str]:
    """Compare the suspects with their RECORDs, and return one file that differs for each package that has any."""
    assert context.environment is not None
    reading = reading_of(context.environment, context.target, context.matrix, environ)
    altered = {}
    for name in suspects:
        package = reading.packages.get(name)
        if package and not package.is_repackaged and (path := _altered_file(package, reading)):
            altered[name] = path
    return altered


def _altered_file(package: RecordedPackage, reading: Reading) -> str | None:
    if package.record_fault:
        return "its RECORD"
    for file in package.files:
        # Installers rewrite some of the metadata, and no program loads it.
        is_metadata = file.path.partition("/")[0].endswith(".dist-info")
        if is_metadata or file.matches(f"{package.site}/{file.path}") is not False:
            continue
        if not _is_of_another_package(file, package, reading):
            return file.path
    return None


def _is_of_another_package(file: RecordedFile, package: RecordedPackage, reading: Reading) -> bool:
    """Tell whether another package has put its own version there. That is a collision, which the rules judge."""
    rows = (row for other in reading.packages.values() if other.site == package.site for row in other.files)
    return any(row.path == file.path and row.matches(f"{package.site}/{file.path}") for row in rows)
