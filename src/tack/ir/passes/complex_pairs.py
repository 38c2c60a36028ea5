"""Split each complex value, local, reduction and access into one for each part.

The front end ends with this, so nothing else meets a complex type. Until then, the intrinsic
`complex(x, y)` makes such a value, and `real(z)` and `imag(z)` take it apart.
"""

from dataclasses import replace
from functools import cache

from tack.ir import nodes as ir
from tack.ir.diagnostics import Diagnostic
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i64

_PARTS = ("real", "imag")
_BY_PARTS = ("add", "sub", "neg", "select")
_ONE, _TWO = ir.const(i64, 1), ir.const(i64, 2)


def split_complex(body: ir.Body, result: ir.Buffer | None) -> tuple[ir.Body, ir.Buffer | None]:
    """Also gives what has become of the buffer for the kernel's result."""
    if not any(map(_is_complex, ir.walk(body))):
        return body, result
    splitter = _Splitter()
    is_split = result is not None and result.element.is_complex
    return splitter.rewrite(body), splitter.buffer(result) if is_split else result


def _is_complex(node: ir.Statement) -> bool:
    if isinstance(node, ir.Computed):
        return node.type.is_complex
    writes = (ir.Declare, ir.Assign, ir.Store, ir.Update, ir.Accumulate)
    return isinstance(node, writes) and node.value.type.is_complex


def _interleaved(buffer: ir.Buffer) -> ir.Buffer:
    """An argument with fewer than 2**31 elements may have more parts than that."""
    is_argument = buffer.space is ir.Space.ARGUMENT
    length = (*buffer.length, _TWO) if is_argument else ()
    size, is_small = 2 * buffer.size, not is_argument
    return replace(buffer, element=buffer.element.part, size=size, length=length, is_small=is_small)


class _Splitter(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._parts: dict[tuple[ir.Value, int], ir.Value] = {}
        self.buffer = cache(_interleaved)
        self._holder = cache(lambda whole, part: replace(whole, type=whole.type.part))

    def _part(self, value: ir.Value, part: int) -> ir.Value:
        """A real value stays whole. The only complex constant is zero."""
        if not value.type.is_complex:
            return self.new(value)
        is_zero = isinstance(value, ir.Const)
        return ir.const(value.type.part, 0) if is_zero else self._parts[value, part]

    def _place(self, node: ir.Access, part: int) -> tuple[ir.Buffer, ir.Value]:
        builder, buffer, index = self.builder, self.buffer(node.buffer), self.new(node.index)
        if not isinstance(index, ir.Subscript):
            return buffer, builder.with_number("add", builder.op("add", index, index), part)
        strides = [builder.op("mul", stride, _TWO) for stride in index.strides]
        axes = (*index.indices, ir.const(i64, part)), (*index.extents, _TWO), (*strides, _ONE)
        return buffer, builder.subscript(*axes, index.within)

    def statement(self, node: ir.Statement) -> None:
        if isinstance(node, ir.Intrinsic) and node.op in _PARTS:
            self.values[node] = self._part(node.operands[0], _PARTS.index(node.op))
        elif isinstance(node, ir.For):
            wholes = [local for local in node.sums if local.type.is_complex]
            sums = [local for local in node.sums if local not in wholes]
            sums += [self._holder(local, part) for local in wholes for part in (0, 1)]
            super().statement(replace(node, sums=tuple(sums)))
        elif _is_complex(node) or any(each.type.is_complex for each in ir.operands_of(node)):
            for part in (0, 1):
                made = self._one_part(node, part)
                if isinstance(node, ir.Computed):
                    self._parts[node, part] = made  # type: ignore[assignment]
        else:
            super().statement(node)

    def _one_part(self, node: ir.Statement, part: int) -> ir.Statement | ir.Value:
        builder, span = self.builder, node.span
        operands = [self._part(each, part) for each in ir.operands_of(node)]
        match node:
            case ir.Intrinsic("complex"):
                return operands[part]
            case ir.Op() if node.op in _BY_PARTS:
                return builder.op(node.op, *operands)
            case ir.Read():
                return builder.read(self._holder(node.local, part))
            case ir.Declare() | ir.Assign():
                return builder.emit(type(node)(self._holder(node.local, part), operands[0], span))
            case ir.Reduced():
                return builder.emit(ir.Reduced(self._holder(node.reduction, part), span))
            case ir.Accumulate() if node.reduction.op == "add":
                reduction = self._holder(node.reduction, part)
                return builder.emit(ir.Accumulate(reduction, operands[0], span))
            case ir.Load():
                return builder.load(*self._place(node, part))
            case ir.Store():
                return builder.emit(ir.Store(*self._place(node, part), operands[1], span))
            case ir.Update():
                _, old, value, change = operands
                return builder.emit(ir.Update(*self._place(node, part), old, value, change, span))
            case ir.Atomic("add"):
                return builder.emit(ir.Atomic("add", *self._place(node, part), operands[1], span))
        problem = "this operation does not take complex numbers"
        raise Diagnostic(TypeError, span, problem, "apply it to .real, .imag or abs()")
