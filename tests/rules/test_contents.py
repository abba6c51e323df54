"""The findings for what an environment's files showed, given as values."""

import pytest

from tests.support.environments import write
from tests.support.targets import ADA, BLACKWELL, MATRIX, target
from torchready.checker.project import check_project
from torchready.model.commands import commands_in
from torchready.model.contents import (
    CompiledPackage,
    Contents,
    DamagedFile,
    DamagedPackage,
    FileConflict,
    GpuCode,
    LoadFailure,
    Unexamined,
    UnmetRequirement,
    VersionLimit,
)
from torchready.model.environment import Environment, InstalledPackage
from torchready.model.finding import Repair
from torchready.model.verification import AddOnResult, Verification
from torchready.project.project import load_project
from torchready.project.reading import ReaderContext
from torchready.project.settings import Settings
from torchready.resolve.context import CheckContext
from torchready.rules.symbols import readable_symbol
from torchready.system.fs import Disk

BROKEN, MISMATCH, CONFLICT = "broken-environment", "extension-mismatch", "runtime-library-conflict"
CUDNN, NCCL, OTHER_NCCL = "nvidia-cudnn-cu13", "nvidia-nccl-cu13", "nvidia-nccl-cu12"
CHECK = "_ZN3c104cuda29c10_cuda_check_implementationEiPKcS2_jb"
LOADS = CompiledPackage("torch", "loads")
PASSED = Verification(passed=True, device="cuda", ran_kernels=True)
FAILED = Verification(passed=False, cause="It crashed.")
NO_GPU = target()


def failing(name, **failure):
    return CompiledPackage(name, "fails", LoadFailure("_C.so", **failure), links_torch=True)


def lacking_symbol(name, provider="torch"):
    return failing(name, missing_symbols=(CHECK,), symbol_count=1, provider=provider)


def lacking(name, *libraries):
    return failing(name, missing_libraries=libraries)


def runtime_lacking(name, *libraries):
    return lacking(name, *libraries)._replace(links_torch=False)


def unmet(name, specifier="", installed=None, required_by="torch"):
    return UnmetRequirement(name, specifier, required_by, installed)


def lost(name, path):
    return DamagedPackage(name, DamagedFile(path, 100, None), 1, loses_library=".so" in path)


def overwrite(first, second, on_disk):
    return FileConflict((first, second), "lib/libshared.so", 1, on_disk)


@pytest.fixture
def judge(tmp_path):
    """Return a function that checks torch 2.14.1+cu130 with the given packages and fields of `Contents`."""

    def check(packages=(), *, files="torch\n", on=None, verification=None, kind="venv", torch=LOADS, **fields):
        versions = {"torch": "2.14.1+cu130", **dict(packages)}
        installed = {name: InstalledPackage(name, version) for name, version in versions.items()}
        contents = Contents(needed_by_torch=(CUDNN, NCCL, "sympy", "triton"), torch=torch, **fields)
        environment = Environment("/env", kind, None, None, (), installed, contents=contents)
        context = CheckContext(MATRIX, on or target(ADA)).with_environment(environment, verification)
        path = write(tmp_path / "requirements.txt", files).as_posix()
        project = load_project(ReaderContext(tmp_path.as_posix(), Disk(), MATRIX), Settings(), [path])
        report = check_project(project, context)
        for finding in report.state.installed:
            assert finding.remedy is None or finding.remedy in commands_in(finding.advice)
            assert finding.data.repair is None or finding.remedy == "install"
        return report

    return check


def verdicts(report):
    return [(finding.rule, finding.severity) for finding in report.state.installed]


def only(report):
    [finding] = report.state.installed
    return finding


# Torch's requirements


