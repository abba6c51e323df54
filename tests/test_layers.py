"""The invariants that docs/development/ARCHITECTURE.md names."""

import ast
import graphlib
import re
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest

import torchready
from torchready.installers import PROFILES
from torchready.rules.registry import RULES

PACKAGE = Path(torchready.__file__).parent
ROWS = (
    {"model"},
    {"installers", "matrix"},
    {"backends"},
    {"formats"},
    {"project"},
    {"resolve"},
    {"rules"},
    {"checker"},
    {"fixes"},
    {"scripts"},
    {"system"},
    {"session"},
    {"actions", "report"},
    {"api", "lsp"},
    {"cli"},
    {"agent"},
)
ROW_OF = {layer: place for place, row in enumerate(ROWS) for layer in row}
PURE = {layer for layer, place in ROW_OF.items() if place <= ROW_OF["scripts"]}
TOUCH_THE_WORLD = {"os", "subprocess", "socket", "pathlib", "shutil", "tempfile", "urllib", "http", "ctypes", "glob"}
HEAVY = {"torch", "pygls", "lsprotocol", "watchdog", "pynvml", "ruamel", "urllib3", "pathspec", "asyncio"}

MAY_NAME_CUDA = ("backends", "model", "matrix", "formats", "scripts", "system", "agent")
"""The backends, and the code that reads data, files and machines."""
MAY_NAME_CUDA += ("rules.known_issue", "actions.verify", "rules.library_path_shadowing", "project.intended_platform")
"""These read a key of the data, a key of the agent's answer, and the name of NVIDIA's library."""
MAY_NAME_RULES = ("rules", "scripts.rules", "resolve", "report.unjudged")
"""A resolution failure's kind, and one reason for not judging, are spelled like the rule that reports them."""
MAY_NAME_INSTALLERS = ("installers", "formats", "system", "actions.transaction", "agent")
"""The profiles, the readers that produce the name, and the code that finds or runs the program itself."""
LOADED_ON_DEMAND = ("cli", "api", "formats", "fixes", "scripts", "system", "actions", "report", "lsp")
"""What is behind a boundary: the commands and their outputs, the readers, the fixes, the script analyser
and the probes."""
LOADED_ON_DEMAND += ("resolve.dependents", "resolve.recorded", "resolve.beside", "resolve.demands")
LOADED_ON_DEMAND += ("resolve.base_image", "resolve.conda", "resolve.universal")
LOADED_ON_DEMAND += ("resolve.other_choices", "resolve.add_on_wheels", "rules.package_clash", "rules.earlier_torch")
LOADED_ON_DEMAND += ("rules.add_on_systems", "rules.add_on_versions", "rules.source_builds", "rules.runtime_uses")
LOADED_ON_DEMAND += ("rules.cuda_only",)
"""What only a project with dependents of torch, add-ons or runtimes needs."""
LOADED_ON_DEMAND += ("rules.conda_advice", "resolve.obstacle", "rules.obstacles")
"""What only a conda environment needs, or a project that no build fits."""
LOADED_ON_DEMAND += ("matrix.other_gpus", "session.typed_gpus", "session.what_if")
"""What only a machine with another vendor's GPU, a GPU's short name or a what-if flag needs."""
LOADED_ON_DEMAND += ("matrix.rocm", "backends.rocm_code", "backends.rocm_gpus", "backends.rocm_verdicts")
LOADED_ON_DEMAND += ("session.launchers",)
"""What only a machine with an AMD GPU, or a ROCm build, needs."""
LOADED_ON_DEMAND += ("backends.xpu_runtime", "backends.xpu_verdicts", "backends.xpu_visibility", "backends.jetson")
"""What only an XPU build, or a variable that hides Intel's GPUs, needs."""
LOADED_ON_DEMAND += ("session.suggesting",)
"""What only `suggest` needs."""
LOADED_ON_DEMAND += ("matrix.scripts",)
"""What only a script that is analysed needs."""


