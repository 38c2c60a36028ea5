"""Running code that can still be improved: a draft, or a launch with several candidates.

The scheduler hands such a launch to its `Tuner`, whether the call came through Python, the native
dispatcher or a graph. The tuner runs a version of it, and times that. Code that has taken real time
gets its next versions from the background. No iteration ever runs twice.
"""

import ctypes
import json
import math
import struct
from collections.abc import Callable
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from tack.backends.cpu.machine_code import Linked, MachineCode, ScheduleRecord, new_schedule
from tack.backends.cpu.shared_words import Pool, Schedule
from tack.backends.cpu.trials import Trials
from tack.ir.arithmetic import STRUCT_CODES
from tack.ir.machine import Machine
from tack.runtime.disk import serialize, store
from tack.runtime.disk.settings import is_one_of_many_ranks
from tack.runtime.plan import Plan, Step
from tack.runtime.system.locks import LateModule, compiling, however_deep

if TYPE_CHECKING:
    from tack.backends.cpu import building
    from tack.runtime.background import assistants, tasks
else:
    building = LateModule("tack.backends.cpu.building")
    assistants = LateModule("tack.runtime.background.assistants")
    tasks = LateModule("tack.runtime.background.tasks")

# Code is improved once it has used up this patience. A launch takes its time from that, and some
# more, so that a loop of tiny launches counts too. A draft that gets many units takes all of it.
PATIENCE_SECONDS, _SECONDS_PER_LAUNCH, _MANY_UNITS = 0.05, 0.001, 2**16
_SLICE_SECONDS = 0.005  # A draft runs for about this long between two looks for better code.
_DOUBT_FACTOR = 10  # The time of a launch with other candidates counts so many times.
_LEAST_TRIAL_SECONDS = 30e-6
# A version that may be much slower first runs this fraction of a long launch, and then gives way.
_PROBES_PER_LAUNCH, _LONG_SECONDS, _HOPELESS = 8, 0.002, 2.5

_BEGIN, _RATE = Schedule.BEGIN.value, Schedule.RATE.value


class _State(NamedTuple):
    code: MachineCode
    linked: list[Linked]  # By version.
    trials: list[Trials]  # By launch.


class _Launch(NamedTuple):
    number: int
    pool: int
    arguments: ctypes.c_char_p
    units: int

    @property
    def threads(self) -> int:
        return ctypes.c_int64.from_address(self.pool + 8 * Pool.SEATS).value


