"""CPython runs the program, on the scalars of `fuzz.oracle.scalars`.

Control flow, evaluation order, calls and unpacking are Python's own. What Python lacks is static
types: a local has the promotion of everything assigned to it anywhere. So the program first runs
*flattened*, with every branch taken and every loop run once, until its types stop changing.

An index that is out of range and a race go into the ledger. A program that has no meaning at all,
or that runs too long, is refused, which lets the shrinker cut blindly.
"""

import functools
import itertools
import math
from collections import Counter, defaultdict
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np

from fuzz.case import Alias, Data, Records, arrays_of, is_outer, parameters_of
from fuzz.oracle import bits, folds, number_types, scalars, sequences, structs
from fuzz.oracle.frames import Frame, Local
from fuzz.oracle.ledger import Ledger
from fuzz.oracle.matrices import LINALG, Rows
from fuzz.oracle.scalars import (
    FLOATS,
    TYPE_OF,
    Call,
    Invalid,
    Origin,
    Scalar,
    chosen,
    flag,
    literal,
)
from fuzz.oracle.translate import options_of, translated
from fuzz.oracle.vectors import Matrix, Vector, componentwise, leaves_of
from fuzz.oracle.views import Subscripted, View

ELEMENTARY = {name: getattr(np, name) for name in "exp exp2 log log2 log10 sin cos tan".split()}
ELEMENTARY |= {name: getattr(np, name) for name in ("sinh", "cosh", "tanh")}
ELEMENTARY |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "tan2")}
ELEMENTARY |= {f"a{name}": getattr(np, f"arc{name}") for name in ("sinh", "cosh", "tanh")}
ELEMENTARY |= {name: getattr(np, name) for name in ("expm1", "log1p", "cbrt")}
ELEMENTARY |= {name: functools.partial(bits.special, name) for name in bits.SPECIAL}

_SHARED = View, structs.Struct  # What the iterations of a parallel loop have in common.
_MAX_ROUNDS = 5_000  # Of all loops together.
_MAX_TYPING_RUNS = 30
# What CPython raises for a wrong shape, count or name.
_MISUSES = (Invalid, TypeError, ValueError, AttributeError, LookupError, NameError, StopIteration)


@dataclass(frozen=True)
class Outcome:
    arrays: dict  # The final values of each `Data` argument.
    result: int | float | None
    ledger: Ledger
    is_exact: bool  # False if it went through a function such as `exp`.


def predict(case):
    """The outcome of each call. Raises `Invalid` if the language does not give them all one."""
    return [predict_call(case.source, call) for call in case.calls]


def predict_call(source, call, *, is_backwards=False, max_rounds=_MAX_ROUNDS):
    """`is_backwards` has the parallel loops run from their ends."""
    try:
        with np.errstate(all="ignore"):
            if number_types.applies_to(call):
                return Outcome(number_types.final_arrays(source, call), None, Ledger(), True)
            Call.precision, Call.is_exact = _precision(source, call), True
            machine = _Machine(call, is_backwards, max_rounds)
            machine.settle_types(translated(source, is_flat=True))
            result = machine.run(translated(source, is_flat=False))
    except (*_MISUSES, SyntaxError) as error:
        raise Invalid(f"{type(error).__name__}: {error}") from error
    result = None if result is None else np.array(result.value).item()
    return Outcome(machine.memory, result, machine.ledger, Call.is_exact)


def _precision(source, call):
    options, annotations = options_of(source)
    types = {TYPE_OF[data.values.dtype] for data in arrays_of(call).values()}
    is_double = "f64" in (*types, *annotations) or (types & {"i64", "u64"} and "f32" not in types)
    return options.get("precision", "f64" if is_double else "f32")