@pytest.mark.parametrize(
    ("requirement", "torch", "verification", "severity"),
    [
        (unmet(CUDNN, "==9.24"), lacking("torch", "libcudnn.so.9"), None, "error"),
        (unmet(CUDNN, "==9.24", "10.0"), lacking("torch", "libcudnn.so.9"), None, "error"),
        (unmet(NCCL, "==2.30", "2.21"), lacking_symbol("torch", NCCL), None, "error"),
        (unmet("typing-extensions"), LOADS, None, "error"),
        (unmet("sympy"), LOADS, None, "warning"),
        (unmet("sympy"), LOADS, PASSED, "warning"),
        (unmet(CUDNN, "==9.24"), None, None, "warning"),
        (unmet("nvidia-cusolver"), LOADS, None, "warning"),
        (unmet(NCCL, "==2.30", "2.21"), LOADS, None, "warning"),
        (unmet(NCCL, "==2.30", "2.31"), None, None, "warning"),
        (unmet(NCCL, "==2.30", "2.31"), LOADS, FAILED, "warning"),
        (unmet(NCCL, "==2.30", "2.31"), LOADS, None, "info"),
        (unmet("mpmath", ">=1.1,<1.4", "1.4", "sympy"), LOADS, None, "info"),
        (unmet(NCCL, "==2.30", "2.21"), LOADS, PASSED, "info"),
        (unmet(CUDNN, "==9.24"), LOADS._replace(system_libraries=("libcudnn.so.9",)), None, "info"),
        (unmet(CUDNN, "==9.24"), lacking("torch", "libcudnn.so.9"), PASSED, "info"),
        (unmet("triton", "==3.8"), None, None, "info"),
    ],
)
def test_an_unmet_requirement_is_one_finding(judge, requirement, torch, verification, severity):
    finding = only(judge(torch=torch, unmet=(requirement,), verification=verification))
    assert (finding.rule, finding.severity, finding.data.package) == (BROKEN, severity, requirement.name)
    assert requirement.name in finding.fact
    repair = Repair(add=(requirement.name + requirement.specifier,))
    assert finding.data.repair == (None if severity == "info" else repair)


def test_a_substitute_for_triton_is_no_fault(judge):
    assert verdicts(judge({"pytorch-triton": "3.8.0"}, unmet=(unmet("triton"),))) == []


def test_a_repair_leaves_what_was_upgraded_on_purpose(judge):
    requirements = (unmet(CUDNN), unmet("sympy"), unmet("triton"), unmet(NCCL, "==2.30", "2.31"))
    finding = only(judge(torch=lacking("torch", "libcudnn.so.9"), unmet=requirements))
    assert finding.data.repair == Repair(add=(CUDNN, "sympy"))


def test_what_a_companion_lacks_is_not_said_of_torch(judge):
    report = judge({"torchvision": "0.29.1+cu130"}, unmet=(unmet("pillow", required_by="torchvision"),))
    assert only(report).fact.startswith("The installed torchvision 0.29.1+cu130 lacks pillow")


# Damaged files


@pytest.mark.parametrize("verification", [None, PASSED])
def test_a_lost_library_is_one_error_and_silences_the_add_ons(judge, verification):
    report = judge(
        {"fast": "1.0"},
        torch=lacking("torch", "libtorch_cuda.so"),
        damaged=(lost("torch", "torch/lib/libtorch_cuda.so"),),
        add_ons=(lacking("fast", "libtorch_cuda.so"),),
        verification=verification,
    )
    assert verdicts(report) == [(BROKEN, "error")]
    assert only(report).data.repair == Repair(reinstall=("torch",))


def test_a_library_that_is_opened_later_fails_later(judge):
    finding = only(judge({CUDNN: "9.24"}, damaged=(lost(CUDNN, "nvidia/cudnn/lib/libcudnn_ops.so.9"),)))
    assert finding.severity == "warning"
    assert "torch will load" in finding.fact
    assert "first convolution" in finding.fact