class Tuner:
    """Threads may share it. Each launch holds on to the state that it runs, and so to its code."""

    def __init__(
        self,
        plan: Plan,
        code: MachineCode,
        machine: Machine,
        key: store.Key | None,
        launcher: Callable[..., int],
    ) -> None:
        """Better code and the winners go into the disk cache under `key`."""
        self._plan, self._machine, self._key, self._launcher = plan, machine, key, launcher
        self._task: tasks.Task[_State] | None = None
        self._seconds = 0.0
        self._slices = [0] * len(plan.steps)  # In units.
        self._layouts = [_integers_of(step) for step in plan.steps]
        self._entries = [partial(self._launch, number) for number in range(len(plan.steps))]
        # What callers are given. Their addresses never change.
        self.schedules = [new_schedule(0, 1, is_predictable=False) for _ in plan.steps]
        self._adopt(self._linked(code, []))

    @property
    def is_draft(self) -> bool:
        return self._state.code.is_draft

    def _launch(self, number: int, pool: int, arguments: int, units: int) -> None:
        launch, done = _Launch(number, pool, ctypes.c_char_p(arguments), units), 0
        state = self._state
        if state.code.is_draft:
            done = self._run_draft(state, launch)
        if done == units:
            return
        state = self._state
        if done or state.code.candidates[number] == 1:
            self._run(state.linked[0], launch, done, units)
        elif not state.code.is_complete:
            self._spend(state, self._run_whole(state, 0, launch) * _DOUBT_FACTOR)
        else:
            self._run_fastest(state, launch)

    def _run(self, linked: Linked, launch: _Launch, begin: int, end: int) -> float:
        """Gives the seconds that it took."""
        schedule = linked.schedules[launch.number]
        if begin:  # Another thread may be using the record, from its own beginning.
            schedule = type(schedule).from_buffer_copy(schedule)
            schedule[_BEGIN], schedule[Schedule.SHORT] = begin, 0
        started = perf_counter()
        self._launcher(schedule, launch.pool, launch.arguments, end)
        return perf_counter() - started

    # --- Drafts ---

    def _run_draft(self, draft: _State, launch: _Launch) -> int:
        """In slices, until there is better code. Gives the number of units that it ran."""
        number, units, done = launch.number, launch.units, 0
        self._spend(draft, PATIENCE_SECONDS if units >= _MANY_UNITS else _SECONDS_PER_LAUNCH)
        while done < units and self._state is draft:
            # Cheap iterations may be followed by costly ones.
            size = min(self._slices[number] or launch.threads, max(units // 8, 4096))
            end = min(done + size, units)
            seconds = self._run(draft.linked[0], launch, done, end)
            fitting = int((end - done) * _SLICE_SECONDS / max(seconds, 1e-6))
            self._slices[number], done = fitting if fitting > launch.threads else 0, end
            self._spend(draft, seconds)
        grain = self._state.linked[0].schedules[number][Schedule.GRAIN]
        if (end := min(done + -done % grain, units)) > done:
            self._run(draft.linked[0], launch, done, end)
        return end

    # --- Candidates ---

    def _run_whole(self, state: _State, version: int, launch: _Launch) -> float:
        seconds = self._run(state.linked[version], launch, 0, launch.units)
        # By its rate, the scheduler runs version 0 itself where that is over too soon to matter.
        rate = -1 if version else state.linked[0].schedules[launch.number][_RATE]
        self.schedules[launch.number][_RATE] = rate
        return seconds

    def _run_fastest(self, state: _State, launch: _Launch) -> None:
        trials, layout = state.trials[launch.number], self._layouts[launch.number]
        integers = layout.unpack(ctypes.string_at(launch.arguments, layout.size))
        size, units = (launch.threads, launch.units, *integers), launch.units
        if (winner := trials.winner(size)) is not None:
            self._run_whole(state, winner, launch)
            return
        contest = trials.contest(size)
        version, (best, leader) = contest.next_version, contest.leader
        if version != leader and best * units > _LONG_SECONDS:
            seconds = self._run_warily(state, launch, version, leader, best)
        else:
            seconds = self._run_whole(state, version, launch)
        is_telling = version or seconds > _LEAST_TRIAL_SECONDS
        if is_telling and trials.record(size, version, seconds / units):
            self._save(state.code)

    def _run_warily(
        self, state: _State, launch: _Launch, version: int, leader: int, best: float
    ) -> float:
        """Gives the seconds that `version` took, or would have taken for the whole launch."""
        grain = max(each.schedules[launch.number][Schedule.GRAIN] for each in state.linked)
        units, round = launch.units, grain * launch.threads
        if not (probed := units // _PROBES_PER_LAUNCH // round * round):
            return self._run_whole(state, version, launch)
        seconds = self._run(state.linked[version], launch, 0, probed)
        if seconds > _HOPELESS * best * probed:
            self._run(state.linked[leader], launch, probed, units)
            return seconds * units / probed
        return seconds + self._run(state.linked[version], launch, probed, units)

    # --- Better code ---

    def _spend(self, state: _State, seconds: float) -> None:
        self._seconds += seconds
        if self._seconds < PATIENCE_SECONDS or state is not self._state:
            return
        if (task := self._task) is None:
            if is_one_of_many_ranks():  # Each would compile the same, on cores that are all busy.
                self._adopt(state, is_final=True)
            else:
                purpose = f"tune the kernel '{self._plan.outline.name}'"
                self._task = tasks.Task(purpose, partial(self._improved, state))
        elif task.is_done:
            better = None
            try:
                better = task.result()  # Its warning may be an error.
            finally:
                self._adopt(better or state, is_final=better is None)

    def _improved(self, state: _State) -> _State:
        """On a background thread."""
        plan, machine = self._plan, json.dumps(self._machine).encode()
        program = plan.encoded or however_deep(lambda: serialize.encode(plan.program))
        parts = [machine, *program, *state.code.artifact()]
        code = MachineCode.of(assistants.call(building, "improved", parts))
        self._save(code)
        with compiling():
            return self._linked(code, [] if state.code.is_draft else state.linked)

    def _linked(self, code: MachineCode, already: list[Linked]) -> _State:
        more = [Linked(version, self._plan.steps) for version in code.versions[len(already) :]]
        return _State(code, [*already, *more], list(map(Trials, code.candidates, code.winners)))

    def _adopt(self, state: _State, *, is_final: bool = False) -> None:
        """The scheduler reads the records meanwhile, so the word that lets it act comes last."""
        self._state, self._task, self._seconds = state, None, -math.inf if is_final else 0.0
        for number, schedule in enumerate(self.schedules):
            if is_final or not state.code.is_draft:
                _copy_code(state.linked[0].schedules[number], schedule)
            has_choice = state.code.is_draft or state.code.candidates[number] > 1
            schedule[Schedule.TUNER] = id(self._entries[number]) * (has_choice and not is_final)

    def _save(self, code: MachineCode) -> None:
        if self._key is not None:
            store.write(self._key, code.artifact())


def _copy_code(source: ScheduleRecord, target: ScheduleRecord) -> None:
    for field in Schedule.ENTRY, Schedule.GRAIN, Schedule.IS_PREDICTABLE, Schedule.LOCAL_BYTES:
        target[field] = source[field]
    target[Schedule.OPEN], target[Schedule.MERGE] = source[Schedule.OPEN], source[Schedule.MERGE]


def _integers_of(step: Step) -> struct.Struct:
    """Picks the integers out of a launch's arguments."""
    codes = [
        f"{STRUCT_CODES[p.type.name]}{8 - p.type.itemsize}x" if p.type.is_integer else "8x"
        for p in step.params
    ]
    return struct.Struct(f"={8 * len(step.buffers)}x{''.join(codes)}")
