"""Trace expressions and the targets of assignments."""

import ast
import re

from torchready.scripts.fixes.tracing import library, objects, variables
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    BASE_OBJECT,
    GAP,
    NONE,
    NUMBER,
    RESULT,
    SCALAR,
    HeapObject,
    ObjectKind,
    ObjectSet,
    concatenated,
    of_kind,
    package_of,
    slot_name,
    text,
    texts_of,
    union,
)
from torchready.scripts.fixes.tracing.state import (
    ENVIRONMENT,
    LexicalScope,
    TracedCall,
    TracingState,
    implicit_call,
    is_dataset,
    library_slot,
)
from torchready.scripts.fixes.tracing.trace import ENVIRONMENT_PREFIX
from torchready.scripts.syntax import (
    COMPREHENSIONS,
    FunctionNode,
    bound_names,
    keyword_value,
    last_name,
    parameter_defaults,
    positional_parameters,
)

_IGNORE_ORDER = ("sorted", "set", "frozenset", "len", "min", "max", "any", "all")
_DISPLAY_KINDS: dict[type, ObjectKind] = {ast.List: "container", ast.Tuple: "tuple", ast.Set: "set"}
_KEYS = "<keys>"
_OPERATORS = ("add", "sub", "mul", "truediv", "matmul", "or", "and")
_OPERATOR_METHODS = [f"__{side}{name}__" for name in _OPERATORS for side in ("", "r", "i")]
_COMPARISON_METHODS = ("__contains__", "__eq__", "__lt__")


def evaluate(state: TracingState, node: ast.expr) -> ObjectSet:
    """Return the objects that an expression may give, where its value is passed on as a whole."""
    values = _evaluate_node(state, node)
    for obj in values:
        if obj.kind in ("loader", "pool"):
            state.trace.touches_workers = True
        elif obj.kind == "options":
            state.trace.reads.add((obj, ANY))
        elif obj.kind == "foreign" and isinstance(node, (ast.Name, ast.Attribute)):
            _use_foreign(state, obj.key, node)
    return values


def look_up(state: TracingState, node: ast.expr) -> ObjectSet:
    """Evaluate what is only called, inherited from or looked into, such as the `os.environ` of `os.environ["A"]`."""
    if isinstance(node, (ast.Name, ast.Attribute)):
        return _evaluate_node(state, node)
    return evaluate(state, node)


def assign(state: TracingState, target: ast.expr, values: ObjectSet) -> None:
    if isinstance(target, ast.Name):
        variables.bind(state, target.id, values)
    elif isinstance(target, (ast.Tuple, ast.List)):
        tuples = set() if _has_star(target) else of_kind(values, "tuple")
        elements = state.iterate(values - tuples, target)
        for position, element in enumerate(target.elts):
            assign(state, element, elements | state.parts(tuples, str(position)))
    elif isinstance(target, ast.Starred):
        assign(state, target.value, {state.make("container", target, values)})
    elif isinstance(target, (ast.Attribute, ast.Subscript)):
        _store(state, target, values)


def define_function(state: TracingState, node: FunctionNode) -> HeapObject:
    function = HeapObject("function", node)
    state.defined_in[node] = state.scope
    for parameter, default in parameter_defaults(node):
        state.heap.put(function, objects.default_slot(parameter), evaluate(state, default))
    return function


def evaluate_arguments(state: TracingState, node: ast.Call) -> TracedCall:
    call = TracedCall(node, [], {}, set())
    for argument in node.args:
        if isinstance(argument, ast.Starred):
            call.unpacked.update(state.iterate(evaluate(state, argument.value), argument), [SCALAR])
        elif call.unpacked:
            # After a `*`, no argument has a known position.
            call.unpacked.update(evaluate(state, argument))
        else:
            call.args.append(evaluate(state, argument))
    for keyword in node.keywords:
        if keyword.arg is None:
            call.unpacked.update(state.parts(evaluate(state, keyword.value)))
        else:
            call.keywords[keyword.arg] = evaluate(state, keyword.value)
    return call