def module_name(path):
    return ".".join(path.relative_to(PACKAGE).with_suffix("").parts).removesuffix(".__init__")


MODULES = {
    module_name(path): ast.parse(path.read_text("utf-8"))
    for path in PACKAGE.rglob("*.py")
    if path.parent != PACKAGE or not path.name.startswith("__")
}


def is_under(module, *packages):
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def modules_in(*packages):
    return {name: tree for name, tree in MODULES.items() if is_under(name, *packages)}


def modules_outside(*packages):
    return {name: tree for name, tree in MODULES.items() if not is_under(name, *packages)}


def imports(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, "a relative import would escape this test"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def own_imports(tree):
    """The modules of ours that a piece of code imports, wherever the statement stands."""
    names = {name.removeprefix("torchready.") for name in imports(tree) if name.startswith("torchready.")}
    return {name if name in MODULES else name.rpartition(".")[0] for name in names - {"__version__"}}


def strings(tree):
    return {node.value for node in ast.walk(tree) if isinstance(node, ast.Constant) and isinstance(node.value, str)}


def test_every_module_is_in_a_layer():
    assert {name.partition(".")[0] for name in MODULES} == set(ROW_OF)


@pytest.mark.parametrize("layer", sorted(ROW_OF))
def test_a_layer_imports_only_from_rows_above_it(layer):
    allowed = [] if layer == "agent" else [layer, *(other for other in ROW_OF if ROW_OF[other] < ROW_OF[layer])]
    used = {(name, other) for name, tree in modules_in(layer).items() for other in own_imports(tree)}
    assert {(name, other) for name, other in used if not is_under(other, *allowed)} == set()


def test_there_is_no_import_cycle():
    graph = {name: own_imports(tree) for name, tree in MODULES.items()}
    assert set(graphlib.TopologicalSorter(graph).static_order()) == set(MODULES)


@pytest.mark.parametrize("layer", sorted(PURE))
def test_a_pure_layer_does_no_input_or_output(layer):
    for name, tree in modules_in(layer).items():
        calls = (node.func for node in ast.walk(tree) if isinstance(node, ast.Call))
        called = {function.id for function in calls if isinstance(function, ast.Name)}
        assert not called & {"open", "print", "input", "exec", "eval"}, name
        assert not {module.partition(".")[0] for module in imports(tree)} & TOUCH_THE_WORLD, name


def test_only_the_server_knows_the_protocol():
    for name, tree in modules_outside("lsp").items():
        assert not {module.partition(".")[0] for module in imports(tree)} & {"pygls", "lsprotocol"}, name


def test_the_script_analyser_has_one_entry_point():
    used = {other for tree in modules_outside("scripts").values() for other in own_imports(tree)}
    assert {other for other in used if is_under(other, "scripts")} == {"scripts.api"}


def test_an_import_is_deferred_only_at_a_boundary():
    deferred = set()
    for name, tree in MODULES.items():
        for function in ast.walk(tree):
            if isinstance(function, ast.FunctionDef | ast.AsyncFunctionDef):
                deferred |= {(name, other) for other in own_imports(function)}
    assert {(name, other) for name, other in deferred if not is_under(other, *LOADED_ON_DEMAND)} == set()


def test_only_the_backends_and_the_readers_name_cuda():
    assert [name for name, tree in modules_outside(*MAY_NAME_CUDA).items() if "cuda" in strings(tree)] == []


def is_about_a_kind(node):
    """Some values of `Literal` types, such as the kind of a bad line, are spelled like the rule that reports them."""
    if isinstance(node, ast.Compare):
        return ast.unparse(node.left).endswith((".kind", ".reason"))
    if isinstance(node, ast.Call):
        return ast.unparse(node.func) in ("BadLine", "Unjudged")
    return isinstance(node, ast.Subscript) and ast.unparse(node.value) == "Literal"


def strings_except_kinds(node):
    if isinstance(node, ast.Constant):
        return {node.value}
    if is_about_a_kind(node):
        return set()
    return set().union(*map(strings_except_kinds, ast.iter_child_nodes(node)))


def test_only_the_rules_spell_a_rules_name():
    modules = modules_outside(*MAY_NAME_RULES)
    spelled = {name: strings_except_kinds(tree) & set(RULES) for name, tree in modules.items()}
    assert {name: rules for name, rules in spelled.items() if rules} == {}


def test_an_installers_name_is_not_compared_outside_its_profile():
    """`package.installer` and `environment.kind` say what is on disk, and are another matter."""
    compared = []
    for name, tree in modules_outside(*MAY_NAME_INSTALLERS).items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare) and strings(node) & set(PROFILES):
                subject = ast.unparse(node.left)
                if subject.endswith(("installer", "profile.name")) and not re.search("package|torch", subject):
                    compared.append((name, ast.unparse(node)))
    assert compared == []


