"""How a team runs each shared loop, within the shared memory that every device has."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tack.ir import nodes as ir
from tack.ir.analysis.loops import carried_locals
from tack.ir.analysis.size import size_of
from tack.ir.passes.gpu.rows.folds import Fold, find_folds
from tack.ir.passes.gpu.rows.stages import Stages, inputs_of, split_round
from tack.ir.types import ScalarType, boolean, i32

MOST_TEAMS = ir.WORKGROUP_SIZE // ir.SUBGROUP_SIZE
PADDING = 4  # Elements between a tile's rows. It keeps their owners' reads in different banks.

_MOST_DEEP = 8
_MOST_SIDE_BY_SIDE = 800  # Statements.
_MOST_AHEAD = 16  # Words of terms. Adding so many takes longer than a read of shared memory.
_LONGEST_BATCH = 128  # Statements.
_SHARED_BYTES = 32 * 1024  # Metal has no more, and OpenCL promises no more.


class LoopPlan(NamedTuple):
    loop: ir.For
    stages: Stages
    folds: list[Fold] | None  # None if the chain runs in order, on terms in a tile.
    depth: int  # How many rounds a thread runs side by side.

    @property
    def span(self) -> int:
        """A thread's rounds in one tile."""
        return ir.SUM_BLOCK // ir.SUM_RUN if self.loop.is_grouped else self.depth

    @property
    def tile_size(self) -> int:
        return ir.WORKGROUP_SIZE * self.depth + MOST_TEAMS * PADDING + _MOST_AHEAD

    @property
    def batch(self) -> int:
        """For how many rounds of a chain in order the owner holds terms in its registers."""
        values = self.stages.terms + self.stages.results
        words = sum(stored_as(value.type).itemsize // 4 for value in values)
        batch = 1 if self.loop.index.is_cold else _MOST_AHEAD
        while batch > 1 and (
            batch * words > _MOST_AHEAD or batch * len(self.stages.chain) > _LONGEST_BATCH
        ):
            batch //= 2
        return batch


def stored_as(type: ScalarType) -> ScalarType:
    """Memory holds no conditions, and threads exchange nothing narrower than a word."""
    return i32 if type is boolean or type.bits < 32 else type


def plan_loops(row: ir.Body, shared: Sequence[ir.Index]) -> list[LoopPlan] | None:
    """For a straightened row, and the indices of its shared loops. None if they need too much."""
    plans = []
    for loop in (n for n in ir.walk(row) if isinstance(n, ir.For) and n.index in shared):
        stages = split_round(loop)
        plan = LoopPlan(
            loop, stages, find_folds(loop, stages), 1 if loop.index.is_cold else _MOST_DEEP
        )
        if plan.loop.is_grouped and plan.folds is None:
            return None
        while plan.depth > 1 and plan.depth * size_of(loop.body) > _MOST_SIDE_BY_SIDE:
            plan = plan._replace(depth=plan.depth // 2)
        plans.append(plan)
    while _shared_bytes(plans) > _SHARED_BYTES:
        deepest = max((plan.depth for plan in plans if plan.folds is None), default=1)
        if deepest == 1:
            return None
        plans = [
            plan._replace(depth=min(plan.depth, deepest // 2)) if plan.folds is None else plan
            for plan in plans
        ]
    return plans


def _shared_bytes(plans: list[LoopPlan]) -> int:
    """At most. The loops take turns with arrays of one type and size."""
    arrays: Counter[tuple[ScalarType, int]] = Counter()
    for plan in plans:
        loop, stages = plan.loop, plan.stages
        state: list[ir.Value | ir.Local] = [
            *carried_locals(loop),
            *[loop.index] * len(plan.folds or ()),
        ]
        own = _arrays([loop.count, *inputs_of(loop.body), *state, *state], MOST_TEAMS)
        if plan.folds is None:
            own += _arrays([*stages.terms, *stages.results], plan.tile_size)
        else:
            own += _arrays(state, ir.WORKGROUP_SIZE)
        arrays |= own
    return sum(type.itemsize * size * count for (type, size), count in arrays.items())


def _arrays(values: Iterable[ir.Value | ir.Local], size: int) -> Counter[tuple[ScalarType, int]]:
    return Counter((stored_as(value.type), size) for value in values)
