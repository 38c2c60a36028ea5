"""Runs a case on each engine, and says where one first departs from the oracle."""

import functools
import hashlib
import linecache
import operator
import re
import traceback
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, replace

from support.devices.threads import Threads
from support.engines import DEVICE, engine_device
from support.tables import tables_at_any_size

import tack
from fuzz.case import Alias, Records, arrays_of, is_outer, parameters_of
from fuzz.fences import WITHOUT_ADDRESSES, Fences, array_at
from fuzz.oracle.verdict import (
    Observation,
    is_a_refusal,
    is_about_a_check,
    is_about_a_race,
    objection,
    objection_to_notes,
)
from tack.backends.cpu.backend import CpuBackend
from tack.backends.interpreter import InterpreterBackend
from tack.ir.machine import Machine
from tack.runtime.devices import is_debugging

LANE_COUNTS = (4, 8, 16, 32, 64)
_CALLS_TO_GO_NATIVE = 9


@dataclass(frozen=True)
class Failure:
    engine: str
    kind: str  # "crash", "timeout", one of `verdict`'s, or the name of an exception.
    detail: str

    @property
    def signature(self):
        """What shrinking must keep. For an exception, that includes how its message starts."""
        message = re.sub(r"fuzz_\w+\.py|\S*\d\S*", "", self.detail)
        return self.engine, self.kind, message.split()[:3] if self.kind[0].isupper() else None

    def __str__(self):
        return f"{self.kind} on {self.engine}: {self.detail}"


def present_gpus():
    if DEVICE != "cpu":
        return (DEVICE,)
    return ("cuda",) if tack.device_count("cuda") else ()


def engines_for(seed, gpus):
    """Compiling takes most of the time, so the lane counts take turns."""
    scalar = ("scalar", "inner4", "inner8")[seed % 3]  # They differ only in some inner loops.
    simd = f"simd{LANE_COUNTS[seed % len(LANE_COUNTS)]}"
    return ("interpreter", "draft", scalar, simd, *["debug"] * (seed % 7 < 4), *gpus)


@functools.cache
def _device(engine):
    if engine == "interpreter":
        return tack.Device(InterpreterBackend())
    if engine == "threads":
        return tack.Device(Threads())
    if engine == "draft":
        return engine_device(engine)
    if engine == "scalar":
        return tack.Device(CpuBackend(policy="scalar"))
    if match := re.fullmatch(r"(simd|inner)(\d+)", engine):
        # Any CPU runs any width: LLVM splits the vectors that are too wide for it.
        policy, lanes = match[1], int(match[2])
        machine = Machine(32 * lanes, has_masked_memory=lanes in (16, 64))
        return tack.Device(CpuBackend(policy=policy, machine=machine))
    return tack.device("cpu" if engine == "debug" else engine)


def compare(case, expected, engines, announce=lambda engine: None, tally=None):
    """The first failure, or None. What was tried is counted in `tally`."""
    tally = Counter() if tally is None else tally
    if not all(each.is_exact for each in expected):
        engines = dict.fromkeys(["interpreter", *engines])
    expected = list(expected)
    for number, engine in enumerate(engines):
        announce(engine)
        try:
            with (
                _loaded(case.source) as kernel,
                _device(engine),
                _debugging(engine == "debug"),
                tables_at_any_size(),
            ):
                # Every engine gets the same proofs, so only the first is asked about them.
                trial = _Trial(kernel, engine, tally, inspects=number == 0)
                found = trial.objection(case, expected)
        except Exception as error:
            if re.search(r"has no (atomics on )?[iuf]\d", str(error)) and engine in present_gpus():
                tally["kernels that the device lacks a type or an atomic for"] += 1
                continue
            frames = "".join(traceback.format_tb(error.__traceback__, -3))
            return Failure(engine, type(error).__name__, f"{error}\n{frames}")
        if found:
            return Failure(engine, *found)
    return None


@contextmanager
def _loaded(source):
    file = f"fuzz_{hashlib.sha256(source.encode()).hexdigest()[:8]}.py"
    linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
    try:
        module = {"__name__": file.removesuffix(".py")}
        exec(compile(source, file, "exec"), module)
        yield module["main"]
    finally:
        linecache.cache.pop(file, None)


@contextmanager
def _debugging(is_enabled):
    before = is_debugging()
    tack.set_debug(is_enabled)
    try:
        yield
    finally:
        tack.set_debug(before)


