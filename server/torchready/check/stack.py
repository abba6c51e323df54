"""The rules that judge a torch and its companions, whether predicted or installed."""

from torchready.check.toolchain import check_toolchain
from torchready.model.finding import Finding
from torchready.rules import (
    companion_mismatch,
    cpu_only_build,
    driver_broken,
    driver_missing,
    driver_too_old,
    gpu_unsupported,
    known_issue,
    last_supported_release,
    numpy_abi,
    unknown_build,
    wrong_accelerator,
)
from torchready.rules.context import RuleContext

BUILD_RULES = (cpu_only_build, wrong_accelerator, driver_too_old, gpu_unsupported)
"""Each says that torch itself is the wrong build."""


def check_stack(context: RuleContext) -> list[Finding]:
    build = [finding for rule in BUILD_RULES for finding in rule.check(context)]
    torch_is_wrong = any(finding.fails for finding in build)
    notices = () if torch_is_wrong else (unknown_build, last_supported_release)
    return [
        *(finding for rule in (driver_missing, driver_broken) for finding in rule.check(context)),
        *build,
        *companion_mismatch.check(context, variants=not torch_is_wrong),
        *numpy_abi.check(context),
        # What a conda file's torch lacks is beside the point while that torch must go.
        *(() if torch_is_wrong and context.stack and context.stack.torch.channel else known_issue.check(context)),
        *check_toolchain(context, torch_is_wrong=torch_is_wrong),
        *(finding for rule in notices for finding in rule.check(context)),
    ]
