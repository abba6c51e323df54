"""Process groups and their stores."""

import ast
import re

from torchready.scripts.events import ProcessGroupStart
from torchready.scripts.interpreter.run import AbstractRun, FunctionModel
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    NONE,
    PLATFORM_UNKNOWN,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    Const,
    known_text,
    string_of,
    truth,
)
from torchready.scripts.library.platforms import environment_variable

_STARTED = "<process group>"
_STRATEGY_BACKEND = "process_group_backend"
_LIGHTNING_PACKAGES = ("lightning.pytorch", "lightning.fabric", "pytorch_lightning")
_BACKENDS_WITHOUT_STORE = ("mpi", "fake")
_LIBUV_IN_URL = re.compile(r"[?&]use_libuv=([^&]*)")


def _init_process_group(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    _note_group(run, call, backend_position=0, asks_for_libuv=_asks_for_libuv(run, call))
    run.store(run.process, _STARTED, Const(True))
    return NONE


def _new_group(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    _note_group(run, call, backend_position=2, asks_for_libuv=False)
    return UNKNOWN


def _note_group(run: AbstractRun, call: AbstractCall, *, backend_position: int, asks_for_libuv: bool | None) -> None:
    if not run.is_recording_at(call.node):
        return
    backend = string_of(call.get("backend", backend_position))
    backend_node = _backend_node(call, backend_position)
    run.analysis.groups.append(ProcessGroupStart(run.site(call.node), backend, backend_node, asks_for_libuv))


def _backend_node(call: AbstractCall, position: int) -> ast.expr | None:
    if "backend" in call.keyword_nodes:
        return call.keyword_nodes["backend"]
    if position < min(len(call.args), len(call.arg_nodes)):
        return call.arg_nodes[position]
    return None


def _asks_for_libuv(run: AbstractRun, call: AbstractCall) -> bool | None:
    """Tell whether `init_process_group` asks for libuv: None by default, and False where it cannot be told."""
    if string_of(call.get("backend", 0)) in _BACKENDS_WITHOUT_STORE or call.given("store", position=5) is not None:
        return False
    method = call.given("init_method", 1)
    url = "env://" if method is None else known_text(method)
    if url is None or not url.startswith(("env://", "tcp://")):
        return False
    if "?" in url and (match := _LIBUV_IN_URL.search(url)):
        return match[1] == "1"
    variable = environment_variable(run, "USE_LIBUV")
    return None if variable is None else string_of(variable) == "1"


def _tcp_store(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    # Only the server uses libuv, and it reads no environment variable.
    is_server, use_libuv = truth(call.get("is_master", position=3)), call.get("use_libuv")
    if run.is_recording_at(call.node) and is_server and (use_libuv is None or truth(use_libuv)):
        store = ProcessGroupStart(run.site(call.node), asks_for_libuv=truth(use_libuv), is_store=True)
        run.analysis.groups.append(store)
    return UNKNOWN


def _ddp_strategy(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    """Model Lightning's strategy, which makes the group later with the backend that it names."""
    backend = string_of(call.keywords.get(_STRATEGY_BACKEND))
    if backend and run.is_recording_at(call.node):
        backend_node = call.keyword_nodes.get(_STRATEGY_BACKEND)
        asks_for_libuv = _asks_for_libuv(run, AbstractCall(call.node, []))
        run.analysis.groups.append(ProcessGroupStart(run.site(call.node), backend, backend_node, asks_for_libuv))
    return UNKNOWN


def _is_nccl_available(run: AbstractRun, call: AbstractCall) -> AbstractValue:
    return PLATFORM_UNKNOWN if run.context.os == "linux" else Const(False)


FUNCTIONS: dict[str, FunctionModel] = {
    "torch.distributed.init_process_group": _init_process_group,
    "torch.distributed.new_group": _new_group,
    "torch.distributed.TCPStore": _tcp_store,
    "torch.distributed.is_available": lambda run, call: Const(True),
    "torch.distributed.is_initialized": lambda run, call: run.process.get(_STARTED, Const(False, BY_DEFAULT)),
    "torch.distributed.is_nccl_available": _is_nccl_available,
    **{f"{package}.strategies.DDPStrategy": _ddp_strategy for package in _LIGHTNING_PACKAGES},
}
