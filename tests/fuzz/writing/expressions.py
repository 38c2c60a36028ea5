"""Writes random expressions of a wanted type."""

import functools
from dataclasses import dataclass, field, replace

from fuzz.oracle.machine import ELEMENTARY
from fuzz.oracle.scalars import BITS, FLOATS, INTEGERS, NUMPY, TYPES, promotion
from fuzz.writing import values

_COMPARISONS = ("<", "<=", ">", ">=", "==", "!=")


@dataclass(frozen=True)
class Variable:
    name: str
    type: str
    width: int = 0  # Of a vector.
    size: int = 0  # Of a local array.
    is_mutable: bool = True


@dataclass
class Scope:
    """What the code being written may use."""

    variables: list = field(default_factory=list)
    has_index: bool = False  # `i` is the number of the iteration.
    is_pure: bool = False  # No call or atomic may write memory here.
    loops: int = 0  # The sequential loops around this point, in this function.
    nesting: int = 0
    results: tuple | None = None  # In a device function, the type and width of each.

    def nested(self, **changes):
        return replace(self, variables=list(self.variables), nesting=self.nesting + 1, **changes)


@functools.cache
def _pairs_promoting_to(type):
    return [(a, b) for a in TYPES for b in TYPES if promotion(a, b) == type]


class Expressions:
    """Each method gives source text. `depth` is how many more levels it may nest."""

    def __init__(self, rng, memory):
        self.rng, self.memory = rng, memory
        self.constants = []
        # A kernel that keeps to a few types reuses more of its values.
        self._palette = rng.sample(TYPES, rng.randint(1, 3))
        self._palette += [rng.choice(["i32", "i64", "f32", "f64"])] * rng.randint(1, 2)
        # The oracle cannot vouch for a kernel with these, so most kernels have none.
        self._has_elementary = rng.random() < 0.08
        self._palette += [rng.choice(FLOATS)] * 3 * self._has_elementary

    def call(self, scope, results):
        raise NotImplementedError

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, weighted):
        return self.rng.choices([each for _, each in weighted], [w for w, _ in weighted])[0]

    def some_type(self, among=TYPES):
        usual = [type for type in self._palette if type in among]
        return self.rng.choice(usual if usual and self.chance(0.85) else among)

    def operand_types(self, type):
        """Two types that promote to `type`."""
        return (type, type) if self.chance(0.65) else self.rng.choice(_pairs_promoting_to(type))

    def narrower(self, type):
        return self.some_type([each for each in TYPES if promotion(each, type) == type])

    def constant(self, text):
        self.constants.append(f"C{len(self.constants)} = tack.constant({text})")
        return f"C{len(self.constants) - 1}"

    # --- Leaves ---

    def number(self, type):
        value = values.number(self.rng, type, 0.25)
        if self.chance(0.08):
            return self.constant(f"{values.spelled(value)}, tack.{type}")
        return values.spelled(value) if type == "i32" else f"tack.{type}({values.spelled(value)})"

    def weak(self, scope, depth):
        if depth > 0 and self.chance(0.3):
            a, b = self.weak(scope, depth - 1), self.weak(scope, depth - 1)
            if self.chance(0.3):
                return f"({a} if {self.condition(scope, depth - 1)} else {b})"
            forms = [f"({a} {op} {b})" for op in "+-*/"] + [f"sqrt({a})", f"({a} * 3)"]
            forms += ["(2 / 7)", "(2 ** -3)", "sqrt(2)", f"({a} / 2 ** 32)", f"({a} * 10 ** 21)"]
            return self.rng.choice(forms)
        return self.rng.choice(
            ["0.1", "math.pi", values.spelled(values.number(self.rng, "f64", 0.1))]
        )

    def leaf(self, scope, type):
        names = [v.name for v in scope.variables if v.type == type and not (v.width or v.size)]
        if names and self.chance(0.75):
            return self.rng.choice(names + names[-2:])
        if (others := [v for v in scope.variables if v.is_mutable]) and self.chance(0.5):
            other = self.rng.choice(others)
            read = self.local_element(scope, other) if other.size else other.name
            return f"tack.{type}({read}{self.component(scope, other.width) if other.width else ''})"
        if type in ("i32", "i64") and self.chance(0.1):
            return self.memory.scalar(values.number(self.rng, "i32", 0.4) << 32 * (type == "i64"))
        if self.chance(0.04):
            value = values.number(self.rng, type, 0.3)
            if type in INTEGERS and self.chance(0.5):
                return self.memory.scalar(NUMPY[type](value))
            return self.memory.scalar(value, "float" if type == "f32" else f"tack.{type}")
        if type in FLOATS and self.chance(0.1):
            return f"tack.{type}({self.memory.scalar(values.number(self.rng, type, 0.2))})"
        is_load = self.chance(0.4 if any(v.is_mutable for v in scope.variables) else 0.8)
        if is_load and scope.has_index and self.chance(0.1):
            return self._guarded_load(scope, type, 0)
        return self.load(scope, type, 0) if is_load else self.number(type)

    def signed(self, scope, depth):
        """An integer that can meet a literal."""
        return self.scalar(scope, self.some_type(INTEGERS[:-1]), depth)

    def element(self, scope, array, depth):
        """The name and index of an element that may be touched, as the array's role allows."""
        integer = functools.partial(self.signed, replace(scope, is_pure=True), depth)
        if depth < 0:
            integer = functools.partial(self.number, "i32")
        if array.role == "own" and scope.has_index:
            return self.memory.owned_element(array, integer)
        return self.memory.any_element(array, integer, scope.has_index)

    def load(self, scope, type, depth, width=0):
        array = self.memory.find("own" if self.chance(0.2) else "read", type, width)
        return "{}[{}]".format(*self.element(scope, array, depth - 1 + self.chance(0.4)))

    def stray_index(self):
        """A different integer for each `i`, often out of bounds, and often about to wrap."""
        step = self.rng.choice([1, 1, 1, 2, 3, 4, -1, -2])
        start = self.rng.choice([-17, -5, -1, 2, 9, 40])
        forms = [f"(i * {step} + {start})"] * 4
        forms += [f"tack.i32(i * {stride} + {start})" for stride in (2**32 + step, 2**30 + 1)]
        forms += [f"(i * {2**32 + step} + {start})", f"(tack.i32(i + {2**31 - 3}) + {2**31})"]
        forms += [f"tack.u16(i * {step} + {start})", f"(tack.i16(i + 32765) + {32768 + start})"]
        return self.rng.choice(forms)

    def _guarded_load(self, scope, type, depth):
        """Lanes that fail the test hold a wild index."""
        arrays = [(v.name, v.size) for v in scope.variables if v.size and v.type == type]
        if not arrays:
            array = self.memory.find("read", type)
            arrays = [(array.name + ".flat" * array.is_grid, f"{array.name}.size")]
        name, size = self.rng.choice(arrays)
        is_linear = scope.has_index and self.chance(0.6)
        index = self.stray_index() if is_linear else self.signed(replace(scope, is_pure=True), 0)
        if index.startswith("(-"):  # A bare negative literal is refused, even in dead code.
            index = f"tack.i64({index})"
        return f"({name}[{index}] if 0 <= {index} < {size} else {self.leaf(scope, type)})"

    def local_element(self, scope, array):
        if self.chance(0.55):
            return f"{array.name}[{self.rng.randrange(array.size)}]"
        return f"{array.name}[{self.signed(replace(scope, is_pure=True), 0)} % {array.size}]"

    # --- Scalars ---

    def scalar(self, scope, type, depth):
        if depth <= 0 or self.chance(0.15):
            return self.leaf(scope, type)
        forms = [
            (8, self._arithmetic),
            (2, self._division),
            (3, self._cast),
            (2, self._extremum),
            (2, self._conditional),
            (1.5, self._unary),
            (0.7, self._power),
            (1, self._from_vector),
            (0.5, self._lookup),
            (1, self.load),
            (1.2, self._guarded_load),
            (0.8, lambda scope, type, _: self.call(scope, ((type, 0),))),
        ]
        if type in FLOATS:
            forms += [(3, self._with_product), (2, self._with_weak)]
            forms.append((12 if self._has_elementary else 2.5, self._float_function))
        else:
            forms += [(3, self._bitwise), (2, self._shift), (1.5, self._bounded)]
        if type == "i64":
            forms.append((3, self._untyped))
        if type == "i32":
            forms.append((2, lambda scope, _, depth: self.flag(scope, depth)))
        if type in ("i32", "u32", "i64", "u64") and not scope.is_pure:
            forms.append((0.3, self._own_atomic))
        if arrays := [v for v in scope.variables if v.size and v.type == type]:
            forms.append((6, lambda scope, *_: self.local_element(scope, self.rng.choice(arrays))))
        return self.pick(forms)(scope, type, depth - 1)

    def _operands(self, scope, type, depth):
        return [self.scalar(scope, each, depth) for each in self.operand_types(type)]

    def _infix(self, operators, scope, type, depth):
        a, b = self._operands(scope, type, depth)
        return f"({a} {self.rng.choice(operators)} {b})"

    def _arithmetic(self, scope, type, depth):
        return self._infix("++--*", scope, type, depth)

    def _untyped(self, scope, type, depth):
        """Arithmetic on literals, arguments and shapes alone, which has 64 bits or is exact."""
        number = values.number(self.rng, "i32", 0.6)
        if depth < 0 or self.chance(0.2):
            spelled, array = values.spelled(number), self.memory.find("read", self.some_type())
            forms = [lambda: spelled, lambda: self.constant(spelled), lambda: f"len({array.name})"]
            return self.rng.choice([*forms, lambda: self.memory.scalar(number)])()
        a, b = (self._untyped(scope, type, depth - 1) for _ in range(2))
        forms = [f"({a} {op} {b})" for op in ("+", "-", "*", "*", "//", "%", "^")]
        return self.rng.choice([*forms, f"(-{a})", f"abs({a})", f"({a} << 9)", f"max({a}, {b})"])

    def _bitwise(self, scope, type, depth):
        return self._infix("&|^", scope, type, depth)

    def _division(self, scope, type, depth):
        if type in FLOATS and self.chance(0.2):
            a, b = (self.scalar(scope, self.some_type(INTEGERS), depth) for _ in range(2))
            return f"({a} / {b})"
        if type in FLOATS:
            return self._infix(["/"] * 8 + ["//", "%"], scope, type, depth)
        if self.chance(0.4):
            dividend = self.scalar(scope, type, depth)
            return f"({dividend} {self.rng.choice(['//', '%'])} {self.number(type)})"
        return self._infix(["//", "%"], scope, type, depth)

    def _bounded(self, scope, type, depth):
        """A value whose range is known, often just at what 32 bits hold."""
        value, a, b = self.scalar(scope, type, depth), self.number(type), self.number(type)
        narrow = f"tack.{type}({self.scalar(scope, self.some_type(INTEGERS), 0)})"
        return self.rng.choice([f"({value} & {a})", f"min(max({value}, {a}), {b})", narrow])

    def _shift(self, scope, type, depth):
        count = self.scalar(scope, self.some_type(INTEGERS), depth)
        masked = f"(int({count}) & {self.rng.choice([7, 31, 63])})"
        count = self.rng.choice([count, masked, self.rng.randint(0, BITS[type] + 1)])
        return f"({self.scalar(scope, type, depth)} {self.rng.choice(['<<', '>>'])} {count})"

    def _power(self, scope, type, depth):
        if type in FLOATS:
            exponent = self.rng.choice(["(-1)", "0", "1", "2", "2.0", "3", "4", "0.5"])
        elif self.chance(0.6):
            exponent = self.rng.choice([0, 1, 2, 3, 5, 13])
        else:
            kind = self.some_type(INTEGERS)
            exponent = f"tack.{kind}({self.scalar(scope, kind, depth)})"
        return self.rng.choice(["({} ** {})", "pow({}, {})"]).format(
            self.scalar(scope, type, depth), exponent
        )

    def _cast(self, scope, type, depth):
        plain = (
            {"i32": "int", "i64": "int", "f32": "float", "f64": "float"}.get(type)
            if self.chance(0.5)
            else None
        )
        return f"{plain or f'tack.{type}'}({self.scalar(scope, self.some_type(), depth)})"

    def _extremum(self, scope, type, depth):
        operands = self._operands(scope, type, depth)
        operands += [self.leaf(scope, type)] if self.chance(0.15) else []
        return f"{self.rng.choice(['min', 'max'])}({', '.join(operands)})"

    def _conditional(self, scope, type, depth):
        form = self.rng.choice(["({1} if {0} else {2})"] * 2 + ["tack.select({}, {}, {})"])
        return form.format(self.condition(scope, depth), *self._operands(scope, type, depth))

    def _unary(self, scope, type, depth):
        forms = ["(-{})", "(-{})", "abs({})", "abs({})", "(+{})"] + ["(~+{})"] * 2 * (
            type in INTEGERS  # A bare comparison would be refused.
        )
        return self.rng.choice(forms).format(self.scalar(scope, type, depth))

    def _with_product(self, scope, type, depth):
        product, other = self._infix("*", scope, type, depth - 1), self.narrower(type)
        if self.chance(0.3):
            a, b = self._operands(scope, type, depth - 1)
            product = self.rng.choice([f"(-{a} * {b})", f"(-({a} * {b}))", f"({a} ** 2)"])
        terms = [product, self._infix("*+", scope, other, depth - 1)]
        return f" {self.rng.choice('+-')} ".join(self.rng.sample(terms, 2)).join("()")

    def _with_weak(self, scope, type, depth):
        other = self.some_type(INTEGERS) if self.chance(0.2) else type
        terms = self.rng.sample([self.scalar(scope, other, depth), self.weak(scope, depth)], 2)
        forms = [f"({{}} {op} {{}})" for op in "+-**/"] + ["min({}, {})"]
        return self.rng.choice(forms).format(*terms)

    def _float_function(self, scope, type, depth):
        names = ["sqrt", "floor", "ceil", "fabs", "fma"]
        name = self.rng.choice([*ELEMENTARY, "pow", "hypot"] if self._has_elementary else names)
        count = {"fma": 3, "atan2": 2, "pow": 2, "hypot": 2}.get(name, 1)
        operands = ", ".join(self.scalar(scope, type, depth) for _ in range(count))
        return f"{self.rng.choice(['', 'tack.'])}{name}({operands})"

    def _lookup(self, scope, type, depth):
        count = self.rng.randint(2, 9)
        entries = ", ".join(
            values.spelled(values.number(self.rng, type, 0.2)) for _ in range(count)
        )
        is_typed = type not in ("i32", *FLOATS) or self.chance(0.5)
        table = self.constant(f"({entries}), tack.{type}" if is_typed else f"({entries})")
        entry = f"{table}[{self.runtime_index(scope, depth, count)}]"
        return entry if is_typed or type == "i32" else f"({entry} * {self.leaf(scope, type)})"

    def runtime_index(self, scope, depth, count):
        """Among `count` components, from either end, and now and then outside."""
        index = self.signed(scope, depth)
        return self.pick(
            [
                (15, f"int({index} % {count})"),
                (15, f"tack.i64({index}) % {2 * count} - {count}"),
                (1.5, f"tack.i64({index})"),
            ]
        )

    def _own_atomic(self, scope, type, depth):
        name, index = self.element(scope, self.memory.find("own", type), 0)
        op, value = self.rng.choice(["add", "min", "max"]), self.scalar(scope, type, depth)
        return f"tack.atomic_{op}({name}, {index}, {value})"

    # --- Conditions ---

    def condition(self, scope, depth):
        if self.chance(0.12):
            return self.scalar(scope, self.some_type(), depth)
        if self.chance(0.12):  # The same for every iteration.
            return (
                f"({self.memory.scalar(self.rng.randint(0, 3))} {self.rng.choice(_COMPARISONS)} 1)"
            )
        return self.flag(scope, depth)

    def flag(self, scope, depth):
        rng, type = self.rng, self.some_type()
        if depth > 0 and self.chance(0.3):
            parts = [self.condition(scope, depth - 1) for _ in range(rng.choice([2, 2, 3]))]
            return f"({rng.choice(['', '', 'not '])}({rng.choice([' and ', ' or ']).join(parts)}))"
        if depth > 0 and self.chance(0.08):
            width = rng.randint(2, 4)
            a, b = (self.vector(scope, type, width, depth - 1) for _ in range(2))
            return f"{rng.choice(['any', 'all'])}({a} {rng.choice(_COMPARISONS)} {b})"
        if type in FLOATS and self.chance(0.1):
            return (
                f"{rng.choice(['isnan', 'isinf', 'isfinite'])}({self.scalar(scope, type, depth)})"
            )
        if scope.has_index and self.chance(0.2):
            return f"(i % {rng.randint(2, 20)} {rng.choice(_COMPARISONS)} {rng.randint(0, 3)})"
        a, b = self._operands(scope, type, depth - 1)
        chain = (
            f" {rng.choice(_COMPARISONS)} {self.scalar(scope, type, depth - 1)}"
            if self.chance(0.1)
            else ""
        )
        return f"({a} {rng.choice(_COMPARISONS[:4] * 2 + _COMPARISONS)} {b}{chain})"

    # --- Vectors ---

    def value(self, scope, type, width, depth):
        return self.vector(scope, type, width, depth) if width else self.scalar(scope, type, depth)

    def vector(self, scope, type, width, depth):
        def part(width=width):
            return self.value(scope, type, width, depth - 1)

        def matrix():
            return f"tack.mat({', '.join(part() for _ in range(width))})"

        def parts():
            return ", ".join(part(0) for _ in range(width))

        names = [v.name for v in scope.variables if (v.type, v.width) == (type, width)]
        forms = [
            (8 * bool(names), lambda: self.rng.choice(names)),
            (3, lambda: self.load(scope, type, depth, width)),
            (1.5, lambda: f"[{parts()}]"),
            (0.7, lambda: f"tack.vec{width}({self.rng.choice([parts, lambda: part(0)])()})"),
        ]
        operators = ["+", "-", "*", *(["/", "*"] if type in FLOATS else ["^", "//", ">>"])]
        if depth > 0:
            forms += [
                (3, lambda: f"({part()} {self.rng.choice(operators)} {part()})"),
                (2, lambda: f"({part()} {self.rng.choice(operators)} {part(0)})"),
                (1, lambda: f"({part(0)} * {part()} - {part()})"),
                (1, lambda: f"{self.rng.choice(['min', 'max'])}({part()}, {part()})"),
                (1, lambda: f"tack.select({part()} < {part(0)}, {part()}, {part()})"),
                (1, lambda: f"({part()} if {self.condition(scope, 0)} else {part()})"),
                (
                    1,
                    lambda: (
                        f"tack.{type}({self.vector(scope, self.some_type(), width, depth - 1)})"
                    ),
                ),
                (1, lambda: self.call(scope, ((type, width),))),
                (1 * (width < 4), lambda: f"{part(3)}.{'yx' if width == 2 else 'zyx'}"),
                (1 * (width == 3), lambda: f"{part()}.cross({part()})"),
                (0.4 * (type in FLOATS), lambda: f"{part()}.normalized()"),
                (0.6 * (width == 2), lambda: f"({matrix()} @ {part()})"),
                (0.3 * (width == 2), lambda: f"({part()} @ {matrix()})"),
            ]
        return self.pick(forms)()

    def component(self, scope, width):
        if self.chance(0.4):
            return f"[{self.runtime_index(replace(scope, is_pure=True), 0, width)}]"
        position = self.rng.randrange(width)
        return self.rng.choice([f".{'xyzw'[position]}", f"[{position}]", f"[{position - width}]"])

    def _from_vector(self, scope, type, depth):
        widths = [v.width for v in scope.variables if v.width and v.type == type]
        width = self.rng.choice(widths or [2, 2, 3, 3, 4])

        def vector():
            return self.vector(scope, type, width, depth)

        methods = ["sum", "min", "max", "norm_sqr", *["norm"] * (type in FLOATS)]
        if type in FLOATS and self.chance(0.1):
            return f"{self.vector(scope, self.some_type(INTEGERS), width, depth)}.norm()"
        forms = [
            (5, lambda: vector() + self.component(scope, width)),
            (2, lambda: f"{vector()}.{self.rng.choice(methods)}()"),
            (2, lambda: self.rng.choice(["{}.dot({})", "({} @ {})"]).format(vector(), vector())),
            (1 * (width == 2), lambda: f"tack.mat({vector()}, {vector()}).determinant()"),
        ]
        return self.pick(forms)()
