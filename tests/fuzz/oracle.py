"""CPython runs the program, on the scalars of `fuzz.scalars`.

Control flow, evaluation order, calls and unpacking are Python's own. What Python lacks is static
types: a local has the promotion of everything assigned to it anywhere. So the program first runs
*flattened*, with every branch taken and every loop run once, until its types stop changing.

The oracle also refuses a program that races, leaves its arrays or runs too long, which lets the
shrinker cut blindly.
"""

import ast
import functools
import itertools
import math
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from fuzz import scalars
from fuzz.case import Alias, Data
from fuzz.scalars import FLOATS, TYPE_OF, Invalid, Origin, Scalar, chosen, flag, literal
from fuzz.vectors import Matrix, Vector, componentwise

ELEMENTARY = {name: getattr(np, name) for name in "exp exp2 log log2 log10 sin cos tan".split()}
ELEMENTARY |= {name: getattr(np, name) for name in ("sinh", "cosh", "tanh")}
ELEMENTARY |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")}

_MAX_ROUNDS = 5_000  # Of all loops together.
_MAX_TYPING_RUNS = 30
# What CPython raises for a wrong shape, count or name.
_MISUSES = (Invalid, TypeError, ValueError, AttributeError, LookupError, NameError, StopIteration)


@dataclass(frozen=True)
class Outcome:
    arrays: dict  # The final values of each `Data` argument.
    result: int | float | None
    is_exact: bool = True  # False if it went through a function such as `exp`.


def predict(case):
    """What the case must compute. Raises `Invalid` if the language does not say."""
    approximations = scalars.Approximations.count
    try:
        with np.errstate(all="ignore"):
            machine = _Machine(case)
            machine.settle_types()
            result = machine.run(_compiled(case.source, is_flat=False))
    except (*_MISUSES, SyntaxError) as error:
        raise Invalid(f"{type(error).__name__}: {error}") from error
    is_exact = scalars.Approximations.count == approximations
    return Outcome(
        machine.memory, None if result is None else np.array(result.value).item(), is_exact
    )


# --- From the kernel language to Python ---


def _compiled(source, *, is_flat):
    tree = _Translator(is_flat).visit(ast.parse(source))
    return compile(ast.fix_missing_locations(tree), "<oracle>", "exec")


def _hook(name, *arguments):
    """A call of one of `_Machine`'s methods."""
    nodes = [each if isinstance(each, ast.AST) else ast.Constant(each) for each in arguments]
    return ast.Call(ast.Attribute(ast.Name("_machine", ast.Load()), name, ast.Load()), nodes, [])


def _stored_names(node):
    return [
        n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)
    ]


def _written_vectors(node):
    parts = (n for n in ast.walk(node) if isinstance(n, (ast.Subscript, ast.Attribute)))
    return [n.value.id for n in parts if isinstance(n.ctx, ast.Store) and hasattr(n.value, "id")]


def _reduced_names(loop):
    """The names that the loop touches only by `+=` and `-=`, or only by `min`, or by `max`."""
    uses = Counter(node.id for node in ast.walk(loop) if isinstance(node, ast.Name))
    updates = Counter()
    for node in ast.walk(loop):
        match node:
            case ast.AugAssign(ast.Name(name), ast.Add() | ast.Sub()):
                updates[name, "add"] += 1
            case ast.Assign(
                [ast.Name(name)], ast.Call(ast.Name("min" | "max" as op), [ast.Name(first), _])
            ) if name == first:
                updates[name, op] += 2
    return {name for (name, _), count in updates.items() if count == uses[name]}


