"""Turn each `Print` into a record in scratch memory, for the host to format.

A vendor's `printf` has few of Python's formats, cannot find a float's shortest digits, and does not
write to `sys.stdout`. Metal has none.
"""

from tack.ir import nodes as ir
from tack.ir.passes.rewriter import Rewriter
from tack.ir.types import i32, u32

_ROOM = 2**20  # In words. A record that starts within them is written whole.
_CURSOR = ir.const(i32, 0)


def transcribe(body: ir.Body) -> tuple[ir.Body, ir.Transcript | None]:
    prints = [node for node in ir.walk(body) if isinstance(node, ir.Print)]
    if not prints:
        return body, None
    lines = tuple(dict.fromkeys(map(_line, prints)))
    size = _ROOM + 1 + 2 * max(len(node.operands) for node in prints)
    transcript = ir.Transcript(ir.Buffer(u32, "printed", ir.Space.SCRATCH, size=size), _ROOM, lines)
    rewind = ir.Store(transcript.buffer, _CURSOR, ir.const(u32, 1), prints[0].span)
    return (rewind, *_Transcriber(transcript).rewrite(body)), transcript


def _line(node: ir.Print) -> ir.Line:
    return node.template, tuple(operand.type for operand in node.operands)


class _Transcriber(Rewriter):
    def __init__(self, transcript: ir.Transcript) -> None:
        super().__init__()
        self._buffer = transcript.buffer
        self._numbers = {line: number for number, line in enumerate(transcript.lines)}

    def statement(self, node: ir.Statement) -> None:
        if not isinstance(node, ir.Print):
            super().statement(node)
            return
        builder, buffer = self.builder, self._buffer
        words: list[ir.Value] = [ir.const(u32, self._numbers[_line(node)])]
        for operand in node.operands:
            bits = builder.as_word(self.new(operand))
            words += [builder.cast(x, u32) for x in (bits, builder.with_number("shr", bits, 32))]
        length = ir.const(u32, len(words))
        start = builder.emit(ir.Atomic("add", buffer, _CURSOR, length, node.span))
        with builder.when(builder.with_number("lt", start, _ROOM)):
            for offset, word in enumerate(words):
                position = builder.with_number("add", builder.cast(start, i32), offset)
                builder.store(buffer, position, word)
        with builder.otherwise():  # However much more is printed, the cursor must not wrap.
            builder.emit(ir.Atomic("min", buffer, _CURSOR, ir.const(u32, buffer.size), node.span))
