"""What is wrong with an environment: its builds, or only faults that a repair cures."""

import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple
from urllib.parse import unquote

from torchready.actions.install.device_packages import device_repair
from torchready.actions.install.installed_builds import installed_build
from torchready.actions.install.project_options import project_options
from torchready.actions.install.repairs import installed_by
from torchready.actions.transaction.inspection import importable_packages
from torchready.checker.environment import check_environment
from torchready.checker.route import RouteResult
from torchready.model.environment import Environment
from torchready.model.finding import Finding, Repair
from torchready.model.urls import file_name, host_and_path, redacted
from torchready.model.verification import Verification
from torchready.resolve.context import CheckContext
from torchready.rules.failed_verification import failed_verification
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.registry import Stage, rule_of
from torchready.system.dist_info import Distribution, direct_url


class Diagnosis(NamedTuple):
    """An environment's faults, sorted by what cures them."""

    has_right_builds: bool = False
    """The route's packages are installed, and fit the machine and each other."""
    findings: tuple[Finding, ...] = ()
    repairs: tuple[Repair, ...] = ()
    obstacles: Mapping[str, str] = {}
    """For each package that a repair needs and that cannot be had, sentences that say so and what to do."""
    altered: Mapping[str, str] = {}
    """For each package that a comparison of hashes has shown to be damaged, one file that differs."""

    def with_obstacles(self, obstacles: Mapping[str, str]) -> "Diagnosis":
        """Add obstacles, and drop each repair that meets one. A loser must stay where the winner cannot be had."""
        repairs = tuple(repair for repair in self.repairs if obstacles.keys().isdisjoint(installed_by(repair)))
        return self._replace(repairs=repairs, obstacles={**self.obstacles, **obstacles})


def diagnose(route: RouteResult | None, context: CheckContext, altered: Mapping[str, str]) -> Diagnosis:
    """Judge the context's environment. `altered` is what `find_altered` has found, if that was asked."""
    environment = context.environment
    if environment is None:
        return Diagnosis()
    findings = standing_findings(installed_environment(route, context), context)
    repairs = [finding.data.repair for finding in findings if finding.data.repair and finding.remedy]
    repairs += [Repair(reinstall=(name,)) for name in altered]
    if has_failed_by_itself(context.verification, findings):
        # Another version, or none, may have been chosen on purpose. That counts only as long as torch works.
        repairs += [Repair(add=(f"{unmet.name}{unmet.specifier}",)) for unmet in environment.contents.unmet]
    unmended = findings
    if kernels := device_repair(context):
        repairs.append(kernels)
        unmended = [finding for finding in findings if rule_of(finding).disproved_by != "kernels"]
    needs_other_builds = any(_needs_other_builds(finding, context) for finding in unmended)
    needs_other_builds |= context.target.under_rosetta
    diagnosis = Diagnosis(
        has_right_builds=_has_listed_packages(route, context) and not needs_other_builds,
        findings=tuple(findings),
        repairs=tuple(dict.fromkeys(repairs)),
        altered=altered,
    )
    reinstalled = [name for repair in repairs for name in repair.reinstall]
    return diagnosis.with_obstacles(_reinstall_obstacles(reinstalled, route, context))


def has_failed_by_itself(verification: Verification | None, findings: Iterable[Finding]) -> bool:
    """Tell whether torch has failed its last test, with no fault of the machine, such as its driver, to explain it."""
    if verification is None or verification.passed:
        return False
    return not any(finding.fails and finding.topic == "machine" for finding in findings)


def installed_environment(route: RouteResult | None, context: CheckContext) -> InstalledEnvironment:
    """Return what the rules look at: the context's environment, or an empty one if it has none."""
    environment = context.environment
    if environment is None:
        environment = Environment(
            root="", kind="venv", python=context.target.python, interpreter=None, site_packages=(), packages={}
        )
    return InstalledEnvironment(context, environment, context.installed, [route.install] if route else [])


def standing_findings(installed: InstalledEnvironment, context: CheckContext) -> list[Finding]:
    """Judge the environment, and leave aside that torch failed its last test, which does not say what to change."""
    verification = context.verification
    findings = check_environment(installed, context)
    if verification is None or verification.passed:
        return findings
    return [finding for finding in findings if finding != failed_verification(installed, verification)]


def _has_listed_packages(route: RouteResult | None, context: CheckContext) -> bool:
    installed = installed_environment(route, context)
    listed = [name for name, requirement in installed.requirements.items() if not requirement.via]
    return installed.stack is not None and all(name in installed.environment.packages for name in listed)


def _needs_other_builds(finding: Finding, context: CheckContext) -> bool:
    """Tell whether the solver may have the cure. It has none for the machine, nor for an add-on that it lacks."""
    if not finding.fails or finding.topic == "machine":
        return False
    family, repair = context.matrix.family, finding.data.repair
    if repair is None:
        # A fault in the files of one package has a repair, or else advice of its own.
        return finding.data.package is None or rule_of(finding).stage in (Stage.TORCH, Stage.COMPANIONS)
    # Beside a nightly, the solver would replace torch too.
    is_official = context.installed is not None and context.installed.torch.official
    return is_official and any(name in family for name in repair.replace)


def _reinstall_obstacles(names: list[str], route: RouteResult | None, context: CheckContext) -> dict[str, str]:
    if not names or context.environment is None:
        return {}
    installed = importable_packages(context.environment.site_packages)
    obstacles = {}
    for name in names:
        if name in installed and (origin := _lost_origin(installed[name], route, context)):
            obstacles[name] = (
                f"{name} {installed[name].version} must be installed again, but it {origin}, so no index has that "
                f"build. Install it again as you did before, or uninstall {name} so that a release may take its place."
            )
    return obstacles


def _lost_origin(package: Distribution, route: RouteResult | None, context: CheckContext) -> str | None:
    """Say where a package came from, as a predicate, if its wheel cannot be fetched again."""
    if url := direct_url(package.path, with_secrets=True):
        if not url.startswith(("http://", "https://", "file:")) or not file_name(url).endswith(".whl"):
            return f"was built from {redacted(url)}"
        host, path = host_and_path(url)
        # Whether a file on another host is still there is left to the installer.
        if url.startswith("file:") and not host and not os.path.isfile(unquote(path)):
            return f"came from {unquote(path)}, which is gone"
        return None
    built = context.installed.packages.get(package.name) if context.installed else None
    if built is None or built.official or (route and project_options(route.install)):
        return None
    if installed_build(package.name, context):
        return None
    is_nightly = built.version.is_devrelease and (not built.label or built.accelerator is not None)
    return None if is_nightly else "was built from source"
