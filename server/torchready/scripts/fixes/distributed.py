"""Make a process group start on Windows, and leave it as it is elsewhere."""

import ast
from collections.abc import Iterator

from torchready.model.finding import Fix
from torchready.model.text import Edit
from torchready.scripts.events import GroupStart
from torchready.scripts.fixes.editing import (
    add_keyword,
    imports_for,
    indent_unit,
    insert_before,
    only_on,
    platform_test,
)
from torchready.scripts.fixes.trial import Trial
from torchready.scripts.rules.libuv_on_windows import lacks_libuv


def gloo_fixes(trial: Trial) -> Iterator[Fix]:
    group = _group(trial)
    if group is None or group.backend_node is None or not trial.source.owns(group.backend_node):
        return
    gloo = only_on(trial.source, "windows", group.backend_node, '"gloo"')
    users = [group.backend_node, group.site.node]
    if not lacks_libuv(group, trial.target):
        yield from _fix(trial, "Use gloo on Windows", [gloo], ["sys"], users)
    else:
        yield from _fix(
            trial, "Use gloo, without libuv, on Windows", [_libuv_off(trial, group), gloo], ["os", "sys"], users
        )


def libuv_fixes(trial: Trial) -> Iterator[Fix]:
    group = _group(trial)
    if group is None or not isinstance(call := group.site.node, ast.Call):
        return
    if not group.is_store:
        yield from _fix(trial, "Set USE_LIBUV=0 on Windows", [_libuv_off(trial, group)], ["os", "sys"], [call])
        return
    chosen = next((keyword.value for keyword in call.keywords if keyword.arg == "use_libuv"), None)
    if chosen is None:
        edit = add_keyword(trial.source, call, 'use_libuv=sys.platform != "win32"')
    else:
        edit = only_on(trial.source, "windows", chosen, "False")
    yield from _fix(trial, "Turn libuv off on Windows", [edit], ["sys"], [call])


def _group(trial: Trial) -> GroupStart | None:
    here = [group for group in trial.analysis.groups if trial.source.headline(group.site.node) == trial.finding.span]
    return here[0] if here else None


def _libuv_off(trial: Trial, group: GroupStart) -> Edit | None:
    lines = [f"if {platform_test('windows')}:", f'{indent_unit(trial.source)}os.environ["USE_LIBUV"] = "0"']
    return insert_before(trial.source, group.site.node, lines)


def _fix(
    trial: Trial, title: str, edits: list[Edit | None], modules: list[str], users: list[ast.expr]
) -> Iterator[Fix]:
    imports = imports_for(trial.source, modules, users)
    if imports is not None and all(edits):
        yield Fix(title, (*imports, *filter(None, edits)))
