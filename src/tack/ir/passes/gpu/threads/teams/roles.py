"""A thread's two roles: it is in the team of one row, and it may be the owner of another."""

from collections.abc import Sequence

from tack.ir import nodes as ir
from tack.ir.analysis.dependencies import arithmetic_behind, changing_values
from tack.ir.analysis.divergence import Divergence
from tack.ir.passes.gpu.rows.plans import MOST_TEAMS
from tack.ir.passes.gpu.threads.teams.exchange import Exchange
from tack.ir.passes.gpu.threads.thread import Iteration, Thread, divided
from tack.ir.passes.rewriter import Copier
from tack.ir.types import i32, i64, u32

# All owners are in the first subgroup, so that one instruction serves all their chains. They are
# spread evenly over it, as an H200 is slower over wide reads of shared memory by neighbours.
_SPACING = ir.SUBGROUP_SIZE // MOST_TEAMS


class Roles:
    def __init__(self, thread: Thread, tiling: ir.Teams, *, has_subgroups: bool) -> None:
        builder = self.builder = thread.builder
        self.exchange = Exchange(builder, has_subgroups=has_subgroups)
        self.bits = builder.cast(tiling.bits, i32)
        self.member = builder.cast(thread.member(), i32)
        self.position = builder.with_number("and", self.member, ir.SUBGROUP_SIZE - 1)

        # These two count among the workgroup's rows. Each seat has a thread, but may have no row.
        self.team = builder.op("shr", self.member, self.bits)
        self.seat = builder.with_number("shr", self.member, _SPACING.bit_length() - 1)
        others = builder.with_number("and", self.member, -ir.SUBGROUP_SIZE + _SPACING - 1)
        self.has_seat = builder.with_number("eq", others, 0)

        # No more workgroups are launched than leave their rows a number of 32 bits.
        group = builder.cast(builder.emit(ir.Intrinsic("group_id", i64, (), builder.span)), i32)
        teams = builder.op("shr", ir.const(i32, ir.WORKGROUP_SIZE), self.bits)
        first, total = builder.op("mul", group, teams), builder.cast(thread.total, i32)
        own, shared = (builder.op("add", first, k) for k in (self.seat, self.team))
        has_row = builder.op(
            "and", builder.op("lt", self.seat, teams), builder.op("lt", own, total)
        )
        self.is_owner = builder.op("and", self.has_seat, has_row)
        self.team_has_row = builder.op("lt", shared, total)

        rows, self._body = thread.loop, tiling.body
        self.owner = Iteration(thread, divided(builder, builder.cast(own, i64), rows.counts, u32))
        indices = divided(builder, builder.cast(shared, i64), rows.counts, u32)
        self.team_indices: dict[ir.Value, ir.Value] = dict(zip(rows.indices, indices, strict=True))

        self.changing = changing_values(ir.Parallel(rows.indices, (), self._body, rows.span))
        stored = {node.buffer for node in ir.walk(self._body) if isinstance(node, ir.Store)}
        self.by_row = Divergence(self._body, rows.indices, lambda load: load.buffer in stored)
        self.owned: set[object] = set()  # What only the owner knows: no function of the indices.
        for node in ir.walk(self._body):
            if not (isinstance(node, ir.Op) and self.owned.isdisjoint(node.operands)):
                self.owned.add(node)

    def hidden_truth(self) -> ir.Value:
        """A condition that holds. NVRTC cannot tell, so it leaves alone what is under it."""
        builder = self.builder
        one = builder.emit(ir.Intrinsic("opaque", u32, (ir.const(u32, 1),), builder.span))
        return builder.is_nonzero(one)

    def team_with(self, values: Sequence[ir.Value]) -> Copier:
        """Computes these values, of which none is `owned`, for the row of the thread's team."""
        team = Copier()
        team.builder, team.values = self.builder, dict(self.team_indices)
        team.statements(arithmetic_behind(values, self._body))
        return team