class _Trial:
    """The calls of one kernel on one engine."""

    def __init__(self, kernel, engine, tally, *, inspects):
        self._kernel, self._engine, self._tally, self._inspects = kernel, engine, tally, inspects

    def objection(self, case, expected):
        """Where the oracle is not exact, the first engine's result replaces it in `expected`."""
        for number, side in self._schedule(case, expected):
            call = case.calls[number]
            seen = self._observed(call, Fences(_device(self._engine), side))
            if not (outcome := expected[number]).is_exact:
                outcome.ledger.is_erratic |= bool(seen.error or outcome.ledger.faults)
                outcome = replace(outcome, arrays=seen.arrays, result=seen.result, is_exact=True)
                expected[number] = outcome
            is_strict = self._engine == "debug"
            found = objection(case.source, call, seen, outcome, finds_every_race=is_strict)
            if self._inspects and not (found or is_a_refusal(seen.error)):
                found = self._inspected(call, outcome.ledger)
            collides = bool(outcome.ledger.collisions) and not seen.error
            self._tally["calls with colliding updates"] += collides
            if found:
                return found[0], f"in call {number}, " * (len(case.calls) > 1) + found[1]
        return None

    def _schedule(self, case, expected):
        """Each call's number, with the side for its fences."""
        numbers = range(len(case.calls))
        if self._engine.startswith(WITHOUT_ADDRESSES):
            numbers = [k for k in numbers if not any(map(_needs_address, case.calls[k].values()))]
        if self._engine in ("interpreter", "debug"):
            return [(number, number % 2) for number in numbers]
        schedule = once = [(number, side) for number in numbers for side in (0, 1)]
        if case.is_hot:  # A table that is made for one call must turn away those that it misfits.
            passing = [k for k in numbers if not expected[k].ledger.faults]
            for number in passing[:1] + passing[-2:]:
                schedule = schedule + [(number, 0)] * _CALLS_TO_GO_NATIVE + once
        return schedule

    def _observed(self, call, fences):
        arrays, arguments = _placed(self._kernel, call, fences)
        result, error, countdown = None, None, self._kernel._countdown
        try:
            result = self._kernel(*arguments)
            self._tally["calls on the native path"] += self._kernel._countdown == countdown
            values = {name: array.numpy() for name, array in arrays.items()}  # A GPU raises here.
        except Exception as raised:
            if not (is_about_a_race(error := raised) or is_about_a_check(error)):
                raise
            values = {name: array.numpy() for name, array in arrays.items()}
        self._tally["calls"] += 1
        self._tally["index errors"] += isinstance(error, IndexError)
        self._tally["races refused"] += is_about_a_race(error)
        return Observation(values, result, error, fences.are_intact())

    def _inspected(self, call, ledger):
        """A wrong proof shows here, also if another check fails or the iterations run in order."""
        if not (ledger.faults or ledger.collisions):
            return None
        _, arguments = _placed(self._kernel, call, Fences(_device(self._engine), 0))
        return objection_to_notes(tack.inspect(self._kernel, *arguments, mode="ir"), ledger)


def _needs_address(argument):
    return isinstance(argument, Alias) and (argument.offset or argument.shape)


def _placed(kernel, call, fences):
    """The arrays that own memory, by name, and the kernel's arguments. It binds the outer names."""
    arrays = {name: fences.array(data) for name, data in arrays_of(call).items()}
    arguments = []
    for name in parameters_of(call):
        if isinstance(each := call[name], Alias):
            base = arrays[each.base]
            base = each.cut.of(base) if each.cut else base
            arguments.append(_view(base, each) if _needs_address(each) else base)
        elif isinstance(each, Records):
            cls, is_one = kernel.__wrapped__.__globals__[each.cls], each.layout == "one"
            shape = arrays[each.bases[0][1]].shape
            records = tack.zeros(shape, cls, layout="aos" if is_one else each.layout)
            for leaf, base in each.bases:
                arrays[base] = operator.attrgetter(leaf)(records)
                arrays[base][...] = call[base].values
            arguments.append(records[0] if is_one else records)
        else:
            arguments.append(arrays.get(name, each))
        if is_outer(name):
            kernel.__wrapped__.__globals__[name] = arguments.pop()
    return arrays, arguments


def _view(array, alias):
    buffer, shape = array._buffers[0], alias.shape or (len(array) - alias.offset,)
    address = buffer.address + alias.offset * array.dtype.itemsize
    return array_at(address, shape, array.dtype, array.device, is_shared=buffer.is_shared)
