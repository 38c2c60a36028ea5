"""Runs a case on each engine, and says where the bits first differ from the oracle's."""

import functools
import hashlib
import linecache
import re
import traceback
from dataclasses import dataclass

import numpy as np
from engines import DEVICE

import tack
from fuzz.case import Alias, Data
from fuzz.oracle import Outcome
from fuzz.scalars import TYPE_OF
from tack.backends.cpu.backend import CpuBackend
from tack.backends.interpreter import InterpreterBackend
from tack.codegen.llvm.machine import Machine

LANE_COUNTS = (4, 8, 16, 32, 64)
_WITHOUT_ADDRESSES = ("opencl", "metal")  # There, no array can start one element into another.


@dataclass(frozen=True)
class Failure:
    engine: str
    kind: str  # "mismatch", "crash", "timeout", or the name of an exception.
    detail: str

    @property
    def signature(self):
        """What shrinking must keep. For an exception, that includes how its message starts."""
        is_exception = self.kind not in ("mismatch", "crash", "timeout")
        message = re.sub(r"fuzz_\w+\.py|\S*\d\S*", "", self.detail)
        return self.engine, self.kind, message.split()[:3] if is_exception else None

    def __str__(self):
        return f"{self.kind} on {self.engine}: {self.detail}"


def present_gpus():
    if DEVICE != "cpu":
        return (DEVICE,)
    return ("cuda",) if tack.device_count("cuda") else ()


def engines_for(seed, gpus):
    """Compiling takes most of the time, so the lane counts take turns."""
    scalar = ("scalar", "inner4", "inner8")[seed % 3]  # They differ only in some inner loops.
    return ("interpreter", scalar, f"simd{LANE_COUNTS[seed % len(LANE_COUNTS)]}", *gpus)


@functools.cache
def _device(engine):
    if engine == "interpreter":
        return tack.Device(InterpreterBackend())
    if engine == "scalar":
        return tack.Device(CpuBackend(policy="scalar"))
    if match := re.fullmatch(r"(simd|inner)(\d+)", engine):
        # Any CPU runs any width: LLVM splits the vectors that are too wide for it.
        policy, lanes = match[1], int(match[2])
        machine = Machine(32 * lanes, has_masked_memory=lanes in (16, 64))
        return tack.Device(CpuBackend(policy=policy, machine=machine))
    return tack.device(engine)


def compare(case, expected, engines, announce=lambda engine: None):
    """The first failure, or None. Where the oracle is not exact, the interpreter stands in."""
    if not expected.is_exact:
        engines, expected = dict.fromkeys(["interpreter", *engines]), None
    is_shifted = any(isinstance(each, Alias) and each.offset for each in case.arguments.values())
    for engine in engines:
        if is_shifted and engine.startswith(_WITHOUT_ADDRESSES):
            continue
        announce(engine)
        try:
            outcome = run(case, engine)
        except Exception as error:
            frames = "".join(traceback.format_tb(error.__traceback__, -3))
            return Failure(engine, type(error).__name__, f"{error}\n{frames}")
        expected = expected or outcome
        if difference := _difference(outcome, expected):
            return Failure(engine, "mismatch", difference)
    return None


def run(case, engine):
    file = f"fuzz_{hashlib.sha256(case.source.encode()).hexdigest()[:8]}.py"
    linecache.cache[file] = (len(case.source), None, case.source.splitlines(keepends=True), file)
    try:
        module = {"__name__": file.removesuffix(".py")}
        exec(compile(case.source, file, "exec"), module)
        with _device(engine):
            arrays = {name: _upload(data) for name, data in case.arrays.items()}
            arguments = [
                _view(arrays[each.base], each.offset)
                if isinstance(each, Alias)
                else arrays.get(name, each)
                for name, each in case.arguments.items()
            ]
            result = module["main"](*arguments)
            return Outcome({name: array.numpy() for name, array in arrays.items()}, result)
    finally:
        linecache.cache.pop(file, None)


def _upload(data: Data):
    type = getattr(tack, TYPE_OF[data.values.dtype])
    if data.layout is None:
        return tack.array(data.values, type)
    return tack.array(data.values, tack.vec(data.values.shape[-1], type), layout=data.layout)


def _view(array, offset):
    if not offset:
        return array
    address = array._buffers[0].address + offset * array.dtype.itemsize
    return tack.array_from_ptr(address, (len(array) - offset,), array.dtype, writable=True)


def _difference(outcome, expected):
    pairs = {name: (outcome.arrays[name], values) for name, values in expected.arrays.items()}
    if expected.result is not None:
        pairs["result"] = np.array([outcome.result]), np.array([expected.result])
    for name, (actual, wanted) in pairs.items():
        differs = actual != wanted
        if wanted.dtype.kind == "f":
            differs |= np.signbit(actual) != np.signbit(wanted)
            differs &= ~(np.isnan(actual) & np.isnan(wanted))
        if differs.any():
            index = tuple(np.argwhere(differs)[0].tolist())
            return f"{name}{list(index)} is {actual[index].item()}, not {wanted[index].item()}"
    return None
