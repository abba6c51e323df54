"""Send a call of a library's function or method to its model. Any other call gives an unknown object."""

from torchready.scripts.interpreter.run import AbstractRun, FunctionModel, MethodModel
from torchready.scripts.interpreter.values import (
    BASE,
    BY_PLATFORM,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    Const,
    DictValue,
    Instance,
    ListValue,
    PartialString,
    unknown,
)
from torchready.scripts.library import arguments, builtin, cuda, distributed, loaders, platforms, processes
from torchready.scripts.library.names import LOADER, PROCESS

_FUNCTIONS: dict[str, FunctionModel] = {
    **builtin.FUNCTIONS,
    **arguments.FUNCTIONS,
    **platforms.FUNCTIONS,
    **cuda.FUNCTIONS,
    **distributed.FUNCTIONS,
    **loaders.FUNCTIONS,
    **processes.FUNCTIONS,
}
_METHODS_BY_MAKER: dict[str, MethodModel] = {
    **builtin.METHODS,
    **arguments.METHODS,
    **cuda.METHODS,
    **processes.METHODS,
}


def call_function(run: AbstractRun, name: str, call: AbstractCall) -> AbstractValue:
    if model := _FUNCTIONS.get(name):
        return model(run, call)
    if name.startswith("platform."):
        return unknown(BY_PLATFORM)
    if name.startswith("torch.") and (result := cuda.call_torch(run, name, call)):
        return result
    if name.endswith(".__init__") and isinstance(instance := call.first, Instance):
        # As in `Dataset.__init__(self)`.
        call.args = call.args[1:]
        construct_base(run, instance, call)
        return UNKNOWN
    processes.note_num_proc(run, name.rpartition(".")[2], call)
    return loaders.call_foreign(run, name, call)


def call_method(run: AbstractRun, receiver: AbstractValue, name: str, call: AbstractCall) -> AbstractValue:
    if isinstance(receiver, (Const, PartialString, ListValue, DictValue)):
        return builtin.call_method(run, receiver, name, call)
    if isinstance(receiver, Instance) and (model := _METHODS_BY_MAKER.get(receiver.maker)):
        return model(run, receiver, name, call)
    if result := cuda.call_method(run, receiver, name, call):
        return result
    processes.note_num_proc(run, name, call)
    return loaders.call_foreign_method(run, receiver, name, call)


def construct_base(run: AbstractRun, instance: Instance, call: AbstractCall) -> None:
    """Run the constructor of the library's class from which an instance's class derives."""
    bases = instance.cls.foreign_bases if instance.cls else []
    if LOADER in bases:
        instance.attributes[BASE] = loaders.make_loader(run, call)
    elif PROCESS in bases:
        instance.attributes[BASE] = processes.subclassed_process(instance, call)
    elif any(loaders.keeps_arguments(base) for base in bases):
        instance.held += call.values()
    else:
        instance.held += loaders.transforms(call)
