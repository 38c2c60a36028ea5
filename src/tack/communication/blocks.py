"""Numbered blocks of work, and the collectives over them."""

import bisect
import functools
import itertools
import numbers
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from tack.communication.boxes import Box, BoxIndex, as_box, dimension_of
from tack.communication.delivery import Letter, Message, deliver
from tack.communication.failures import check_ranks_agree, odd_one_out
from tack.communication.world import World
from tack.lang.internal import Device, device
from tack.lang.ndarray import Array

Value = TypeVar("Value")

_OPERATIONS = ("sum", "min", "max")


class Blocks:
    """This rank's blocks, one for each entry of `devices`, in `world` or else in this process.

    Global ids count rank 0's blocks, then rank 1's, and so on. Making one is collective, as is
    every method but `rank_of` and `device`.
    """

    def __init__(self, devices: Iterable[str | Device], world: World | None = None) -> None:
        if world is not None and not isinstance(world, World):
            raise TypeError(f"world must be a tack.communication.World, not {world!r}")
        self._world = World() if world is None else world
        self._devices: list[Device] = []

        def start_devices() -> int:
            if isinstance(devices, (str, Device)) or not isinstance(devices, Iterable):
                raise TypeError(f"devices must be a list, with one for each block, not {devices!r}")
            self._devices += map(device, devices)
            return len(self._devices)

        self._starts = [0, *itertools.accumulate(self._world._gather(start_devices))]
        self._local = range(*self._starts[self._world.rank : self._world.rank + 2])

    @property
    def world(self) -> World:
        """The processes that hold the blocks."""
        return self._world

    @property
    def count(self) -> int:
        """The number of blocks, over all ranks."""
        return self._starts[-1]

    @property
    def local(self) -> range:
        """The global ids of this rank's blocks."""
        return self._local

    def __repr__(self) -> str:
        return f"Blocks(count={self.count}, local={self._local})"

    def rank_of(self, gid: int) -> int:
        """The rank that holds a block."""
        return bisect.bisect_right(self._starts, self._id(gid)) - 1

    def device(self, gid: int) -> Device:
        """The device of one of this rank's blocks."""
        return self._devices[self._local_id(gid) - self._local.start]

    def exchange(
        self, outgoing: Mapping[int, Mapping[int, Mapping[str, Array]]]
    ) -> dict[int, dict[int, dict[str, Array]]]:
        """Send `{source: {destination: {name: array}}}`. Gives `{destination: {source: ...}}`.

        The result has every local block, and arrays on that block's device. They may be the very
        arrays that were sent, so a sender must not write to those again.
        """

        def write() -> Iterator[Letter]:
            for source, messages in self._entries(outgoing, "outgoing", partial=True).items():
                for destination, message in self._by_peer(source, messages, "outgoing").items():
                    arrays = self._named_arrays(source, message, "a message")
                    for name, array in arrays.items():
                        if array.layout != "aos":
                            raise TypeError(
                                f"{name!r} of block {source} is SoA, but a message holds "
                                "interleaved arrays: convert it with tack.array(a, layout='aos')"
                            )
                    yield Letter(source, destination, arrays)

        return self._deliver(write)

    def all_gather(self, values: Mapping[int, Value]) -> list[Value]:
        """Every block's value, by global id. Between ranks the values are pickled."""
        return self._gather(values, "values", lambda _, value: value)

    def all_reduce(self, values: Mapping[int, Any], op: str = "sum") -> Any:
        """The "sum", "min" or "max" of every block's number or NumPy array, in order of id."""

        def check() -> tuple[str, list[Any]]:
            if not isinstance(op, str) or op not in _OPERATIONS:
                raise ValueError(f"op must be 'sum', 'min' or 'max', not {op!r}")
            return op, [_as_operand(*each) for each in self._entries(values, "values").items()]

        operations, parts = zip(*self._world._gather(check), strict=True)
        check_ranks_agree("op", operations)
        operands = list(itertools.chain.from_iterable(parts))
        if not operands:
            raise ValueError("all_reduce has no result, because there are no blocks")
        self._common([getattr(each, "shape", ()) or None for each in operands], "shape")
        return functools.reduce(functools.partial(_combine, op), operands)

    def exclusive_scan(self, counts: Mapping[int, int]) -> tuple[dict[int, int], int]:
        """`({gid: the sum of the counts of the blocks before it}, the sum of all)`."""
        local: list[int] = []

        def add_up() -> int:
            local.extend(itertools.starmap(_as_count, self._entries(counts, "counts").items()))
            return sum(local)

        totals = self._world._gather(add_up)
        offsets = itertools.accumulate(local, initial=sum(totals[: self._world.rank]))
        return dict(zip(self._local, offsets, strict=False)), sum(totals)

    def link_by_bounds(self, boxes: Mapping[int, Any], margin: float = 0.0) -> dict[int, list[int]]:
        """For each local block, the others whose boxes touch its box grown by `margin`.

        A box is `(lower, upper)`, or None for a block that holds nothing.
        """

        def check() -> list[Box | None]:
            if not isinstance(margin, numbers.Real) or not margin >= 0:
                raise ValueError(f"margin must be a number that is 0 or more, not {margin!r}")
            return [as_box(*each) for each in self._entries(boxes, "boxes").items()]

        every = list(itertools.chain.from_iterable(self._world._gather(check)))
        index = BoxIndex(every, self._common(list(map(dimension_of, every)), "dimension") or 1)
        links: dict[int, list[int]] = {gid: [] for gid in self._local}
        for gid in self._local:
            if box := every[gid]:
                links[gid] = [each for each in index.meeting(box, float(margin)) if each != gid]
        return links

    # --- For the collectives that are built on these ---

    def _deliver(self, write: Callable[[], Iterable[Letter]]) -> dict[int, dict[int, Message]]:
        """`exchange` without its checks. `write` goes through the sources in ascending order."""
        incoming: dict[int, dict[int, Message]] = {gid: {} for gid in self._local}
        for source, destination, message in deliver(
            self._world, lambda: ((self.rank_of(x.destination), x) for x in write()), self.device
        ):
            incoming[destination][source] = message
        return incoming

    def _gather(self, values: Any, role: str, take: Callable[[int, Any], Value]) -> list[Value]:
        """`take(gid, values[gid])` of every block. If it raises on one rank, it does on all."""
        parts = self._world._gather(lambda: [take(*x) for x in self._entries(values, role).items()])
        return list(itertools.chain.from_iterable(parts))

    def _common(
        self, values: Sequence[Value | None], role: str, kind: type[Exception] = ValueError
    ) -> Value | None:
        """The one value that every block has, of those that have any."""
        stated = {gid: value for gid, value in enumerate(values) if value is not None}
        if pair := odd_one_out(stated):
            odd, usual = pair
            raise kind(
                f"{self._blame(odd)}the blocks differ in {role}: block {odd} has {stated[odd]!r}, "
                f"but block {usual}{self._where(usual)} has {stated[usual]!r}"
            )
        return next(iter(stated.values()), None)

    def _blame(self, gid: int) -> str:
        """The start of a message about a fault that every rank sees."""
        return "" if self._world._comm is None else f"rank {self.rank_of(gid)}: "

    def _where(self, gid: int) -> str:
        return "" if self._world._comm is None else f" on rank {self.rank_of(gid)}"

    # --- Checks, which do not communicate ---

    def _id(self, gid: Any) -> int:
        if not ((type(gid) is int or _is_integer(gid)) and 0 <= gid < self._starts[-1]):
            raise ValueError(f"{gid!r} is not the id of any of the {self.count} blocks")
        return operator.index(gid)

    def _local_id(self, gid: Any) -> int:
        number = self._id(gid)
        if number not in self._local:
            raise ValueError(
                f"block {number} is on rank {self.rank_of(number)}, not on rank {self._world.rank}"
            )
        return number

    def _entries(self, values: Any, role: str, *, partial: bool = False) -> dict[int, Any]:
        """A dict over this rank's blocks, in ascending order."""
        if not isinstance(values, Mapping):
            raise TypeError(f"{role} must be a dict by block id, not {type(values).__name__}")
        entries = {self._local_id(gid): value for gid, value in values.items()}
        if not partial and len(entries) < len(self._local):
            missing = next(gid for gid in self._local if gid not in entries)
            raise ValueError(f"{role} has no entry for block {missing}")
        return {gid: entries[gid] for gid in sorted(entries)}

    def _by_peer(self, gid: int, values: Any, role: str) -> dict[int, Any]:
        """A dict over any blocks, in ascending order."""
        if not isinstance(values, Mapping):
            raise TypeError(
                f"{role}[{gid}] must be a dict by block id, not {type(values).__name__}"
            )
        return {peer: values[peer] for peer in sorted(map(self._id, values))}

    def _array(self, gid: int, array: Any, role: str) -> Array:
        if not isinstance(array, Array):
            raise TypeError(
                f"{role} of block {gid} must be a Tack array, not {type(array).__name__}"
            )
        home = self._devices[gid - self._local.start]
        if not array._is_on(home):
            raise ValueError(
                f"{role} of block {gid} is on {array.device}, but the block is on {home}"
            )
        return array

    def _named_arrays(self, gid: int, arrays: Any, role: str) -> dict[str, Array]:
        if not isinstance(arrays, Mapping):
            raise TypeError(
                f"{role} of block {gid} must be a dict of names to Tack arrays, "
                f"not {type(arrays).__name__}"
            )
        for name in arrays:
            if not isinstance(name, str):
                raise TypeError(f"the names in {role} of block {gid} must be strings, not {name!r}")
        return {name: self._array(gid, array, repr(name)) for name, array in arrays.items()}


def _is_integer(value: Any) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


def _as_count(gid: int, count: Any) -> int:
    if not _is_integer(count) or count < 0:
        raise ValueError(f"the count of block {gid} must be an integer, 0 or more, not {count!r}")
    return operator.index(count)


def _as_operand(gid: int, value: Any) -> Any:
    if isinstance(value, (numbers.Number, np.bool_)):
        return int(value) if isinstance(value, np.bool_) else value
    if isinstance(value, (np.ndarray, list, tuple)):
        array = np.array(value)
        if array.dtype.kind in "biufc":
            return array
    raise TypeError(f"the value of block {gid} must be a number or a NumPy array, not {value!r}")


def _combine(op: str, a: Any, b: Any) -> Any:
    if op == "sum":
        # NumPy's sum of two bool arrays is their logical or.
        return (a.astype(np.int64) if isinstance(a, np.ndarray) and a.dtype == bool else a) + b
    if isinstance(a, np.ndarray) or isinstance(b, np.ndarray):
        return np.minimum(a, b) if op == "min" else np.maximum(a, b)
    return b if b != b or (b < a if op == "min" else b > a) else a  # A NaN wins, as in NumPy.
