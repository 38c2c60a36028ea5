"""Fields from expressions, in the syntax of ParaView's calculator or as trees built in Python."""

from collections.abc import Callable, Mapping
from typing import Any

from tack.dataset.dataset import DataSet
from tack.dataset.expressions.terms import ExprError, Term
from tack.dataset.expressions.trees import Expr, applied, compiled, reference, tree_of
from tack.surface import showing

__all__ = [
    "Expr",
    "ExprError",
    "acos",
    "acosh",
    "asin",
    "asinh",
    "atan",
    "atan2",
    "atanh",
    "ceil",
    "cells",
    "clamp",
    "compile_expression",
    "compile_many",
    "coords",
    "cos",
    "cosh",
    "cross",
    "curl",
    "ddot",
    "det",
    "dev",
    "div",
    "dot",
    "eigvals",
    "equal",
    "erf",
    "erfc",
    "evaluate",
    "exp",
    "field",
    "floor",
    "fsum",
    "grad",
    "hypot",
    "inv",
    "isnan",
    "laplacian",
    "ln",
    "log",
    "log2",
    "log10",
    "mag",
    "mag2",
    "neighbor",
    "norm",
    "not_equal",
    "outer",
    "owner",
    "points",
    "qcrit",
    "ref",
    "sign",
    "sin",
    "sinh",
    "skew",
    "sqrt",
    "sym",
    "tan",
    "tanh",
    "trace",
    "transpose",
    "vector",
    "vonmises",
    "where",
]
# These are public too, but a star import must not hide Python's own.
__dir__ = showing([*__all__, "abs", "max", "min", "pow", "round"])


def evaluate(
    text: Any,
    data: Any,
    at: Any = "cells",
    *,
    fields: Mapping[str, Any] | None = None,
    project: bool = False,
    update_ghosts: bool = False,
) -> Any:
    """The `Field` that text or a tree gives: a list of them for pieces, a dict for a collection.

    `at` is "cells" for their centres, "points", "faces", a space, or None for where the inputs
    lie. What jumps between cells has a value at the points only with `project`, which averages.
    `fields` maps further names to fields, to numbers, or to the names that the dataset uses.
    With `update_ghosts`, duplicate points and cells of pieces get their owners' results.
    """
    options: Any = {"fields": fields, "project": project, "update_ghosts": update_ghosts}
    return compiled(tree_of(text)._term, data, at, is_checked=False, **options)(data)


def compile_expression(
    text: Any,
    data: Any,
    at: Any = "cells",
    *,
    fields: Mapping[str, Any] | None = None,
    project: bool = False,
    update_ghosts: bool = False,
) -> Callable[[Any], Any]:
    """Check an expression against `data`, and give a callable that evaluates it on any dataset."""
    term = tree_of(text)._term
    return compiled(term, data, at, fields=fields, project=project, update_ghosts=update_ghosts)


def compile_many(
    texts: Mapping[str, Any],
    data: Any,
    at: Any = "cells",
    *,
    fields: Mapping[str, Any] | None = None,
    project: bool = False,
    update_ghosts: bool = False,
) -> Callable[[Any], Any]:
    """As `compile_expression`, for a dict of results by name. Common work is done once."""
    if not isinstance(texts, Mapping):
        raise TypeError(f"compile_many takes expressions by name, not {type(texts).__name__}")
    terms = {name: tree_of(text)._term for name, text in texts.items()}
    return compiled(terms, data, at, fields=fields, project=project, update_ghosts=update_ghosts)


def field(text: Any, data: DataSet | None = None) -> Expr:
    """A field that stores nothing, for any algorithm. Kept in `fields`, it follows its inputs.

    It lies where they do, or on the cells if they differ or it has a derivative. Its names are
    those of `data`, or else of the dataset with which it is used.
    """
    return tree_of(text).field(data)


def ref(name: Any) -> Expr:
    """The field with this name, or `(name, space)`, in whichever dataset the tree is used with."""
    return reference(name)


def where(condition: Any, a: Any, b: Any) -> Expr:
    """For each component, `a` where the condition is not 0, and `b` elsewhere."""
    return applied("if", condition, a, b)


def _function(name: str) -> Callable[..., Expr]:
    def function(*operands: Any) -> Expr:
        return applied(name, *operands)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The tree for `{name}(...)`, of fields, numbers, trees or text."
    return function


coords = Expr(Term("coords"))

abs = _function("abs")
acos = _function("acos")
acosh = _function("acosh")
asin = _function("asin")
asinh = _function("asinh")
atan = _function("atan")
atan2 = _function("atan2")
atanh = _function("atanh")
ceil = _function("ceil")
cells = _function("cells")
clamp = _function("clamp")
cos = _function("cos")
cosh = _function("cosh")
cross = _function("cross")
curl = _function("curl")
ddot = _function("ddot")
det = _function("det")
dev = _function("dev")
div = _function("div")
dot = _function("dot")
eigvals = _function("eigvals")
equal = _function("equal")
erf = _function("erf")
erfc = _function("erfc")
exp = _function("exp")
floor = _function("floor")
fsum = _function("fsum")
grad = _function("grad")
hypot = _function("hypot")
inv = _function("inv")
isnan = _function("isnan")
laplacian = _function("laplacian")
ln = _function("ln")
log = _function("log")
log10 = _function("log10")
log2 = _function("log2")
mag = _function("mag")
mag2 = _function("mag2")
max = _function("max")
min = _function("min")
neighbor = _function("neighbor")
norm = _function("norm")
not_equal = _function("not_equal")
outer = _function("outer")
owner = _function("owner")
points = _function("points")
pow = _function("pow")
qcrit = _function("qcrit")
round = _function("round")
sign = _function("sign")
sin = _function("sin")
sinh = _function("sinh")
skew = _function("skew")
sqrt = _function("sqrt")
sym = _function("sym")
tan = _function("tan")
tanh = _function("tanh")
trace = _function("trace")
transpose = _function("transpose")
vector = _function("vector")
vonmises = _function("vonmises")
