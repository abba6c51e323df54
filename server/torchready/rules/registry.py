"""The table of rules: when each one runs, and how the rest of torchready treats its findings.

A rule is a row here and a module named after it, with `NAME`, `check` and a docstring that is the rule's page.
"""

from enum import Enum, auto
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Literal, NamedTuple

from torchready.model.finding import Finding


class Stage(Enum):
    """When a rule runs, and what its `check` is given.

    A route goes through LINES to NOTICES in this order. An environment goes through ENVIRONMENT, then DRIVER to
    NOTICES, then ADD_ONS and PINS. `rules/stages.py` runs them.
    """

    LINES = auto()
    """How the files are written. Given a `PredictedInstall`, whether or not it brings torch."""
    BUILDS = auto()
    """What the installer builds from source. Given a `PredictedInstall` with add-ons, torch or no torch."""
    EMULATION = auto()
    """Whether the Python is the machine's own. Run only under Rosetta, and a failure here ends the check."""
    RESOLUTION = auto()
    """Whether the installer finds wheels. Given a `PredictedInstall`. A finding here ends the route's check."""
    DRIVER = auto()
    """Whether the GPU's driver works. This stage and the next six are given either kind of `RuleContext`."""
    TORCH = auto()
    """Whether torch is the right build for the machine. A failure here sets `RuleContext.torch_is_wrong`."""
    COMPANIONS = auto()
    """Whether torchvision and the like fit torch."""
    DEMANDS = auto()
    """Whether what other packages require of torch and its companions is met. Run only where there are `others`."""
    DEPENDENCIES = auto()
    """Whether other packages and shared libraries fit torch. Also run for a step that only adds to an earlier torch."""
    TOOLKIT = auto()
    """Whether CUDA code compiles. Run only where `toolkit_need` finds some. The first failure is kept."""
    NOTICES = auto()
    """What is worth knowing about a torch that is not the wrong build."""
    ENVIRONMENT = auto()
    """Whether the environment is whole. Given an `InstalledEnvironment`. If that is unusable, its check ends here."""
    ADD_ONS = auto()
    """Whether compiled packages suit torch and one another. Given either kind of `RuleContext`, where it has some."""
    PINS = auto()
    """Whether an `InstalledEnvironment`, whose torch is not the wrong build, is what the files ask for."""
    PROJECT = auto()
    """What is said once for a whole project. Given its `ProjectInstalls`."""
    SCRIPT = auto()
    """What Python code does. These rules live in `scripts/rules/`, and the script analyser runs them."""


class Category(Enum):
    """What has to change for a finding to go away."""

    LINE = auto()
    """A line of the route's own files. The fault stays if the route gets its torch from an earlier step."""
    BUILD = auto()
    """The build of torch or of a companion, or its source. The solver looks for another."""
    PACKAGE = auto()
    """Another package, or what it needs to compile."""
    MACHINE = auto()
    ENVIRONMENT = auto()
    SCRIPT = auto()
    NOTHING = auto()
    """The finding is only a notice."""


ReportRow = Literal["GPU", "Driver", "Access", "Toolkit", "Compiler", "Library path", "System", "Python", "Environment"]


class Rule(NamedTuple):
    """One row of the table. A new rule needs only the first three fields."""

    name: str
    stage: Stage
    category: Category
    headline: str | None = None
    """The editor's status text while this is the worst problem. None for the rule's name in words."""
    report_row: ReportRow | None = None
    """The row of `doctor` that a failure marks where no change to the files, or other build of torch, would cure it."""
    install_cures: bool = False
    """`doctor` advises `torchready install` for a fault of the files, in place of the finding's own advice."""
    install_edits: bool = False
    """`install` first fixes this in the files, because the next fresh install would bring the fault back."""
    stops_install: bool = False
    """The installer does not get as far as installing what was meant, so a later command cannot make up for it."""
    hides_requirement: bool = False
    """While this fails, it is unclear what the file means to install."""
    per_package: bool = False
    """Findings on different lines are different faults, so one in the files does not stand for an installed one."""
    depends_on_python: bool = False
    """The verdict can change with the Python version even when torch is pinned."""
    disproved_by: Literal["start", "kernels"] | None = None
    """What a passed `verify` must show to overrule this: that torch starts on the GPU, or that its kernels run."""
    order: int = 0
    """Within a stage, lower runs first. Rules with the same number run in the table's order."""

    @property
    def status_text(self) -> str:
        return self.headline or self.name.replace("-", " ").capitalize()

    @property
    def module(self) -> ModuleType:
        """The rule's module, which is imported when it is first needed."""
        package = "torchready.scripts.rules" if self.stage is Stage.SCRIPT else "torchready.rules"
        return import_module(f"{package}.{self.name.replace('-', '_')}")

    @property
    def documentation(self) -> str:
        """The rule's page in Markdown."""
        return (self.module.__doc__ or "").strip()

    @property
    def summary(self) -> str:
        """The first paragraph of the page, on one line."""
        return " ".join(self.documentation.partition("\n\n")[0].split())


