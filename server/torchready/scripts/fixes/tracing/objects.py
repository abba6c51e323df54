"""Attributes of, and calls into, the project's own modules, functions and classes."""

import ast
import builtins
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache

from torchready.scripts.fixes.tracing import known, library, methods
from torchready.scripts.fixes.tracing.heap import ANY, GAP, NONE, SCALAR, Kind, Thing, Things, fresh, text, texts_of
from torchready.scripts.fixes.tracing.program import Module, Program
from torchready.scripts.fixes.tracing.state import Node, Scope, State
from torchready.scripts.fixes.tracing.trace import Call
from torchready.scripts.interpreter.values import FunctionNode
from torchready.scripts.library.names import canonical
from torchready.scripts.syntax import last_name, root_name

BASES = "<bases>"
RESULT = "<result>"
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__")
_CLOSED: tuple[Kind, ...] = ("loader", "pool", "class", "instance", "function", "options")
_LONGEST_NAME = 8
"""In parts. `node = node.parent` in a loop would make ever longer ones."""


class Objects(State):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self.definers: dict[ast.AST, Scope] = {}
        """The scope in which each function and class is defined."""
        self.called: dict[FunctionNode, None] = {}
        self.worker_classes: Things = set()
        """The classes that workers use."""

    def imported(self, dotted: str, level: int = 0, importer: Module | None = None) -> Thing:
        module = self.program.find(importer or self.scope.module, dotted, level)
        return Thing("module", module) if module else foreign(dotted if not level else f"project.{dotted}")

    def global_value(self, module: Module, name: str, seen: tuple[Module, ...] = ()) -> Things:
        """Empty where neither the module nor its `import *` of a project's module has the name."""
        owner = Thing("module", module)
        self.trace.reads.add((owner, name))
        found = self.heap.get(owner, name)
        if submodule := self.program.submodule(module, name):
            found.add(Thing("module", submodule))
        for star in module.stars if name not in module.names else ():
            self.trace.reads.add((owner, "*"))
            source = self.imported(star.module or "", star.level, module)
            if source.kind == "module" and source.key not in seen:
                found |= self.global_value(source.key, name, (*seen, module))
            elif source.kind == "foreign" and not hasattr(builtins, name):
                found.add(foreign(f"{source.key}.{name}"))
        return found

    def attribute(self, owners: Things, name: str, node: Node) -> Things:
        found: Things = set()
        for owner in owners:
            if owner.kind == "foreign":
                found.add(foreign(f"{owner.key}.{name or '?'}") if owner.key.count(".") < _LONGEST_NAME else owner)
            elif name == "__dict__" and owner.kind != "module":
                found.add(owner)
            elif owner.kind == "module":
                found |= self.used(self.global_value(owner.key, name))
            elif owner.kind == "options":
                found |= self.heap.get(owner, name) or {SCALAR}
            elif owner.kind in ("class", "instance"):
                found |= self._member(owner, name, node)
            elif owner.kind == "scalar" and name == "parent":
                found |= {text(path.rpartition("/")[0] or GAP) for path in texts_of([owner])}
            elif owner.kind == "loader":
                found |= self.heap.get(owner)
            elif owner.kind != "scalar" and known.CHANGING_METHODS.fullmatch(name):
                # As in `add = rows.append`, or the `train` of `folders.train`.
                found |= {self.make("bound", node, [owner], name), *self.heap.get(owner, name)}
            else:
                found |= self.parts([owner]) | self.heap.get(owner, name)
        return found

    def used(self, things: Things) -> Things:
        self.trace.uses |= things
        return things

    def call(self, callees: Things, call: Call) -> Things:
        if not callees - {NONE} or SCALAR in callees:
            self._call_unresolved(_shown(call.node).removesuffix("()"), call)
        results: Things = set()
        for callee in sorted(callees, key=lambda thing: thing.key if thing.kind == "foreign" else ""):
            if callee.kind == "foreign":
                results |= library.call_function(self, callee.key, call)
            elif callee.kind in ("function", "method"):
                results |= self._enter(callee, call)
            elif callee.kind == "class":
                results.add(self._construct(callee, call))
            elif callee.kind == "bound":
                results |= methods.call_method(self, self.heap.get(callee), callee.maker, call)
            elif callee.maker == "collections.namedtuple":
                results.add(self.make("container", call.node, call.everything()))
            elif callee.kind == "instance":
                results |= self.special(callee, ["__call__", "forward"], call)
                if self._foreign_bases(callee):
                    results |= methods.call_method(self, {callee}, "__call__", call)
        if others := {thing for thing in callees if thing.kind == "opaque" and thing.maker != "collections.namedtuple"}:
            results |= methods.call_method(self, others, _shown(call.node), call)
        return results

    def call_attribute(self, owners: Things, name: str, call: Call) -> Things:
        own = {thing for thing in owners if thing.kind in ("foreign", "module") or self._has(thing, name)}
        if not owners:
            self._call_unresolved(name, call)
        results = self.call(self.attribute(own, name, call.node), call) if own else set()
        return results | (methods.call_method(self, owners - own, name, call) if owners - own else set())

    def call_inherited(self, cls: Thing, receivers: Things, name: str, call: Call) -> Things:
        """A call through `super()`."""
        results: Things = set()
        inherited = {one for ancestor in list(self.lineage(cls))[1:] for one in self.heap.get(ancestor, name)}
        for receiver in receivers:
            results |= self.call(self._bound(inherited, receiver, call.node), call) if inherited else set()
            if not inherited and name in _CONSTRUCTORS:
                self._construct_base(receiver, call)
            elif not inherited:
                results |= methods.call_method(self, {receiver}, name, call)
                self.hand_over(self.heap.get(receiver, "<base>"), call.node)
        return results

    def special(self, instance: Thing, names: Iterable[str], call: Call) -> Things:
        results: Things = set()
        for name in names:
            if self._has(instance, name):
                functions = [one for one in self._member(instance, name, call.node) if one.kind == "method"]
                results = results.union(*(self._enter(function, call) for function in functions))
        return results

    def hand_over(self, things: Iterable[Thing], node: Node, given: Collection[Thing] = ()) -> Things:
        results: Things = set()
        reached = self.heap.within(things, _CLOSED)
        if all(thing.kind in ("opaque", "container", "tuple") for thing in reached):
            return results
        was_certain, self.is_certain = self.is_certain, False
        others = self.parts(thing for thing in reached if thing.maker == "functools.partial")
        call = Call(node, [], {}, {fresh("torch"), *given, *others})
        for thing in reached:
            if thing.kind == "bound":
                self.change(self.heap.get(thing), node)
            elif thing.kind == "foreign" and known.CHANGES_ARGUMENT.fullmatch(thing.key.rpartition(".")[2]):
                self.change(others | set(given), node)
            elif thing.kind in ("function", "method", "class"):
                results |= self.call({thing}, call)
            elif thing.kind == "instance":
                results |= self.special(thing, self.hooks(thing), Call(node, [], {}, {fresh("torch")}))
        self.is_certain = was_certain
        return results

    def hooks(self, instance: Thing) -> list[str]:
        """The methods that code outside the project may call."""
        names = [name for cls in self.lineage(instance) for name in self.heap.keys(cls) if name not in _CONSTRUCTORS]
        if all(map(known.PLAIN_BASES.fullmatch, self._foreign_bases(instance))):
            return [name for name in names if name.startswith("__") or name == "forward"]
        return names

    def lineage(self, thing: Thing) -> Iterator[Thing]:
        """The class, or the instance's, and the project's classes that it inherits from."""
        classes = [Thing("class", thing.key)]
        for cls in classes:
            yield cls
            classes += [base for base in self.heap.get(cls, BASES) if base.kind == "class" and base not in classes]

    def _call_unresolved(self, name: str, call: Call) -> None:
        """It adds nothing to the heap, as a later round may yet find out what is called."""
        self.hazard(call.node, f"calls `{name}`, which is not known to be safe to repeat")
        self.disturb_generators()
        self.change(filter(library.may_be_changed, self.heap.within(call.everything(), _CLOSED)), call.node)

    def _foreign_bases(self, thing: Thing) -> list[str]:
        bases = [base for cls in self.lineage(thing) for base in self.heap.get(cls, BASES)]
        return sorted(base.key for base in bases if base.kind == "foreign")

    def _has(self, thing: Thing, name: str) -> bool:
        if thing.kind not in ("class", "instance"):
            return False
        # A constructor may not have been traced yet, so its syntax is asked.
        classes = list(self.lineage(thing))
        if thing.kind == "instance" and any(name in _attributes_set_in(cls.key) for cls in classes):
            return True
        return any(name in self.heap.keys(owner) for owner in (thing, *classes))

    def _member(self, owner: Thing, name: str, node: Node) -> Things:
        if name == "__class__":
            return {Thing("class", owner.key)}
        found = self.heap.get(owner, name) if owner.kind == "instance" else set()
        for cls in self.lineage(owner):
            found |= self._bound(self.heap.get(cls, name), owner, node)
            if name in self.heap.keys(cls):
                break
        if owner.kind == "instance" and not self._has(owner, name):
            found |= self.special(owner, ["__getattr__"], Call(node, [{SCALAR}], {}, set()))
            found |= {fresh("torch"), *self.heap.get(owner, "<base>")} if self._foreign_bases(owner) else set()
        return found

    def _bound(self, members: Things, receiver: Thing, node: Node) -> Things:
        found = {member for member in members if member.kind != "function"}
        for function in members - found:
            marks = {last_name(one) for one in getattr(function.key, "decorator_list", ())}
            if "staticmethod" in marks or (receiver.kind == "class" and "classmethod" not in marks):
                found.add(function)
                continue
            first = Thing("class", receiver.key) if "classmethod" in marks else receiver
            for name in _positional(function.key)[:1]:
                self.heap.put(Thing("frame", function.key), name, [first])
            method = Thing("method", function.key)
            if "cached_property" in marks:
                self.change([receiver], node)
            is_property = not marks.isdisjoint(("property", "cached_property", "setter"))
            found |= self._enter(method, Call(node, [], {}, set())) if is_property else {method}
        return found

    def _enter(self, function: Thing, call: Call) -> Things:
        node, frame = function.key, Thing("frame", function.key)
        if self._is_model_code(node):
            self.hazard(call.node, "builds or runs a model")
            self.disturb_generators()
            return {fresh("torch")}
        if node not in self.called:
            self.called[node] = None
            self.heap.growth += 1
        self.trace.runs[node] = None
        self.step("call", node)
        if any(last_name(one) in ("cache", "lru_cache") for one in getattr(node, "decorator_list", ())):
            self.change([Thing("function", node)], call.node)
        positional = _positional(node)[function.kind == "method" :]
        named = [*positional, *(parameter.arg for parameter in node.args.kwonlyargs)]
        passed = dict(zip(positional, call.args, strict=False)) | call.keywords
        for name in named:
            default = self.heap.get(Thing("function", node), f"<default {name}>")
            self.heap.put(frame, name, passed[name] if name in passed else call.spread | default)
        extra = call.spread.union(*call.args[len(positional) :], *(v for k, v in passed.items() if k not in named))
        for parameter in filter(None, (node.args.vararg, node.args.kwarg)):
            self.heap.put(Thing("container", parameter), ANY, extra)
            self.heap.put(frame, parameter.arg, [Thing("container", parameter)])
        return self.heap.get(frame, RESULT)

    def _is_model_code(self, node: FunctionNode) -> bool:
        """A method of an imported `nn.Module` that no worker runs, and that sets nothing but its own attributes.

        Such code is most of a project, and passing over it keeps the tracing quick.
        """
        scope = self.definers[node.args]
        if self.has_pools or scope.owner.kind != "class" or scope.module is self.program.script:
            return False
        if scope.owner in self.worker_classes or self._foreign_bases(scope.owner) != ["torch.nn.Module"]:
            return False
        return _keeps_to_itself(scope.owner.key)

    def _construct(self, cls: Thing, call: Call) -> Thing:
        instance = Thing("instance", cls.key)
        self.special(instance, _CONSTRUCTORS, call)
        if not self._has(instance, "__init__"):
            # A dataclass or a named tuple keeps its arguments.
            self.heap.put(instance, ANY, call.everything())
            self._construct_base(instance, call)
        return instance

    def _construct_base(self, instance: Thing, call: Call) -> None:
        for base in self._foreign_bases(instance):
            if base.endswith((".Process", "DataLoader")):
                self.sent.add(instance)
            if not known.PLAIN_BASES.fullmatch(base):
                self.heap.put(instance, "<base>", library.call_function(self, base, call))


def foreign(name: str) -> Thing:
    return Thing("foreign", canonical(name))


@lru_cache(maxsize=256)
def _attributes_set_in(cls: ast.ClassDef) -> set[str]:
    return {node.attr for node in ast.walk(cls) if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)}


@lru_cache(maxsize=256)
def _keeps_to_itself(cls: ast.ClassDef) -> bool:
    nodes = list(ast.walk(cls))
    stores = [
        node for node in nodes if isinstance(node, (ast.Attribute, ast.Subscript)) and type(node.ctx) is ast.Store
    ]
    changes = [
        node.func for node in nodes if isinstance(node, ast.Call) and known.CHANGING_METHODS.fullmatch(last_name(node))
    ]
    made_here = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    has_global = any(isinstance(node, ast.Global) for node in nodes)
    return not has_global and all(root_name(node) in ("self", None, *made_here) for node in (*stores, *changes))


def _positional(function: FunctionNode) -> list[str]:
    return [parameter.arg for parameter in (*function.args.posonlyargs, *function.args.args)]


def _shown(node: Node) -> str:
    """What to call an object that is called, in a way that no method's name matches."""
    return f"{last_name(node) if isinstance(node, ast.expr) else 'a decorator'}()"
