"""The rules on the toolchain and the library path. Each is imported only where it can matter."""

from torchready.model.finding import Finding
from torchready.model.numbers import parse_numbers
from torchready.rules.compile_need import Need, brings_toolkit, compile_needs
from torchready.rules.context import RouteScene, Scene


def check_toolchain(scene: Scene, *, torch_is_wrong: bool) -> list[Finding]:
    """A torch that is the wrong build must change anyway, so nothing is compared with it."""
    if scene.stack is None or scene.target.os == "macos" or scene.stack.torch.accelerator in ("rocm", "xpu"):
        return []
    if _keeps_another_torch(scene):
        return []
    findings: list[Finding] = []
    if scene.machine.env.get("LD_LIBRARY_PATH") and not torch_is_wrong:
        from torchready.rules import library_path_shadowing

        findings += library_path_shadowing.check(scene)
    if scene.machine.toolkit and (needs := compile_needs(scene)) and not brings_toolkit(scene):
        findings += _judged(scene, needs[0], torch_is_wrong)
    return findings


def _keeps_another_torch(scene: Scene) -> bool:
    """An installer leaves a torch that satisfies the file, so that is the one which the toolchain must suit."""
    if not (isinstance(scene, RouteScene) and scene.installed and scene.stack and scene.wants):
        return False
    there, want = scene.installed.torch, scene.wants["torch"]
    differs = (there.release, there.variant) != (scene.stack.torch.release, scene.stack.torch.variant)
    return differs and there.accelerator == "cuda" and not want.url and want.admits(f"{there.release}+{there.variant}")


def _judged(scene: Scene, need: Need, torch_is_wrong: bool) -> list[Finding]:
    from torchready.rules import compiler_unsupported, toolkit_mismatch, toolkit_missing, toolkit_too_old_for_gpu

    toolkit = parse_numbers(scene.machine.toolkit or "")
    if toolkit is None:
        return list(toolkit_missing.check(scene, need))
    if torch_is_wrong or scene.stack is None or scene.stack.torch.accelerator == "cpu":
        return []
    rules = [toolkit_mismatch, toolkit_too_old_for_gpu]
    found: list[Finding] = []
    # In the order in which a build meets them. Each of the first two is cured by another toolkit, so one is enough.
    for rule in [*(rules[::-1] if need.at_run_time else rules), compiler_unsupported]:
        found += rule.check(scene, need, toolkit[:2])
        if failing := [finding for finding in found if finding.fails]:
            return failing
    return found
