"""Models of the foreign functions and methods that matter. Any other call gives an unknown object."""

from collections.abc import Callable

from torchready.scripts.interpreter.run import Run
from torchready.scripts.interpreter.values import (
    BASE,
    BY_PLATFORM,
    UNKNOWN,
    Call,
    Const,
    Instance,
    Items,
    Table,
    Text,
    Value,
    unknown,
)
from torchready.scripts.library import arguments, builtin, cuda, distributed, loaders, platforms, processes
from torchready.scripts.library.names import LOADER, PROCESS

_FUNCTIONS: dict[str, Callable[[Run, Call], Value]] = {
    **builtin.FUNCTIONS,
    **arguments.FUNCTIONS,
    **platforms.FUNCTIONS,
    **cuda.FUNCTIONS,
    **distributed.FUNCTIONS,
    **loaders.FUNCTIONS,
    **processes.FUNCTIONS,
}
_METHODS_BY_MAKER: dict[str, Callable[[Run, Instance, str, Call], Value]] = {
    **arguments.METHODS,
    **processes.METHODS,
    "functools.partial": builtin.call_partial,
    "torch.compile": cuda.call_compiled,
}


def call_function(run: Run, name: str, call: Call) -> Value:
    if model := _FUNCTIONS.get(name):
        return model(run, call)
    if name.startswith("platform."):
        return unknown(BY_PLATFORM)
    if name.startswith("torch.") and (result := cuda.call_torch(run, name, call)):
        return result
    if name.endswith(".__init__") and call.args and isinstance(instance := call.args[0], Instance):
        call.args = call.args[1:]
        construct_base(run, instance, call)
        return UNKNOWN
    processes.watch_datasets_call(run, name.rpartition(".")[2], call)
    return loaders.call_foreign(run, name, call)


def call_method(run: Run, receiver: Value, name: str, call: Call) -> Value:
    if isinstance(receiver, (Const, Text, Items, Table)):
        return builtin.call_method(run, receiver, name, call)
    if isinstance(receiver, Instance) and (model := _METHODS_BY_MAKER.get(receiver.maker)):
        return model(run, receiver, name, call)
    if result := cuda.call_method(run, receiver, name, call):
        return result
    processes.watch_datasets_call(run, name, call)
    return loaders.call_foreign_method(run, receiver, name, call)


def construct_base(run: Run, instance: Instance, call: Call) -> None:
    """Run the constructor of the foreign class from which an instance's class derives."""
    bases = instance.cls.foreign_bases if instance.cls else []
    if LOADER in bases:
        instance.attributes[BASE] = loaders.build(run, call)
    elif PROCESS in bases:
        instance.attributes[BASE] = processes.subclassed_process(instance, call)
    elif any(map(loaders.keeps_arguments, bases)):
        instance.held += call.values()
    else:
        instance.held += loaders.transforms(call)
