"""Follow calls: into the project's own functions and classes, and to the models of known libraries."""

import ast

from torchready.scripts.events import Reachability
from torchready.scripts.interpreter.expressions import attribute, make_list
from torchready.scripts.interpreter.joining import join_all, sample
from torchready.scripts.interpreter.run import AbstractRun, CallFrame, ControlFlow
from torchready.scripts.interpreter.values import (
    BASE,
    NONE,
    UNKNOWN,
    AbstractCall,
    AbstractValue,
    BoundMethod,
    ClassValue,
    DictValue,
    FunctionValue,
    GeneratorValue,
    ImportRef,
    Instance,
    ListValue,
    LoaderValue,
    SuperProxy,
    Variables,
    placement,
)
from torchready.scripts.library import loaders, models
from torchready.scripts.prefilter import mentions_workers
from torchready.scripts.source import last_line
from torchready.scripts.syntax import FunctionNode, function_name, is_generator, positional_parameters

_MAX_DEPTH = 16
# A function is always followed once. These bound how often it is followed again, which keeps the cost linear.
_MAX_CALLS = 12
_MAX_REPEATED_LINES = 1200


def evaluate_call(run: AbstractRun, node: ast.Call) -> AbstractValue:
    if isinstance(node.func, ast.Attribute):
        receiver = run.evaluate(node.func.value)
        return invoke_method(run, receiver, node.func.attr, _evaluate_arguments(run, node))
    callee = run.evaluate(node.func)
    return invoke(run, callee, _evaluate_arguments(run, node))


def invoke(run: AbstractRun, callee: AbstractValue, call: AbstractCall) -> AbstractValue:
    if isinstance(callee, ImportRef):
        return models.call_function(run, callee.name, call)
    if isinstance(callee, BoundMethod):
        return call_own(run, callee.function, call, callee.receiver)
    if isinstance(callee, FunctionValue):
        return call_own(run, callee, call, None)
    if isinstance(callee, ClassValue):
        return _instantiate(run, callee, call)
    return invoke_method(run, callee, "__call__", call)


def invoke_method(run: AbstractRun, receiver: AbstractValue, name: str, call: AbstractCall) -> AbstractValue:
    if isinstance(receiver, SuperProxy):
        return _call_inherited(run, receiver, name, call)
    if isinstance(receiver, (ImportRef, ClassValue)):
        return invoke(run, attribute(run, receiver, name, call.node), call)
    if isinstance(receiver, Instance):
        if name in receiver.attributes or receiver.defines(name):
            member = attribute(run, receiver, name, call.node)
            if name == "__call__" and not isinstance(member, BoundMethod):
                # An object may be its own `__call__`.
                return UNKNOWN
            return invoke(run, member, call)
        if BASE in receiver.attributes and name == "start":
            receiver = receiver.attributes[BASE]
    return models.call_method(run, receiver, name, call)


def iterate(run: AbstractRun, iterable: AbstractValue, node: ast.expr) -> AbstractValue:
    if isinstance(iterable, ListValue):
        return sample(iterable.items)
    if isinstance(iterable, GeneratorValue):
        return join_all(_follow(run, iterable.function, iterable.scope, node, None).yields)
    if isinstance(iterable, Instance):
        return _iterate_instance(run, iterable, node)
    if isinstance(iterable, LoaderValue):
        loaders.start(run, iterable, node)
    return UNKNOWN


def call_own(
    run: AbstractRun, function: FunctionValue, call: AbstractCall, receiver: AbstractValue | None
) -> AbstractValue:
    """Follow a call of a function whose code is known, and return its result."""
    if _may_follow(run, function.node):
        result = _result_of(run, function, call, receiver)
    else:
        _note_skipped_call(run, function.node, call, receiver)
        result = UNKNOWN
    if not run.source.owns(function.node) and run.source.owns(call.node):
        loaders.after_imported_call(run, function_name(function.node), call, result)
    return result


