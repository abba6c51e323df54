"""Process groups and their stores."""

import ast
import re
from collections.abc import Callable

from torchready.scripts.events import GroupStart
from torchready.scripts.interpreter.run import Run
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    NONE,
    PLATFORM_UNKNOWN,
    UNKNOWN,
    Call,
    Const,
    Value,
    known_text,
    string_of,
    truth,
)
from torchready.scripts.library.platforms import environment

_STARTED = "<process group>"
_STRATEGY_BACKEND = "process_group_backend"
_LIGHTNINGS = ("lightning.pytorch", "lightning.fabric", "pytorch_lightning")
_NEED_NO_STORE = ("mpi", "fake")
_LIBUV_IN_URL = re.compile(r"[?&]use_libuv=([^&]*)")


def _init_process_group(run: Run, call: Call) -> Value:
    _record(run, call, 0, _asks_for_libuv(run, call))
    run.store(run.process, _STARTED, Const(True))
    return NONE


def _new_group(run: Run, call: Call) -> Value:
    _record(run, call, 2, libuv=False)
    return UNKNOWN


def _record(run: Run, call: Call, position: int, libuv: bool | None) -> None:
    node = call.keyword_nodes.get("backend")
    if node is None and isinstance(call.node, ast.Call) and position < min(len(call.args), len(call.node.args)):
        node = call.node.args[position]
    if run.records_own(call.node):
        run.analysis.groups.append(
            GroupStart(run.site(call.node), string_of(call.get("backend", position)), node, libuv)
        )


def _asks_for_libuv(run: Run, call: Call) -> bool | None:
    """False also where it cannot be told."""
    if string_of(call.get("backend", 0)) in _NEED_NO_STORE:
        return False
    method = call.given("init_method", 1)
    url = "env://" if method is None else known_text(method)
    if call.given("store", 5) is not None or url is None or not url.startswith(("env://", "tcp://")):
        return False
    if "?" in url and (chosen := _LIBUV_IN_URL.search(url)):
        return chosen[1] == "1"
    variable = environment(run, "USE_LIBUV")
    return None if variable is None else string_of(variable) == "1"


def _tcp_store(run: Run, call: Call) -> Value:
    # Only the server uses libuv, and it reads no environment variable.
    choice = call.get("use_libuv")
    if run.records_own(call.node) and truth(call.get("is_master", 3)) and (choice is None or truth(choice)):
        run.analysis.groups.append(GroupStart(run.site(call.node), None, None, truth(choice), is_store=True))
    return UNKNOWN


def _strategy(run: Run, call: Call) -> Value:
    """Lightning makes the group later, with the backend that its strategy names."""
    backend = string_of(call.keywords.get(_STRATEGY_BACKEND))
    if backend and run.records_own(call.node):
        group = GroupStart(run.site(call.node), backend, call.keyword_nodes.get(_STRATEGY_BACKEND), None)
        run.analysis.groups.append(group._replace(libuv=_asks_for_libuv(run, Call(call.node, []))))
    return UNKNOWN


FUNCTIONS: dict[str, Callable[[Run, Call], Value]] = {
    "torch.distributed.init_process_group": _init_process_group,
    **{f"{package}.strategies.DDPStrategy": _strategy for package in _LIGHTNINGS},
    "torch.distributed.new_group": _new_group,
    "torch.distributed.TCPStore": _tcp_store,
    "torch.distributed.is_available": lambda run, call: Const(True),
    "torch.distributed.is_initialized": lambda run, call: run.process.get(_STARTED) or Const(False, BY_DEFAULT),
    "torch.distributed.is_nccl_available": lambda run, call: (
        PLATFORM_UNKNOWN if run.target.os == "linux" else Const(False)
    ),
}
