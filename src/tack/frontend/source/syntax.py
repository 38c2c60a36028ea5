"""The allow-list of Python constructs. It covers dead code too, and needs no types."""

import ast
from collections.abc import Iterator, Sequence

from tack.frontend.source.reading import Source
from tack.ir.diagnostics import Diagnostic, UnsupportedSyntaxError

_ALLOWED = (
    ast.Assign, ast.AugAssign, ast.AnnAssign, ast.If, ast.While, ast.For, ast.Break,
    ast.Continue, ast.Pass, ast.Return, ast.Expr, ast.Constant, ast.Name, ast.Attribute,
    ast.Subscript, ast.Call, ast.List, ast.Tuple, ast.BinOp, ast.UnaryOp, ast.BoolOp,
    ast.Compare, ast.IfExp, ast.GeneratorExp, ast.ListComp, ast.NamedExpr, ast.Starred,
    ast.Assert, ast.JoinedStr, ast.FormattedValue, ast.Slice,
)  # fmt: skip
COMPREHENSIONS = (ast.GeneratorExp, ast.ListComp)

_NO_EXCEPTIONS = "kernels have no exceptions; use `assert`, or store a flag in an array"
_OUTSIDE = "move it outside the function"
_USE_A_FUNC = "define a @tack.func outside, and call it"
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)
_USE_A_LOOP = "write a `for` loop over a range, and keep the values in a tack.local_array"
_USE_A_TABLE = "look values up in an array or a tack.constant table"
_NO_STATE = "outer names can be read without it; store results in arrays"
_RUNS_TO_END = "a kernel runs to its end; do this in Python, around the call"

_REFUSED: dict[str, tuple[str, str]] = {
    "Raise": ("`raise`", _NO_EXCEPTIONS),
    "Try": ("`try`", _NO_EXCEPTIONS),
    "TryStar": ("`try`", _NO_EXCEPTIONS),
    "With": ("`with`", _RUNS_TO_END),
    "Import": ("`import`", _OUTSIDE),
    "ImportFrom": ("`import`", _OUTSIDE),
    "Delete": ("`del`", "remove it; locals need no freeing"),
    "Global": ("`global`", _NO_STATE),
    "Nonlocal": ("`nonlocal`", _NO_STATE),
    "Match": ("`match`", "use `if` and `elif`"),
    "Yield": ("`yield`", _RUNS_TO_END),
    "YieldFrom": ("`yield`", _RUNS_TO_END),
    "Await": ("`await`", _RUNS_TO_END),
    "FunctionDef": ("a nested `def`", _USE_A_FUNC),
    "AsyncFunctionDef": ("`async def`", _RUNS_TO_END),
    "ClassDef": ("a nested `class`", _OUTSIDE),
    "Lambda": ("`lambda`", _USE_A_FUNC),
    "SetComp": ("a set comprehension", _USE_A_LOOP),
    "DictComp": ("a dict comprehension", _USE_A_LOOP),
    "Dict": ("a dict", _USE_A_TABLE),
    "Set": ("a set", _USE_A_TABLE),
}


def check_syntax(source: Source) -> None:
    """Raise for the first construct that the language does not have."""
    for node, what, hint in _refusals(source):
        problem = f"{what} is not supported in kernel code"
        raise Diagnostic(UnsupportedSyntaxError, source.span(node), problem, hint)


def nodes_of(roots: Sequence[ast.stmt | ast.expr]) -> Iterator[ast.stmt | ast.expr]:
    """Statements and expressions in source order, without recursion.

    It leaves out annotations, and the variables of generators, which are no names of the function.
    """
    pending: list[ast.AST] = list(reversed(roots))
    hidden: set[ast.Name] = set()
    while pending:
        node = pending.pop()
        if isinstance(node, (ast.stmt, ast.expr)) and node not in hidden:
            yield node
        if isinstance(node, COMPREHENSIONS):
            hidden.update(variables_of(node))
        if isinstance(node, (ast.Name, ast.Constant)):
            continue
        skipped = node.annotation if isinstance(node, ast.AnnAssign) else None
        children = [child for child in ast.iter_child_nodes(node) if child is not skipped]
        pending.extend(reversed(children))


def variables_of(generator: ast.GeneratorExp | ast.ListComp) -> dict[ast.Name, ast.Name]:
    """Each use of one of its variables, with the target that gives it its value.

    It includes the uses that a generator inside it takes for a variable of its own.
    """
    found: dict[ast.Name, ast.Name] = {}
    clauses = generator.generators
    for number, clause in enumerate(clauses):
        targets = {node.id: node for node in ast.walk(clause.target) if isinstance(node, ast.Name)}
        for part in (clause.target, *clause.ifs, *clauses[number + 1 :], generator.elt):
            names = (node for node in ast.walk(part) if isinstance(node, ast.Name))
            found.update({node: targets[node.id] for node in names if node.id in targets})
    return found


def assigned_names(body: Sequence[ast.stmt]) -> set[str]:
    names = (node for node in nodes_of(body) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Store)}