class _Translator(ast.NodeTransformer):
    """Moves locals into a `_Frame`, and hands literals and choices of type to the machine."""

    def __init__(self, is_flat):
        self._is_flat = is_flat
        self._locals, self._parallel_loops = set(), []

    def visit_Import(self, node):
        return None

    def visit_FunctionDef(self, node):
        parameters = tuple(each.arg for each in node.args.args)
        returns = ["return" for each in ast.walk(node) if isinstance(each, ast.Return)]
        names = (*parameters, *_stored_names(node), *returns)
        self._locals = set(names)
        self._parallel_loops = list(node.body) if node.name == "main" else []
        writes = (*names, *_written_vectors(node))
        function = ast.parse(f"def {node.name}(_frame): pass").body[0]
        function.body = self._block(node.body)
        result = node.returns and ast.unparse(node.returns).removeprefix("tack.")
        function.decorator_list = [_hook("function", parameters, writes, result)]
        self._locals = set()
        return function

    def _block(self, statements):
        body = self.generic_visit(ast.Module(list(statements), [])).body
        return body if not self._is_flat else [self._attempted(each) for each in body]

    def _attempted(self, statement):
        """An error may be due to a type that has yet to widen, so the run goes on past it."""
        return ast.With([ast.withitem(_hook("attempt"))], [statement])

    def visit_Name(self, node):
        if node.id not in self._locals:
            return node
        return ast.Subscript(ast.Name("_frame", ast.Load()), ast.Constant(node.id), node.ctx)

    def visit_Constant(self, node):
        return _hook("literal", node.value)

    def visit_List(self, node):
        return _hook("vector", self.generic_visit(node))

    def visit_UnaryOp(self, node):
        if isinstance(node.op, ast.USub) and isinstance(node.operand, ast.Constant):
            return _hook("literal", -node.operand.value)
        node = self.generic_visit(node)
        return _hook("negate", node.operand) if isinstance(node.op, ast.Not) else node

    def visit_BoolOp(self, node):
        node = self.generic_visit(node)
        return _hook("truth", *(node.values if self._is_flat else [node]))

    def visit_Compare(self, node):
        node = self.generic_visit(node)
        if not self._is_flat or len(node.ops) == 1:
            return node
        links = zip([node.left, *node.comparators], node.ops, node.comparators, strict=False)
        return _hook("truth", *[ast.Compare(left, [op], [right]) for left, op, right in links])

    def visit_IfExp(self, node):
        site, node = _site(node), self.generic_visit(node)
        if self._is_flat:
            return _hook("note_arms", site, node.test, node.body, node.orelse)
        return _hook("arm", site, node)

    def visit_Call(self, node):
        site, node = _site(node), self.generic_visit(node)
        return _hook("call", site, node.func, *node.args)

    def visit_AnnAssign(self, node):
        type = ast.unparse(node.annotation).removeprefix("tack.")
        return ast.Expr(_hook("fix", node.target.id, type, self.visit(node.value)))

    def visit_Return(self, node):
        keep = ast.Expr(_hook("give", self.visit(node.value)))
        return keep if self._is_flat else [keep, ast.Return(None)]

    def visit_Break(self, node):
        return ast.Pass() if self._is_flat else node

    visit_Continue = visit_Break

    def visit_If(self, node):
        test, body, orelse = self.visit(node.test), self._block(node.body), self._block(node.orelse)
        if self._is_flat:
            return [ast.Expr(_hook("truth", test)), *body, *orelse]
        return ast.If(test, body, orelse)

    def visit_While(self, node):
        test, body = self.visit(node.test), self._block(node.body)
        if self._is_flat:
            return [ast.Expr(_hook("truth", test)), *body]
        return ast.While(test, [ast.Expr(_hook("tick")), *body], [])

    def visit_For(self, node):
        if is_parallel := node in self._parallel_loops:
            written = frozenset(_stored_names(node) + _written_vectors(node))
            reduced = frozenset(_reduced_names(node))
        points = self.visit(node.iter)
        if is_parallel:
            points = _hook("parallel", points, written, reduced)
        else:
            points = _hook("sequential", points, frozenset(_stored_names(node.target)))
        return ast.For(self.visit(node.target), points, self._block(node.body), [])


def _site(node):
    return node.lineno, node.col_offset, node.end_col_offset


# --- Locals ---


def _leaves(value):
    if isinstance(value, Scalar):
        return [value]
    if not isinstance(value, (tuple, Vector)):
        raise Invalid("not a number")
    return [leaf for part in value for leaf in _leaves(part)]


def _shaped_like(model, leaves):
    if isinstance(model, Scalar):
        return next(leaves)
    return type(model)([_shaped_like(part, leaves) for part in model])


class _Local:
    """The static facts about one local at one call site."""

    def __init__(self):
        self.model = self.fixed_type = None
        self.types, self.are_weak = [], []

    def widen(self, position, leaf):
        if not self.fixed_type:
            self.types[position] = scalars.common_type([self.types[position], leaf.type])
            self.are_weak[position] &= leaf.is_weak


