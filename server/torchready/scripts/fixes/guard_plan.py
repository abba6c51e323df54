"""Decide which top-level statements go under the main guard.

The main process runs every statement either way. A worker runs only those outside the guard, so each of them must be
harmless to repeat, and together they must give what a forked worker would have found.
"""

import ast
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import groupby
from typing import NamedTuple

from torchready.scripts.events import Analysis
from torchready.scripts.fixes.tracing.files import may_overlap
from torchready.scripts.fixes.tracing.heap import ANY, PROCESS, Place, Thing
from torchready.scripts.fixes.tracing.program import Program
from torchready.scripts.fixes.tracing.state import SEARCH_PATH
from torchready.scripts.fixes.tracing.tracer import Tracer, Whole, surely_bound
from torchready.scripts.rules.missing_main_guard import unguarded_starts
from torchready.scripts.syntax import DEFINITIONS, IMPORTS, in_scope, is_guard, last_name

_CLASS_MAKERS = ("namedtuple", "NamedTuple", "make_dataclass", "Enum", "IntEnum")
_PASS_IT = "hand that to the workers, as an argument of the Dataset or of the task"
_SHARE_IT = "move what that file needs into a function or a module of its own"

Block = list[ast.stmt]
"""Statements that get one guard."""


class NoSafeGuard(Exception):
    """Its message says why, as a clause."""

    def __init__(self, reason: str, remedy: str = _PASS_IT) -> None:
        super().__init__(reason)
        self.remedy = remedy
        """What the user can do about it, as a clause."""


class _Need(NamedTuple):
    """Who needs something, for a message."""

    who: str
    what: str = ""
    is_importer: bool = False
    """Unlike a worker, an importer inherits nothing from the guarded statements."""

    def refused(self, clause: str) -> NoSafeGuard:
        return NoSafeGuard(f"{self.who} {self.what}, but {clause}", _SHARE_IT if self.is_importer else _PASS_IT)


