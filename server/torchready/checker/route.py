"""Judges one route as a fresh install, whatever other routes the project has."""

from collections.abc import Mapping
from typing import NamedTuple

from torchready.backends.registry import required_backend
from torchready.backends.target import possible_pythons
from torchready.matrix.values import satisfies
from torchready.model.finding import Finding
from torchready.model.text import Span
from torchready.project.route import Route, decisive_lines
from torchready.resolve.candidates import Candidate
from torchready.resolve.context import CheckContext, allows_python
from torchready.resolve.others import Demand
from torchready.resolve.solve import fitting
from torchready.rules import platform_unsupported_package, wrong_package_name
from torchready.rules.context import PredictedInstall
from torchready.rules.registry import Category, Stage, is_about_a_setting, rule_of
from torchready.rules.stages import check_install, check_lines, check_other_packages, run_stage
from torchready.rules.torch_lines import names_torch_itself


class RouteResult(NamedTuple):
    """What a route would install on one machine, and the rules' findings on that."""

    install: PredictedInstall
    findings: tuple[Finding, ...]
    selected: Mapping[str, Candidate]
    """The wheels that the installer would take. Where the Python is unknown, only those that every Python gets."""
    inherits_fault: bool = False
    """It keeps an earlier command's torch that does not fit. That fault is reported on the earlier command."""

    @property
    def route(self) -> Route:
        return self.install.route

    @property
    def failing_rules(self) -> set[str]:
        return {finding.rule for finding in self.findings if finding.fails and not is_about_a_setting(finding)}

    @property
    def fails(self) -> bool:
        return bool(self.failing_rules)

    @property
    def fits(self) -> bool:
        """Whether it installs torch and nothing speaks against that, as is also so for a nightly or a private index."""
        return bool(self.install.requirements) and not self.inherits_fault and not self.fails

    @property
    def is_known_to_fit(self) -> bool:
        """Whether it fits, and its build of torch is known well enough to have been judged."""
        stack = self.install.stack
        if not self.fits or stack is None or stack.torch.variant is None:
            return False
        return stack.knows_kernels or stack.torch.backend is not required_backend(self.install.target)


def check_route(route: Route, context: CheckContext) -> RouteResult:
    installed = context.installed if route.role in ("manifest", "command") else None
    context = context.for_route(route)
    if context.target.python or not route.lines:
        return _judge(PredictedInstall(context, route, installed), context)
    pythons = possible_pythons(context.target, context.matrix)
    allowed = [python for python in pythons if allows_python(route, python)] or pythons
    contexts = [context.with_python(python) for python in allowed] or [context]
    return _judge_for_every_python([(PredictedInstall(context, route, installed), context) for context in contexts])


def _judge_for_every_python(installs: list[tuple[PredictedInstall, CheckContext]]) -> RouteResult:
    """Keep what holds for every Python that torch has wheels for, in the words that it has for the newest."""
    supported = [pair for pair in installs if not _lacks_wheels_for_python(pair[0])] or installs[:1]
    newest, *older = (_judge(install, context) for install, context in supported)
    findings, selected = newest.findings, newest.selected
    for other in older:
        rules = {finding.rule for finding in other.findings}
        builds = {candidate.build.identity for candidate in other.selected.values()}
        findings = tuple(finding for finding in findings if finding.rule in rules)
        selected = {name: candidate for name, candidate in selected.items() if candidate.build.identity in builds}
    return newest._replace(findings=findings, selected=selected)


def _lacks_wheels_for_python(install: PredictedInstall) -> bool:
    failure = install.prediction.failure
    return failure is not None and failure.kind == "python-unsupported"


def _judge(written: PredictedInstall, context: CheckContext) -> RouteResult:
    findings = check_lines(written)
    install = _without_what_the_system_lacks(written, context, findings)
    if install.requirements and not _bad_line_hides_build(install, findings):
        found = [_with_forcing_demand(finding, install) for finding in check_install(install)]
        found += _behind_a_conflict(install, context)
        if install.prediction.replaces_torch:
            found = _as_one_replacement(found, install)
        findings += [_with_assumed_python(finding, install) for finding in found]
    elif not install.requirements and install.stack:
        # This step does not ask for torch, but what it adds has to work with the torch that is there.
        own_spans = {line.span for line in install.prediction.lines}
        findings += [finding for finding in check_other_packages(install) if finding.span in own_spans]

    own, inherits_fault = [], False
    for finding in findings:
        if not _is_inherited(finding, install):
            own.append(finding._replace(route=install.route.key))
        elif finding.fails and rule_of(finding).category is Category.BUILD:
            inherits_fault = True
    return RouteResult(written, tuple(own), install.prediction.selected, inherits_fault)


def _is_inherited(finding: Finding, install: PredictedInstall) -> bool:
    """Tell whether a finding is about a package that an earlier command installed, where it is reported."""
    rule, inherited = rule_of(finding), install.prediction.inherited
    if rule.category is Category.LINE:
        return False
    if "torch" in inherited and finding.span in _spans_of_earlier_packages(install):
        return True
    if rule.stage is Stage.COMPANIONS and not install.prediction.replaces_torch:
        own_spans = {requirement.span for name, requirement in install.requirements.items() if name not in inherited}
        return finding.span not in own_spans
    torch = install.requirements.get("torch")
    if torch is None or "torch" not in inherited:
        return False
    if finding.span is None:
        return True
    # Where `flash-attn` pulls torch in, a fault of flash-attn itself stands on torch's line too.
    is_about_the_puller = torch.via is not None and (rule.category is Category.PACKAGE or rule.stage is Stage.DEMANDS)
    return finding.span == torch.span and not is_about_the_puller


