"""Turn each `Subscript` into the arithmetic for its position in the buffer."""

from tack.ir import nodes as ir
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i64


def flatten(body: ir.Body) -> ir.Body:
    return _Flattener().rewrite(body)


class _Flattener(Rewriter):
    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Subscript):
            self.values[node] = self._position(node)
        else:
            super().statement(node)

    def _position(self, node: ir.Subscript) -> ir.Value:
        """Axes that follow each other without a gap nest, as in `(z * ny + y) * nx + x`."""
        make = self.builder.op
        total: ir.Value = ir.const(i64, 0)
        nested, unit = total, total
        for axis in zip(node.indices, node.extents, node.strides, strict=True):
            index, extent, stride = map(self.new, axis)
            if unit is make("mul", stride, extent):
                nested = make("add", make("mul", nested, extent), index)
            else:
                total, nested = make("add", total, make("mul", nested, unit)), index
            unit = stride
        return make("add", total, make("mul", nested, unit))