def test_a_library_that_was_replaced_by_a_whole_one_is_left_once_it_has_passed(judge):
    replaced = DamagedPackage("torch", DamagedFile("torch/lib/libtorch_cpu.so", 9, 8, is_replaced=True), 1, False)
    assert verdicts(judge(damaged=(replaced,))) == [(BROKEN, "warning")]
    finding = only(judge(damaged=(replaced,), verification=PASSED))
    assert (finding.severity, finding.data.repair) == ("info", None)


def test_a_damaged_add_on_is_installed_again_and_not_replaced(judge):
    report = judge({"fast": "1.0"}, damaged=(lost("fast", "fast/liba.so"),), add_ons=(lacking("fast", "liba.so"),))
    assert (only(report).rule, only(report).data.repair) == (BROKEN, Repair(reinstall=("fast",)))


def test_a_library_that_no_package_holds_is_not_left_to_install(judge):
    finding = only(judge(torch=lacking("torch", "libgomp.so.1")))
    assert (finding.severity, finding.remedy) == ("error", None)
    assert "libgomp.so.1" in finding.advice


def test_the_library_path_speaks_alone(judge):
    torch = failing("torch", missing_symbols=("ncclCommResume",), symbol_count=1, provider_path="/old/libnccl.so.2")
    finding = only(judge(torch=torch, on=target(ADA, env={"LD_LIBRARY_PATH": "/old/"})))
    assert (finding.rule, finding.advice) == ("library-path-shadowing", "Remove /old from LD_LIBRARY_PATH.")
    assert verdicts(judge(torch=torch)) == [(BROKEN, "error")]


@pytest.mark.parametrize(
    ("situation", "rule"),
    [({"on": target(ADA, driver="550.54")}, "driver-too-old"), ({"files": "torch==2.13.0\n"}, "installed-mismatch")],
)
def test_a_torch_that_must_go_is_not_mended(judge, situation, rule):
    report = judge(unmet=(unmet("sympy"),), **situation)
    assert {finding.rule for finding in report.state.installed} == {BROKEN, rule}
    assert [finding.data.repair for finding in report.state.installed] == [None, None]


# Add-ons


def test_each_add_on_has_a_finding_on_its_own_line(judge):
    add_ons = (lacking_symbol("fast"), lacking_symbol("other"), lacking_symbol("third"))
    report = judge({add_on.name: "1.0" for add_on in add_ons}, files="torch\nfast\n", add_ons=add_ons)
    assert [(finding.data.package, finding.span.start) for finding in report.findings] == [
        ("fast", len("torch\n")),
        ("other", 0),
        ("third", 0),
    ]
    assert "c10::cuda::c10_cuda_check_implementation" in report.findings[0].fact
    assert report.findings[0].data.repair == Repair(replace=("fast",))


@pytest.mark.parametrize(
    ("origin", "kind", "advice"),
    [
        ("", "venv", "--no-cache-dir --no-build-isolation --no-deps --no-binary fast fast==1.0`"),
        ("", "uv", "`uv pip install --reinstall --no-cache --no-build-isolation --no-deps"),
        ("git+https://example.com/fast@v1", "venv", "--no-deps git+https://example.com/fast@v1`"),
        ("", "embedded", "-m pip install --force-reinstall --no-deps WHEEL`"),
        ("/my code", "venv", "--no-deps '/my code'`"),
        ("https://example.com/fast-1.0-py3-none-any.whl", "venv", "instead of fast-1.0-py3-none-any.whl"),
    ],
)
def test_an_add_on_that_no_index_has_is_made_again_from_its_source(judge, origin, kind, advice):
    add_on = lacking_symbol("fast")._replace(from_index=False, origin=origin)
    finding = only(judge({"fast": "1.0+local"}, add_ons=(add_on,), kind=kind))
    assert advice in finding.advice
    assert finding.data.repair is None


def test_a_folder_in_a_command_for_windows_stays_one_argument(judge):
    add_on = lacking_symbol("fast")._replace(from_index=False, origin="C:/R&D/fast")
    on_windows = target(ADA).on_platform("windows", "x86_64")
    finding = only(judge({"fast": "1.0+local"}, add_ons=(add_on,), on=on_windows))
    assert '--no-deps "C:/R&D/fast"`' in finding.advice


