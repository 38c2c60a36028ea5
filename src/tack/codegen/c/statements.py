"""The statements of a thread's code as lines of C, each spelled by itself."""

import itertools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import assert_never

from tack.codegen.c.dialect import Dialect
from tack.codegen.c.expressions import literal, operation
from tack.codegen.interface import identifier, texture_of
from tack.ir import nodes as ir
from tack.ir.diagnostics import InternalError
from tack.ir.types import UNSIGNED, i32, i64

_Named = ir.Value | ir.Local | ir.Label | ir.Buffer | ir.Routine
_DEEPEST_INDENT = 24  # A chain of a thousand `elif`s must not make the text quadratic.


class StatementWriter:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect, self._types = dialect, dialect.types
        self._lines = [dialect.prelude]
        self._depth = 0
        self._names: dict[_Named, str] = {}
        self._numbers = itertools.count()
        self._intrinsics = {
            "thread_id": f"({self._types[i32]}){dialect.thread_id}",
            "group_id": f"({self._types[i64]}){dialect.group_id}",
            "uniform": "{0}",
            "opaque": dialect.opaque,
            **dialect.subgroup,
        }

    def _name(self, item: _Named) -> str:
        if isinstance(item, ir.Const):
            return literal(self._dialect, item)
        if item not in self._names:
            stem = "" if isinstance(item, ir.Computed) else "_" + identifier(item.name)
            self._names[item] = f"v{next(self._numbers)}{stem}"
        return self._names[item]

    def _image(self, handle: ir.Param) -> str:
        return f"{self._name(handle)}_image"

    def _line(self, text: str) -> None:
        self._lines.append("  " * min(self._depth, _DEEPEST_INDENT) + text)

    @contextmanager
    def _braces(self, header: str) -> Iterator[None]:
        self._line(f"{header} {{".lstrip())
        self._depth += 1
        yield
        self._depth -= 1
        self._line("}")

    @property
    def _is_too_deep(self) -> bool:
        limit = self._dialect.nesting_limit
        return limit is not None and self._depth >= limit

    def _declare(self, item: ir.Value | ir.Local, text: str) -> None:
        self._line(f"{self._types[item.type]} {self._name(item)} = {text};")

    def _body(self, body: ir.Body) -> None:
        for node in body:
            self._statement(node)

    def _statement(self, node: ir.Statement) -> None:
        dialect, name = self._dialect, self._name
        operands = [name(operand) for operand in ir.operands_of(node)]
        match node:
            case ir.Op():
                self._declare(node, operation(dialect, node, operands))
            case ir.Call():
                self._declare(node, f"{name(node.routine)}({', '.join(operands)})")
            case ir.Intrinsic(op="sample"):
                image = dialect.texture and self._image(texture_of(node))
                self._declare(node, dialect.sample.format(*operands, image=image))
            case ir.Intrinsic():
                self._declare(node, self._intrinsics[node.op].format(*operands))
            case ir.Read():
                self._declare(node, name(node.local))
            case ir.Load() if node.buffer.values and node.type.is_float:
                bits = f"{name(node.buffer)}[{operands[0]}]"
                self._declare(node, dialect.bitcasts[node.type].format(bits))
            case ir.Load():
                self._declare(node, f"{name(node.buffer)}[{operands[0]}]")
            case ir.Address():
                self._declare(node, f"({self._types[i64]}){name(node.buffer)}")
            case ir.WideLoad() | ir.WideWrite():
                self._wide_access(node, *operands)
            case ir.Neighbour():
                self._declare(node, f"{operands[0]}_record.at[{node.position}]")
            case ir.Atomic():
                address = f"&{name(node.buffer)}[{operands[0]}]"
                atomics = dialect.atomics
                if node.buffer.space is ir.Space.SHARED:
                    atomics = {**dialect.shared_atomics, **dialect.slow_shared_atomics}
                atomic = atomics[node.op, node.type]
                text = atomic.format(address=address, value=operands[1], expected=operands[-1])
                if node.is_ordered:
                    self._line(dialect.fence)
                self._declare(node, text)
                if node.is_ordered:
                    self._line(dialect.fence)
            case ir.Declare():
                self._declare(node.local, operands[0])
            case ir.Assign():
                self._line(f"{name(node.local)} = {operands[0]};")
            case ir.Store():
                self._line(f"{name(node.buffer)}[{operands[0]}] = {operands[1]};")
            case ir.Barrier():
                self._line(dialect.barrier)
            case ir.If() if self._is_too_deep:
                otherwise, end = name(ir.Label("else")), name(ir.Label("end"))
                self._line(f"if (!{operands[0]}) goto {otherwise};")
                self._body(node.then)
                self._line(f"goto {end}; {otherwise}:;")
                self._body(node.otherwise)
                self._line(f"{end}:;")
            case ir.If():
                with self._braces(f"if ({operands[0]})"):
                    self._body(node.then)
                if node.otherwise:
                    with self._braces("else"):
                        self._body(node.otherwise)
            case ir.Loop():
                with self._braces("for (;;)"):
                    self._body(node.body)
            case ir.For():
                index, type = name(node.index), node.index.type
                unsigned = self._types[UNSIGNED[type.bits]]
                if rounds := 1 if node.index.is_cold else node.unroll:
                    self._line(dialect.unroll.format(rounds=rounds))
                test = f"({unsigned}){index} < ({unsigned}){operands[0]}"
                with self._braces(f"for ({self._types[type]} {index} = 0; {test}; ++{index})"):
                    self._body(node.body)
            case ir.Block() if dialect.has_goto:
                with nullcontext() if self._is_too_deep else self._braces(""):
                    self._body(node.body)
                self._line(f"{name(node.label)}:;")
            case ir.Block():
                with self._braces("do"):
                    self._body(node.body)
                self._line("while (false);")
            case ir.Exit():
                self._line(f"goto {name(node.label)};" if dialect.has_goto else "break;")
            case ir.Parallel():
                first = f"{self._intrinsics['group_id']} * {ir.WORKGROUP_SIZE}"
                self._declare(node.indices[0], f"{first} + {dialect.thread_id}")
                self._body(node.body)
            case (
                ir.Accumulate()
                | ir.Reduced()
                | ir.Subscript()
                | ir.Update()
                | ir.Check()
                | ir.Print()
            ):
                raise InternalError(f"a thread's code cannot contain {node}")
            case _:
                assert_never(node)

    def _wide_access(self, node: ir.WideLoad | ir.WideWrite, index: str, *values: str) -> None:
        wide = self._dialect.wide
        assert wide is not None
        count = node.count if isinstance(node, ir.WideLoad) else len(values)
        type = wide.record.format(type=self._types[node.buffer.element], count=count)
        address = f"&{self._name(node.buffer)}[{index}] - {node.position}"
        if isinstance(node, ir.WideLoad):
            load = (wide.reload if node.is_reload else wide.load).format(type=type, address=address)
            self._line(f"{type} {self._name(node)}_record = {load};")
            self._declare(node, f"{self._name(node)}_record.at[{node.position}]")
        else:
            write = wide.add if node.adds else wide.store
            self._line(write.format(type=type, address=address, values=", ".join(values)))