def _evaluate_arguments(run: AbstractRun, node: ast.Call) -> AbstractCall:
    call = AbstractCall(node, [])
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            unpacked = make_list(run, [argument])
            values = unpacked.items
            if not unpacked.exact:
                call.more_args = True
        else:
            values = [run.evaluate(argument)]
        # After a `*` of unknown length, no argument has a known position.
        if not call.more_args:
            call.args += values
    for keyword in node.keywords:
        value = run.evaluate(keyword.value)
        if keyword.arg is not None:
            call.keywords[keyword.arg], call.keyword_nodes[keyword.arg] = value, keyword.value
        elif isinstance(value, DictValue):
            call.keywords |= value.entries
            call.keyword_nodes |= value.nodes
            call.more_keywords |= value.rest is not None
        else:
            call.more_keywords = True
    return call


def _iterate_instance(run: AbstractRun, instance: Instance, node: ast.expr) -> AbstractValue:
    if instance.defines("__iter__"):
        iterator = invoke_method(run, instance, "__iter__", AbstractCall(node, []))
        if isinstance(iterator, Instance):
            return invoke_method(run, iterator, "__next__", AbstractCall(node, []))
        return iterate(run, iterator, node)
    base = instance.attributes.get(BASE)
    if isinstance(base, LoaderValue):
        loaders.start(run, base, node)
    elif instance.kind == "tensor" and placement(instance):
        return instance
    return UNKNOWN


def _may_follow(run: AbstractRun, node: FunctionNode) -> bool:
    count = run.call_counts[node]
    return count == 0 or (count < _MAX_CALLS and run.repeated_lines < _MAX_REPEATED_LINES)


def _note_skipped_call(
    run: AbstractRun, node: FunctionNode, call: AbstractCall, receiver: AbstractValue | None
) -> None:
    if run.worker is not None:
        run.worker.skipped_code = True
    if isinstance(receiver, Instance) and function_name(node) == "__init__":
        receiver.fully_built = False
    # The user is told only where this call may be the first to start workers outside the guard.
    if run.is_guarded or not run.is_recording or any(not start.site.is_guarded for start in run.analysis.starts):
        return
    has_loader = any(isinstance(value, LoaderValue) for value in call.values())
    if has_loader or mentions_workers("\n".join(run.source.lines_of(node))):
        run.note_limit(run.entry or call.node, f"`{function_name(node)}` is called too often to follow each call")


def _result_of(
    run: AbstractRun, function: FunctionValue, call: AbstractCall, receiver: AbstractValue | None
) -> AbstractValue:
    scope = _bind_parameters(function, call, receiver)
    if is_generator(function.node, run.source):
        if "contextmanager" in function.decorators:
            return join_all(_follow(run, function, scope, call.node, receiver).yields)
        return GeneratorValue(function, scope)
    results = _follow(run, function, scope, call.node, receiver).results
    by_default = [value for reachability, value in results if reachability != Reachability.OPTIONAL]
    if by_default:
        return join_all(by_default)
    return join_all([value for _, value in results])


def _bind_parameters(function: FunctionValue, call: AbstractCall, receiver: AbstractValue | None) -> Variables:
    scope = Variables(function.scope, in_function=True)
    parameters, positional = function.node.args, positional_parameters(function.node)
    passed = call.args if receiver is None else [receiver, *call.args]
    scope.update(zip(positional, passed, strict=False))
    defaults = function.defaults if function.options is None else function.options
    for name in (*positional[len(passed) :], *(parameter.arg for parameter in parameters.kwonlyargs)):
        if name in call.keywords:
            scope[name] = call.keywords[name]
        elif call.more_args or call.more_keywords:
            scope[name] = UNKNOWN
        else:
            scope[name] = defaults.get(name, UNKNOWN)
    if parameters.kwarg:
        extra = {name: value for name, value in call.keywords.items() if name not in scope}
        keywords = DictValue(extra, UNKNOWN if call.more_keywords else None)
        keywords.nodes = call.keyword_nodes.copy()
        scope[parameters.kwarg.arg] = keywords
    if parameters.vararg:
        scope[parameters.vararg.arg] = ListValue(passed[len(positional) :], exact=not call.more_args)
    return scope


