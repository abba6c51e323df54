"""The rules by name. Each is a module whose docstring is its documentation."""

from importlib import import_module

PIN_RULES = (
    "invalid-requirement",
    "ignored-option",
    "wrong-package-name",
    "missing-index",
    "wrong-index",
    "index-shadows-pypi",
    "no-such-build",
    "python-unsupported",
    "libc-unsupported",
    "platform-unsupported-package",
    "cpu-only-build",
    "wrong-accelerator",
    "driver-missing",
    "driver-broken",
    "driver-too-old",
    "gpu-unsupported",
    "companion-mismatch",
    "numpy-abi",
    "installed-mismatch",
    "broken-environment",
)
SCRIPT_RULES = (
    "missing-main-guard",
    "cuda-ipc-windows",
    "cuda-after-fork",
    "unpicklable-worker",
    "worker-class-not-importable",
    "nccl-on-windows",
    "libuv-on-windows",
    "compile-needs-triton",
    "import-order-dll",
)
TOOLCHAIN_RULES = (
    "known-issue",
    "library-path-shadowing",
    "toolkit-missing",
    "toolkit-mismatch",
    "toolkit-too-old-for-gpu",
    "compiler-unsupported",
)
NOTICES = ("unreadable-file", "unknown-build", "matrix-outdated", "last-supported-release")
RULES = (*PIN_RULES, *SCRIPT_RULES, *TOOLCHAIN_RULES, *NOTICES)


def documentation(rule: str) -> str:
    """Markdown whose first paragraph is a summary."""
    package = "torchready.scripts.rules" if rule in SCRIPT_RULES else "torchready.rules"
    return (import_module(f"{package}.{rule.replace('-', '_')}").__doc__ or "").strip()


def summary(rule: str) -> str:
    return " ".join(documentation(rule).partition("\n\n")[0].split())
