"""A run of `verify` as JSON."""

from torchready.model.verification import AddOnResult, Verification
from torchready.report.results import JsonObject


def verification_fields(result: Verification) -> JsonObject:
    return {
        "passed": result.is_all_well,
        "torch_passed": result.passed,
        "device": result.device,
        "device_names": result.device_names,
        "arch_list": result.arch_list,
        "cudnn": result.cudnn,
        "cause": result.cause or None,
        "add_ons": [_add_on(add_on) for add_on in result.add_ons],
        "next_step": result.first_step or None,
    }


def _add_on(result: AddOnResult) -> JsonObject:
    return {
        "name": result.name,
        "verdict": result.verdict,
        "harmless": result.is_harmless,
        "error": result.error or None,
        "next_step": result.next_step or None,
    }
