"""Sending points to the blocks that hold them, and answers back."""

from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from typing import Any

import numpy as np

from tack.algorithms.sort import gather, scatter
from tack.communication.blocks import Blocks
from tack.communication.boxes import Box, BoxIndex, as_box, dimension_of, with_slack
from tack.communication.columns import Schema, common_schema, joined, schema_of
from tack.communication.delivery import Letter
from tack.communication.indices import run_of, upload_indices
from tack.lang.creation import zeros
from tack.lang.elements import as_dtype
from tack.lang.internal import HostArray
from tack.lang.ndarray import Array

_POINTS = None  # Their name in a message, which no user's name can equal.


class Routing:
    """Finds the block that holds each point, to send values there and have answers back.

    `positions` is `{gid: (n, d) host array}`, and `boxes` is `{gid: (lower, upper) or None}`. Each
    block whose box has a point is asked by `holds(gid, points)` how well it holds it: 0 for not at
    all. The highest answer wins, and then the lowest id. `destination` is `{gid: int64 array}`,
    with -1 for a point that no block holds.
    """

    def __init__(
        self,
        blocks: Blocks,
        positions: Mapping[int, Any],
        boxes: Mapping[int, Any],
        holds: Callable[[int, HostArray], Any],
    ) -> None:
        if not isinstance(blocks, Blocks):
            raise TypeError(f"blocks must be a tack.communication.Blocks, not {blocks!r}")
        self._blocks = blocks
        self._points: dict[int, HostArray] = {}
        self._arrived: dict[int, dict[int, int]] | None = None  # Counts, by block and origin.

        def check() -> list[tuple[Box | None, int | None]]:
            if not callable(holds):
                raise TypeError(f"holds must be a function of a block id and points, not {holds!r}")
            for gid, points in blocks._entries(positions, "positions").items():
                self._points[gid] = _as_points(gid, points)
            return [
                (with_slack(as_box(gid, box)), self._points[gid].shape[1] or None)
                for gid, box in blocks._entries(boxes, "boxes").items()
            ]

        every = list(chain.from_iterable(blocks.world._gather(check)))
        of_boxes = blocks._common([dimension_of(box) for box, _ in every], "dimension")
        of_points = blocks._common([dimension for _, dimension in every], "their points' dimension")
        if of_boxes and of_points and of_boxes != of_points:
            gid = next(gid for gid, (_, dimension) in enumerate(every) if dimension)
            raise ValueError(
                f"{blocks._blame(gid)}the boxes have {of_boxes} dimensions, "
                f"but the points of block {gid} have {of_points}"
            )
        self._dimension = of_boxes or of_points or 0
        index = BoxIndex([box for box, _ in every], self._dimension or 1)
        asked = {gid: dict(index.holding(points)) for gid, points in self._points.items()}
        self.destination: dict[int, HostArray] = {}
        self._routes: dict[int, dict[int, HostArray]] = {}  # Positions, by block and destination.
        for gid, answers in self._ask(asked, holds).items():
            count = len(self._points[gid])
            best, destination = np.zeros(count), np.full(count, -1, np.int64)
            for other, which in asked[gid].items():
                is_better = answers[other]["answers"] > best[which]
                best[which[is_better]] = answers[other]["answers"][is_better]
                destination[which[is_better]] = other
            taken = ((to, which[destination[which] == to]) for to, which in asked[gid].items())
            self._routes[gid] = {to: which for to, which in taken if which.size}
            self.destination[gid] = destination

    def _ask(
        self, asked: dict[int, dict[int, HostArray]], holds: Callable[[int, HostArray], Any]
    ) -> dict[int, dict[int, Any]]:
        questions = self._blocks._deliver(
            lambda: (
                Letter(gid, other, {_POINTS: self._points[gid][which]})
                for gid, others in asked.items()
                for other, which in others.items()
            )
        )

        def answer() -> Iterator[Letter]:
            for gid, messages in questions.items():
                if parts := [message[_POINTS] for message in messages.values()]:
                    ends = np.cumsum([len(part) for part in parts])
                    answers = _as_answers(gid, holds(gid, np.concatenate(parts)), ends[-1])
                    for origin, part in zip(messages, np.split(answers, ends[:-1]), strict=True):
                        yield Letter(gid, origin, {"answers": part})

        return self._blocks._deliver(answer)

    def send(
        self, values: Mapping[int, Mapping[str, Array]] | None = None
    ) -> dict[int, tuple[HostArray, dict[str, Array]]]:
        """Move the points, and `{gid: {name: array}}` with an element for each, to their blocks.

        Gives `{gid: (points, {name: array})}`, in order of origin and then of the points there.
        """
        blocks = self._blocks
        columns: Mapping[int, Any] = {gid: {} for gid in blocks.local} if values is None else values

        def check(gid: int, arrays: Any) -> Schema | None:
            return schema_of(blocks, gid, arrays, len(self._points[gid]), "points")

        def write() -> Iterator[Letter]:
            for gid, routes in self._routes.items():
                for destination, which in routes.items():
                    message: dict[str | None, Any] = {_POINTS: self._points[gid][which]}
                    if schema:
                        indices = upload_indices(which, blocks.device(gid))
                        message |= {name: gather(columns[gid][name], indices) for name in schema}
                    yield Letter(gid, destination, message)

        schema = common_schema(blocks, blocks._gather(columns, "values", check))
        results, self._arrived = {}, {}
        for gid, messages in blocks._deliver(write).items():
            parts = [message[_POINTS] for message in messages.values()]
            self._arrived[gid] = dict(zip(messages, map(len, parts), strict=True))
            arrays = {
                name: joined(messages.values(), name, dtype, blocks.device(gid))
                for name, dtype in schema.items()
            }
            results[gid] = np.concatenate([np.empty((0, self._dimension)), *parts]), arrays
        return results

    def reply(
        self, values: Mapping[int, Mapping[str, Array]], like: Mapping[str, Any]
    ) -> dict[int, dict[str, Array]]:
        """Return `{gid: {name: array}}`, with an element for each point that `send` brought.

        Gives each block an element for each of its own points: zero for one with no destination.
        `like` is `{name: element type}`, which holds even if no point arrived anywhere.
        """
        blocks, arrived = self._blocks, self._arrived or {}

        def check(gid: int, arrays: Any) -> Schema | None:
            return schema_of(blocks, gid, arrays, sum(arrived[gid].values()), "arrived points")

        def check_all() -> list[Schema | None]:
            if self._arrived is None:
                raise ValueError("reply answers the points that send moved, so send comes first")
            return [check(*each) for each in blocks._entries(values, "values").items()]

        def write() -> Iterator[Letter]:
            schema.update(_with_like(schema, like, is_stated=any(x is not None for x in schemas)))
            for gid, counts in arrived.items():
                start = 0
                for origin, count in counts.items():
                    message = {name: run_of(values[gid][name], start, count) for name in schema}
                    yield Letter(gid, origin, message)
                    start += count

        schemas = list(chain.from_iterable(blocks.world._gather(check_all)))
        schema = dict(common_schema(blocks, schemas))
        results: dict[int, dict[str, Array]] = {}
        for gid, messages in blocks._deliver(write).items():
            device, count = blocks.device(gid), len(self._points[gid])
            results[gid] = {name: zeros(count, t, device=device) for name, t in schema.items()}
            if messages:
                indices = upload_indices(np.concatenate([*self._routes[gid].values()]), device)
                for name, target in results[gid].items():
                    scatter(joined(messages.values(), name, target.dtype, device), indices, target)
        return results


