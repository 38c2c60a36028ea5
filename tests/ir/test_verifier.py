import pytest
from support.ir_writing import array, int32, int64, op, param

from tack.ir import nodes as ir, passes
from tack.ir.diagnostics import NOWHERE as AT, InternalError
from tack.ir.target import CPU
from tack.ir.types import boolean, f32, f64, i32, i64, u32
from tack.ir.verifier import verify

N, X, U = param(i32), param(f32, 1), param(u32, 2)
OUT, TRUE = array(i32), ir.const(boolean, 1)
LOCAL, LABEL, J = ir.Local(i32, "x"), ir.Label("end"), ir.Index(i64, "j")
TOTAL = ir.Reduction("add", i32, "total")
SUM = op("add", i32, N, N)
DECLARE, EXIT = ir.Declare(LOCAL, N, AT), ir.Exit(LABEL, AT)
ROUTINE = ir.Routine("f", (N,), (DECLARE,), LOCAL, is_cold=False)


def use(value, index=None):
    return ir.Store(OUT, index or int32(0), value, AT)


def when(*then, otherwise=()):
    return ir.If(TRUE, then, otherwise, AT)


def block(*body):
    return ir.Block(LABEL, body, AT)


def test_sound_ir_passes():
    read = ir.Read(LOCAL, AT)
    loop = ir.For(J, int64(3), (read, when(EXIT), use(read, J), ir.Assign(LOCAL, SUM, AT)), AT)
    parallel = ir.Parallel((), (), (block(loop), ir.Accumulate(TOTAL, SUM, AT)), AT)

    assert verify((SUM, DECLARE, parallel, ir.Reduced(TOTAL, AT)), after="nothing") is None


MISPLACED = {
    "an operand is out of scope": [
        (use(SUM),),
        (use(SUM), SUM),
        (when(SUM), use(SUM)),
        (when(SUM, otherwise=(use(SUM),)),),
        (ir.For(J, int64(3), (), AT), use(N, J)),
        (ir.For(J, J, (), AT),),
    ],
    "it appears twice": [
        (SUM, SUM),
        (when(SUM, otherwise=(SUM,)),),
        (DECLARE, ir.Declare(LOCAL, int32(0), AT)),
    ],
    "the local is not declared": [
        (ir.Read(LOCAL, AT),),
        (when(DECLARE), ir.Assign(LOCAL, N, AT)),
    ],
    "no enclosing block has its label": [(EXIT,), (block(), EXIT)],
    "the statements after it are unreachable": [
        (block(EXIT, SUM),),
        (ir.Loop((), AT), SUM),
        (block(when(EXIT, otherwise=(ir.Exit(LABEL, AT),)), SUM),),
    ],
    "it belongs at the top level": [
        (when(ir.Parallel((), (), (), AT)),),
        (when(ir.Reduced(TOTAL, AT)),),
    ],
    "its index or label is already in use": [
        (block(block()),),
        (block(), block()),
        (ir.For(J, int64(1), (ir.For(J, int64(1), (), AT),), AT),),
    ],
    "it belongs in a parallel loop": [(ir.Accumulate(TOTAL, N, AT),)],
}


@pytest.mark.parametrize(
    ("problem", "body"), [(problem, body) for problem in MISPLACED for body in MISPLACED[problem]]
)
def test_a_misplaced_statement_is_rejected(problem, body):
    with pytest.raises(InternalError, match=problem):
        verify(body, after="a pass")


MISTYPED = {
    "mixed operands": op("add", i32, N, U),
    "wrong result": op("add", i64, N, N),
    "too few operands": op("add", i32, N),
    "too many operands": op("neg", i32, N, N),
    "unknown operation": op("frobnicate", i32, N, N),
    "bits of a float": op("and", f32, X, X),
    "root of an integer": op("sqrt", i32, N),
    "comparison as a number": op("lt", i32, N, N),
    "mixed comparison": op("lt", boolean, N, X),
    "select on a number": op("select", i32, N, N, N),
    "integer fma": op("fma", i32, N, N, N),
    "shift by a float": op("shift_left", i32, N, X),
    "machine shift by another type": op("shl", i32, N, U),
    "cast to a condition": op("cast", boolean, N),
    "truncated integer": op("truncate", i32, U),
    "bitcast to another width": op("bitcast", f64, N),
    "call": ir.Call(ROUTINE, (X,), AT),
    "declaration": ir.Declare(ir.Local(i32, "y"), X, AT),
    "assignment": ir.Assign(LOCAL, X, AT),
    "float index": ir.Load(OUT, X, AT),
    "unsigned index": use(N, U),
    "stored value": use(X),
    "atomic value": ir.Atomic("add", OUT, N, U, AT),
    "accumulated value": ir.Accumulate(TOTAL, X, AT),
    "condition": ir.If(N, (), (), AT),
    "count": ir.For(J, N, (), AT),
}


@pytest.mark.parametrize("name", MISTYPED)
def test_a_mistyped_statement_is_rejected(name):
    with pytest.raises(InternalError, match="its types do not fit"):
        verify((DECLARE, ir.Parallel((), (), (MISTYPED[name],), AT)), after="a pass")


def test_a_parallel_loop_counts_in_64_bits():
    with pytest.raises(InternalError, match="its types do not fit"):
        verify((ir.Parallel((J,), (N,), (), AT),), after="a pass")


def test_the_pipeline_blames_the_pass_that_broke_the_ir(monkeypatch):
    def drop_the_first(body):
        return body[1:]

    monkeypatch.setattr(passes, "passes_for", lambda target: [drop_the_first])

    with pytest.raises(InternalError, match=r"bug in Tack.*after drop_the_first, `store a0\[0\]"):
        passes.optimize((SUM, use(SUM)), CPU)
