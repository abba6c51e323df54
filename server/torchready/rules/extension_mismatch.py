"""A package such as flash-attn is compiled for another torch, CUDA version or GPU, so it will fail.

This is the cause of "undefined symbol", "DLL load failed" and "operator torchvision::nms does not exist". It also
happens where the package and torch were compiled with different C++ settings (the ABI).

Before the install, the package's + suffix, its wheel's URL or its `-f` address says what it is built for:

```
-f https://data.pyg.org/whl/torch-2.4.0+cu121.html
torch==2.8.0
torch-scatter
```

Some wheels on PyPI are for one torch without saying so, as dgl's and triton-windows' are. The fix writes the `-f`
address or the URL for the project's torch, or moves torch to one that has a wheel. [Add-ons](reference/add-ons.md) has
more.

Where torch computes on AMD's or Intel's GPU, a package that is for CUDA only is named, with its replacement if there is
one: `cupy-cuda12x`, `onnxruntime-gpu`, or PyPI's wheel of vllm. No other torch helps there, so there is no fix.

In an environment, the package's libraries are read and never run: the libraries that they need must be found, the
functions that they call must exist in this torch, and they must hold code for the GPU. That works for any package and
any release, and it counts for more than the suffix. A package that fails in `torchready verify` is reported too.

What the binaries show is an error even if the project does not list the package, because libraries such as transformers
import what they find. It is a warning for a package that runs without its GPU code, as xformers does. Where the
versions already show that torchvision or the like is the wrong one, the finding is `companion-mismatch`.

`torchready install` looks for a wheel that loads. For a package that was compiled on this machine, the message has the
command that compiles it again.
"""

from collections.abc import Iterator

from torchready.backends.base import Backend
from torchready.backends.cpu import CPU
from torchready.matrix.libraries import LibraryTable
from torchready.model.commands import commands_in
from torchready.model.contents import CompiledPackage, LoadFailure
from torchready.model.finding import Finding, FindingData, Severity
from torchready.model.verification import AddOnResult
from torchready.rules import known_issue
from torchready.rules.add_ons import (
    NO_NEED_TO_ACT,
    backend_without_cuda,
    can_judge_add_ons,
    consequence,
    failing_add_ons,
    has_fault_of_files,
    lacks_only_gpu_runtime,
)
from torchready.rules.context import PredictedInstall, RuleContext
from torchready.rules.installed import InstalledEnvironment
from torchready.rules.messages import device_names, listed
from torchready.rules.repairs import (
    another_build,
    by_hand,
    package_finding,
    provider_of,
    with_version,
)
from torchready.rules.runtime_library_conflict import packages_to_remove
from torchready.rules.symbols import describe_missing, describe_symbols

NAME = "extension-mismatch"


def check(context: RuleContext) -> Iterator[Finding]:
    if isinstance(context, InstalledEnvironment):
        yield from _check_installed(context)
    elif isinstance(context, PredictedInstall):
        yield from _check_predicted(context)


def _check_predicted(install: PredictedInstall) -> Iterator[Finding]:
    from torchready.rules.add_on_versions import predicted_faults

    faults = list(predicted_faults(install))
    if (backend := backend_without_cuda(install)) or install.target.jetson:
        from torchready.rules import cuda_only

        first = list(cuda_only.predicted_faults(install, backend) if backend else cuda_only.faults_on_jetson(install))
        named = {fault.package for fault in first}
        faults = [*first, *(fault for fault in faults if fault.package not in named)]
    for package, severity, fact, advice, span in faults:
        yield Finding(NAME, severity, fact, advice or "", span, data=FindingData(package=package))


def _for_cuda_only(context: InstalledEnvironment) -> Iterator[Finding]:
    """Name what no torch for this GPU can serve. That holds before a wrong torch is replaced, too."""
    backend = backend_without_cuda(context)
    if backend is None:
        return
    from torchready.rules import cuda_only

    for fault in cuda_only.installed_faults(context, backend):
        yield package_finding(context, NAME, fault.severity, fault.package, fault.fact, by_hand(fault.advice or ""))


def _check_installed(context: InstalledEnvironment) -> Iterator[Finding]:
    explained = packages_to_remove(context)
    for named in _for_cuda_only(context):
        if named.data.package and named.data.package not in explained:
            explained.add(named.data.package)
            yield named
    if not can_judge_add_ons(context):
        return
    for add_on, failure in failing_add_ons(context):
        if add_on.name not in explained and not lacks_only_gpu_runtime(context, add_on, failure):
            yield _will_not_load(context, add_on, failure)
        explained.add(add_on.name)
    for add_on in context.environment.contents.add_ons:
        if add_on.name not in explained and (finding := _lacks_gpu_code(context, add_on)):
            explained.add(add_on.name)
            yield finding
    for finding in _by_versions(context):
        if finding.data.package and finding.data.package not in explained:
            explained.add(finding.data.package)
            yield finding
    if context.verification is None:
        return
    for result in context.verification.failed_add_ons:
        if result.name not in explained and (finding := _failed_last_test(context, result)):
            yield finding


def _by_versions(context: InstalledEnvironment) -> Iterator[Finding]:
    """Judge the add-ons of which the binaries give no verdict by their labels and releases."""
    packages = context.matrix.packages
    names = [
        name
        for name, package in context.installed_packages.items()
        if packages.has_gpu_code(name) or ("+" in package.version and name not in packages.family)
    ]
    if not names:
        return
    from torchready.rules.add_on_versions import installed_faults

    for fault in installed_faults(context, names):
        cure = by_hand(fault.advice) if fault.advice else another_build(context, fault.package)
        yield package_finding(context, NAME, fault.severity, fault.package, fault.fact, cure)