def _as_points(gid: int, points: Any) -> HostArray:
    try:
        array = np.array(points, np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the positions of block {gid} are not coordinates: {error}") from None
    if array.shape == (0,):
        return array.reshape(0, 0)
    if array.ndim != 2 or (len(array) and not array.size):
        raise ValueError(f"the positions of block {gid} must have shape (n, d), not {array.shape}")
    return array


def _as_answers(gid: int, answers: Any, count: int) -> HostArray:
    array = np.array(answers)  # A copy, since `holds` may answer in one buffer for every block.
    if array.shape != (count,) or array.dtype.kind not in "biuf" or not (array >= 0).all():
        raise ValueError(
            f"holds must give a number, 0 or more, for each of the {count} points that block "
            f"{gid} is asked about, not {array!r}"
        )
    return array


def _with_like(schema: Schema, like: Any, *, is_stated: bool) -> Schema:
    if not isinstance(like, Mapping):
        raise TypeError(f"like must be a dict of names to element types, not {like!r}")
    types = {name: as_dtype(dtype) for name, dtype in like.items()}
    for name, dtype in types.items() if is_stated else ():
        if name not in schema:
            raise ValueError(f"like names {name!r}, but the values have only {sorted(schema)}")
        if dtype is not schema[name]:
            raise TypeError(f"like gives {name!r} as {dtype!r}, but it holds {schema[name]!r}")
    return types
