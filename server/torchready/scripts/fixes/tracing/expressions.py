"""Trace expressions and assignments."""

import ast
import builtins
import re

from torchready.scripts.fixes.tracing import library
from torchready.scripts.fixes.tracing.heap import (
    ANY,
    GAP,
    NONE,
    NUMBER,
    PROCESS,
    SCALAR,
    Kind,
    Place,
    Thing,
    Things,
    concatenated,
    package_of,
    text,
    texts_of,
)
from torchready.scripts.fixes.tracing.objects import RESULT, Objects, foreign
from torchready.scripts.fixes.tracing.program import Program
from torchready.scripts.fixes.tracing.state import ENVIRONMENT, Scope, key_of
from torchready.scripts.fixes.tracing.trace import Call
from torchready.scripts.interpreter.values import FunctionNode
from torchready.scripts.syntax import COMPREHENSIONS, bound_names, last_name

_IGNORE_ORDER = ("sorted", "set", "frozenset", "len", "min", "max", "any", "all")
_DISPLAYS: dict[type, Kind] = {ast.List: "container", ast.Tuple: "tuple", ast.Set: "set"}
_KEYS = "<keys>"
_OPERATORS = ("add", "sub", "mul", "truediv", "matmul", "or", "and")
_OPERATOR_METHODS = [f"__{side}{name}__" for name in _OPERATORS for side in ("", "r", "i")]


