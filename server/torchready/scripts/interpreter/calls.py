"""Follow calls: into the file's own functions and classes, and to the models of known libraries."""

import ast
from collections import Counter

from torchready.scripts import library
from torchready.scripts.context import ScriptContext
from torchready.scripts.events import Reach
from torchready.scripts.interpreter.expressions import Expressions
from torchready.scripts.interpreter.joining import join_all, sample
from torchready.scripts.interpreter.run import Flow, Frame
from torchready.scripts.interpreter.values import (
    BASE,
    NONE,
    UNKNOWN,
    Call,
    Class,
    Function,
    FunctionNode,
    Generator,
    Instance,
    Items,
    Loader,
    Method,
    Names,
    Ref,
    Super,
    Table,
    Value,
    placement,
)
from torchready.scripts.library import loaders
from torchready.scripts.prefilter import mentions_workers
from torchready.scripts.source import ScriptSource, last_line
from torchready.scripts.syntax import is_generator

# A function is always followed once. These bound how often it is followed again, which keeps the cost linear.
_MAX_DEPTH = 16
_MAX_RUNS = 12
_REPEATED_LINES = 1200


class Calls(Expressions):
    def __init__(self, source: ScriptSource, target: ScriptContext) -> None:
        super().__init__(source, target)
        self.evaluators[ast.Call] = self._call
        self.runs: Counter[FunctionNode] = Counter()
        self._active: list[FunctionNode] = []
        self._repeated_lines = 0

    def invoke(self, callee: Value, call: Call) -> Value:
        if isinstance(callee, Ref):
            return library.call_function(self, callee.name, call)
        if isinstance(callee, Method):
            return self.call_own(callee.function, call, callee.receiver)
        if isinstance(callee, Function):
            return self.call_own(callee, call, None)
        if isinstance(callee, Class):
            return self._instantiate(callee, call)
        return self.invoke_method(callee, "__call__", call)

    def invoke_method(self, receiver: Value, name: str, call: Call) -> Value:
        if isinstance(receiver, Super):
            return self._call_inherited(receiver, name, call)
        if isinstance(receiver, (Ref, Class)):
            return self.invoke(self.attribute(receiver, name, call.node), call)
        if isinstance(receiver, Instance):
            if name in receiver.attributes or (receiver.cls and receiver.cls.member(name)):
                member = self.attribute(receiver, name, call.node)
                # An object may be its own `__call__`.
                return self.invoke(member, call) if name != "__call__" or isinstance(member, Method) else UNKNOWN
            if BASE in receiver.attributes and name == "start":
                receiver = receiver.attributes[BASE]
        return library.call_method(self, receiver, name, call)

    def iterate(self, iterable: Value, node: ast.expr) -> Value:
        if isinstance(iterable, Loader):
            loaders.start(self, iterable, node)
        elif isinstance(iterable, Items):
            return sample(iterable.items)
        elif isinstance(iterable, Generator):
            return join_all(self._follow(iterable.function, iterable.scope, node, None).yields)
        elif isinstance(iterable, Instance):
            if iterable.cls and iterable.cls.member("__iter__"):
                iterator = self.invoke_method(iterable, "__iter__", Call(node, []))
                if not isinstance(iterator, Instance):
                    return self.iterate(iterator, node)
                return self.invoke_method(iterator, "__next__", Call(node, []))
            if isinstance(base := iterable.attributes.get(BASE), Loader):
                loaders.start(self, base, node)
            elif iterable.kind == "tensor" and placement(iterable):
                return iterable
        return UNKNOWN

    def call_own(self, function: Function, call: Call, receiver: Value | None) -> Value:
        result = self._result(function, call, receiver)
        if not self.source.owns(function.node) and self.source.owns(call.node):
            loaders.after_imported_call(self, getattr(function.node, "name", ""), call, result)
        return result

    def _result(self, function: Function, call: Call, receiver: Value | None) -> Value:
        if not self._may_follow(function.node):
            self._note_repeat(function.node, call)
            if self.worker is not None:
                self.worker.has_gaps = True
            if isinstance(receiver, Instance) and getattr(function.node, "name", "") == "__init__":
                receiver.fully_built = False
            return UNKNOWN
        scope = self._bind_parameters(function, call, receiver)
        if is_generator(function.node, self.source):
            if "contextmanager" not in function.decorators:
                return Generator(function, scope)
            return join_all(self._follow(function, scope, call.node, receiver).yields)
        results = self._follow(function, scope, call.node, receiver).results
        usual = [value for reach, value in results if reach < Reach.OPTIONAL or reach == Reach.DOUBTFUL]
        return join_all(usual or [value for _, value in results])

    def _call(self, node: ast.Call) -> Value:
        function = node.func
        if isinstance(function, ast.Attribute):
            receiver = self.evaluate(function.value)
            return self.invoke_method(receiver, function.attr, self._arguments(node))
        return self.invoke(self.evaluate(function), self._arguments(node))

    def _arguments(self, node: ast.Call) -> Call:
        call = Call(node, [])
        for argument in node.args:
            if isinstance(argument, ast.Starred):
                spread = self.items([argument])
                call.more_args = call.more_args or not spread.exact
                if not call.more_args:
                    call.args += spread.items
            elif call.more_args:
                self.evaluate(argument)
            else:
                call.args.append(self.evaluate(argument))
        for keyword in node.keywords:
            value = self.evaluate(keyword.value)
            if keyword.arg is not None:
                call.keywords[keyword.arg], call.keyword_nodes[keyword.arg] = value, keyword.value
            elif isinstance(value, Table):
                call.keywords |= value.entries
                call.keyword_nodes |= value.nodes
                call.more_keywords = call.more_keywords or value.rest is not None
            else:
                call.more_keywords = True
        return call

    def _may_follow(self, node: FunctionNode) -> bool:
        runs = self.runs[node]
        return not runs or (runs < _MAX_RUNS and self._repeated_lines < _REPEATED_LINES)

    def _note_repeat(self, node: FunctionNode, call: Call) -> None:
        """Leaving out one more call of a function matters where this call may be the one that starts workers."""
        if self.guarded or not self.records or any(not start.site.guarded for start in self.analysis.starts):
            return
        has_loader = any(isinstance(value, Loader) for value in call.values())
        if has_loader or mentions_workers("\n".join(self.source.lines_of(node))):
            clause = f"`{getattr(node, 'name', 'lambda')}` is called too often to follow each call"
            self.analysis.gaps.append((self.entry or call.node, clause))

    def _bind_parameters(self, function: Function, call: Call, receiver: Value | None) -> Names:
        scope = Names(function.scope, in_function=True)
        parameters = function.node.args
        positional = [parameter.arg for parameter in (*parameters.posonlyargs, *parameters.args)]
        passed = call.args if receiver is None else [receiver, *call.args]
        scope.update(zip(positional, passed, strict=False))
        defaults = function.defaults if function.options is None else function.options
        unsure = call.more_args or call.more_keywords
        for name in (*positional[len(passed) :], *(parameter.arg for parameter in parameters.kwonlyargs)):
            scope[name] = call.keywords.get(name) or (UNKNOWN if unsure else defaults.get(name, UNKNOWN))
        if parameters.kwarg:
            extra = {name: value for name, value in call.keywords.items() if name not in scope}
            scope[parameters.kwarg.arg] = table = Table(extra, UNKNOWN if call.more_keywords else None)
            table.nodes = call.keyword_nodes.copy()
        if parameters.vararg:
            scope[parameters.vararg.arg] = Items(passed[len(positional) :], exact=not call.more_args)
        return scope

    def _follow(self, function: Function, scope: Names, at: ast.expr, receiver: Value | None) -> Frame:
        node, frame = function.node, Frame(function, receiver)
        if len(self._active) >= _MAX_DEPTH and not self.runs[node] and self.records:
            self.analysis.gaps.append((self.entry, f"calls are followed only {_MAX_DEPTH} deep"))
        if node in self._active or len(self._active) >= _MAX_DEPTH or not self._may_follow(node):
            return frame
        if self.runs[node]:
            self._repeated_lines += last_line(node) - node.lineno + 1
        self.runs[node] += 1
        self._active.append(node)
        departure, self.departure = self.departure, self.mark(at)
        outer = self.scope, self.frame, self.reach, self.guarded, self.caught, self.entry, self.flow
        self.scope, self.frame, self.caught, self.entry, self.flow = scope, frame, False, self.entry or at, Flow.NEXT
        if isinstance(node, ast.Lambda):
            frame.results.append((self.reach, self.evaluate(node.body)))
        else:
            if any(map(self.looks_like_platform_test, node.decorator_list)) and "main" not in function.decorators:
                self.reach = Reach.DOUBTFUL
            self.execute(node.body)
            if self.flow is Flow.NEXT:
                frame.results.append((self.reach, NONE))
        always_raises = self.flow is Flow.RAISE and not frame.results and not frame.yields
        self.scope, self.frame, self.reach, self.guarded, self.caught, self.entry, self.flow = outer
        self.departure = departure
        # A shared function that refuses the default options only says that every run passes some.
        if always_raises and self.source.owns(node):
            self.flow = Flow.RAISE
        self._active.pop()
        return frame

    def _instantiate(self, cls: Class, call: Call) -> Value:
        is_module = any(base.startswith("torch.nn.") or base.endswith("LightningModule") for base in cls.foreign_bases)
        instance = Instance(kind="module" if is_module else "other", cls=cls)
        constructor = cls.member("__init__")
        if isinstance(constructor, Function):
            self.call_own(constructor, call, instance)
        elif cls.node.decorator_list or any(base.endswith(("NamedTuple", "BaseModel")) for base in cls.foreign_bases):
            self._fill_fields(instance, cls, call)
        else:
            library.construct_base(self, instance, call)
        return instance

    def _fill_fields(self, instance: Instance, cls: Class, call: Call) -> None:
        """Do what the generated constructor of a dataclass or a named tuple does."""
        fields = [
            statement.target.id
            for ancestor in reversed(cls.ancestors)
            for statement in ancestor.node.body
            if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
        ]
        instance.attributes = dict(zip(fields, call.args, strict=False)) | call.keywords
        instance.fully_built = not (call.more_args or call.more_keywords)
        if cls.member("__post_init__"):
            self.invoke_method(instance, "__post_init__", Call(call.node, []))

    def _call_inherited(self, parent: Super, name: str, call: Call) -> Value:
        instance = parent.receiver
        member = instance.cls.member(name, after=parent.after) if instance.cls else None
        if isinstance(member, Function):
            return self.call_own(member, call, instance)
        if name == "__init__":
            library.construct_base(self, instance, call)
        elif name == "__iter__" and BASE in instance.attributes:
            self.iterate(instance.attributes[BASE], call.node)
        return UNKNOWN