def _follow(
    run: AbstractRun, function: FunctionValue, scope: Variables, call_node: ast.expr, receiver: AbstractValue | None
) -> CallFrame:
    """Run a function's body in `scope`, unless a limit forbids it, and return its frame."""
    node, frame = function.node, CallFrame(function, receiver)
    if len(run.call_stack) >= _MAX_DEPTH:
        if not run.call_counts[node] and run.is_recording:
            run.note_limit(run.entry, f"calls are followed only {_MAX_DEPTH} deep")
        return frame
    if node in run.call_stack or not _may_follow(run, node):
        return frame
    if run.call_counts[node]:
        run.repeated_lines += last_line(node) - node.lineno + 1
    run.call_counts[node] += 1

    run.call_stack.append(node)
    outer_position = run.scope, run.frame, run.flow, run.reachability, run.is_guarded, run.is_caught
    outer_calls = run.entry, run.last_script_call
    run.scope, run.frame, run.flow, run.is_caught = scope, frame, ControlFlow.NEXT, False
    run.entry, run.last_script_call = run.entry or call_node, run.script_node(call_node)
    _run_body(run, function, frame)
    always_raises = run.flow is ControlFlow.RAISE and not frame.results and not frame.yields
    run.entry, run.last_script_call = outer_calls
    run.scope, run.frame, run.flow, run.reachability, run.is_guarded, run.is_caught = outer_position
    run.call_stack.pop()

    # A shared function that refuses the default options only says that every run passes some.
    if always_raises and run.source.owns(node):
        run.flow = ControlFlow.RAISE
    return frame


def _run_body(run: AbstractRun, function: FunctionValue, frame: CallFrame) -> None:
    node = function.node
    if isinstance(node, ast.Lambda):
        frame.results.append((run.reachability, run.evaluate(node.body)))
        return
    # As with `@skip_on_windows`, but not `@hydra.main`.
    if "main" not in function.decorators and any(map(run.looks_like_platform_test, node.decorator_list)):
        run.reachability = Reachability.DOUBTFUL
    run.execute(node.body)
    if run.flow is ControlFlow.NEXT:
        frame.results.append((run.reachability, NONE))


def _instantiate(run: AbstractRun, cls: ClassValue, call: AbstractCall) -> AbstractValue:
    is_module = any(base.startswith("torch.nn.") or base.endswith("LightningModule") for base in cls.foreign_bases)
    instance = Instance(kind="module" if is_module else "other", cls=cls)
    constructor = cls.member("__init__")
    if isinstance(constructor, FunctionValue):
        call_own(run, constructor, call, instance)
    elif cls.node.decorator_list or any(base.endswith(("NamedTuple", "BaseModel")) for base in cls.foreign_bases):
        _fill_fields(run, instance, cls, call)
    else:
        models.construct_base(run, instance, call)
    return instance


def _fill_fields(run: AbstractRun, instance: Instance, cls: ClassValue, call: AbstractCall) -> None:
    """Do what the generated constructor of a dataclass or a named tuple does."""
    fields = [
        statement.target.id
        for ancestor in reversed(cls.ancestors)
        for statement in ancestor.node.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    ]
    instance.attributes = dict(zip(fields, call.args, strict=False)) | call.keywords
    instance.fully_built = not (call.more_args or call.more_keywords)
    if instance.defines("__post_init__"):
        invoke_method(run, instance, "__post_init__", AbstractCall(call.node, []))


def _call_inherited(run: AbstractRun, proxy: SuperProxy, name: str, call: AbstractCall) -> AbstractValue:
    instance = proxy.receiver
    member = instance.cls.member(name, after=proxy.after) if instance.cls else None
    if isinstance(member, FunctionValue):
        return call_own(run, member, call, instance)
    if name == "__init__":
        models.construct_base(run, instance, call)
    elif name == "__iter__" and BASE in instance.attributes:
        iterate(run, instance.attributes[BASE], call.node)
    return UNKNOWN
