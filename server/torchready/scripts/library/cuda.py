"""Devices, what is moved to them, and `torch.compile`."""

import ast
import re
from collections.abc import Callable

from torchready.scripts.events import Compilation
from torchready.scripts.interpreter.run import Run
from torchready.scripts.interpreter.values import (
    NONE,
    ON_GPU,
    PLATFORM_UNKNOWN,
    UNKNOWN,
    Call,
    Const,
    Instance,
    Items,
    Placed,
    Ref,
    Value,
    known_text,
    on_gpu,
    placement,
    string_of,
    truth,
)
from torchready.scripts.library.platforms import environment

INITIALISED = "<cuda>"

MODEL_LOADERS = ("from_pretrained", "load_model", "SentenceTransformer")

_DEVICE = "torch.device"
_DEFAULT_DEVICE = "<default device>"
_ALWAYS_ON_CPU = ("from_numpy", "Tensor", "FloatTensor", "LongTensor", "IntTensor", "ByteTensor", "DoubleTensor")
_FACTORIES = re.compile(
    r"(?:as_)?tensor|\w*Tensor|from_numpy|rand(?:n|int|perm)?|zeros|ones|empty|full|eye|arange|linspace"
)
_COMBINERS = re.compile(r"stack|cat|concat|matmul|mm|sum|mean|clone|\w+_like")
_KEEP_DEVICE = re.compile(
    r"float|half|double|long|int|bfloat16|detach|clone|contiguous|view|reshape|flatten|squeeze|unsqueeze|permute"
    r"|transpose|t|sum|mean|abs|argmax|softmax|sigmoid|mul|add|div|pow|eval|train|requires_grad_|share_memory_?"
    r"|state_dict|parameters"
)
_INITIALISERS = ("init", "set_device", "current_device", "synchronize", "get_device_name", "get_device_properties")
_DATA_TYPES = ("torch.float", "torch.bfloat", "torch.half", "torch.double", "torch.long", "torch.int", "torch.channels")
_COMPILE_OFF = ("TORCHDYNAMO_DISABLE", "TORCH_COMPILE_DISABLE", "TORCHDYNAMO_SUPPRESS_ERRORS")
_COMPILE_SETTINGS = ("torch._dynamo.config.disable", "torch._dynamo.config.suppress_errors")


def note_use(run: Run, node: ast.expr) -> None:
    if run.worker is not None:
        if run.worker.cuda is None and run.worker_is_sure:
            run.worker.cuda = node
    elif not isinstance(run.process.get(INITIALISED), Placed):
        run.store(run.process, INITIALISED, Placed(node))


def initialised_at(run: Run) -> ast.expr | None:
    note = run.process.get(INITIALISED)
    return note.node if isinstance(note, Placed) else None


def is_gpu(device: Value | None) -> bool:
    if isinstance(device, Instance) and device.maker == _DEVICE:
        device = device.attributes.get("type")
    if isinstance(device, Const) and type(device.value) is int:
        return device.value >= 0
    return (known_text(device) or "").startswith("cuda")


def attribute(owner: Instance, name: str) -> Value:
    if owner.kind == "tensor" and name in ("data", "T"):
        return owner
    return _device_of_type(Const("cuda")) if name == "device" and placement(owner) else UNKNOWN


def call_torch(run: Run, name: str, call: Call) -> Value | None:
    """None when the function is not about tensors or modules."""
    package, _, function = name.rpartition(".")
    if package == "torch.cuda" and function.endswith("Tensor"):
        return _put_on_gpu(run, call.node, on_gpu(call.node))
    if package == "torch" and (_FACTORIES.fullmatch(function) or _COMBINERS.fullmatch(function)):
        follows_default = function not in _ALWAYS_ON_CPU and _FACTORIES.fullmatch(function)
        if is_gpu(call.get("device") or (run.process.get(_DEFAULT_DEVICE) if follows_default else None)):
            return _put_on_gpu(run, call.node, on_gpu(call.node))
        first = call.args[0] if call.args and _COMBINERS.fullmatch(function) and "device" not in call.keywords else None
        first = first.items[0] if isinstance(first, Items) and first.items else first
        return first if placement(first) else Instance(kind="tensor")
    if package == "torch.nn.functional" and call.args and placement(call.args[0]):
        return call.args[0]
    if package in ("torch.nn", "torch.nn.parallel") and function[:1].isupper():
        module = Instance(name, "tensor" if function == "Parameter" else "module", call.args)
        return _put_on_gpu(run, call.node, module) if is_gpu(call.keywords.get("device")) else module
    return None


