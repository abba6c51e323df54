"""Decide which top-level statements go under the main guard.

The main process runs every statement either way. A worker runs only those outside the guard, so each of them must be
harmless to repeat, and together they must give what a forked worker would have found.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from torchready.scripts.events import ScriptAnalysis, WorkerStart
from torchready.scripts.fixes.tracing.heap import ANY, PROCESS, HeapObject, Slot, of_kind, package_of
from torchready.scripts.fixes.tracing.program import Program
from torchready.scripts.fixes.tracing.state import SEARCH_PATH, library_slot, setting_slot
from torchready.scripts.fixes.tracing.trace import ENVIRONMENT_PREFIX, Trace
from torchready.scripts.fixes.tracing.tracer import trace_program
from torchready.scripts.rules.missing_main_guard import unguarded_starts
from torchready.scripts.syntax import DEFINITIONS, IMPORTS, in_scope, last_name

_CLASS_MAKERS = ("namedtuple", "NamedTuple", "make_dataclass", "Enum", "IntEnum")
_PASS_IT = "hand that to the workers, as an argument of the Dataset or of the task"
_SHARE_IT = "move what that file needs into a function or a module of its own"

GuardedBlock = list[ast.stmt]
"""Consecutive statements that get one guard."""


class NoSafeGuard(Exception):
    """A guard would change what the script does. The message says why, as a clause."""

    def __init__(self, reason: str, remedy: str = _PASS_IT) -> None:
        super().__init__(reason)
        self.remedy = remedy
        """What the user can do about it, as a clause."""


class _Need(NamedTuple):
    """The reason for keeping a unit outside the guard."""

    what: str = ""
    """What is needed, such as "`rows`"."""
    importer: str | None = None
    """The file that needs it, or None for workers. Unlike them, it inherits nothing from the guarded statements."""

    def refusal(self, clause: str) -> NoSafeGuard:
        if self.importer is None:
            return NoSafeGuard(f"workers need {self.what}, but {clause}")
        return NoSafeGuard(f"{self.importer} needs {self.what}, but {clause}", _SHARE_IT)


class GuardPlanner:
    """Plans the guard of one script. It refers to each top-level unit by its index in the program."""

    def __init__(self, analysis: ScriptAnalysis, exported: Mapping[str, Collection[str]]) -> None:
        """Trace the script, given the names that each other file takes from it. This may raise ProgramTooLarge."""
        self._program = program = Program(analysis.source, analysis.modules)
        self._traced = trace_program(program, exported)
        self._units, self._traces = program.units, self._traced.units
        self._script_units = [index for index, unit in enumerate(program.units) if unit.module is program.script]
        self._unguarded_starts = self._units_of(unguarded_starts(analysis))
        self._starts = self._units_of(analysis.starts)
        self._first_start = min(self._starts)
        # A loader may also be iterated where the rules lose track of it.
        self._starts |= {index for index in self._script_units if index > self._first_start and self._may_start(index)}
        self._last_start = max(self._starts)
        self._writes: dict[HeapObject, list[tuple[int, str]]] = {}
        """For each object, the units that write to it, each with the name of the slot."""
        for index, trace in enumerate(self._traces):
            for owner, name in trace.writes:
                self._writes.setdefault(owner, []).append((index, name))
        self._must_guard: dict[int, str] = {}
        """The units that must be guarded for the workers' sake, each with a clause that says why."""

    def plan(self, *, allow_prints: bool = False) -> list[GuardedBlock]:
        """Return the blocks to guard, or raise NoSafeGuard. With `allow_prints`, what workers need may print."""
        self._must_guard = {}
        self._refuse_damaging_imports()
        self._refuse_unknown_needs()
        self._refuse_late_environment()
        needs = [need for slot in self._slots_read_by_workers() for need in self._needed_by_workers(slot)]
        needs += self._needed_by_importers()
        outside: set[int] = set()
        for index, need in needs:
            outside |= self._required_with(index, need, outside, allow_prints=allow_prints)
        for index in self._script_units:
            if self._belongs_outside(index):
                with suppress(NoSafeGuard):
                    outside |= self._required_with(index, _Need(), outside)
        return self._guarded_blocks(outside)

    def _guarded_blocks(self, outside: set[int]) -> list[GuardedBlock]:
        blocks: list[GuardedBlock] = []
        is_in_block = False
        for index in self._script_units:
            # Past the first guarded statement, harmless ones join it, which spares the file many small guards.
            if index not in outside and not is_in_block and self._may_stay_outside(index, outside):
                outside.add(index)
            unit = self._units[index]
            if index in outside or unit.is_guard:
                is_in_block = False
            elif is_in_block:
                blocks[-1] += unit.statements
            else:
                blocks.append(list(unit.statements))
                is_in_block = True
        return blocks

    def _units_of(self, starts: list[WorkerStart]) -> set[int]:
        statements = {start.site.statement for start in starts}
        return {index for index in self._script_units if not statements.isdisjoint(self._units[index].statements)}

    def _is_in_script(self, index: int) -> bool:
        return self._units[index].module is self._program.script

    def _line(self, index: int) -> str:
        unit = self._units[index]
        return self._program.place(unit.module, unit.statements[0])

    def _may_start(self, index: int) -> bool:
        trace = self._traces[index]
        used = self._traced.heap.reachable(trace.uses, ("function", "class"))
        return bool(trace.hazards) and (trace.touches_workers or bool(of_kind(used, "loader", "pool")))

    # What no guard can mend.

    def _refuse_damaging_imports(self) -> None:
        for index, trace in enumerate(self._traces):
            if trace.damage and not self._is_in_script(index):
                reason = f"each worker imports the project's modules again, and {trace.damage[0]}"
                raise NoSafeGuard(reason, "move that into a function")

    def _refuse_unknown_needs(self) -> None:
        workers = self._traced.workers
        accesses = list(workers.dynamic_accesses)
        if any(owner.key is self._program.script for owner, _ in workers.reads):
            # The script may set what they read in a way that does not name it. `eval` sets nothing.
            for index in self._script_units:
                accesses += [access for access in self._traces[index].dynamic_accesses if access.through != "eval"]
        for access in accesses:
            if access.is_in_script:
                raise NoSafeGuard(f"{access.clause}, which hides what workers need")
        if not workers.ordered_sets.isdisjoint(self._traced.heap.reachable(workers.uses)):
            raise NoSafeGuard("workers go through a global set, whose order is another in each process", "sort it")

    def _refuse_late_environment(self) -> None:
        # A fork server keeps the environment that it started with.
        for index in range(self._first_start, self._last_start + 1):
            variables = {name for name in self._traces[index].changes if name.startswith(ENVIRONMENT_PREFIX)}
            if _may_share_state(variables, self._traced.workers.observes):
                raise NoSafeGuard(f"workers read the environment, which {self._line(index)} changes after they start")

    # What workers and importers need.

    def _slots_read_by_workers(self) -> list[Slot]:
        workers = self._traced.workers
        slots = self._traced.depends_on(workers) - {SEARCH_PATH}
        libraries = workers.libraries | {package_of(owner.maker) for owner, _ in slots}
        slots |= {library_slot(name) for name in libraries}
        slots |= {(PROCESS, name) for _, name in self._writes.get(PROCESS, ()) if name.startswith("setting:")}
        # A DataLoader seeds each of its workers itself.
        generators = workers.draws if self._traced.has_pools else set()
        for generator in generators:
            seeders = [index for index in self._script_units if generator in self._traces[index].seeds]
            if generator == "random":
                # A fork seeds `random` anew, so that workers do not all draw the same numbers.
                self._must_guard |= dict.fromkeys(seeders, "would give every worker the same random numbers")
            elif seeders:
                slots.add((PROCESS, generator))
        return self._written_slots(slots)

    def _needed_by_workers(self, slot: Slot) -> Iterator[tuple[int, _Need]]:
        """Yield the units that give a slot the value that it has when workers start."""
        need = _Need(self._describe(slot, self._traced.workers))
        owner, writers = slot[0], self._writers(slot)
        # A variable does not exist until it is set, but an object or a setting has an earlier state.
        created = writers[0] if owner.kind == "module" else self._first_stored.get(owner, 0)
        for index in writers:
            if index > self._last_start:
                self._must_guard[index] = f"changes {need.what} after workers have read it"
            elif index not in self._unguarded_starts and any(created <= start < index for start in self._starts):
                raise NoSafeGuard(f"workers read {need.what}, which {self._line(index)} changes after they start")
        for index in self._setters(slot, self._last_start + 1, need):
            yield index, need

    def _needed_by_importers(self) -> Iterator[tuple[int, _Need]]:
        for path, trace in sorted(self._traced.importers.items()):
            if trace.dynamic_accesses:
                raise NoSafeGuard(f"{path} imports this file, and {trace.dynamic_accesses[0].clause}", _SHARE_IT)
            for slot in self._written_slots(self._traced.depends_on(trace) | {SEARCH_PATH}):
                need = _Need(self._describe(slot, trace), importer=path)
                for index in self._setters(slot, len(self._units), need):
                    yield index, need

    @cached_property
    def _first_stored(self) -> dict[HeapObject, int]:
        """For each object, the first unit that puts it in a global variable."""
        heap = self._traced.heap
        first_stored: dict[HeapObject, int] = {}
        for index, trace in enumerate(self._traces):
            stored = [obj for owner, name in trace.writes if owner.kind == "module" for obj in heap.get(owner, name)]
            for obj in heap.reachable(stored):
                first_stored.setdefault(obj, index)
        return first_stored

    def _describe(self, slot: Slot, reader: Trace) -> str:
        """Name a slot for a message. An object is named by a variable through which `reader` gets it."""
        owner, name = slot
        if owner == PROCESS:
            prefix, _, subject = name.rpartition(":")
            if prefix or slot == SEARCH_PATH:
                return f"the set-up of `{subject}`"
            return f"the random generator of `{subject}`"
        if owner.kind in ("module", "frame"):
            return f"`{name}`" if name else "a global"
        heap = self._traced.heap
        variables = [
            variable
            for module, variable in reader.reads
            if module.kind == "module" and owner in heap.reachable(heap.get(module, variable))
        ]
        return f"`{min(variables)}`" if variables else "a global"

    # Which units write a slot.

    def _written_slots(self, slots: set[Slot]) -> list[Slot]:
        """Return the slots that any unit writes. Variables come first, as they make the plainest message."""
        written = [slot for slot in slots if self._writers(slot)]
        return sorted(written, key=lambda slot: (slot[0].kind != "module", self._writers(slot)[0], slot[1]))

    def _writers(self, slot: Slot) -> list[int]:
        owner, name = slot
        writers = {index for index, written in self._writes.get(owner, ()) if name == written or ANY in (name, written)}
        if owner == PROCESS and ":" in name:
            # What a module sets up when it is imported, it sets up in a worker too.
            writers = set(filter(self._is_in_script, writers))
        return sorted(writers)

    def _setters(self, slot: Slot, before: int, need: _Need) -> Iterator[int]:
        """Yield the units that make up a slot's value at the unit `before`, back to the last that resets it."""
        for index in reversed(self._writers(slot)):
            if index >= before or self._is_irrelevant(index, slot, need):
                continue
            yield index
            if self._resets(index, slot):
                return

    def _is_irrelevant(self, index: int, slot: Slot, need: _Need) -> bool:
        """Tell whether guarding a unit makes no difference to the one who needs a slot that it writes."""
        if need.importer is None:
            # Workers inherit `sys.path`.
            return slot == SEARCH_PATH and index < self._first_start
        return not self._is_in_script(index) or self._units[index].is_guard

    def _resets(self, index: int, slot: Slot) -> bool:
        (owner, name), unit = slot, self._units[index]
        if owner == PROCESS:
            return name in self._traces[index].surely_seeds
        return owner.kind == "module" and owner.key is unit.module and name in unit.surely_bound()

    # Whether a unit can stay outside the guard.

    def _required_with(self, root: int, need: _Need, outside: set[int], *, allow_prints: bool = False) -> set[int]:
        """Return a unit and all that it depends on. Raise NoSafeGuard if any of them cannot be outside the guard."""
        # An importer asks more of a unit than workers do, so for one even those already outside are looked at.
        accepted = outside if need.importer is None else set()
        required: set[int] = set()
        pending = [root]
        while pending:
            index = pending.pop()
            if index in required or index in accepted:
                continue
            required.add(index)
            if clause := self._objection(index, need, allow_prints=allow_prints):
                raise need.refusal(clause)
            for slot in self._written_slots(self._slots_read_by(index)):
                pending += self._setters(slot, index, need)
        return required

    def _slots_read_by(self, index: int) -> set[Slot]:
        trace = self._traces[index]
        slots = self._traced.depends_on(trace)
        slots |= {(PROCESS, generator) for generator in trace.draws}
        slots |= {library_slot(name) for name in trace.libraries}
        if "torch" in trace.libraries:
            slots.add(setting_slot("torch.set_default_dtype"))
        return slots

    def _objection(self, index: int, need: _Need, *, allow_prints: bool) -> str | None:
        """Say why a unit cannot run in another process with the same result, if it cannot."""
        trace, line = self._traces[index], self._line(index)
        if index in self._unguarded_starts:
            return f"{line}, which sets it, also starts workers"
        if self._units[index].is_guard:
            return f"it is set under the guard on {line}"
        if index in self._must_guard:
            return f"{line} {self._must_guard[index]}"
        # Other modules print in each worker whatever is done to the script.
        may_print = allow_prints or not self._is_in_script(index)
        for hazard in trace.hazards:
            if not (hazard.only_prints and may_print):
                return hazard.clause
        for generator in trace.draws:
            if not any(generator in earlier.surely_seeds for earlier in self._traces[:index]):
                return f"{line} draws random numbers without a fixed seed, so each process would get others"
        return self._conflict_over_inherited_state(index, need)

    def _conflict_over_inherited_state(self, index: int, need: _Need) -> str | None:
        """Say how a unit conflicts with the files, variables, arguments and folder that a worker starts with."""
        trace, line = self._traces[index], self._line(index)
        since = min(index, self._first_start) if need.importer is None else 0
        for other_index in range(since, len(self._traces)):
            other = self._traces[other_index]
            if _may_share_state(trace.observes, other.changes):
                return (
                    f"{line} depends on the environment, arguments or folder, which {self._line(other_index)} changes"
                )
            if other_index > index and self._is_in_script(index) and _may_share_state(trace.changes, other.changes):
                return f"{line} would undo what {self._line(other_index)} sets in the environment"
            if _reads_files_written_by(trace, other):
                return f"{line} reads files that {self._line(other_index)} may change"
        if _reads_files_written_by(trace, self._traced.workers):
            return f"{line} reads files that a worker may change"
        if trace.changes and index > self._first_start:
            return f"{line} changes the environment after workers have started"
        return None

    def _belongs_outside(self, index: int) -> bool:
        """Tell whether a unit is an import, a definition, or a setting for workers that are yet to start."""
        if any(_is_definition(node) for node in in_scope(self._units[index].statements)):
            return True
        trace = self._traces[index]
        return trace.is_setting and not trace.seeds and index < self._last_start

    def _may_stay_outside(self, index: int, outside: set[int]) -> bool:
        """Tell whether a unit that nobody needs is harmless and cheap, and has all that it needs outside already."""
        trace = self._traces[index]
        if index >= self._first_start or trace.files_read or trace.seeds or trace.draws:
            return False
        try:
            required = self._required_with(index, _Need(), outside)
        except NoSafeGuard:
            return False
        return not any(self._is_in_script(other) for other in required - {index})


def _is_definition(node: ast.AST) -> bool:
    makes_class = isinstance(node, ast.Assign) and last_name(node.value) in _CLASS_MAKERS
    return makes_class or isinstance(node, (*DEFINITIONS, *IMPORTS))


def _reads_files_written_by(reader: Trace, writer: Trace) -> bool:
    return any(read.may_overlap(written) for read in reader.files_read for written in writer.files_written)


def _may_share_state(first: Collection[str], second: Collection[str]) -> bool:
    """Tell whether two sets of inherited state, as in `Trace.observes`, may have something in common."""
    return any(_may_be_same(left, right) for left in first for right in second)


def _may_be_same(left: str, right: str) -> bool:
    if ENVIRONMENT_PREFIX in (left, right):
        return left.startswith(ENVIRONMENT_PREFIX) and right.startswith(ENVIRONMENT_PREFIX)
    return left == right