class _Frame:
    """The locals of one call."""

    def __init__(self, machine, site, function):
        self._machine, self._writes = machine, function.writes
        self.result_type = function.result_type
        self.site, self.locals = site, machine.locals[site]
        self.values, self.unreadable = {}, set()

    def __getitem__(self, name):
        if name in self.unreadable:
            raise Invalid(f"{name} is read after its loop")
        value = self.values.get(name)
        if value is None:
            if (model := self.locals[name].model) is None:
                raise Invalid(f"{name} is never set")
            zeros = [literal(0.0) if x.is_weak else Scalar(x.type, 0) for x in _leaves(model)]
            value = self._typed(name, _shaped_like(model, iter(zeros)))
        if isinstance(value, Vector):
            return Vector(value.items, functools.partial(self._set_component, name, value.items))
        return value

    def __setitem__(self, name, value):
        self.unreadable.discard(name)
        if isinstance(value, _Array):
            self.values[name] = value
            return
        if self._machine.is_typing:
            local, leaves = self.locals[name], _leaves(value)
            if local.model is None:
                local.types = [leaf.type for leaf in leaves]
                local.are_weak = [True] * len(leaves)
            elif type(local.model) is not type(value) or len(leaves) != len(local.types):
                raise Invalid(f"{name} changes its shape")
            local.model = value
            for position, leaf in enumerate(leaves):
                local.widen(position, leaf)
        self.values[name] = self._typed(name, value)

    def _set_component(self, name, items, position, value, candidates):
        if self._machine.is_typing:
            for each in candidates:
                self.locals[name].widen(each, value)
        if position is not None:
            items = [value if each == position else item for each, item in enumerate(items)]
            self.values[name] = self._typed(name, Vector(items))

    def _typed(self, name, value):
        local, is_only = self.locals[name], self._writes[name] == 1
        leaves = []
        for leaf, type in zip(_leaves(value), local.types, strict=True):
            if not (is_only and leaf.is_weak) or local.fixed_type:
                leaf = leaf.cast(local.fixed_type or type)
            elif leaf.origin == Origin.CHOSEN:
                raise Invalid("whether it stays weak depends on whether a condition folds")
            leaves.append(leaf)
        return _shaped_like(value, iter(leaves))


# --- Arrays ---


class _Array:
    """`cells` is flat. `owner` and `offset` say whose memory that is, to find races."""

    def __init__(self, machine, cells, type, shape, width=0, owner=None, offset=0):
        self._machine, self._cells, self._owner, self._offset = machine, cells, owner, offset
        self.type, self._extents, self._width = type, shape, width
        self.shape = tuple(Scalar("i32", extent) for extent in shape)
        self.size = Scalar("i32", math.prod(shape))

    def _start(self, index):
        indices = [leaf.to("i64") for leaf in _leaves(index)]
        extents = [self.size.value] if len(indices) == 1 else self._extents
        flat = 0
        for each, extent in zip(indices, extents, strict=True):
            if not (0 <= each < extent or self._machine.is_typing):
                raise Invalid("an index is out of bounds")
            flat = flat * extent + each
        return flat * max(self._width, 1)

    def _get(self, position, access="read"):
        if self._machine.is_typing:
            return Scalar(self.type, 0)
        self._machine.touch(self._owner, self._offset + position, access)
        if (cell := self._cells[position]) is None:
            raise Invalid("a local array is read before it is set")
        return Scalar(self.type, cell if self.type in FLOATS else int(cell))

    def _set(self, position, value, access="write"):
        cell = value.to(self.type)
        if not self._machine.is_typing:
            self._machine.touch(self._owner, self._offset + position, access)
            self._cells[position] = cell

    def __getitem__(self, index):
        start = self._start(index)
        if not self._width:
            return self._get(start)

        def write(component, value, _):
            if component is not None:
                self._set(start + component, value)

        return Vector([self._get(start + each) for each in range(self._width)], write)

    def __setitem__(self, index, value):
        start, count = self._start(index), max(self._width, 1)
        items = value.items if self._width and isinstance(value, Vector) else [value] * count
        for each, item in zip(range(count), items, strict=True):
            self._set(start + each, item)

    def atomic(self, combine, index, value, *, is_used):
        """Atomics of one kind commute, but what they yield depends on their order."""
        if self._owner is None or self.type in FLOATS or len(_leaves(value)) != (self._width or 1):
            raise Invalid("an atomic on something other than a whole element of integers")
        olds, access = [], "write" if is_used else combine
        for position, item in enumerate(_leaves(value), self._start(index)):
            olds.append(self._get(position, access))
            self._set(position, combine(olds[-1], item.cast(self.type)), access)
        return _shaped_like(value, iter(olds))