def _spans_of_earlier_packages(install: PredictedInstall) -> set[Span]:
    return {other.line.span for other in install.prediction.others.values() if other.inherited and other.line}


def _bad_line_hides_build(install: PredictedInstall, line_findings: list[Finding]) -> bool:
    """Tell whether a faulty line was meant to choose the build, as a misspelt `--index-url` was.

    Any fault in the build is then that line's doing, and is not reported a second time.
    """
    faults = {finding.span: finding.rule for finding in line_findings if finding.fails}
    is_only_pulled_in = install.requirements["torch"].via is not None
    if is_only_pulled_in and wrong_package_name.NAME in faults.values():
        return True
    for line in install.route.bad_lines:
        if line.span not in faults:
            continue
        if is_only_pulled_in and names_torch_itself(line):
            return True
        if line.kind != "ignored-requirement" and "://" in line.text and not line.text.startswith("http"):
            return True
    return False


def _without_what_the_system_lacks(
    install: PredictedInstall, context: CheckContext, line_findings: list[Finding]
) -> PredictedInstall:
    """Return the install without a package such as vllm on Windows. It has to go, and so has no say in torch."""
    lacking = {
        finding.span
        for finding in line_findings
        if finding.rule == platform_unsupported_package.NAME and finding.fails and finding.data.package
    }
    if not lacking or not any(line.span in lacking for line in decisive_lines(install.route, install.matrix)):
        return install
    lines = tuple(line for line in install.route.lines if line.span not in lacking)
    return PredictedInstall(context, install.route._replace(lines=lines), install.installed)


def _behind_a_conflict(install: PredictedInstall, context: CheckContext) -> list[Finding]:
    """Judge the other packages of a refused install, where the conflict's cure leaves torch as it is pinned."""
    prediction, torch = install.prediction, install.requirements["torch"]
    failure = prediction.failure
    if failure is None or failure.kind != "conflict" or not install.others or not torch.exact:
        return []
    if install.solution is None or install.solution.torch.release != torch.exact:
        return []
    clashing = {failure.requirement.name}
    if prediction.unmet:
        clashing.add(prediction.unmet.dependency.name)
    for clash in prediction.clashes:
        clashing.update(side.line.name for side in (clash.demand, *clash.against) if side.line)
    lines = tuple(line for line in install.route.lines if line.name == "torch" or line.name not in clashing)
    rest = PredictedInstall(context, install.route._replace(lines=lines), install.installed)
    return run_stage(Stage.ADD_ONS, rest) if rest.stack else []


def _with_forcing_demand(finding: Finding, install: PredictedInstall) -> Finding:
    """Name the package whose demand brings a wrong torch, and move the finding to its line."""
    torch, rule = install.requirements["torch"], rule_of(finding)
    if torch.is_pinned or not finding.fails or finding.span != torch.span or rule.stage is Stage.DEMANDS:
        return finding
    if (replacing := install.prediction.replaces_torch) and rule.category is Category.BUILD:
        cause = (
            f"{replacing.by} {replacing.release} requires {replacing}, so {install.tool} replaces the earlier torch."
        )
        return finding._replace(fact=f"{finding.fact} {cause}", span=_line_of(replacing, finding, install))
    forcing = _demand_against_fitting_torch(install) if rule.disproved_by else None
    if forcing is None:
        return finding
    # Where nothing fits, the advice names the demand.
    cause = f" {forcing.by} {forcing.release} requires {forcing}." if install.solution else ""
    return finding._replace(fact=finding.fact + cause, span=_line_of(forcing, finding, install))


def _as_one_replacement(findings: list[Finding], install: PredictedInstall) -> list[Finding]:
    """Make one finding of all that goes wrong with a torch that replaces another. Advise a cap that prevents it."""
    from torchready.rules.earlier_torch import kept_torch

    faults = [finding for finding in findings if finding.fails and rule_of(finding).category is Category.BUILD]
    if not faults:
        return findings
    kept = kept_torch(install)
    first = faults[0].with_advice(f"{kept.instruction}.") if kept else faults[0]
    return [first, *(other for other in findings if other not in faults)]


def _demand_against_fitting_torch(install: PredictedInstall) -> Demand | None:
    demands = [demand for demand in install.prediction.demands if demand.name == "torch"]
    if not demands:
        return None
    solution = install.solution
    if solution:
        # A package that merely follows torch to an older release forces nothing.
        moved = {*solution.builds, *(name for name, choice in solution.others.items() if choice.moves)}
        demands = [demand for demand in demands if demand.path[0] in moved]
    solution = solution or next(fitting(install.target, install.matrix), None)
    return next((one for one in demands if solution and not satisfies(solution.torch.release, one.specifier)), None)


def _line_of(demand: Demand, finding: Finding, install: PredictedInstall) -> Span | None:
    # An installed torch with the same fault is reported on torch's line, and the two are to be one finding.
    return demand.line.span if demand.line and not install.installed else finding.span


def _with_assumed_python(finding: Finding, install: PredictedInstall) -> Finding:
    """Add to a fault that it rests on a guess of the project's Python, if it does."""
    python = install.target.python
    if python is None or not python.assumed_from or not finding.fails or finding.topic != "pins":
        return finding
    if install.requirements["torch"].exact and not rule_of(finding).depends_on_python:
        return finding
    return finding._replace(fact=f"{finding.fact} This assumes Python {python}, from {python.assumed_from}.")