def _will_not_load(context: InstalledEnvironment, add_on: CompiledPackage, failure: LoadFailure) -> Finding:
    severity, effect = consequence(context, add_on)
    if cause := _why_not_for_this_torch(context, add_on, failure):
        cure = another_build(context, add_on.name)
    elif failure.missing_libraries:
        cause = f"needs {describe_missing(failure)}, which cannot be found"
        cure = by_hand(f"Install the system package that provides {failure.missing_libraries[0]}.")
    else:
        cause = f"needs {describe_symbols(failure)}, which {provider_of(context, failure)} lacks"
        cure = another_build(context, add_on.name)
    fact = f"The installed {with_version(context, add_on.name)} {cause}, so {effect}."
    if severity == "info":
        cure = NO_NEED_TO_ACT
    elif add_on.lacks_own_library and not context.torch_will_change:
        fact += _torch_that_suits(context, add_on.name)
    return package_finding(context, NAME, severity, add_on.name, fact, cure)


def _torch_that_suits(context: InstalledEnvironment, name: str) -> str:
    """Return a sentence on the torches for which a package such as dgl has a library, or "" if they are not known."""
    from torchready.rules.add_on_versions import torch_that_suits

    torch = torch_that_suits(context, name)
    return f" This version of {name} works with {torch}." if torch else ""


def _why_not_for_this_torch(context: InstalledEnvironment, add_on: CompiledPackage, failure: LoadFailure) -> str | None:
    """Return the rest of a sentence about the add-on, or None if what it lacks is not torch's to give."""
    assert context.torch is not None
    table, torch = LibraryTable(context.matrix), context.torch
    of_torch = [library for library in failure.missing_libraries if table.belongs_to_torch(library)]
    of_gpu = [library for library in failure.missing_libraries if table.is_gpu_runtime(library)]
    if add_on.lacks_own_library:
        return f"is built for other versions of torch: it has no {describe_missing(failure)}"
    if add_on.links_torch and torch.backend is CPU and (of_torch or of_gpu):
        return f"is built for a torch with GPU support: it needs {[*of_torch, *of_gpu][0]}, which {torch} lacks"
    if failure.other_cxx_abi:
        return (
            f"is compiled with another C++ binary interface (ABI) than {torch}, which lacks"
            f" {describe_symbols(failure)} in that form"
        )
    if failure.missing_symbols and add_on.links_torch and failure.provider in (None, "torch"):
        return f"is built for another torch: it needs {describe_symbols(failure)}, which {torch} lacks"
    if add_on.links_torch and (of_torch or of_gpu):
        return f"is built for another torch: it needs {[*of_torch, *of_gpu][0]}, which {torch} lacks"
    return None


def _lacks_gpu_code(context: InstalledEnvironment, add_on: CompiledPackage) -> Finding | None:
    backend = context.required_backend
    if backend is None or add_on.gpu_code is None or context.compatibility.cpu_only:
        return None
    beyond_torch = context.compatibility.devices("none")
    without_code = backend.devices_without_code(add_on.gpu_code, context.target)
    devices = [device for device in without_code if device not in beyond_torch]
    if not devices or has_fault_of_files(context, add_on.name) or _has_known_issue(context, add_on.name):
        return None
    severity: Severity = "error" if len(devices) == len(backend.devices(context.target) or ()) else "warning"
    if fallback := LibraryTable(context.matrix).fallback_of(add_on.name):
        severity = fallback.severity
    fact = (
        f"The installed {with_version(context, add_on.name)} is compiled for the GPU architectures"
        f" {listed(add_on.gpu_code.arch_list)}, and not for your {device_names(devices)}, so it will fail there"
        ' with "no kernel image is available".'
    )
    cure = NO_NEED_TO_ACT if severity == "info" else another_build(context, add_on.name)
    return package_finding(context, NAME, severity, add_on.name, fact, cure)


def _failed_last_test(context: InstalledEnvironment, result: AddOnResult) -> Finding | None:
    name = result.name
    if name not in context.installed_packages:
        return None
    contents = context.environment.contents
    is_incomplete = any(package.name == name and not package.example.is_replaced for package in contents.damaged)
    lacks_requirement = any(unmet.required_by == name for unmet in contents.unmet)
    if is_incomplete or lacks_requirement or has_fault_of_files(context, name) or _has_known_issue(context, name):
        return None
    if result.refused_by_loader:
        cure = another_build(context, name)
    elif result.next_step and not commands_in(result.next_step):
        # Such a step may change nothing in the environment, and then only another run ends this finding.
        cure = by_hand(f"{result.next_step} Then run `torchready verify` again.")
    else:
        cure = by_hand(
            f"Search the issue tracker of {name} for this error. If the project does not use {name}, you can"
            " uninstall it."
        )
    fact = f"The installed {with_version(context, name)} failed its last test: {result.error}."
    return package_finding(context, NAME, "warning", name, fact, cure)


def _has_known_issue(context: InstalledEnvironment, name: str) -> bool:
    """Tell whether a known issue is reported for a package. Its row says more than the binary does."""
    return any(finding.fails and name in issue.packages for issue, finding in known_issue.matches(context))


def obstacles_to(backend: Backend, context: RuleContext) -> list[str]:
    """Return the sentences that the advice for a build of this backend must add."""
    from torchready.rules import cuda_only

    return cuda_only.obstacles_to(backend, context)