class _Machine:
    def __init__(self, call, is_backwards, max_rounds):
        self._call, self._is_backwards, self.ledger = call, is_backwards, Ledger()
        self.memory = {name: data.values.copy() for name, data in arrays_of(call).items()}
        self.is_typing, self.sequences = False, sequences.Sequences(self)
        self.locals = defaultdict(lambda: defaultdict(Local))  # By call site, then by name.
        self._classes = {}
        self._arms, self._frames, self._errors = {}, [], []
        self._rounds, self._max_rounds = 0, max_rounds

    def settle_types(self, code):
        self.is_typing = True
        for _ in range(_MAX_TYPING_RUNS):
            before, self._errors = self._types(), []
            self.run(code)
            if self._types() == before:
                break
        if self._errors:
            raise self._errors[0]
        self.is_typing, self.ledger.is_open = False, True

    def _types(self):
        return [local.facts() for frame in self.locals.values() for local in frame.values()]

    def run(self, code):
        names = {**_BUILTINS, **self.sequences.names, "_machine": self}
        names["np"] = sequences.numpy_names(_BUILTINS)
        names["tack"] = names["math"] = SimpleNamespace(**names, local_array=self._local_array)
        exec(code, names)
        given = {name: self._argument(name) for name in parameters_of(self._call)}
        names |= {name: value for name, value in given.items() if is_outer(name)}
        arguments = [value for name, value in given.items() if not is_outer(name)]
        return self.call(None, "value", names["main"], *arguments)

    def _argument(self, name):
        argument = self._call[name]
        if isinstance(argument, Records):
            views = {leaf: self._argument(base) for leaf, base in argument.bases}
            array = self._classes[argument.cls].over(views)
            return array[literal(0)].copy() if argument.layout == "one" else array
        if isinstance(argument, (tuple, list)):
            return Vector([scalars.argument(each) for each in argument])
        if not isinstance(argument, (Data, Alias)):
            return scalars.argument(argument)
        alias = argument if isinstance(argument, Alias) else Alias(name)
        values = self.memory[alias.base]
        width = values.shape[-1] if self._call[alias.base].layout else 0
        shape = alias.shape or values[alias.offset :].shape[: -1 if width else None]
        if alias.offset + math.prod(shape) > values.size:
            raise Invalid("an alias leaves its base")
        where = {"width": width, "owner": alias.base, "name": name, "start": alias.offset}
        whole = View(self.ledger, values.reshape(-1), TYPE_OF[values.dtype], shape, **where)
        return whole.rearranged(alias.cut.of) if alias.cut else whole

    def _local_array(self, cast, size):
        if not (size.is_literal and 0 < size.to("i64") < 1000):
            raise Invalid("the size of a local array")
        return View(self.ledger, [0] * size.value, cast(literal(0)).type, (size.value,))

    # The rest is called by the translated program.

    literal = staticmethod(functools.lru_cache(256, typed=True)(literal))
    negate = staticmethod(componentwise(lambda x: flag(not x)))

    def subscripted(self, line, container, use):
        return Subscripted(self.ledger, line, container, use)

    def fields(self, line, struct, use):
        return structs.Fields(self.ledger, line, struct, use)

    def struct(self, fields):
        def define(cls):
            self._classes[cls.__name__] = structs.StructClass(self._classes, fields, vars(cls))
            return self._classes[cls.__name__]

        return define

    def vector(self, items):
        if not isinstance(items[0], scalars.Scalar):
            return Rows(items)
        return Vector([item.rounded() for item in items])

    def truth(self, *conditions):
        if (
            len(conditions) > 1
            and conditions[-1].is_literal
            and conditions[-1].number not in (0, 1)
        ):
            raise Invalid("`and` and `or` do not give their operands")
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
        if isinstance(value, structs.Struct):
            return value.copy()
        return componentwise(chosen)(value, *self._arms[self._frames[-1].site, site])

    def function(self, *facts):
        return lambda body: _Function(body, *facts)

    def call(self, site, use, function, *arguments):
        """`use` is "value", "none" for a statement, or "name" if a name is given the result."""
        if isinstance(function, structs.Method):
            return self.call(site, use, *function, *arguments)
        if isinstance(function, _Atomic):
            (array, *rest), self.ledger.line = arguments, site[0]
            return array.atomic(function.op, function.combine, *rest, is_used=use != "none")
        if not isinstance(function, _Function):
            return function(*arguments)
        path = (*self._frames[-1].site, site) if self._frames else ()
        frame = Frame(self.ledger, path, function, self.locals[path])
        self._frames.append(frame)
        try:
            for (name, type), argument in zip(function.parameters, arguments, strict=True):
                if type and not path and isinstance(self._call[name], float):
                    argument = scalars.Scalar("f64", self._call[name])  # It is rounded only once.
                is_integer = type is not None and _type(type) not in FLOATS
                if is_integer and not path and argument.to(_type(type)) != argument.value:
                    raise Invalid("an argument does not fit its parameter")
                self.fix(name, type, argument)
            function.body(frame)
        finally:
            self._frames.pop()
        if use == "none" or not (function.writes["return"] or function.result_type):
            return None
        if "return" in frame.values:
            return frame.values["return"]
        if use == "name" or not path:
            raise Invalid("a missing result is not noticed until the name is read")
        self.ledger.line = site[0]
        self.ledger.fail(TypeError)
        return frame.stand_in("return")

    def fold(self, site, name, option, generate):
        fold, key = folds.Fold(self._points), (self._frames[-1].site, site)
        if self.is_typing:
            [self._arms[key]] = generate(folds.Fold(self._points))
        model = self._arms[key]
        terms = [model] if self.is_typing else generate(fold)
        if name == "sum":
            return fold.sum(terms, model, option)
        if name in ("any", "all"):
            return folds.search(name, terms)
        if (found := folds.extremum(name, terms, model, option)) is None:
            self.ledger.line = site[0]
            self.ledger.fail(ValueError)
        return model if found is None else found

    def give(self, value):
        self.fix("return", self._frames[-1].function.result_type, value)

    def fix(self, name, type, value):
        if type is not None:
            self._frames[-1].locals[name].fixed_type = _type(type)
        self._frames[-1][name, 0] = value

    def tick(self):
        self._rounds += 1
        if self._rounds > self._max_rounds:
            raise Invalid("it runs too long")

    def _points(self, axes):
        if self.is_typing:
            axes = [axis if isinstance(axis, sequences.Lazy) else [0] for axis in axes]
        elif any(len(axis[: _MAX_ROUNDS + 1]) > _MAX_ROUNDS for axis in axes):
            raise Invalid("it runs too long")
        for point in itertools.product(*axes):
            self.tick()
            indices = tuple(map(sequences.item_of, point))
            yield indices if len(indices) > 1 else indices[0]

    def axes(self, source):
        return self.sequences.axes(source)

    def constant_rounds(self, source):
        """Those of a list comprehension, which are all run even to find types."""
        return [sequences.item_of(entry) for entry in self.axes(source)[0]]

    def named(self, name, line, value):
        self._frames[-1][name, line] = value
        return self._frames[-1][name, line]

    def require(self, line, condition):
        if not condition:
            self.ledger.line = line
            self.ledger.fail(AssertionError)

    def sequential(self, axes, targets):
        yield from self._points(axes)
        self._frames[-1].unreadable |= targets

    def parallel(self, axes, written, reduced):
        frame = self._frames[-1]
        arrays = {name for name, value in frame.values.items() if isinstance(value, _SHARED)}
        reduced = reduced & frame.values.keys() - frame.unreadable
        private = written - reduced - arrays
        axes = [axis[::-1] for axis in axes] if self._is_backwards else axes
        for number, point in enumerate(self._points(axes)):
            self.ledger.iteration = number
            frame.values.update(dict.fromkeys(private))
            yield point
        self.ledger.end_loop()
        unordered = {x for x in reduced if any(v.type in FLOATS for v in leaves_of(frame[x, 0]))}
        frame.unreadable |= private | unordered


class _Function:
    def __init__(self, body, parameters, writes, accumulated, result_type):
        self.body, self.result_type = body, result_type
        self.parameters = parameters  # Each name, with its annotation.
        self.writes = Counter(writes)  # How many places assign to each name.
        self.accumulated = accumulated  # The names that are updated from themselves.


def _type(annotation):
    return {"int": "i64", "float": Call.precision}.get(annotation, annotation)


@dataclass(frozen=True)
class _Atomic:
    op: str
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
    items = items or (literal(0.0),)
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
    "int": componentwise(scalars.integer),
    "float": componentwise(lambda x: x.cast(Call.precision)),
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
    "linalg": LINALG,
    "constant": _constant,
    "atomic_add": _Atomic("add", scalars.add),
    "atomic_min": _Atomic("min", scalars.minimum),
    "atomic_max": _Atomic("max", scalars.maximum),
    **{f"atomic_{op}": _Atomic(op, combine) for op, combine in bits.ATOMICS.items()},
    **bits.BUILTINS,
}
