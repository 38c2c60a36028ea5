"""Loops whose float sums are not added in turn. `For` defines their order."""

from dataclasses import replace

from tack.ir import nodes as ir
from tack.ir.analysis.loops import carried_locals, continues_total, exits_from
from tack.ir.passes.rewriter import Copier, Rewriter, edited
from tack.ir.types import i32


def free_sums(body: ir.Body) -> ir.Body:
    """For `fast_math`: every loop may add up its float sums in any order."""

    def freed(node: ir.Statement) -> ir.Statement:
        if not isinstance(node, ir.For):
            return node
        # An element that the loop stores to may yet be kept in a local, and turn out to be a sum.
        has_stores = any(isinstance(each, ir.Store) for each in node.body)
        sums = node.sums or _plain_sums(node)
        return replace(node, sums=sums, is_order_free=True) if sums or has_stores else node

    return edited(body, lambda _: True, freed)


def _plain_sums(loop: ir.For) -> tuple[ir.Local, ...]:
    if exits_from(loop):
        return ()
    floats = (local for local in carried_locals(loop) if local.type.is_float)
    return tuple(local for local in floats if _is_only_added_to(local, loop))


def _is_only_added_to(local: ir.Local, loop: ir.For) -> bool:
    running: set[object] = {local}  # The values and locals that hold the sum so far.
    for node in ir.walk(loop.body):
        uses = [operand in running for operand in ir.operands_of(node)]
        match node:
            case ir.Read() if node.local in running:
                running.add(node)
            case ir.Declare() if uses[0]:
                running.add(node.local)
            case ir.Op() if continues_total(node, "add", running):
                running.add(node)
            case ir.Assign():
                if uses[0] != (node.local in running):
                    return False
            case _ if any(uses):
                return False
    return True


def spell_out_sums(body: ir.Body) -> ir.Body:
    """Plain loops that add in the defined order, with the partial sums in local arrays."""
    has_any = any(isinstance(node, ir.For) and node.is_grouped for node in ir.walk(body))
    return _Speller().rewrite(body) if has_any else body


class _Speller(Rewriter):
    def statement(self, node: ir.Statement) -> None:
        if not (isinstance(node, ir.For) and node.is_grouped):
            super().statement(node)
            return
        builder, count = self.builder, self.new(node.count)
        loop = replace(node, body=self.rewrite(node.body))
        runs = builder.with_number("floordiv", count, ir.SUM_RUN)
        most_runs = ir.SUM_BLOCK // ir.SUM_RUN
        blocks = builder.with_number(
            "floordiv", builder.with_number("add", runs, most_runs - 1), most_runs
        )
        with builder.count(blocks) as block:
            first_run = builder.with_number("mul", block, most_runs)
            own_runs = builder.with_number("min", builder.op("sub", runs, first_run), most_runs)
            self._block(loop, first_run, own_runs)
        grouped = builder.with_number("mul", runs, ir.SUM_RUN)
        with builder.count(builder.with_number("and", count, ir.SUM_RUN - 1)) as round:
            self._round(loop, builder.op("add", grouped, round), {})

    def _block(self, loop: ir.For, first_run: ir.Value, runs: ir.Value) -> None:
        builder, width = self.builder, ir.const(runs.type, ir.SUM_RUN)
        partials = {
            local: ir.Buffer(local.type, local.name, ir.Space.PRIVATE, size=ir.SUM_RUN)
            for local in loop.sums
        }
        with builder.count(width) as position:
            for buffer in partials.values():
                builder.store(buffer, position, ir.identity("add", buffer.element))
        with builder.count(runs) as run, builder.count(width) as position:
            first = builder.op("mul", builder.op("add", first_run, run), width)
            own = {
                local: builder.declare(local.name, builder.load(buffer, position))
                for local, buffer in partials.items()
            }
            self._round(loop, builder.op("add", first, position), own)
            for local, buffer in partials.items():
                builder.store(buffer, position, builder.read(own[local]))
        for local, buffer in partials.items():
            row = [builder.load(buffer, ir.const(i32, k)) for k in range(ir.SUM_RUN)]
            while half := len(row) // 2:
                row = [builder.op("add", *row[k::half]) for k in range(half)]
            builder.assign(local, builder.op("add", builder.read(local), row[0]))

    def _round(self, loop: ir.For, index: ir.Value, sums: dict[ir.Local, ir.Local]) -> None:
        copier = Copier()
        copier.builder, copier.values[loop.index] = self.builder, index
        copier.locals.update(sums)
        copier.statements(loop.body)
