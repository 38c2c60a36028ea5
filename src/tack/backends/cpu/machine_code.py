"""A kernel's machine code for the CPU: as the disk cache holds it, and as the scheduler runs it."""

import ctypes
import json
import struct
import sys
from collections.abc import Sequence
from typing import NamedTuple, Self, TypeAlias

from tack.backends.cpu.shared_words import Schedule
from tack.codegen.interface import PRINTER
from tack.ir.machine import Choice
from tack.ir.texts import format_values
from tack.ir.types import SCALAR_TYPES
from tack.runtime.jit import jit
from tack.runtime.plan import Step

ScheduleRecord: TypeAlias = "ctypes.Array[ctypes.c_int64]"
Winners: TypeAlias = dict[tuple[int, ...], int]  # The fastest version, by the size of a launch.


class Version(NamedTuple):
    """One compilation of all the launches."""

    choices: list[Choice]
    local_bytes: list[int]  # By launch.
    exports: list[str]
    image: bytes


class MachineCode(NamedTuple):
    """Version k has each launch's candidate strategy number k. All give the same bits.

    At first there is only version 0. In a *draft* even that is plain code, which was quick to make.
    """

    is_disjoint: bool
    is_draft: bool
    versions: list[Version]
    candidates: list[int]  # How many each launch has.
    winners: list[Winners]  # By launch.

    @property
    def is_complete(self) -> bool:
        return not self.is_draft and len(self.versions) == max(self.candidates, default=1)

    def artifact(self) -> list[bytes]:
        versions = [version[:-1] for version in self.versions]
        winners = [list(each.items()) for each in self.winners]
        header = json.dumps([self.is_disjoint, self.is_draft, versions, self.candidates, winners])
        return [header.encode(), *(version.image for version in self.versions)]

    @classmethod
    def of(cls, artifact: Sequence[bytes]) -> Self:
        is_disjoint, is_draft, described, candidates, pairs = json.loads(artifact[0])
        versions = [
            Version([Choice(*each) for each in choices], local_bytes, exports, image)
            for (choices, local_bytes, exports), image in zip(described, artifact[1:], strict=True)
        ]
        winners = [{tuple(size): winner for size, winner in each} for each in pairs]
        return cls(is_disjoint, is_draft, versions, candidates, winners)


class Linked:
    """A version that is ready to run, for as long as this lives. Make it under `compiling()`."""

    is_draft = False  # A draft runs only through a `Tuner`.

    def __init__(self, version: Version, steps: Sequence[Step]) -> None:
        self._library = jit().link(version.image, version.exports, {PRINTER: id(_print)})
        self.schedules: list[ScheduleRecord] = []
        for step, choice, nbytes in zip(steps, version.choices, version.local_bytes, strict=True):
            grain = choice.grain if step.groups is None else 1
            schedule = new_schedule(self._library[step.entry], grain, step.is_predictable)
            schedule[Schedule.LOCAL_BYTES] = nbytes
            if f"{step.entry}.open" in version.exports:
                schedule[Schedule.OPEN] = self._library[f"{step.entry}.open"]
                schedule[Schedule.MERGE] = self._library[f"{step.entry}.merge"]
            self.schedules.append(schedule)


def new_schedule(entry: int, grain: int, is_predictable: bool) -> ScheduleRecord:
    schedule = (ctypes.c_int64 * Schedule.SIZE)()
    schedule[Schedule.ENTRY], schedule[Schedule.GRAIN] = entry, grain
    schedule[Schedule.IS_PREDICTABLE], schedule[Schedule.RATE] = is_predictable, -1
    return schedule


def _print(description: bytes, record: int) -> None:
    template, codes, names = json.loads(description)
    values = struct.unpack(codes, ctypes.string_at(record, struct.calcsize(codes)))
    types = [next(type for type in SCALAR_TYPES if type.name == name) for name in names]
    sys.stdout.write(format_values(template, zip(values, types, strict=True)))