class Planner:
    """Units are known by their position in the program. Raises NoSafeGuard."""

    def __init__(self, analysis: Analysis, exported: Mapping[str, Collection[str]]) -> None:
        """`exported` has, for each other file, the names that it takes from the script."""
        self._program = program = Program(analysis.source, analysis.modules)
        self._tracer = Tracer(program, exported)
        self._units, self._traces = program.units, self._tracer.units
        self._own = [index for index, unit in enumerate(program.units) if unit.module is program.script]
        self._unguarded = self._holding({start.site.statement for start in unguarded_starts(analysis)})
        starts = self._holding({start.site.statement for start in analysis.starts})
        self._first = min(starts)
        # A loader may also be iterated where the rules lose track of it.
        self._starts = starts | {index for index in self._own if index > self._first and self._may_start(index)}
        self._writers: dict[Thing, list[tuple[int, str]]] = {}
        for index, trace in enumerate(self._traces):
            for owner, key in trace.writes:
                self._writers.setdefault(owner, []).append((index, key))
        self._allows_prints = False
        self._barred: dict[int, str] = {}
        """The units that must be guarded for the workers' sake, each with a clause that says why."""

    def plan(self, *, allows_prints: bool = False) -> list[Block]:
        self._allows_prints, self._barred = allows_prints, {}
        self._refuse_what_no_guard_mends()
        outside: set[int] = set()
        roots = [root for place in self._worker_places() for root in self._seen_by_workers(place)]
        for index, need in (*roots, *self._needed_by_importers()):
            self._keep(index, need, outside)
        self._allows_prints = False
        for index in filter(self._belongs_outside, self._own):
            with suppress(NoSafeGuard):
                outside = self._with(index, outside)
        blocks, is_guarding = [], False
        for index in self._own:
            # Past the first guarded statement, harmless ones join it, which spares the file many small guards.
            if index not in outside and not is_guarding and self._may_stay(index, outside):
                outside.add(index)
            is_guarding = index not in outside and not is_guard(self._units[index].statements[0])
            blocks.append((is_guarding, self._units[index].statements))
        runs = (run for is_guarded, run in groupby(blocks, lambda block: block[0]) if is_guarded)
        return [[statement for _, statements in run for statement in statements] for run in runs]

    def _holding(self, statements: set[ast.stmt | None]) -> set[int]:
        return {index for index in self._own if not statements.isdisjoint(self._units[index].statements)}

    def _may_start(self, index: int) -> bool:
        trace = self._traces[index]
        held = self._tracer.heap.within(trace.uses, ("function", "class"))
        return bool(trace.hazards) and (trace.touches_workers or any(one.kind in ("loader", "pool") for one in held))

    def _line(self, index: int) -> str:
        unit = self._units[index]
        return self._program.place(unit.module, unit.statements[0])

    def _refuse_what_no_guard_mends(self) -> None:
        for trace in self._traces[: self._own[0]]:
            if trace.damage:
                raise NoSafeGuard(
                    f"each worker imports the project's modules again, and {trace.damage[0]}",
                    "move that into a function",
                )
        workers = self._tracer.workers
        reads_script = any(owner.key is self._program.script for owner, _ in workers.reads)
        hidden = [
            clause for index in self._own for clause in self._traces[index].hidden_names if "`eval`" not in clause
        ]
        for clause in (*workers.hidden_names, *(hidden if reads_script else ())):
            if " of " not in clause:
                raise NoSafeGuard(f"{clause}, which hides what workers need")
        if not workers.ordered_sets.isdisjoint(self._tracer.heap.within(workers.uses)):
            raise NoSafeGuard("workers go through a global set, whose order is another in each process", "sort it")
        for index in self._own:
            # A fork server keeps the environment that it started with.
            changed = {key for key in self._traces[index].changes if key.startswith("env:")}
            if self._first <= index <= max(self._starts) and _meet(changed, workers.observes):
                raise NoSafeGuard(f"workers read the environment, which {self._line(index)} changes after they start")

    def _worker_places(self) -> list[Place]:
        workers = self._tracer.workers
        places = self._tracer.depends_on(workers) - {SEARCH_PATH}
        libraries = workers.libraries | {thing.maker.partition(".")[0] for thing, _ in places}
        places |= {(PROCESS, f"library:{name}") for name in libraries}
        places |= {(PROCESS, key) for _, key in self._writers.get(PROCESS, ()) if key.startswith("setting:")}
        for generator in workers.draws if self._tracer.has_pools else ():
            seeders = [index for index in self._own if generator in self._traces[index].seeds]
            if generator == "random":
                # A fork seeds `random` anew, so that workers do not all draw the same numbers.
                self._barred |= dict.fromkeys(seeders, "would give every worker the same random numbers")
            elif seeders:
                places.add((PROCESS, generator))
        return self._in_order(places)

    def _in_order(self, places: set[Place]) -> list[Place]:
        """Those that anything sets. Variables come first, as they make the plainest message."""
        return sorted(
            filter(self._writers_of, places),
            key=lambda place: (place[0].kind != "module", self._writers_of(place)[:1], place[1]),
        )

    def _writers_of(self, place: Place) -> list[int]:
        owner, key = place
        writers = {index for index, written in self._writers.get(owner, ()) if ANY in (key, written) or key == written}
        if owner == PROCESS and ":" in key:
            # What a module sets up when it is imported, it sets up in a worker too.
            writers &= set(self._own)
        return sorted(writers)

    def _seen_by_workers(self, place: Place) -> Iterator[tuple[int, _Need]]:
        """The units that give a place the value that it has when workers start."""
        need = _Need("workers need", self._name(place, self._tracer.workers))
        writers, last = self._writers_of(place), max(self._starts)
        # A variable does not exist until it is set, but an object or a setting has an earlier state.
        born = writers[0] if place[0].kind == "module" else self._births.get(place[0], 0)
        for index in writers:
            if index > last:
                self._barred[index] = f"changes {need.what} after workers have read it"
            elif index not in self._unguarded and any(born <= start < index for start in self._starts):
                raise NoSafeGuard(f"workers read {need.what}, which {self._line(index)} changes after they start")
        return ((index, need) for index in self._setters(place, last + 1, need))

    @cached_property
    def _births(self) -> dict[Thing, int]:
        """For each object, the first unit that puts it in a global variable."""
        heap, births = self._tracer.heap, dict[Thing, int]()
        for index, trace in reversed(list(enumerate(self._traces))):
            held = [thing for place in trace.writes if place[0].kind == "module" for thing in heap.get(*place)]
            births |= dict.fromkeys(heap.within(held), index)
        return births

    def _needed_by_importers(self) -> Iterator[tuple[int, _Need]]:
        for path, trace in sorted(self._tracer.importers.items()):
            for clause in trace.hidden_names:
                raise NoSafeGuard(f"{path} imports this file, and {clause}", _SHARE_IT)
            for place in self._in_order(self._tracer.depends_on(trace) | {SEARCH_PATH}):
                need = _Need(f"{path} needs", self._name(place, trace), is_importer=True)
                yield from ((index, need) for index in self._setters(place, len(self._units), need))

    def _name(self, place: Place, reader: Whole) -> str:
        owner, key = place
        if owner == PROCESS:
            kind, _, name = key.rpartition(":")
            return f"the set-up of `{name}`" if kind or place == SEARCH_PATH else f"the random generator of `{name}`"
        if owner.kind in ("module", "frame"):
            return f"`{key}`" if key else "a global"
        heap = self._tracer.heap
        holders = [
            name
            for (home, name) in reader.reads
            if home.kind == "module" and owner in heap.within(heap.get(home, name))
        ]
        return f"`{min(holders)}`" if holders else "a global"

    def _setters(self, place: Place, limit: int, need: _Need) -> Iterator[int]:
        """The units before `limit` that make up the value of a place there, the last first."""
        owner, key = place
        for index in reversed(self._writers_of(place)):
            is_inherited = place == SEARCH_PATH and not need.is_importer and index < self._first
            if index >= limit or is_inherited or (need.is_importer and self._is_skipped_by_import(index)):
                continue
            yield index
            if (
                owner.kind == "module"
                and owner.key is self._units[index].module
                and key in surely_bound(self._units[index])
            ):
                return
            if owner == PROCESS and key in self._traces[index].surely_seeds:
                return

    def _is_skipped_by_import(self, index: int) -> bool:
        """Or else is another module's, which an edit of the script leaves as it is."""
        return index < self._own[0] or is_guard(self._units[index].statements[0])

    def _keep(self, root: int, need: _Need, outside: set[int]) -> None:
        """Add a unit to those outside the guard, with all that it needs."""
        pending, seen = [root], set() if need.is_importer else set(outside)
        while pending:
            index = pending.pop()
            if index in seen:
                continue
            seen.add(index)
            if clause := self._objection(index, need):
                raise need.refused(clause)
            trace = self._traces[index]
            places = self._tracer.depends_on(trace) | {(PROCESS, generator) for generator in trace.draws}
            places |= {(PROCESS, f"library:{name}") for name in trace.libraries}
            places |= {(PROCESS, "setting:torch.set_default_dtype")} if "torch" in trace.libraries else set()
            for place in self._in_order(places):
                pending += self._setters(place, index, need)
        outside |= seen

    def _with(self, index: int, outside: set[int]) -> set[int]:
        more = set(outside)
        self._keep(index, _Need(""), more)
        return more

    def _objection(self, index: int, need: _Need) -> str | None:
        """Why a unit cannot run in another process with the same result."""
        trace, line, is_own = self._traces[index], self._line(index), index >= self._own[0]
        if index in self._unguarded:
            return f"{line}, which sets it, also starts workers"
        if is_guard(self._units[index].statements[0]):
            return f"it is set under the guard on {line}"
        if index in self._barred:
            return f"{line} {self._barred[index]}"
        for hazard in trace.hazards:
            if not hazard.only_prints or (is_own and not self._allows_prints):
                return hazard.clause
        for generator in sorted(trace.draws):
            if not any(generator in earlier.surely_seeds for earlier in self._traces[:index]):
                return f"{line} draws random numbers without a fixed seed, so each process would get others"
        # A worker inherits files, variables, arguments and the folder as they are when it starts.
        since = 0 if need.is_importer else min(index, self._first)
        for other, later in (*list(enumerate(self._traces))[since:], (-1, self._tracer.workers)):
            changer = self._line(other) if other >= 0 else "a worker"
            if other >= 0 and _meet(trace.observes, later.changes):
                return f"{line} depends on the environment, arguments or folder, which {changer} changes"
            if other > index and is_own and _meet(trace.changes, later.changes):
                return f"{line} would undo what {changer} sets in the environment"
            if any(may_overlap(read, written) for read in trace.files_read for written in later.files_written):
                return f"{line} reads files that {changer} may change"
        if trace.changes and index > self._first:
            return f"{line} changes the environment after workers have started"
        return None

    def _belongs_outside(self, index: int) -> bool:
        """Imports and definitions do, and so do settings for the workers that are yet to start."""
        if any(map(_defines, in_scope(self._units[index].statements))):
            return True
        trace = self._traces[index]
        return trace.is_setting and not trace.seeds and index < max(self._starts)

    def _may_stay(self, index: int, outside: set[int]) -> bool:
        """Whether a unit that nobody needs is harmless and cheap, and has all that it needs."""
        trace = self._traces[index]
        if index >= self._first or trace.files_read or trace.seeds or trace.draws:
            return False
        try:
            return all(other == index or other < self._own[0] for other in self._with(index, outside) - outside)
        except NoSafeGuard:
            return False


def _defines(node: ast.AST) -> bool:
    makes_class = isinstance(node, ast.Assign) and last_name(node.value) in _CLASS_MAKERS
    return makes_class or isinstance(node, (*DEFINITIONS, *IMPORTS))


def _meet(first: Collection[str], second: Collection[str]) -> bool:
    """Whether two sets of inherited state may share something. "env:" alone is any variable."""
    return any(one == two or ("env:" in (one, two) and one[:4] == two[:4]) for one in first for two in second)