_WILL_NOT_INSTALL = "torch will not install"

_TABLE = (
    Rule(
        "invalid-requirement",
        Stage.LINES,
        Category.LINE,
        stops_install=True,
        headline=_WILL_NOT_INSTALL,
        hides_requirement=True,
    ),
    Rule(
        "ignored-option",
        Stage.LINES,
        Category.LINE,
        stops_install=True,
        headline="torch index ignored",
        install_edits=True,
    ),
    Rule(
        "wrong-package-name",
        Stage.LINES,
        Category.LINE,
        stops_install=True,
        headline=_WILL_NOT_INSTALL,
        hides_requirement=True,
    ),
    Rule(
        "missing-index",
        Stage.RESOLUTION,
        Category.BUILD,
        stops_install=True,
        headline=_WILL_NOT_INSTALL,
        install_cures=True,
        install_edits=True,
        order=1,
    ),
    Rule(
        "wrong-index",
        Stage.RESOLUTION,
        Category.BUILD,
        stops_install=True,
        headline=_WILL_NOT_INSTALL,
        install_cures=True,
        install_edits=True,
        order=1,
    ),
    Rule("index-shadows-pypi", Stage.LINES, Category.LINE, stops_install=True, headline=_WILL_NOT_INSTALL),
    Rule(
        "no-such-build",
        Stage.RESOLUTION,
        Category.BUILD,
        stops_install=True,
        headline=_WILL_NOT_INSTALL,
        install_cures=True,
        install_edits=True,
    ),
    Rule(
        "python-unsupported",
        Stage.RESOLUTION,
        Category.BUILD,
        stops_install=True,
        headline="No torch for this Python",
        report_row="Python",
        install_cures=True,
        install_edits=True,
        depends_on_python=True,
    ),
    Rule(
        "libc-unsupported",
        Stage.RESOLUTION,
        Category.BUILD,
        stops_install=True,
        headline=_WILL_NOT_INSTALL,
        report_row="System",
        install_cures=True,
        install_edits=True,
    ),
    Rule(
        "emulated-python", Stage.EMULATION, Category.MACHINE, headline="Python runs under Rosetta", report_row="Python"
    ),
    Rule("platform-unsupported-package", Stage.LINES, Category.LINE, stops_install=True, headline=_WILL_NOT_INSTALL),
    Rule(
        "cpu-only-build",
        Stage.TORCH,
        Category.BUILD,
        headline="CPU-only torch",
        install_cures=True,
        install_edits=True,
        disproved_by="start",
    ),
    Rule(
        "wrong-accelerator",
        Stage.TORCH,
        Category.BUILD,
        headline="torch is for another GPU",
        install_cures=True,
        install_edits=True,
        disproved_by="start",
    ),
    Rule(
        "driver-missing",
        Stage.DRIVER,
        Category.MACHINE,
        headline="No GPU driver",
        report_row="Driver",
        disproved_by="start",
    ),
    Rule("driver-broken", Stage.DRIVER, Category.MACHINE, headline="GPU driver not working", report_row="Driver"),
    Rule(
        "gpu-not-accessible",
        Stage.DRIVER,
        Category.MACHINE,
        headline="No access to the GPU",
        report_row="Access",
    ),
    Rule(
        "driver-too-old",
        Stage.TORCH,
        Category.BUILD,
        headline="Driver too old",
        report_row="Driver",
        install_cures=True,
        install_edits=True,
        disproved_by="start",
    ),
    Rule(
        "gpu-unsupported",
        Stage.TORCH,
        Category.BUILD,
        headline="GPU not supported by this torch",
        report_row="GPU",
        install_cures=True,
        install_edits=True,
        disproved_by="kernels",
    ),
    Rule(
        "os-too-old",
        Stage.TORCH,
        Category.BUILD,
        headline="System too old for this torch",
        report_row="Driver",
        install_cures=True,
        install_edits=True,
        disproved_by="start",
    ),
    Rule(
        "companion-mismatch",
        Stage.COMPANIONS,
        Category.BUILD,
        headline="torch packages do not match",
        install_cures=True,
        install_edits=True,
        per_package=True,
    ),
    Rule(
        "dependency-conflict",
        Stage.DEMANDS,
        Category.BUILD,
        headline="Packages need different torch versions",
        install_cures=True,
        install_edits=True,
        per_package=True,
    ),
    Rule(
        "numpy-abi",
        Stage.DEPENDENCIES,
        Category.LINE,
        headline="NumPy too new for torch",
        report_row="Environment",
        install_cures=True,
        install_edits=True,
        depends_on_python=True,
    ),
    Rule(
        "installed-mismatch",
        Stage.PINS,
        Category.ENVIRONMENT,
        headline="torch differs from the requirements",
        install_cures=True,
    ),
    Rule(
        "broken-environment",
        Stage.ENVIRONMENT,
        Category.ENVIRONMENT,
        headline="Environment broken",
        report_row="Environment",
    ),
    Rule(
        "extension-mismatch",
        Stage.ADD_ONS,
        Category.PACKAGE,
        headline="A package does not fit torch",
        report_row="Environment",
        install_edits=True,
        per_package=True,
    ),
    Rule(
        "runtime-library-conflict",
        Stage.ADD_ONS,
        Category.PACKAGE,
        headline="GPU libraries conflict",
        report_row="Environment",
        install_edits=True,
        per_package=True,
        depends_on_python=True,
    ),
    Rule(
        "extension-needs-wheel",
        Stage.BUILDS,
        Category.PACKAGE,
        headline="A package has no wheel",
        per_package=True,
        depends_on_python=True,
    ),
    Rule("missing-main-guard", Stage.SCRIPT, Category.SCRIPT),
    Rule("cuda-ipc-windows", Stage.SCRIPT, Category.SCRIPT),
    Rule("cuda-after-fork", Stage.SCRIPT, Category.SCRIPT),
    Rule("unpicklable-worker", Stage.SCRIPT, Category.SCRIPT),
    Rule("worker-class-not-importable", Stage.SCRIPT, Category.SCRIPT),
    Rule("nccl-on-windows", Stage.SCRIPT, Category.SCRIPT),
    Rule("libuv-on-windows", Stage.SCRIPT, Category.SCRIPT),
    Rule("compile-needs-triton", Stage.SCRIPT, Category.SCRIPT),
    Rule("import-order-dll", Stage.SCRIPT, Category.SCRIPT),
    Rule("known-issue", Stage.DEPENDENCIES, Category.PACKAGE, headline="Known bad combination", per_package=True),
    Rule(
        "library-path-shadowing",
        Stage.DEPENDENCIES,
        Category.MACHINE,
        headline="GPU libraries hidden",
        report_row="Library path",
        disproved_by="start",
    ),
    Rule("toolkit-missing", Stage.TOOLKIT, Category.PACKAGE, headline="No CUDA toolkit", report_row="Toolkit"),
    Rule(
        "toolkit-mismatch",
        Stage.TOOLKIT,
        Category.PACKAGE,
        headline="CUDA toolkit differs from torch",
        report_row="Toolkit",
    ),
    Rule(
        "toolkit-too-old-for-gpu",
        Stage.TOOLKIT,
        Category.PACKAGE,
        headline="CUDA toolkit too old",
        report_row="Toolkit",
    ),
    Rule(
        "compiler-unsupported", Stage.TOOLKIT, Category.PACKAGE, headline="No compiler for nvcc", report_row="Compiler"
    ),
    Rule("unreadable-file", Stage.LINES, Category.LINE, stops_install=True, headline=_WILL_NOT_INSTALL, order=-1),
    Rule("unknown-build", Stage.NOTICES, Category.NOTHING, disproved_by="kernels"),
    Rule("matrix-outdated", Stage.PROJECT, Category.NOTHING),
    Rule("last-supported-release", Stage.NOTICES, Category.NOTHING),
)

RULES = {rule.name: rule for rule in _TABLE}
"""Every rule by its name, in the order in which `torchready explain` lists them."""


def rule_of(finding: Finding) -> Rule:
    return RULES[finding.rule]


def is_about_a_setting(finding: Finding) -> bool:
    """Tell whether a rule on torch's build has found a variable at fault, which says nothing against the build."""
    return finding.topic == "machine" and rule_of(finding).stage is Stage.TORCH


@cache
def rules_in(stage: Stage) -> tuple[Rule, ...]:
    """Return the rules of a stage, in the order in which they run."""
    rules = [rule for rule in RULES.values() if rule.stage is stage]
    return tuple(sorted(rules, key=lambda rule: rule.order))