def test_an_add_on_for_the_gpu_beside_a_cpu_torch(judge):
    packages, add_ons = {"torch": "2.14.1+cpu", "fast": "1.0"}, (lacking("fast", "libcudart.so.13"),)
    assert verdicts(judge(packages, add_ons=add_ons, on=NO_GPU)) == [(MISMATCH, "error")]
    assert verdicts(judge(packages, add_ons=add_ons)) == [("cpu-only-build", "warning")]


def test_another_cxx_abi_takes_the_place_of_its_known_issue(judge):
    packages = {"torch": "2.6.0+cu124", "flash-attn": "2.8.0"}
    add_on = failing("flash-attn", missing_symbols=(CHECK,), symbol_count=1, provider="torch", other_cxx_abi=True)
    assert "C++ binary interface (ABI)" in only(judge(packages, add_ons=(add_on,))).fact
    assert verdicts(judge(packages)) == [("known-issue", "warning")]


@pytest.mark.parametrize(
    ("gpus", "expected"),
    [((ADA,), []), ((BLACKWELL,), [(MISMATCH, "error")]), ((ADA, BLACKWELL), [(MISMATCH, "warning")]), ((), [])],
)
def test_an_add_on_with_no_code_for_the_gpu(judge, gpus, expected):
    add_on = CompiledPackage("fast", "loads", gpu_code=GpuCode(("sm_80", "sm_90")))
    verification = PASSED._replace(add_ons=(AddOnResult("fast", "loads"),))
    assert verdicts(judge({"fast": "1.0"}, add_ons=(add_on,), on=target(*gpus), verification=verification)) == expected


@pytest.mark.parametrize(
    ("name", "version", "verdict", "expected"),
    [
        ("flash-attn", "2.8.3+cu13torch2.9", "unknown", [(MISMATCH, "warning")]),
        ("flash-attn", "2.8.3+cu13torch2.9", "loads", []),
        ("flash-attn", "2.8.3+cu13torch2.9", "fails", [(MISMATCH, "error")]),
        ("xformers", "0.0.35+cu128", "unknown", [("companion-mismatch", "warning")]),
        ("xformers", "0.0.35+cu128", "loads", []),
        ("xformers", "0.0.35+cu128", "fails", [("companion-mismatch", "warning")]),
        ("torchvision", "0.29.1+cu126", "loads", [("companion-mismatch", "error")]),
        ("torchvision", "0.28.0+cu130", "loads", [("companion-mismatch", "error")]),
        ("torchvision", "0.28.0+cu130", "fails", [("companion-mismatch", "error")]),
        ("torchvision", "0.29.1+cu130", "fails", [(MISMATCH, "error")]),
    ],
)
def test_binaries_overrule_a_label_and_not_a_version(judge, name, version, verdict, expected):
    add_on = lacking_symbol(name) if verdict == "fails" else CompiledPackage(name, verdict)
    report = judge({name: version}, add_ons=(add_on,))
    assert verdicts(report) == expected
    assert verdict != "fails" or "c10_cuda_check_implementation" in only(report).fact


def test_verify_speaks_only_for_the_add_ons_that_it_loaded(judge):
    results = (AddOnResult("fast", "loads"), AddOnResult("other", "unknown"), AddOnResult("third", "fails", "Crashed"))
    add_ons = (lacking_symbol("fast"), lacking_symbol("other"))
    packages = {result.name: "1.0" for result in results}
    report = judge(packages, add_ons=add_ons, verification=PASSED._replace(add_ons=results))
    assert [(finding.data.package, finding.severity) for finding in report.findings] == [
        ("other", "error"),
        ("third", "warning"),
    ]