def apply_operator(
    state: TracingState, node: ast.BinOp | ast.AugAssign, left: ObjectSet, right: ObjectSet
) -> ObjectSet:
    left_scalars, right_scalars = of_kind(left, "scalar", "foreign"), of_kind(right, "scalar", "foreign")
    results = _combine_scalars(node.op, left_scalars, right_scalars)
    for obj in (left | right) - left_scalars - right_scalars:
        if obj.kind == "instance":
            results |= state.call_special(obj, _OPERATOR_METHODS, implicit_call(node, left | right))
            results.add(state.make("opaque", node, [obj], "torch"))
        elif obj.kind != "opaque":
            is_set = obj.kind == "set" or obj.maker == "keys"
            results.add(state.make("set" if is_set else "container", node, state.parts([obj])))
        elif obj.key is None:
            results.add(obj)
        elif is_dataset(obj):
            # The sum of two datasets holds both. That of two tensors is new.
            results.add(state.make("opaque", node, [obj], obj.maker))
        else:
            results.add(state.make("opaque", node, (), package_of(obj.maker)))
    return results


def _combine_scalars(op: ast.operator, left: ObjectSet, right: ObjectSet) -> ObjectSet:
    if left and isinstance(op, ast.Mod):
        return {text(re.sub(r"%[^a-z%]*[a-z]", GAP, template)) for template in texts_of(left)}
    if not left or not right:
        return set()
    if left | right <= {NUMBER, NONE}:
        return {NUMBER}
    if isinstance(op, ast.Add):
        return concatenated([left, right])
    if isinstance(op, ast.Div):
        return concatenated([left, right], "/")
    return {SCALAR}


def _evaluate_node(state: TracingState, node: ast.expr) -> ObjectSet:
    if isinstance(node, ast.Name):
        return variables.load(state, node)
    if isinstance(node, ast.Constant):
        return {_constant(node.value)}
    if isinstance(node, ast.Attribute):
        owners = look_up(state, node.value)
        _read_options(state, owners, node.attr)
        return state.attribute(owners, node.attr, node)
    if isinstance(node, ast.Call):
        return _call(state, node)
    if isinstance(node, ast.Subscript):
        return _subscript(state, node)
    if isinstance(node, ast.BinOp):
        return apply_operator(state, node, evaluate(state, node.left), evaluate(state, node.right))
    if isinstance(node, ast.Dict):
        return {_dictionary(state, node)}
    if isinstance(node, (ast.List, ast.Tuple, ast.Set)):
        return {_sequence(state, node)}
    if isinstance(node, COMPREHENSIONS):
        return {_comprehension(state, node)}
    if isinstance(node, ast.Lambda):
        return {define_function(state, node)}
    if isinstance(node, ast.JoinedStr):
        return concatenated([evaluate(state, piece) for piece in node.values])
    return _evaluate_operands(state, node)


def _constant(value: object) -> HeapObject:
    if value is None:
        return NONE
    if isinstance(value, str):
        return text(value)
    return SCALAR if isinstance(value, bytes) else NUMBER


