"""Evaluate expressions other than calls."""

import ast
import builtins
from collections.abc import Callable, Iterable
from typing import Any

from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Reach
from torchready.scripts.interpreter import operators
from torchready.scripts.interpreter.joining import join, join_all
from torchready.scripts.interpreter.run import Run
from torchready.scripts.interpreter.values import (
    BY_DEFAULT,
    IN_MAIN,
    UNKNOWN,
    Call,
    Class,
    Const,
    Function,
    FunctionNode,
    Imported,
    Instance,
    Items,
    Loader,
    Method,
    Names,
    Ref,
    Table,
    Value,
    flagged,
    key_of,
    placement,
    string_of,
    truth,
    unknown,
)
from torchready.scripts.library import builtin, cuda, names, platforms
from torchready.scripts.source import ScriptSource

_BUILTINS = frozenset(vars(builtins))
_MOST_KEYS_UNROLLED = 4
_Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp


class Expressions(Run):
    def __init__(self, source: ScriptSource, target: ScriptContext) -> None:
        super().__init__(source, target)
        self.evaluators: dict[type, Callable[[Any], Value]] = {
            ast.Name: self.lookup,
            ast.Constant: _constant,
            ast.Attribute: lambda node: self.attribute(self.evaluate(node.value), node.attr, node),
            ast.Subscript: self._subscript,
            ast.BinOp: self._binary,
            ast.UnaryOp: self._unary,
            ast.BoolOp: self._boolean,
            ast.Compare: self._compare,
            ast.IfExp: self._conditional,
            ast.JoinedStr: lambda node: operators.concatenate([self.evaluate(part) for part in node.values]),
            ast.FormattedValue: lambda node: builtin.as_string(self.evaluate(node.value)),
            ast.Dict: self._dictionary,
            ast.Lambda: self.function,
            ast.NamedExpr: self._named,
            ast.Await: lambda node: self.evaluate(node.value),
            ast.Yield: self._yield,
            ast.YieldFrom: self._yield,
            **dict.fromkeys((ast.List, ast.Tuple, ast.Set), lambda node: self.items(node.elts)),
            **dict.fromkeys((ast.ListComp, ast.SetComp, ast.GeneratorExp, ast.DictComp), self._comprehension),
        }

    def evaluate(self, node: ast.expr) -> Value:
        evaluator = self.evaluators.get(type(node))
        return evaluator(node) if evaluator else UNKNOWN

    def unbound(self, name: str) -> Value:
        scope = self.scope.root
        if not scope.stars or name in _BUILTINS:
            return Ref(name)
        return self.from_stars(scope, name) or Ref(names.from_star_import(name, [star.name for star in scope.stars]))

    def from_stars(self, scope: Names, name: str) -> Value | None:
        """What an `import *` from one of the project's modules brings under this name."""
        for star in reversed(scope.stars):
            if isinstance(star, Imported):
                wanted = Imported(f"{star.name}.{name}", [*star.parts, name])
                if (value := self.settle(wanted)) is not wanted:
                    return value
        return None

    def attribute(self, owner: Value, name: str, node: ast.expr) -> Value:
        if isinstance(owner, Imported):
            dotted = f"{owner.name}.{name}"
            return self.process.get(dotted) or self.settle(Imported(dotted, [*owner.parts, name]))
        if isinstance(owner, Ref):
            return platforms.resolve(self, f"{owner.name}.{name}")
        if isinstance(owner, Instance):
            if name in owner.attributes:
                return owner.attributes[name]
            member = owner.cls.member(name) if owner.cls else None
            if member is not None:
                return self._through_instance(member, owner, node)
            return cuda.attribute(owner, name)
        if isinstance(owner, Class):
            member = owner.member(name) or UNKNOWN
            is_class_method = isinstance(member, Function) and "classmethod" in member.decorators
            return Method(member, owner) if isinstance(member, Function) and is_class_method else member
        if isinstance(owner, Table):
            return owner.entries.get(name, UNKNOWN)
        if isinstance(owner, Loader) and name == "dataset":
            return owner.call.get("dataset", 0) or UNKNOWN
        return unknown(owner.flags)

    def function(self, node: FunctionNode) -> Function:
        arguments = node.args
        positional = [*arguments.posonlyargs, *arguments.args]
        pairs = [
            *zip(reversed(positional), reversed(arguments.defaults), strict=False),
            *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
        ]
        return Function(node, self.scope, {name.arg: self.evaluate(default) for name, default in pairs if default})

    def items(self, nodes: Iterable[ast.expr]) -> Items:
        result = Items([])
        for node in nodes:
            if not isinstance(node, ast.Starred):
                result.items.append(self.evaluate(node))
                continue
            spread = self.evaluate(node.value)
            if isinstance(spread, Items) and spread.exact and len(spread.items) < 64:
                result.items += spread.items
            else:
                result.items.append(self.iterate(spread, node.value))
                result.exact = False
        return result

    def _through_instance(self, member: Value, instance: Instance, node: ast.expr) -> Value:
        if not isinstance(member, Function):
            return member if instance.fully_built else UNKNOWN
        if "staticmethod" in member.decorators:
            return member
        if "property" in member.decorators or "cached_property" in member.decorators:
            return self.invoke(Method(member, instance), Call(node, []))
        return Method(member, (instance.cls or UNKNOWN) if "classmethod" in member.decorators else instance)

    def _subscript(self, node: ast.Subscript) -> Value:
        owner, index = self.evaluate(node.value), self.evaluate(node.slice)
        if isinstance(owner, Table):
            key = key_of(index)
            if key is not None:
                return flagged(owner.entries.get(key) or owner.rest or UNKNOWN, index.flags)
            return join_all([*owner.entries.values(), *filter(None, [owner.rest])])
        if isinstance(owner, Items):
            if isinstance(node.slice, ast.Slice):
                return Items(owner.items[:], exact=False) if join_all(owner.items) is not UNKNOWN else UNKNOWN
            position = index.value if isinstance(index, Const) else None
            if owner.exact and isinstance(position, int) and -len(owner.items) <= position < len(owner.items):
                return owner.items[position]
            return join_all(owner.items) if owner.exact or len(owner.items) > 1 else _unsure(join_all(owner.items))
        if isinstance(owner, Instance):
            if placement(owner) and owner.kind != "module" and not owner.cls:
                cuda.note_use(self, node)
                return owner
            return self.invoke_method(owner, "__getitem__", Call(node, [index])) if owner.cls else UNKNOWN
        if isinstance(owner, Ref):
            return platforms.variable(self, index, None) if owner.name == "os.environ" else owner
        return owner if isinstance(owner, Class) else unknown(owner.flags)

    def _binary(self, node: ast.BinOp) -> Value:
        result = operators.binary(node.op, self.evaluate(node.left), self.evaluate(node.right))
        if self.worker is not None and placement(result):
            cuda.note_use(self, node)
        return result

    def _unary(self, node: ast.UnaryOp) -> Value:
        operand = self.evaluate(node.operand)
        if isinstance(node.op, ast.Not) and (known := truth(operand)) is not None:
            return Const(not known, operand.flags)
        if isinstance(node.op, ast.USub):
            return operators.binary(ast.Sub(), Const(0), operand)
        return unknown(operand.flags)

    def _boolean(self, node: ast.BoolOp) -> Value:
        deciding = isinstance(node.op, ast.Or)
        outer_reach, outer_guarded = self.reach, self.guarded
        flags, undecided = 0, False
        result: Value = UNKNOWN
        for operand in node.values:
            result = self.evaluate(operand)
            known = truth(result)
            if known is deciding:
                # A firm operand decides whatever came before it; one that rests on a default does so by default.
                flags = result.flags | (flags if undecided and deciding else flags & ~IN_MAIN)
                undecided = undecided and deciding and not (isinstance(result, Const) and result.value is True)
                break
            flags |= result.flags
            self.guarded = self.guarded or bool(result.flags & IN_MAIN)
            if known is None:
                undecided = True
                self.reach = max(self.reach, self.reaches(operand, result)[0])
        self.reach, self.guarded = outer_reach, outer_guarded
        return unknown(flags) if undecided else flagged(result, flags)

    def _compare(self, node: ast.Compare) -> Value:
        left = self.evaluate(node.left)
        rights = [self.evaluate(right) for right in node.comparators]
        return operators.compare(node.ops[0], left, rights[0]) if len(rights) == 1 else unknown(left.flags)

    def _conditional(self, node: ast.IfExp) -> Value:
        condition = self.evaluate(node.test)
        known = truth(condition)
        outer_reach, outer_guarded = self.reach, self.guarded
        self.guarded = self.guarded or bool(condition.flags & IN_MAIN)
        if known is not None:
            result = flagged(self.evaluate(node.body if known else node.orelse), condition.flags)
            if condition.flags & BY_DEFAULT and isinstance(result, Const) and result.value is None:
                self.reach = max(outer_reach, Reach.OPTIONAL)
                result = join(result, self.evaluate(node.orelse if known else node.body))
        else:
            self.reach = max(outer_reach, self.reaches(node.test, condition)[0])
            result = flagged(join(self.evaluate(node.body), self.evaluate(node.orelse)), condition.flags)
        self.reach, self.guarded = outer_reach, outer_guarded
        return result

    def _dictionary(self, node: ast.Dict) -> Value:
        table = Table()
        for key_node, value_node in zip(node.keys, node.values, strict=True):
            key = key_of(self.evaluate(key_node)) if key_node else None
            value = self.evaluate(value_node)
            if key is not None:
                table.entries[key], table.nodes[key] = value, value_node
            elif key_node is None:
                builtin.update_table(self, table, value)
            else:
                table.rest = join(table.rest or value, value)
        return table

    def _comprehension(self, node: _Comprehension) -> Value:
        outer = self.scope
        self.scope = Names(outer, in_function=outer.in_function)
        for loop in node.generators:
            iterable = self.evaluate(loop.iter)
            if isinstance(node, ast.DictComp) and (table := self._for_each_key(node, iterable)):
                self.scope = outer
                return table
            self.assign(loop.target, self.iterate(iterable, loop.iter))
            for condition in loop.ifs:
                self.evaluate(condition)
        result: Value
        if isinstance(node, ast.DictComp):
            # From Python 3.15, `{**x for x in y}` has no value.
            result = Table(rest=self.evaluate(node.value) if node.value else UNKNOWN)
        else:
            result = Items([self.evaluate(node.elt)], exact=False)
        self.scope = outer
        return result

    def _for_each_key(self, node: ast.DictComp, keys: Value) -> Table | None:
        """As in `{x: load(transforms[x]) for x in ("train", "val")}`, where each key has a value of its own."""
        (loop, *inner), table = node.generators, Table()
        is_plain = not inner and not loop.ifs and node.value and isinstance(keys, Items) and keys.exact
        names = keys.items if is_plain and isinstance(keys, Items) else []
        if not 0 < len(names) <= _MOST_KEYS_UNROLLED or not all(map(string_of, names)):
            return None
        for name in names:
            self.assign(loop.target, name)
            key, value = key_of(self.evaluate(node.key)), self.evaluate(node.value)
            if key is None:
                table.rest = join(table.rest or value, value)
            else:
                table.entries[key] = value
        return table

    def _named(self, node: ast.NamedExpr) -> Value:
        value = self.evaluate(node.value)
        self.bind(node.target.id, value)
        return value

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> Value:
        if node.value is not None:
            value = self.evaluate(node.value)
            self.frame.yields.append(self.iterate(value, node.value) if isinstance(node, ast.YieldFrom) else value)
        return UNKNOWN


def _constant(node: ast.Constant) -> Value:
    # Python refuses to print a very large number, and none is a count of workers.
    return UNKNOWN if type(node.value) is int and node.value.bit_length() > 64 else Const(node.value)


def _unsure(value: Value) -> Value:
    """One sampled constant says nothing about the other items of its list."""
    return UNKNOWN if isinstance(value, Const) else value