def test_an_add_on_does_not_explain_why_torch_failed_its_test(judge):
    report = judge({"fast": "1.0"}, add_ons=(lacking_symbol("fast"),), verification=FAILED)
    assert verdicts(report) == [(BROKEN, "warning"), (MISMATCH, "error")]
    assert commands_in(report.state.installed[0].advice) == []


@pytest.mark.parametrize(
    ("symbol", "readable"),
    [
        (CHECK, "c10::cuda::c10_cuda_check_implementation"),
        ("_ZNK2at6Tensor4sizeEl", "at::Tensor::size"),
        ("_ZN3c105ErrorC2ENS_14SourceLocationESs", "c10::Error"),
        ("_ZTVN5torch8autograd4NodeE", "torch::autograd::Node"),
        ("_Z14THPVariable_Is5Other", "THPVariable_Is"),
        ("?c10_cuda_check_implementation@cuda@c10@@YAXHPEBD0H_N@Z", "c10::cuda::c10_cuda_check_implementation"),
        ("??0Error@c10@@QEAA@AEBV01@@Z", "c10::Error"),
        ("aoti_torch_empty", "aoti_torch_empty"),
        ("_ZNSs4_RepE", "_ZNSs4_RepE"),
        ("x" * 5000, "x" * 100 + "..."),
    ],
    ids=lambda value: value[:20],
)
def test_a_symbol_is_made_readable(symbol, readable):
    assert readable_symbol(symbol) == readable


# Another CUDA


@pytest.mark.parametrize(
    ("add_on", "packages", "severity", "repair"),
    [
        (lacking("fast", "libcudart.so.12"), {}, "error", Repair(add=("nvidia-cuda-runtime-cu12",))),
        (lacking("xformers", "libcudart.so.12"), {}, "warning", Repair(add=("nvidia-cuda-runtime-cu12",))),
        (lacking("fast", "libcudart.so.12"), {"torch": "2.9.1+cu130"}, "error", Repair(replace=("fast",))),
        (lacking("fast", "libcudart.so.12"), {"nvidia-cuda-runtime-cu12": "12.9"}, "error", Repair(replace=("fast",))),
        (lacking("fast", "libcudart.so.12", "libcudnn.so.8"), {}, "error", Repair(replace=("fast",))),
        (runtime_lacking("ctranslate2", "libcublas.so.12"), {}, "warning", Repair(add=("nvidia-cublas-cu12",))),
        (runtime_lacking("engine", "libcudnn.so.8"), {}, "error", None),
        (runtime_lacking("onnxruntime-gpu", "libcublas.so.12"), {}, "warning", Repair(add=("onnxruntime-gpu>=1.27",))),
        (
            runtime_lacking("cupy-cuda12x", "libcublas.so.12"),
            {},
            "error",
            Repair(remove=("cupy-cuda12x",), add=("cupy-cuda13x",)),
        ),
    ],
)
def test_the_cheapest_cure_for_another_cuda(judge, add_on, packages, severity, repair):
    finding = only(judge({add_on.name: "0.0.35", **packages}, add_ons=(add_on,)))
    assert (finding.rule, finding.severity, finding.data.repair) == (CONFLICT, severity, repair)


def test_a_pinned_runtime_is_changed_in_the_files_first(judge):
    packages, add_ons = {"onnxruntime-gpu": "1.22.0"}, (runtime_lacking("onnxruntime-gpu", "libcublas.so.12"),)
    assert only(judge(packages, add_ons=add_ons, files="torch\nonnxruntime-gpu==1.22.0\n")).data.repair is None
    assert only(judge(packages, add_ons=add_ons, files="torch\nonnxruntime-gpu>=1.27\n")).data.repair


def test_without_a_gpu_a_runtime_misses_nothing(judge):
    add_ons = (runtime_lacking("cupy-cuda12x", "libcublas.so.12"), lacking("fast", "libcuda.so.1"))
    assert verdicts(judge({"cupy-cuda12x": "14.0", "fast": "1.0"}, add_ons=add_ons, on=NO_GPU)) == [(CONFLICT, "info")]