def call_method(run: Run, receiver: Value, name: str, call: Call) -> Value | None:
    """None when the method says nothing about devices."""
    if name in ("cuda", "cpu", "to"):
        return _move(run, receiver, name, call)
    if name == "type" and call.args and _is_gpu_type(call.args[0]):
        return _move(run, receiver, "cuda", call)
    if name == "pin_memory" and getattr(receiver, "kind", "") == "tensor" and run.target.cuda_available:
        note_use(run, call.node)
    if not isinstance(receiver, Instance):
        return None
    if name == "compile" and receiver.kind == "module":
        _compile(run, call, receiver)
        return NONE
    place = placement(receiver)
    if place and name == "__call__":
        note_use(run, call.node)
    if name == "__call__" and receiver.kind == "module":
        if receiver.cls and receiver.cls.member("forward"):
            return run.invoke_method(receiver, "forward", call)
        return on_gpu(place) if place and receiver.maker else UNKNOWN
    if not _KEEP_DEVICE.fullmatch(name):
        return None
    if name in ("state_dict", "parameters"):
        return on_gpu(place, "other") if place else UNKNOWN
    return receiver if place or receiver.kind != "other" else None


def load_pretrained(run: Run, call: Call, model: Instance) -> Instance:
    device = call.keywords.get("device_map" if model.maker.endswith("from_pretrained") else "device")
    is_automatic = string_of(device) == "auto" and run.target.cuda_available
    return _put_on_gpu(run, call.node, model) if is_automatic or is_gpu(device) else model


def call_compiled(run: Run, compiled: Instance, name: str, call: Call) -> Value:
    """A compiled function runs on the GPU when it is given something that is there."""
    if name == "__call__":
        compiled.held += filter(placement, call.values())
    result = (
        run.invoke_method(compiled.held[0], name, call) if name != "__call__" else run.invoke(compiled.held[0], call)
    )
    return compiled if result is compiled.held[0] else result


def compile_decorated(run: Run, decorator: ast.expr, function: Value) -> Value:
    """`@torch.compile`, with or without options."""
    options = Call(decorator, [])
    if isinstance(decorator, ast.Call):
        options.keywords = {word.arg: run.evaluate(word.value) for word in decorator.keywords if word.arg}
        options.more_keywords = any(word.arg is None for word in decorator.keywords)
    return _compile(run, options, function)


def _put_on_gpu(run: Run, node: ast.expr, thing: Instance) -> Instance:
    note_use(run, node)
    run.store(thing.attributes, ON_GPU, Placed(node))
    return thing


def _move(run: Run, receiver: Value, name: str, call: Call) -> Value:
    device = call.get("device", 0) if name == "to" else None
    if name == "to" and (device is None or (isinstance(device, Ref) and device.name.startswith(_DATA_TYPES))):
        return receiver
    to_gpu = name == "cuda" or is_gpu(device) or placement(device) is not None
    known = receiver if isinstance(receiver, Instance) else None
    if placement(known):
        note_use(run, call.node)
    # A module moves itself and a tensor makes a copy. Nobody throws such a copy away.
    for_effect = run.discarded is call.node
    if known and (known.kind == "module" or (for_effect and known.kind == "other")):
        moved = known
    else:
        moved = Instance(kind=known.kind if known else "other")
        if known and not to_gpu and known.kind == "other":
            _take_off_gpu(run, known)
        if for_effect and not known and isinstance(call.node, ast.Call) and isinstance(call.node.func, ast.Attribute):
            run.assign(call.node.func.value, moved)
    if to_gpu:
        return _put_on_gpu(run, call.node, moved)
    _take_off_gpu(run, moved)
    return moved


def _take_off_gpu(run: Run, module: Instance, depth: int = 4) -> None:
    run.store(module.attributes, ON_GPU, NONE)
    for part in [*module.attributes.values(), *module.held] if depth else ():
        if isinstance(part, Instance) and part.kind != "tensor":
            _take_off_gpu(run, part, depth - 1)


def _device_of_type(kind: Value) -> Instance:
    device = Instance(_DEVICE)
    device.attributes["type"] = kind
    return device