def named_when(node: ast.AST, outcome: bool | None = None) -> list[ast.Name]:
    """The targets of each `:=` that is sure to run, if the expression is true, false or either."""
    found, pending = [], [(node, outcome)]
    while pending:
        node, outcome = pending.pop()
        match node:
            case ast.NamedExpr(target, value):
                found.append(target)
                pending.append((value, outcome))
            case ast.UnaryOp(ast.Not(), operand) if outcome is not None:
                pending.append((operand, not outcome))
            case ast.BoolOp(op, values) if outcome is isinstance(op, ast.And):
                pending += [(value, outcome) for value in values]
            case ast.BoolOp(_, [first, *_]) | ast.IfExp(first):
                pending.append((first, None))
            case ast.Compare(left, _, [right, *_]) if not outcome:
                pending += (left, None), (right, None)
            case _ if not isinstance(node, COMPREHENSIONS):
                pending += [(child, None) for child in ast.iter_child_nodes(node)]
    return found


def _refusals(source: Source) -> Iterator[tuple[ast.stmt | ast.expr | ast.arg, str, str]]:
    tree = source.tree
    if isinstance(tree, ast.AsyncFunctionDef):
        yield tree, *_REFUSED["AsyncFunctionDef"]
    for stars, parameter in (("*", tree.args.vararg), ("**", tree.args.kwarg)):
        if parameter is not None:
            yield parameter, f"`{stars}{parameter.arg}`", "name each parameter"
    masked: set[ast.AST] = set()  # Of which an `&` keeps only some bits.
    marks: set[ast.AST] = set()
    for node in nodes_of(tree.body):
        marks.update(_marks_in(node))
        if node in marks:
            continue
        if isinstance(node, (ast.BinOp, ast.AugAssign)) and isinstance(node.op, _BITWISE):
            sides = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
            is_mask = isinstance(node.op, ast.BitAnd) and not all(map(_is_inverted_truth, sides))
            masked.update(sides if is_mask or node in masked else ())
        if not isinstance(node, _ALLOWED):
            name = type(node).__name__
            yield node, *_REFUSED.get(name, (f"`{name}` syntax", _OUTSIDE))
        elif (refusal := _misplaced(node)) is not None:
            yield node, *refusal
        elif _is_inverted_truth(node) and node not in masked:
            yield node, "`~` of a comparison", "write `not`, as in Python this gives -1 or -2"


def is_mark(node: ast.expr | None) -> bool:
    """Whether it is `None` or `...`, which have their own meaning in an index."""
    return isinstance(node, ast.Constant) and (node.value is None or node.value is ...)


def parts_of(index: ast.expr) -> list[ast.expr]:
    return index.elts if isinstance(index, ast.Tuple) else [index]


def has_slice(index: ast.expr) -> bool:
    return any(isinstance(part, ast.Slice) for part in parts_of(index))


def _marks_in(node: ast.AST) -> list[ast.expr]:
    if isinstance(node, ast.Slice):
        return [each for each in (node.lower, node.upper, node.step) if each and is_mark(each)]
    return list(filter(is_mark, parts_of(node.slice))) if isinstance(node, ast.Subscript) else []


def is_truth(node: ast.expr) -> bool:
    """Whether Python too gives it no other value than true or false."""
    if isinstance(node, ast.BoolOp):
        return all(map(is_truth, node.values))
    if isinstance(node, ast.BinOp) and isinstance(node.op, _BITWISE):
        return is_truth(node.right) and is_truth(node.left)
    is_negation = isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not)
    return is_negation or isinstance(node, ast.Compare)


def _is_inverted_truth(node: ast.AST) -> bool:
    return isinstance(node, ast.UnaryOp) and type(node.op) is ast.Invert and is_truth(node.operand)


def _is_made_of_names(target: ast.expr) -> bool:
    return not any(isinstance(node, (ast.Subscript, ast.Attribute)) for node in ast.walk(target))


def _misplaced(node: ast.stmt | ast.expr) -> tuple[str, str] | None:
    """What is wrong with this use of an allowed construct."""
    match node:
        case ast.Constant(value=None):
            return None
        case ast.Constant(value=value) if not isinstance(value, (int, float, complex, str)):
            return f"`{ast.unparse(node)}`", "kernels compute with numbers, one element at a time"
        case ast.Compare(ops=[_, _, *_] as ops) if any(type(x) in (ast.Is, ast.IsNot) for x in ops):
            return "`is` in a chain of comparisons", "join the tests with `and`"
        case ast.Compare(ops=ops) if any(isinstance(op, (ast.In, ast.NotIn)) for op in ops):
            return "`in`", "compare with each value, joined by `or`"
        case ast.AnnAssign(target=target) if not isinstance(target, ast.Name):
            return "an annotation on an element", "only a local's name can be given a type"
        case ast.Starred(ctx=ast.Store()):
            return "a starred target", "give each value a target of its own"
        case ast.For(target=target) if not _is_made_of_names(target):
            return "a loop's target that is not made of names", "assign inside the body"
        case ast.GeneratorExp(_, clauses) | ast.ListComp(_, clauses):
            if not all(_is_made_of_names(clause.target) for clause in clauses):
                return "a loop's target that is not made of names", "use names"
        case ast.For(orelse=[_, *_]) | ast.While(orelse=[_, *_]):
            return "`else` on a loop", "set a flag before `break`, and test it after the loop"
        case ast.Call(keywords=keywords) if any(keyword.arg is None for keyword in keywords):
            return "`**` in a call", "write each argument out"
        case ast.Expr(value=ast.Call() | ast.NamedExpr() | ast.Constant(value=str())):
            return None
        case ast.Expr(value=value) if isinstance(value, _ALLOWED):
            return "an expression as a statement", "assign its value, or remove it"
    return None
