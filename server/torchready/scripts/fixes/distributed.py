"""Make a process group start on Windows, and leave it as it is elsewhere."""

import ast
from collections.abc import Iterator

from torchready.model.finding import Fix
from torchready.model.text import Edit
from torchready.scripts.events import ProcessGroupStart
from torchready.scripts.fixes.editing import (
    add_keyword,
    imports_for,
    indent_unit,
    insert_before,
    only_on,
    platform_test,
)
from torchready.scripts.fixes.trial import FixTrial
from torchready.scripts.rules.libuv_on_windows import lacks_libuv
from torchready.scripts.syntax import keyword_value


def gloo_fixes(trial: FixTrial) -> Iterator[Fix]:
    group = _reported_group(trial)
    if group is None or group.backend_node is None or not trial.source.owns(group.backend_node):
        return
    gloo = only_on(trial.source, "windows", group.backend_node, '"gloo"')
    users = [group.backend_node, group.site.node]
    if not lacks_libuv(group, trial.context):
        yield from _with_imports(trial, "Use gloo on Windows", [gloo], ["sys"], users)
    elif libuv_off := _set_libuv_off(trial, group):
        yield from _with_imports(trial, "Use gloo, without libuv, on Windows", [libuv_off, gloo], ["os", "sys"], users)


def libuv_fixes(trial: FixTrial) -> Iterator[Fix]:
    group = _reported_group(trial)
    if group is None or not isinstance(call := group.site.node, ast.Call):
        return
    if group.is_store:
        yield from _with_imports(trial, "Turn libuv off on Windows", [_pass_libuv_off(trial, call)], ["sys"], [call])
    elif libuv_off := _set_libuv_off(trial, group):
        yield from _with_imports(trial, "Set USE_LIBUV=0 on Windows", [libuv_off], ["os", "sys"], [call])


def _reported_group(trial: FixTrial) -> ProcessGroupStart | None:
    for group in trial.analysis.groups:
        if trial.source.headline(group.site.node) == trial.finding.span:
            return group
    return None


def _set_libuv_off(trial: FixTrial, group: ProcessGroupStart) -> Edit | None:
    lines = [f"if {platform_test('windows')}:", f'{indent_unit(trial.source)}os.environ["USE_LIBUV"] = "0"']
    return insert_before(trial.source, group.site.node, lines)


def _pass_libuv_off(trial: FixTrial, call: ast.Call) -> Edit:
    if argument := keyword_value(call, "use_libuv"):
        return only_on(trial.source, "windows", argument, "False")
    return add_keyword(trial.source, call, 'use_libuv=sys.platform != "win32"')


def _with_imports(
    trial: FixTrial, title: str, edits: list[Edit], modules: list[str], users: list[ast.expr]
) -> Iterator[Fix]:
    """Yield a fix of these edits and the imports that they need, unless a module's name is taken."""
    imports = imports_for(trial.source, modules, users)
    if imports is not None:
        yield Fix(title, (*imports, *edits))
