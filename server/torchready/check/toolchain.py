"""The rules on the toolchain and the library path. Each is imported only where it can matter."""

from torchready.model.finding import Finding
from torchready.model.numbers import parse_numbers
from torchready.rules.compile_need import Need, brings_toolkit, compile_needs
from torchready.rules.context import PredictedInstall, RuleContext


def check_toolchain(context: RuleContext, *, torch_is_wrong: bool) -> list[Finding]:
    """A torch that is the wrong build must change anyway, so nothing is compared with it."""
    if context.stack is None or context.target.os == "macos" or context.stack.torch.accelerator in ("rocm", "xpu"):
        return []
    if _keeps_another_torch(context):
        return []
    findings: list[Finding] = []
    if context.machine.env.get("LD_LIBRARY_PATH") and not torch_is_wrong:
        from torchready.rules import library_path_shadowing

        findings += library_path_shadowing.check(context)
    if context.machine.toolkit and (needs := compile_needs(context)) and not brings_toolkit(context):
        findings += _judged(context, needs[0], torch_is_wrong)
    return findings


def _keeps_another_torch(context: RuleContext) -> bool:
    """An installer leaves a torch that satisfies the file, so that is the one which the toolchain must suit."""
    if not (isinstance(context, PredictedInstall) and context.installed and context.stack and context.requirements):
        return False
    there, requirement = context.installed.torch, context.requirements["torch"]
    differs = (there.release, there.variant) != (context.stack.torch.release, context.stack.torch.variant)
    return (
        differs
        and there.accelerator == "cuda"
        and not requirement.url
        and requirement.admits(f"{there.release}+{there.variant}")
    )


def _judged(context: RuleContext, need: Need, torch_is_wrong: bool) -> list[Finding]:
    from torchready.rules import compiler_unsupported, toolkit_mismatch, toolkit_missing, toolkit_too_old_for_gpu

    toolkit = parse_numbers(context.machine.toolkit or "")
    if toolkit is None:
        return list(toolkit_missing.check(context, need))
    if torch_is_wrong or context.stack is None or context.stack.torch.accelerator == "cpu":
        return []
    rules = [toolkit_mismatch, toolkit_too_old_for_gpu]
    found: list[Finding] = []
    # In the order in which a build meets them. Each of the first two is cured by another toolkit, so one is enough.
    for rule in [*(rules[::-1] if need.at_run_time else rules), compiler_unsupported]:
        found += rule.check(context, need, toolkit[:2])
        if failing := [finding for finding in found if finding.fails]:
            return failing
    return found