class Expressions(Objects):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.assigned: dict[Place, None] = {}
        """The global variables that the unit has surely set by now."""
        self.latest: dict[Place, Thing] = {}
        """For a global variable, the frame with what top-level code has put there since it was last surely set."""
        self.origins: dict[Place, set[Place]] = {}
        """For a name that is imported from a module of the project, its variable there."""
        self.discarded: ast.expr | None = None

    def value(self, node: ast.expr) -> Things:
        """The objects that an expression may give."""
        things = self._evaluate(node)
        for thing in things:
            if thing.kind in ("loader", "pool"):
                self.trace.touches_workers = True
            elif thing.kind == "options":
                self.trace.reads.add((thing, ANY))
            elif thing.kind == "foreign" and isinstance(node, (ast.Name, ast.Attribute)):
                self._pass_foreign(thing.key, node)
        return things

    def assign(self, target: ast.expr, things: Things) -> None:
        if isinstance(target, ast.Name):
            self.bind(target.id, things)
        elif isinstance(target, (ast.Tuple, ast.List)):
            has_star = any(isinstance(element, ast.Starred) for element in target.elts)
            tuples = {thing for thing in things if thing.kind == "tuple" and not has_star}
            elements = self.iterate(things - tuples, target)
            for position, element in enumerate(target.elts):
                self.assign(element, elements | self.parts(tuples, str(position)))
        elif isinstance(target, ast.Starred):
            self.assign(target.value, {self.make("container", target, things)})
        elif isinstance(target, (ast.Attribute, ast.Subscript)):
            self._store(target, things)

    def bind(self, name: str, things: Things) -> None:
        owner = self._owner(name)
        self.heap.put(owner, name, things)
        if owner.kind == "module" and self.function is None:
            self.assigned[owner, name] = None
            self.heap.put(self.latest.setdefault((owner, name), Thing("frame", owner)), name, things)
        elif owner.kind == "module":
            self.heap.put(Thing("frame", (owner, "from functions")), name, things)
        if owner.kind == "module" or owner != self.scope.owner:
            self.trace.writes.add((owner, name))

    def define_function(self, node: FunctionNode) -> Thing:
        function, scope = Thing("function", node), self.scope
        while scope.owner.kind == "class" and scope.parent:
            scope = scope.parent
        self.definers[node] = scope
        self.definers[node.args] = self.scope
        positional = [*node.args.posonlyargs, *node.args.args]
        defaults = [*zip(reversed(positional), reversed(node.args.defaults), strict=False)]
        for parameter, default in (*defaults, *zip(node.args.kwonlyargs, node.args.kw_defaults, strict=True)):
            if default is not None:
                self.heap.put(function, f"<default {parameter.arg}>", self.value(default))
        return function

    def arguments(self, node: ast.Call) -> Call:
        call = Call(node, [], {}, set())
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                call.spread.update(self.iterate(self.value(argument.value), argument), [SCALAR])
            elif call.spread:
                call.spread.update(self.value(argument))
            else:
                call.args.append(self.value(argument))
        for keyword in node.keywords:
            if keyword.arg is None:
                call.spread.update(self.parts(self.value(keyword.value)))
            else:
                call.keywords[keyword.arg] = self.value(keyword.value)
        return call

    def named(self, node: ast.expr) -> Things:
        """For what is called, inherited from or looked into, and so is not passed on as a whole."""
        return self._evaluate(node) if isinstance(node, (ast.Name, ast.Attribute)) else self.value(node)

    def combine(self, node: ast.BinOp | ast.AugAssign, left: Things, right: Things) -> Things:
        results: Things = set()
        scalars = [{thing for thing in side if thing.kind in ("scalar", "foreign")} for side in (left, right)]
        if scalars[0] and isinstance(node.op, ast.Mod):
            results |= {text(re.sub(r"%[^a-z%]*[a-z]", GAP, template)) for template in texts_of(scalars[0])}
        elif all(scalars) and scalars[0] | scalars[1] <= {NUMBER, NONE}:
            results.add(NUMBER)
        elif all(scalars) and isinstance(node.op, (ast.Add, ast.Div)):
            results |= concatenated(scalars, "/" if isinstance(node.op, ast.Div) else "")
        elif all(scalars):
            results.add(SCALAR)
        for thing in (left | right) - scalars[0] - scalars[1]:
            if thing.kind == "instance":
                results |= self.special(thing, _OPERATOR_METHODS, Call(node, [left | right], {}, set()))
                results.add(self.make("opaque", node, [thing], "torch"))
            elif thing.kind == "opaque":
                # The sum of two datasets holds both. That of two tensors is new.
                held = [thing] if "data" in thing.maker else []
                results.add(
                    thing
                    if thing.key is None
                    else self.make("opaque", node, held, thing.maker if held else package_of(thing.maker))
                )
            else:
                is_set = thing.kind == "set" or thing.maker == "keys"
                results.add(self.make("set" if is_set else "container", node, self.parts([thing])))
        return results

    def _evaluate(self, node: ast.expr) -> Things:
        if isinstance(node, ast.Name):
            return self._load(node)
        if isinstance(node, ast.Constant):
            return {text(node.value) if isinstance(node.value, str) else _constant(node.value)}
        if isinstance(node, ast.Attribute):
            owners = self.named(node.value)
            self._read_options(owners, node.attr)
            return self.attribute(owners, node.attr, node)
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Subscript):
            return self._subscript(node)
        if isinstance(node, ast.BinOp):
            return self.combine(node, self.value(node.left), self.value(node.right))
        if isinstance(node, (ast.List, ast.Tuple, ast.Set, ast.Dict)):
            return {self._display(node)}
        if isinstance(node, COMPREHENSIONS):
            return {self._comprehension(node)}
        if isinstance(node, ast.Lambda):
            return {self.define_function(node)}
        if isinstance(node, ast.JoinedStr):
            return concatenated([self.value(piece) for piece in node.values])
        return self._other(node)

    def _other(self, node: ast.expr) -> Things:
        was_certain, self.is_certain = self.is_certain, False
        children = [self.value(child) for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
        self.is_certain = was_certain
        things = set().union(*(children[1:] if isinstance(node, ast.IfExp) else children))
        if isinstance(node, ast.NamedExpr):
            self.bind(node.target.id, things)
        elif isinstance(node, ast.FormattedValue):
            self.depend_on_order(things, node)
            return children[0]
        elif isinstance(node, (ast.Yield, ast.YieldFrom)) and self.function:
            iterator = Thing("iterator", self.function)
            self.heap.put(iterator, ANY, self.iterate(things, node) if isinstance(node, ast.YieldFrom) else things)
            self.heap.put(Thing("frame", self.function), RESULT, [iterator])
        elif isinstance(node, ast.Compare):
            for instance in (thing for thing in things if thing.kind == "instance"):
                self.special(instance, ["__contains__", "__eq__", "__lt__"], Call(node, [things], {}, set()))
            return {NUMBER}
        return things

    def _owner(self, name: str) -> Thing:
        scope: Scope | None = self.scope
        while scope is not None and name not in scope.declared_global:
            if name in scope.names:
                return scope.owner
            scope = scope.parent
        return Thing("module", self.scope.module)

    def _load(self, node: ast.Name) -> Things:
        name, owner, module = node.id, self._owner(node.id), self.scope.module
        local: Things = set()
        if owner.kind != "module":
            local = self.heap.get(owner, name)
            if owner.kind == "frame" and owner.key is not self.function and not isinstance(owner.key, COMPREHENSIONS):
                self.trace.reads.add((owner, name))
                self.used(local)
            # In a class body, `size = size` reads the global.
            if owner.kind != "class":
                return local
            owner = Thing("module", module)
        if name == "__name__" and module is self.program.script:
            self.hazard(node, "reads `__name__`, which is another in a worker")
        if name.startswith("__") and name not in module.names:
            return local | {text("./script.py") if name == "__file__" else SCALAR}
        if self.function is None and (owner, name) in self.latest:
            if (owner, name) not in self.assigned:
                self.trace.reads.add((owner, name))
            found = self.heap.get(self.latest[owner, name], name)
            found |= self.heap.get(Thing("frame", (owner, "from functions")), name)
        else:
            found = self.global_value(module, name)
        is_set_here = self.function is not None and name in module.names
        if hasattr(builtins, name) and not is_set_here and (owner, name) not in self.latest and not found:
            found.add(foreign(name))
        return local | (found if (owner, name) in self.assigned else self.used(found))

    def _pass_foreign(self, name: str, node: ast.expr) -> None:
        if name == "sys.argv":
            self.trace.observes.add("argv")
        elif name == "os.environ":
            self.trace.observes.add("env:")
        elif not library.is_repeatable(name):
            self.trace.libraries.add(name.partition(".")[0])
            self.hazard(node, f"uses `{name}`, which is not known to be the same in each process")

    def _read_options(self, owners: Things, name: str) -> None:
        self.trace.reads.update((owner, name) for owner in owners if owner.kind == "options")
        self.used(set().union(*(self.heap.get(owner, name) for owner in owners if owner.kind == "options")))

    def _call(self, node: ast.Call) -> Things:
        function = node.func
        if last_name(node) in _IGNORE_ORDER and not any(keyword.arg == "key" for keyword in node.keywords):
            self._ignore_order(node)
        if last_name(node) == "getLogger":
            # Only its name, which is usually `__name__`, is another in a worker.
            self.named(function)
            self.trace.libraries.add("logging")
            return {Thing("opaque", ast.dump(node), "logging.getLogger")}
        if not isinstance(function, ast.Attribute):
            callees, call = self.named(function), self.arguments(node)
            self.is_discarded = node is self.discarded
            return self.call(callees, call)
        if isinstance(function.value, ast.Call) and last_name(function.value) == "super" and self.function:
            cls = self.definers[self.function.args].owner
            parameters = [*self.function.args.posonlyargs, *self.function.args.args]
            receivers = self.heap.get(Thing("frame", self.function), parameters[0].arg) if parameters else set()
            return self.call_inherited(cls, receivers, function.attr, self.arguments(node))
        owners, call = self.named(function.value), self.arguments(node)
        self._read_options(owners, ANY)
        self.is_discarded = node is self.discarded
        return self.call_attribute(owners, function.attr, call)

    def _ignore_order(self, node: ast.expr) -> None:
        """As in `sorted(list(words))`, or `sorted(word.lower() for word in words)`."""
        self.order_is_ignored.add(node)
        for inner in node.args[:1] if isinstance(node, ast.Call) else ():
            if isinstance(inner, (ast.ListComp, ast.GeneratorExp)):
                self.order_is_ignored.add(inner)
            elif isinstance(inner, ast.Call) and last_name(inner) in ("list", "tuple"):
                self._ignore_order(inner)

    def _key(self, node: ast.Subscript) -> tuple[str, Things]:
        index = self.value(node.slice)
        position = node.slice.value if isinstance(node.slice, ast.Constant) else None
        return (str(position) if type(position) is int else key_of(index)), index

    def _subscript(self, node: ast.Subscript) -> Things:
        owners, (key, index) = self.named(node.value), self._key(node)
        self._read_options(owners, ANY)
        if isinstance(node.slice, ast.Slice):
            found = {SCALAR if thing.kind in ("scalar", "foreign") else thing for thing in owners}
        else:
            found = self.parts((thing for thing in owners if thing.kind != "instance"), key)
        for owner in owners:
            if owner == ENVIRONMENT:
                self.trace.observes.add(f"env:{key}")
                found = found - {SCALAR} | {text(f"<{key}>")}
            elif owner == foreign("sys.modules"):
                self.trace.hidden_names.append(f"{self.place(node)} reaches variables through `sys.modules`")
            elif owner == foreign("sys.path"):
                self.hazard(node, "reads `sys.path`, which workers get already changed")
            elif owner.kind == "foreign":
                self._pass_foreign(owner.key, node)
            elif owner.kind == "instance":
                found |= self.special(owner, ["__getitem__"], Call(node, [index], {}, set()))
                found |= self.heap.get(owner, "<base>") | self.heap.get(owner, key or "<entries>")
            elif owner.maker == "collections.defaultdict":
                self.change([owner], node)
            elif owner.kind == "opaque" and "data" in owner.maker:
                self.hand_over([owner], node)
        return found

    def _store(self, target: ast.Attribute | ast.Subscript, things: Things) -> None:
        owners = self.named(target.value)
        key, index = (target.attr, set[Thing]()) if isinstance(target, ast.Attribute) else self._key(target)
        key = ANY if key.isdigit() else key
        self.change(owners, target, key)
        for owner in owners:
            if owner.kind == "instance":
                self.special(owner, ["__setitem__", "__setattr__"], Call(target, [index, things], {}, set()))
                if _has_setter(owner, key):
                    self.attribute({owner}, key, target)
            if owner.kind == "module":
                self.heap.put(Thing("frame", (owner, "from functions")), key, things)
            if owner.kind == "opaque" and isinstance(target.value, ast.Call):
                # As in `decimal.getcontext().prec = 50`.
                self.trace.writes.add((PROCESS, f"library:{package_of(owner.maker)}"))
            if owner.kind not in ("scalar", "foreign"):
                self.heap.put(owner, key, things)
                self.heap.put(owner, _KEYS, index if owner.kind == "container" else ())

    def _display(self, node: ast.List | ast.Tuple | ast.Set | ast.Dict) -> Thing:
        if isinstance(node, ast.Dict):
            made = self.make("container", node)
            for key, entry in zip(node.keys, node.values, strict=True):
                things, keys = self.value(entry), self.value(key) if key else set()
                self.heap.put(made, key_of(keys), things if key else self.parts(things))
                self.heap.put(made, _KEYS, keys)
            return made
        made = self.make(_DISPLAYS[type(node)], node)
        is_positional = made.kind == "tuple" and not any(isinstance(one, ast.Starred) for one in node.elts)
        for position, element in enumerate(node.elts):
            things = self.value(element)
            things = self.iterate(things, element) if isinstance(element, ast.Starred) else things
            self.heap.put(made, str(position) if is_positional else ANY, things)
        return made

    def _comprehension(self, node: ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp) -> Thing:
        outer, was_certain = self.scope, self.is_certain
        inner = Scope(Thing("frame", node), bound_names(loop.target for loop in node.generators), outer.module, outer)
        if isinstance(node, ast.SetComp):
            self.order_is_ignored.add(node)
        for loop in node.generators:
            elements = self.iterate(self.value(loop.iter), node)
            self.scope, self.is_certain = inner, False
            self.assign(loop.target, elements)
            for condition in loop.ifs:
                self.value(condition)
        held = self.value(node.key) | self.value(node.value) if isinstance(node, ast.DictComp) else self.value(node.elt)
        self.scope, self.is_certain = outer, was_certain
        if isinstance(node, ast.GeneratorExp):
            return self.make("iterator", node, held)
        return self.make("set" if isinstance(node, ast.SetComp) else "container", node, held)


def _constant(value: object) -> Thing:
    if value is None:
        return NONE
    return SCALAR if isinstance(value, bytes) else NUMBER


def _has_setter(instance: Thing, name: str) -> bool:
    return any(getattr(member, "name", None) == name for member in instance.key.body)