# --- Running ---


class _Machine:
    def __init__(self, case):
        self._case = case
        self.memory = {name: data.values.copy() for name, data in case.arrays.items()}
        is_double = any(values.dtype == np.float64 for values in self.memory.values())
        self._precision = "f64" if is_double else "f32"
        self.is_typing = False
        self.locals = defaultdict(lambda: defaultdict(_Local))  # By call site, then by name.
        self._arms, self._frames, self._errors = {}, [], []
        self._rounds, self._iteration, self._accesses = 0, None, {}
        statements = (n for n in ast.walk(ast.parse(case.source)) if isinstance(n, ast.Expr))
        self._discarded = {_site(statement.value) for statement in statements}

    def settle_types(self):
        code, self.is_typing = _compiled(self._case.source, is_flat=True), True
        for _ in range(_MAX_TYPING_RUNS):
            before, self._errors = self._types(), []
            self.run(code)
            if self._types() == before and not self._widen_weak_locals():
                break
        if self._errors:
            raise self._errors[0]
        self.is_typing = False

    def _every_local(self):
        return [local for frame in self.locals.values() for local in frame.values()]

    def _types(self):
        return [(*each.types, *each.are_weak, each.fixed_type) for each in self._every_local()]

    def _widen_weak_locals(self):
        before = self._types()
        for local in self._every_local():
            pairs = zip(local.types, local.are_weak, strict=True)
            local.types = [self._precision if is_weak else type for type, is_weak in pairs]
        return self._types() != before

    def run(self, code):
        names = {**_BUILTINS, "_machine": self}
        names["tack"] = names["math"] = SimpleNamespace(**names, local_array=self._local_array)
        exec(code, names)
        return self.call(None, names["main"], *map(self._argument, self._case.arguments))

    def _argument(self, name):
        argument = self._case.arguments[name]
        if not isinstance(argument, (Data, Alias)):
            number = literal(argument)
            return number.cast(self._precision if number.is_weak else number.type)
        base, offset = (
            (argument.base, argument.offset) if isinstance(argument, Alias) else (name, 0)
        )
        values = self.memory[base][offset:]
        width = values.shape[-1] if self._case.arguments[base].layout else 0
        shape = values.shape[:-1] if width else values.shape
        return _Array(self, values.reshape(-1), TYPE_OF[values.dtype], shape, width, base, offset)

    def _local_array(self, cast, size):
        if size.origin != Origin.LITERAL or not 0 < size.to("i64") < 1000:
            raise Invalid("the size of a local array")
        return _Array(self, [None] * size.value, cast(literal(0)).type, (size.value,))

    def touch(self, owner, position, access):
        """Iterations may share an element only to read it, or for atomics of one kind."""
        if owner is not None and self._iteration is not None:
            iterations, accesses = self._accesses.setdefault((owner, position), (set(), set()))
            iterations.add(self._iteration)
            accesses.add(access)
            if len(iterations) > 1 and (len(accesses) > 1 or "write" in accesses):
                raise Invalid("a race")

    # The rest is called by the translated program.

    literal = staticmethod(literal)
    negate = staticmethod(componentwise(lambda x: flag(not x)))

    def vector(self, items):
        return Vector([item.rounded() for item in items])

    def truth(self, *conditions):
        return [flag(condition) for condition in conditions][-1]

    @contextmanager
    def attempt(self):
        try:
            yield
        except _MISUSES as error:
            self._errors.append(error)

    def note_arms(self, site, condition, *arms):
        self._arms[self._frames[-1].site, site] = arms
        return self.arm(site, arms[not condition])

    def arm(self, site, value):
        return componentwise(chosen)(value, *self._arms[self._frames[-1].site, site])

    def function(self, parameters, writes, result_type):
        return lambda body: _Function(body, parameters, Counter(writes), result_type)

    def call(self, site, function, *arguments):
        if isinstance(function, _Atomic):
            array, *rest = arguments
            return array.atomic(function.combine, *rest, is_used=site not in self._discarded)
        if not isinstance(function, _Function):
            return function(*arguments)
        path = (*self._frames[-1].site, site) if self._frames else ()
        frame = _Frame(self, path, function)
        self._frames.append(frame)
        try:
            for name, argument in zip(function.parameters, arguments, strict=True):
                frame[name] = argument
            function.body(frame)
        finally:
            self._frames.pop()
        if not (function.writes["return"] or function.result_type):
            return None
        if "return" not in frame.values:
            raise Invalid("a path returns nothing")
        return frame.values["return"]

    def give(self, value):
        frame = self._frames[-1]
        frame["return"] = value.cast(frame.result_type) if frame.result_type else value

    def fix(self, name, type, value):
        self._frames[-1].locals[name].fixed_type = type
        self._frames[-1][name] = value

    def tick(self):
        self._rounds += 1
        if self._rounds > _MAX_ROUNDS:
            raise Invalid("it runs too long")

    def _points(self, axes):
        if self.is_typing:
            axes = [[0] for _ in axes]
        elif any(len(axis[: _MAX_ROUNDS + 1]) > _MAX_ROUNDS for axis in axes):
            raise Invalid("it runs too long")
        for point in itertools.product(*axes):
            self.tick()
            indices = tuple(Scalar("i64", index) for index in point)
            yield indices if len(indices) > 1 else indices[0]

    def sequential(self, axes, targets):
        yield from self._points(axes)
        self._frames[-1].unreadable |= targets

    def parallel(self, axes, written, reduced):
        frame = self._frames[-1]
        arrays = {name for name, value in frame.values.items() if isinstance(value, _Array)}
        reduced = reduced & frame.values.keys() - frame.unreadable
        private = written - reduced - arrays
        start = {name: frame.values.get(name) for name in private}
        for number, point in enumerate(self._points(axes)):
            self._iteration = number
            frame.values.update(start)
            yield point
        self._iteration, self._accesses = None, {}
        unordered = {name for name in reduced if {*frame.locals[name].types} & {*FLOATS}}
        frame.unreadable |= private | unordered