def _evaluate_operands(state: TracingState, node: ast.expr) -> ObjectSet:
    """Trace any other expression. Each operand may be skipped, and the result may be any of them."""
    was_certain, state.is_certain = state.is_certain, False
    operands = [evaluate(state, child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    state.is_certain = was_certain
    if isinstance(node, ast.IfExp):
        _, if_true, if_false = operands
        return if_true | if_false
    values = union(operands)
    if isinstance(node, ast.FormattedValue):
        state.depend_on_order(values, node)
        return operands[0]
    if isinstance(node, ast.Compare):
        for instance in of_kind(values, "instance"):
            state.call_special(instance, _COMPARISON_METHODS, implicit_call(node, values))
        return {NUMBER}
    if isinstance(node, ast.NamedExpr):
        variables.bind(state, node.target.id, values)
    elif isinstance(node, (ast.Yield, ast.YieldFrom)) and state.function:
        iterator = HeapObject("iterator", state.function)
        state.heap.put(iterator, ANY, state.iterate(values, node) if isinstance(node, ast.YieldFrom) else values)
        state.heap.put(HeapObject("frame", state.function), RESULT, [iterator])
    return values


def _use_foreign(state: TracingState, name: str, node: ast.expr) -> None:
    """Note that a library's name is used as a value."""
    if name == "sys.argv":
        state.trace.observes.add("argv")
    elif name == "os.environ":
        state.trace.observes.add(ENVIRONMENT_PREFIX)
    elif not library.is_repeatable(name):
        state.trace.libraries.add(package_of(name))
        state.note_hazard(node, f"uses `{name}`, which is not known to be the same in each process")


def _read_options(state: TracingState, owners: ObjectSet, name: str) -> None:
    for owner in owners:
        if owner.kind == "options":
            state.trace.reads.add((owner, name))
            state.note_use(state.heap.get(owner, name))


def _call(state: TracingState, node: ast.Call) -> ObjectSet:
    callee, name = node.func, last_name(node)
    if name in _IGNORE_ORDER and keyword_value(node, "key") is None:
        _ignore_order(state, node)
    if name == "getLogger":
        # Only its name, which is usually `__name__`, is another in a worker.
        look_up(state, callee)
        state.trace.libraries.add("logging")
        return {HeapObject("opaque", ast.dump(node), "logging.getLogger")}
    if not isinstance(callee, ast.Attribute):
        callees, call = look_up(state, callee), evaluate_arguments(state, node)
        state.is_discarded = node is state.discarded
        return objects.call_objects(state, callees, call)
    if isinstance(callee.value, ast.Call) and last_name(callee.value) == "super" and state.function:
        cls, parameters = state.defined_in[state.function].owner, positional_parameters(state.function)
        receivers = state.heap.get(HeapObject("frame", state.function), parameters[0]) if parameters else set()
        return objects.call_inherited(state, cls, receivers, name, evaluate_arguments(state, node))
    owners, call = look_up(state, callee.value), evaluate_arguments(state, node)
    _read_options(state, owners, ANY)
    state.is_discarded = node is state.discarded
    return objects.call_attribute(state, owners, name, call)


def _ignore_order(state: TracingState, node: ast.Call) -> None:
    """Note that order does not matter in a call, as in `sorted(list(words))` or `sorted(x.lower() for x in words)`."""
    state.order_is_ignored.add(node)
    argument = node.args[0] if node.args else None
    if isinstance(argument, (ast.ListComp, ast.GeneratorExp)):
        state.order_is_ignored.add(argument)
    elif isinstance(argument, ast.Call) and last_name(argument) in ("list", "tuple"):
        _ignore_order(state, argument)


def _evaluate_index(state: TracingState, node: ast.Subscript) -> tuple[str, ObjectSet]:
    """Return the name of the slot that a subscript picks, and the objects that its index may be."""
    index = evaluate(state, node.slice)
    if isinstance(node.slice, ast.Constant) and type(node.slice.value) is int:
        return str(node.slice.value), index
    return slot_name(index), index


def _subscript(state: TracingState, node: ast.Subscript) -> ObjectSet:
    owners = look_up(state, node.value)
    name, index = _evaluate_index(state, node)
    _read_options(state, owners, ANY)
    if isinstance(node.slice, ast.Slice):
        values = {SCALAR if owner.kind in ("scalar", "foreign") else owner for owner in owners}
    else:
        values = state.parts((owner for owner in owners if owner.kind != "instance"), name)
    for owner in owners:
        if owner == ENVIRONMENT:
            state.trace.observes.add(ENVIRONMENT_PREFIX + name)
            values.discard(SCALAR)
            values.add(text(f"<{name}>"))
        elif owner.kind == "foreign":
            _subscript_foreign(state, owner.key, node)
        elif owner.kind == "instance":
            values |= state.call_special(owner, ["__getitem__"], implicit_call(node, index))
            values |= state.heap.get(owner, BASE_OBJECT) | state.heap.get(owner, name or "<entries>")
        elif owner.maker == "collections.defaultdict":
            state.change([owner], node)
        elif owner.kind == "opaque" and is_dataset(owner):
            state.run_callbacks([owner], node)
    return values


def _subscript_foreign(state: TracingState, name: str, node: ast.Subscript) -> None:
    if name == "sys.modules":
        state.note_dynamic_access(node, name)
    elif name == "sys.path":
        state.note_hazard(node, "reads `sys.path`, which workers get already changed")
    else:
        _use_foreign(state, name, node)


def _store(state: TracingState, target: ast.Attribute | ast.Subscript, values: ObjectSet) -> None:
    owners = look_up(state, target.value)
    if isinstance(target, ast.Subscript):
        name, index = _evaluate_index(state, target)
    else:
        name, index = target.attr, set()
    if name.isdigit():
        name = ANY
    state.change(owners, target, name)
    for owner in owners:
        if owner.kind in ("scalar", "foreign"):
            continue
        if owner.kind == "instance":
            state.call_special(owner, ["__setitem__", "__setattr__"], implicit_call(target, index, values))
            if _has_setter(owner, name):
                state.attribute({owner}, name, target)
        elif owner.kind == "module":
            state.heap.put(variables.set_from_elsewhere(owner), name, values)
        elif owner.kind == "opaque" and isinstance(target.value, ast.Call):
            # As in `decimal.getcontext().prec = 50`.
            state.trace.writes.add(library_slot(package_of(owner.maker)))
        state.heap.put(owner, name, values)
        state.heap.put(owner, _KEYS, index if owner.kind == "container" else ())


def _has_setter(instance: HeapObject, name: str) -> bool:
    return any(getattr(member, "name", None) == name for member in instance.key.body)


def _has_star(node: ast.List | ast.Tuple | ast.Set) -> bool:
    return any(isinstance(element, ast.Starred) for element in node.elts)


def _dictionary(state: TracingState, node: ast.Dict) -> HeapObject:
    dictionary = state.make("container", node)
    for key_node, value_node in zip(node.keys, node.values, strict=True):
        values = evaluate(state, value_node)
        keys: ObjectSet = set()
        if key_node is None:
            values = state.parts(values)
        else:
            keys = evaluate(state, key_node)
        state.heap.put(dictionary, slot_name(keys), values)
        state.heap.put(dictionary, _KEYS, keys)
    return dictionary


def _sequence(state: TracingState, node: ast.List | ast.Tuple | ast.Set) -> HeapObject:
    sequence = state.make(_DISPLAY_KINDS[type(node)], node)
    is_positional = sequence.kind == "tuple" and not _has_star(node)
    for position, element in enumerate(node.elts):
        values = evaluate(state, element)
        if isinstance(element, ast.Starred):
            values = state.iterate(values, element)
        state.heap.put(sequence, str(position) if is_positional else ANY, values)
    return sequence


def _comprehension(
    state: TracingState, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
) -> HeapObject:
    outer, was_certain = state.scope, state.is_certain
    names = bound_names(loop.target for loop in node.generators)
    inner = LexicalScope(HeapObject("frame", node), names, outer.module, outer)
    if isinstance(node, ast.SetComp):
        state.order_is_ignored.add(node)
    for loop in node.generators:
        elements = state.iterate(evaluate(state, loop.iter), node)
        state.scope, state.is_certain = inner, False
        assign(state, loop.target, elements)
        for condition in loop.ifs:
            evaluate(state, condition)
    if isinstance(node, ast.DictComp):
        held = evaluate(state, node.key) | evaluate(state, node.value)
    else:
        held = evaluate(state, node.elt)
    state.scope, state.is_certain = outer, was_certain
    if isinstance(node, ast.GeneratorExp):
        return state.make("iterator", node, held)
    return state.make("set" if isinstance(node, ast.SetComp) else "container", node, held)
