"""The code of a thread whose workgroup takes a few rows, as `gpu/rows/` describes.

All threads reach every barrier. What one of them must not do is masked.
"""

from tack.ir import nodes as ir
from tack.ir.passes.gpu.masks import copy_masked
from tack.ir.passes.gpu.rows.plans import LoopPlan, plan_loops
from tack.ir.passes.gpu.threads.teams.chains import run_in_order
from tack.ir.passes.gpu.threads.teams.merging import run_folds
from tack.ir.passes.gpu.threads.teams.roles import Roles
from tack.ir.passes.gpu.threads.teams.tiles import Tiles
from tack.ir.passes.gpu.threads.thread import Thread


def run_in_teams(thread: Thread, tiling: ir.Teams, *, has_subgroups: bool) -> None:
    plans = plan_loops(tiling.body, tiling.shared)
    assert plans is not None
    roles = Roles(thread, tiling, has_subgroups=has_subgroups)
    _run(roles, tiling.body, {plan.loop: plan for plan in plans})


def _run(roles: Roles, body: ir.Body, plans: dict[ir.Statement, LoopPlan]) -> None:
    for node in body:
        roles.builder.span = node.span
        if plan := plans.get(node):
            roles.exchange.start_over()
            (run_in_order if plan.folds is None else run_folds)(Tiles(roles, plan))
            roles.exchange.barrier()  # The owner may read what the team has stored.
        elif isinstance(node, ir.For) and not plans.keys().isdisjoint(ir.walk(node.body)):
            count = roles.team_with([node.count]).new(node.count)
            with roles.builder.count(count, is_cold=True) as index:
                roles.owner.values[node.index] = roles.team_indices[node.index] = index
                _run(roles, node.body, plans)
        else:
            copy_masked(roles.owner, node, roles.is_owner)