def test_no_code_reads_a_message():
    """A test such as `"install" in finding.advice` would change its result when the message is reworded."""
    wording = {"fact", "advice", "message", "title"}
    readers = []
    for name, tree in MODULES.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.Compare) and isinstance(node.ops[0], ast.In | ast.NotIn):
                text = node.comparators[0]
            elif isinstance(node, ast.Attribute) and node.attr in ("startswith", "endswith", "partition", "find"):
                text = node.value
            else:
                continue
            if isinstance(text, ast.Attribute) and text.attr in wording:
                readers.append((name, ast.unparse(node)))
    assert readers == []


def public_classes():
    for name, tree in MODULES.items():
        for node in tree.body:
            if isinstance(node, ast.ClassDef) and not node.name.startswith("_"):
                yield name, node


def test_each_public_class_has_a_name_of_its_own():
    modules = defaultdict(list)
    for name, node in public_classes():
        modules[node.name].append(name)
    assert {name: places for name, places in modules.items() if len(places) > 1} == {}


def test_each_public_class_has_a_docstring():
    assert [f"{name}.{node.name}" for name, node in public_classes() if not ast.get_docstring(node)] == []


def loaded_by(sandbox, program, *arguments):
    command = [sys.executable, "-c", f"import sys; {program}; print(*sys.modules, file=sys.stderr)", *arguments]
    return set(subprocess.run(command, cwd=sandbox.folder, capture_output=True, text=True).stderr.split())


def loaded_by_check(sandbox, requirements):
    sandbox.given({"requirements.txt": requirements, ".gitignore": "*.pyc\nbuild/\n"}).check()
    program = "from torchready.cli.main import main; main(sys.argv[1:])"
    return loaded_by(sandbox, program, "check", "--machine", sandbox.root / "machine.toml")


def test_a_check_imports_nothing_heavy(sandbox):
    loaded = loaded_by_check(sandbox, "torch==2.5.1\n")
    assert "torchready.fixes.propose" in loaded
    assert not HEAVY & {name.partition(".")[0] for name in loaded}
    assert not [name for name in loaded if name.startswith("torchready.scripts.interpreter")]


def test_a_fix_for_plain_lines_imports_no_reader_that_it_can_do_without(sandbox):
    loaded = loaded_by_check(sandbox, "torch==2.5.1\n")
    assert "torchready.fixes.sources.pip" in loaded
    unneeded = ("formats.pyproject", "fixes.sources.uv", "fixes.sources.poetry", "resolve.backtracking")
    assert not loaded & {f"torchready.{name}" for name in unneeded}


def test_a_healthy_check_of_plain_lines_imports_nothing_that_it_can_do_without(sandbox):
    index = "--extra-index-url https://download.pytorch.org/whl/cu124"
    loaded = loaded_by_check(sandbox, f"{index}\ntorch==2.5.1\nnumpy>=1.26,<3\ntqdm\n")
    ours = {name.removeprefix("torchready.") for name in loaded if name.startswith("torchready.")}
    assert "rules.cpu_only_build" in ours
    assert not ours & {name for name in LOADED_ON_DEMAND if "." in name}
    assert "fixes" not in ours