def ctranslate2_opening(*libraries):
    return (runtime_lacking("ctranslate2", *libraries)._replace(opened_by_name=libraries),)


def test_a_library_that_only_a_gpu_would_open_matters_where_the_gpu_is_used(judge):
    packages, add_ons = {"ctranslate2": "4.9.5"}, ctranslate2_opening("libcublas.so.12")
    assert verdicts(judge(packages, add_ons=add_ons)) == [(CONFLICT, "warning")]
    assert verdicts(judge(packages, add_ons=add_ons, on=NO_GPU)) == []
    cpu_by_choice = "--extra-index-url https://download.pytorch.org/whl/cpu\ntorch==2.14.1+cpu\n"
    report = judge({**packages, "torch": "2.14.1+cpu"}, add_ons=add_ons, files=cpu_by_choice)
    assert (CONFLICT, "info") in verdicts(report)


@pytest.mark.parametrize(
    ("torch", "limit", "repair"),
    [
        ("2.8.0+cu128", ">=4.0,<5", Repair(add=("ctranslate2>=4.6.3",))),
        ("2.14.1+cu130", ">=4.0,<5", Repair(add=("ctranslate2>=4.6.3",))),
        ("2.8.0+cu128", "<4.5.0", None),
        ("2.7.1+cu118", ">=4.0,<5", None),
    ],
)
def test_a_release_without_cudnn_is_advised_where_it_can_be_used(judge, torch, limit, repair):
    cublas = ["libcublas.so.12"] if torch.endswith("cu118") else []
    add_ons, limits = ctranslate2_opening("libcudnn_ops_infer.so.8", *cublas), (VersionLimit("ctranslate2", limit),)
    report = judge({"torch": torch, "ctranslate2": "4.4.0"}, add_ons=add_ons, limits=limits)
    [finding] = [finding for finding in report.findings if finding.rule == CONFLICT]
    assert (finding.severity, finding.data.repair) == ("warning", repair)


@pytest.mark.parametrize(
    ("limit", "is_allowed"),
    [("", True), (">=1.20", True), (">1.27,<1.27.1", True), ("==1.30.*", True), ("<1.27", False), ("~=1.22.0", False)],
)
def test_a_runtime_is_moved_only_as_far_as_the_project_and_its_packages_allow(judge, limit, is_allowed):
    packages, add_ons = {"onnxruntime-gpu": "1.22.0"}, (runtime_lacking("onnxruntime-gpu", "libcublas.so.12"),)
    by_project = only(judge(packages, add_ons=add_ons, files=f"torch\nonnxruntime-gpu{limit}\n"))
    by_package = only(judge(packages, add_ons=add_ons, limits=(VersionLimit("onnxruntime-gpu", limit),)))
    upgrade = Repair(add=("onnxruntime-gpu>=1.27",))
    assert by_project.data.repair == (upgrade if is_allowed else None)
    assert by_package.data.repair == (upgrade if is_allowed else Repair(add=("nvidia-cublas-cu12",)))


def test_a_runtime_that_failed_its_test_matters_without_a_gpu(judge):
    verification = PASSED._replace(device="cpu", add_ons=(AddOnResult("cupy-cuda12x", "fails", "No libcublas"),))
    add_ons = (runtime_lacking("cupy-cuda12x", "libcublas.so.12"),)
    report = judge({"cupy-cuda12x": "14.0"}, add_ons=add_ons, on=NO_GPU, verification=verification)
    assert verdicts(report) == [(CONFLICT, "warning")]


# Overwritten files