@dataclass(frozen=True)
class _Function:
    body: object
    parameters: tuple
    writes: Counter  # How many places assign to each name.
    result_type: str | None


@dataclass(frozen=True)
class _Atomic:
    combine: object


def _range(*bounds):
    if any(bound.type in FLOATS for bound in bounds):
        raise Invalid("a float as a loop bound")
    if len(bounds) == 3 and not bounds[2]:
        if bounds[2].origin < Origin.COMPUTED:
            raise Invalid("a literal step of zero")
        return [range(0)]
    return [range(*bounds)]


def _ndindex(*extents):
    return [_range(*(each if isinstance(each, tuple) else [each]))[0] for each in extents]


def _constant(value, cast=lambda x: x):
    return cast(Vector(value) if isinstance(value, tuple) else value)


def _sized_vector(size, *items):
    return Vector([item.rounded() for item in items * (size if len(items) == 1 else 1)])


def _on_floats(function):
    return componentwise(functools.partial(scalars.promoted, function, as_float=True))


def _folding(function):
    return lambda first, second, *rest: functools.reduce(
        componentwise(function), [second, *rest], first
    )


def _classifying(test):
    return componentwise(lambda x: flag(test(x.value)))


_CASTS = {t: componentwise(functools.partial(Scalar.cast, type=t)) for t in scalars.TYPES}
_BUILTINS = {
    **_CASTS,
    **{name: _on_floats(getattr(np, name)) for name in ("sqrt", "floor", "ceil", "fabs")},
    **{name: _classifying(getattr(math, name)) for name in ("isnan", "isinf", "isfinite")},
    **{name: literal(getattr(math, name)) for name in ("inf", "nan", "pi")},
    **{f"vec{size}": functools.partial(_sized_vector, size) for size in (2, 3, 4)},
    **{
        name: componentwise(functools.partial(scalars.approximately, function))
        for name, function in ELEMENTARY.items()
    },
    "int": _CASTS["i32"],
    "float": _CASTS["f32"],
    "fma": _on_floats(scalars.fused),
    "pow": componentwise(scalars.power),
    "min": _folding(scalars.minimum),
    "max": _folding(scalars.maximum),
    "select": componentwise(lambda mask, a, b: chosen(a if mask else b, a, b)),
    "any": lambda mask: flag(any(mask)),
    "all": lambda mask: flag(all(mask)),
    "len": lambda array: array.shape[0],
    "range": _range,
    "ndindex": _ndindex,
    "mat": Matrix,
    "constant": _constant,
    "atomic_add": _Atomic(scalars.add),
    "atomic_min": _Atomic(scalars.minimum),
    "atomic_max": _Atomic(scalars.maximum),
}