def _device(run: Run, call: Call) -> Value:
    name = call.get("type", 0) or call.get("device") or UNKNOWN
    if isinstance(name, Instance):
        return name
    if is_gpu(name):
        return _device_of_type(Const("cuda", name.flags))
    return _device_of_type(name if isinstance(name, Const) else UNKNOWN)


def _is_available(run: Run, call: Call) -> Value:
    # Asking the driver is enough to make CUDA unusable in a forked child, unless NVML is asked instead.
    if run.worker is None and environment(run, "PYTORCH_NVML_BASED_CUDA_CHECK") is None:
        note_use(run, call.node)
    hidden = run.process.get("$CUDA_VISIBLE_DEVICES")
    available = run.target.cuda_available and string_of(hidden) not in ("", "-1")
    return PLATFORM_UNKNOWN if available is None else Const(available)


def _has_accelerator(run: Run, call: Call) -> Value:
    return _is_available(run, call) if run.target.cuda_available else PLATFORM_UNKNOWN


def _device_count(run: Run, call: Call) -> Value:
    if run.target.cuda_available is None or "$CUDA_VISIBLE_DEVICES" in run.process:
        return UNKNOWN
    return Const(len(run.target.capabilities or ()) if run.target.cuda_available else 0)


def _initialise(run: Run, call: Call) -> Value:
    note_use(run, call.node)
    return UNKNOWN


def _set_default_device(run: Run, call: Call) -> Value:
    # Under the guard it would reach forked workers only.
    device = call.get("device", 0)
    run.store(run.process, _DEFAULT_DEVICE, device if device and not run.guarded else UNKNOWN)
    return NONE


def _is_gpu_type(tensor_type: Value) -> bool:
    name = tensor_type.name if isinstance(tensor_type, Ref) else string_of(tensor_type) or ""
    return name.startswith("torch.cuda.")


def _set_default_type(run: Run, call: Call) -> Value:
    device = Const("cuda") if _is_gpu_type(call.get("t", 0) or UNKNOWN) else UNKNOWN
    return _set_default_device(run, Call(call.node, [device]))


def _compile_call(run: Run, call: Call) -> Value:
    compiled = _compile(run, call, call.get("model", 0) or UNKNOWN)
    part = call.node.args[0] if isinstance(call.node, ast.Call) and call.node.args else None
    if isinstance(part, ast.Attribute) and isinstance(part.value, ast.Name):
        # A part of something that is on the GPU, as in `torch.compile(pipeline.unet)`.
        compiled.held += filter(placement, [run.lookup(part.value)])
    return compiled


def _load(run: Run, call: Call) -> Value:
    return _put_on_gpu(run, call.node, Instance()) if is_gpu(call.get("map_location", 1)) else Instance()


def _compile(run: Run, call: Call, model: Value) -> Instance:
    compiled = Instance("torch.compile", held=[model])
    backend = call.get("backend")
    switches = [call.get("disable"), *map(run.process.get, _COMPILE_SETTINGS)]
    variables = [environment(run, name) for name in _COMPILE_OFF]
    if (
        (backend is None or string_of(backend) == "inductor")
        and all(switch is None or truth(switch) is False for switch in switches)
        and all(variable is None or string_of(variable) == "0" for variable in variables)
        and run.records_own(call.node)
    ):
        run.compilations.append(Compilation(run.site(call.node), compiled))
    return compiled


FUNCTIONS: dict[str, Callable[[Run, Call], Value]] = {
    _DEVICE: _device,
    "torch.load": _load,
    "torch.compile": _compile_call,
    "torch.set_default_device": _set_default_device,
    "torch.set_default_tensor_type": _set_default_type,
    "torch.cuda.is_available": _is_available,
    "torch.cuda.device_count": _device_count,
    "torch.accelerator.device_count": lambda run, call: (
        _device_count(run, call) if run.target.capabilities else UNKNOWN
    ),
    "torch.accelerator.is_available": _has_accelerator,
    "torch.accelerator.current_accelerator": lambda run, call: (
        _device_of_type(Const("cuda")) if run.target.cuda_available else UNKNOWN
    ),
    **dict.fromkeys(
        ("torch.backends.mps.is_available", "torch.mps.is_available"),
        lambda run, call: PLATFORM_UNKNOWN if run.target.os == "macos" else Const(False),
    ),
    **{f"torch.cuda.{name}": _initialise for name in _INITIALISERS},
}