@pytest.mark.parametrize(
    ("other_version", "on_disk", "torch", "severity", "reinstall"),
    [
        ("2.21", OTHER_NCCL, lacking_symbol("torch", NCCL), "error", (NCCL,)),
        ("2.21", OTHER_NCCL, lacking_symbol("torch", OTHER_NCCL), "error", (NCCL,)),
        ("2.21", OTHER_NCCL, LOADS, "warning", (NCCL,)),
        ("2.32", None, LOADS, "warning", (NCCL,)),
        ("2.21", NCCL, LOADS, "info", ()),
    ],
)
def test_the_nccl_that_torch_requires_wins(judge, other_version, on_disk, torch, severity, reinstall):
    conflicts = (overwrite(OTHER_NCCL, NCCL, on_disk),)
    finding = only(judge({NCCL: "2.30", OTHER_NCCL: other_version}, torch=torch, conflicts=conflicts))
    assert (finding.rule, finding.severity) == (CONFLICT, severity)
    assert finding.data.repair == Repair(remove=(OTHER_NCCL,), reinstall=reinstall)


@pytest.mark.parametrize("on_disk", [NCCL, OTHER_NCCL])
def test_a_newer_nccl_serves_both(judge, on_disk):
    conflicts, required_by = (overwrite(OTHER_NCCL, NCCL, on_disk),), ((OTHER_NCCL, "xgboost"),)
    finding = only(judge({NCCL: "2.30", OTHER_NCCL: "2.32"}, conflicts=conflicts, required_by=required_by))
    assert (finding.severity, finding.data.repair) == ("info", None)


def test_a_package_that_is_left_with_torchs_cudnn(judge):
    other = "nvidia-cudnn-cu12"
    conflicts, required_by = (overwrite(other, CUDNN, CUDNN),), ((other, "tensorflow"),)
    finding = only(judge({CUDNN: "9.24", other: "9.3"}, conflicts=conflicts, required_by=required_by))
    assert (finding.severity, finding.data.repair) == ("warning", None)
    assert "tensorflow may fail" in finding.fact


def test_the_gpus_onnxruntime_wins_where_there_is_a_gpu(judge):
    packages = {"onnxruntime": "1.32.0", "onnxruntime-gpu": "1.32.0"}
    fields = {"conflicts": (overwrite(*packages, "onnxruntime"),), "required_by": (("onnxruntime", "faster-whisper"),)}
    finding = only(judge(packages, **fields))
    assert finding.data.repair == Repair(remove=("onnxruntime",), reinstall=("onnxruntime-gpu",))
    assert "come back whenever faster-whisper" in finding.fact
    without_gpu = only(judge(packages, on=NO_GPU, **fields))
    assert (without_gpu.severity, without_gpu.data.repair) == ("info", None)


def test_of_three_builds_of_cupy_only_the_one_for_torchs_cuda_stays(judge):
    old, middle, new = names = ("cupy-cuda11x", "cupy-cuda12x", "cupy-cuda13x")
    conflicts = (overwrite(old, middle, middle), overwrite(old, new, None), overwrite(middle, new, middle))
    report = judge(dict.fromkeys(names, "13.6"), conflicts=conflicts)
    assert [finding.data.repair for finding in report.findings] == [
        Repair(remove=(old,), reinstall=(new,)),
        Repair(remove=(middle,), reinstall=(new,)),
    ]


# What is unknown


@pytest.mark.parametrize(
    ("fields", "status", "unjudged"),
    [
        ({"torch": None}, "ready", []),
        ({"torch": CompiledPackage("torch", "unknown")}, "unknown", [("binaries", "torch")]),
        ({"torch": CompiledPackage("torch", "unknown"), "verification": PASSED}, "ready", []),
        ({"unexamined": (Unexamined("torch", "it is huge"),)}, "unknown", [("record", "torch")]),
        ({"add_ons": (CompiledPackage("fast", "unknown"),)}, "ready", [("binaries", "fast")]),
        ({"add_ons": (CompiledPackage("fast", "unknown"),), "verification": PASSED}, "ready", [("binaries", "fast")]),
    ],
)
def test_unknown_is_not_clean(judge, fields, status, unjudged):
    report = judge({"fast": "1.0"}, **fields)
    assert (report.status, [(entry.reason, entry.package) for entry in report.unjudged]) == (status, unjudged)
