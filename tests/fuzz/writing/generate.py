"""Writes a random kernel, with its device functions and its arguments."""

import ast
import itertools
import random
import re
from dataclasses import replace

from fuzz.case import Case, only
from fuzz.oracle.machine import predict
from fuzz.oracle.scalars import FLOATS, INTEGERS, Invalid
from fuzz.writing import values
from fuzz.writing.expressions import Expressions, Scope, Variable
from fuzz.writing.memory import ATOMIC_TYPES, Memory

_MAX_NESTING = 4
_ATTEMPTS = 50


def generate(seed):
    """The case for a seed, and what the oracle predicts for it."""
    rng = random.Random(seed)
    for _ in range(_ATTEMPTS):
        case = _Writer(rng).case()
        try:
            return case, predict(case)
        except Invalid as error:  # Rare, such as a generic function that its second call mistypes.
            refusal = error
    raise refusal


def _indented(lines):
    return [f"    {line}" for line in lines or ["pass"]]


def _is_own(target):
    """Whether it is a local, or an element that is plainly the iteration's own."""
    return not target.startswith("a") or bool(re.match(r"a\d+\[(i|\(r, c\))\]", target))


def _names_in(lines):
    return {n.id for n in ast.walk(ast.parse("\n".join(lines))) if isinstance(n, ast.Name)}


class _Writer(Expressions):
    """Each statement method gives lines of source, and adds what they define to the scope."""

    def __init__(self, rng):
        self._has_grid = rng.random() < 0.25
        super().__init__(rng, Memory(rng, self._has_grid))
        self._numbers = itertools.count()
        self._functions, self._callable = [], []
        self._call_depth = 0
        self._totals = []  # The reductions of the loop being written, each with its operator.
        self._budget = rng.choice([1, 2, 2, 3, 3, 4, 5, 6, 9])  # Statements still to write.
        self._budget *= 6 if self.chance(0.01) else 1
        # Some kernels are all control flow, and others all arithmetic.
        self._depth = rng.choice(
            [1, 2, 2, 3] if self._budget < 3 else [1, 1, 2] if self._budget < 5 else [0, 1, 1]
        )
        self._control = rng.choice([0.3, 1, 1, 2.5])

    def _name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def _kind(self):
        return self.some_type(), self.rng.choice([2, 3, 3, 4]) if self.chance(0.12) else 0

    def case(self):
        rng, scope, body = self.rng, Scope(), []
        for _ in range(rng.choice([1] * 20 + [2, 2, 2, 3])):
            body += self._serial(scope) + self._parallel_loop(scope)
        body += self._serial(scope)
        annotation = ""
        if self.chance(0.15):
            annotation = " -> " + rng.choice([f"tack.{self.some_type()}"] * 3 + ["int", "float"])
            body.append(f"return {self.scalar(replace(scope, is_pure=True), self.some_type(), 1)}")
        used = _names_in([*self._functions, "def main():", *_indented(body)])
        arguments = only(self.memory.arguments, used)
        annotations = self.memory.annotations
        parameters = [f"{k}: {annotations[k]}" if annotations.get(k) else k for k in arguments]
        options = [f"precision=tack.{rng.choice(FLOATS)}"] * self.chance(0.1)
        options += ["parallel=False"] * self.chance(0.06)
        lines = ["import math", "import tack", *self.constants, *self._functions]
        lines.append(f"@tack.kernel({', '.join(options)})" if options else "@tack.kernel")
        lines += [f"def main({', '.join(parameters)}){annotation}:", *_indented(body)]
        return Case(ast.unparse(ast.parse("\n".join(lines))) + "\n", (arguments,))

    # --- The kernel's outline ---

    def _begin(self, axes=None):
        self.memory.begin_loop(axes)
        self._callable, self._totals = [], []

    def _serial(self, scope):
        self._begin()
        count = self.rng.choice([0] * 12 + [1, 1, 2])
        return [line for _ in range(count) for line in self._statement(scope)]

    def _parallel_loop(self, outer):
        rng, lines = self.rng, []
        self._begin()
        totals = []
        for _ in range(rng.choice([0] * 12 + [1, 1, 2])):
            kind = self.some_type(INTEGERS), self._kind()[1]
            total = Variable(self._name("total"), *kind, is_mutable=False)
            lines.append(f"{total.name} = {self.value(outer, *kind, 0)}")
            totals.append((total, rng.choice(["+", "+", "min", "max"])))

        # The loop may take over some outer locals. It sets them first, and leaves them unusable.
        private = [v for v in outer.variables if v.is_mutable and self.chance(0.3)]
        visible = [replace(v, is_mutable=False) for v in outer.variables if v not in private]
        scope = Scope(visible, has_index=True)
        scope.variables += [Variable("i", "i64", is_mutable=False)] * self.chance(0.6)
        header, body = self._parallel_header(scope)
        body += [f"{v.name} = {self.value(scope, v.type, v.width, 0)}" for v in private]
        scope.variables += private
        self._totals, known = totals, len(scope.variables)
        for _ in range(rng.randint(1, 2)):
            body += self._define(scope)
        while self._budget > 0:
            body += self._statement(scope)
        self._budget = rng.randint(0, 2)
        body += [
            line for total in totals if self.chance(0.7) for line in self._reduce(scope, total)
        ]
        body += self._observe(scope, [*private, *scope.variables[known:]])
        lines += [header, *_indented(body)]

        self._begin()
        outer.variables = [v for v in outer.variables if v not in private] + [t for t, _ in totals]
        return lines + self._observe(outer, [total for total, _ in totals])

    def _parallel_header(self, scope):
        """The loop's first line, and any that make `i`, which lies in [0, n) and never repeats."""
        if not (self._has_grid and self.chance(0.8)):
            self._begin()
            step = self.memory.scalar(self.rng.choice([0, 1, 1, 2, 2, 3, 3]))
            others = [
                "1, n",
                "n - 1",
                "n - 1, -1, -1",
                "0, n, 2",
                f"0, n, {step}",
                f"n - 1, 0, -{step}",
            ]
            return f"for i in range({self.rng.choice(['n'] * 12 + others)}):", []
        self._begin(("r", "c"))
        scope.variables += [Variable(name, "i64", is_mutable=False) for name in "rc"]
        header = self.rng.choice(
            ["r, c in tack.ndindex(rows, cols)"] * 3
            + ["c, r in tack.ndindex(cols, rows)", "r, c in tack.ndindex((0, rows), (1, cols))"]
            + ["r, z, c in tack.ndindex(rows, (2, 3), cols)"]
        )
        return f"for {header}:", ["i = r * cols + c"]

    def _observe(self, scope, variables):
        """Store what the code computed, each value in an array of its own."""
        lines = []
        for variable in variables[-4:]:
            type = variable.type if self.chance(0.85) else self.some_type()
            array = self.memory.find("own", type, variable.width, is_output=True)
            value = self.local_element(scope, variable) if variable.size else variable.name
            lines.append("{}[{}] = {}".format(*self.element(scope, array, -1), value))
        return lines

    # --- Statements ---

    def _statement(self, scope):
        self._budget -= 1
        is_in_kernel = scope.results is None
        can_nest = self._budget >= 0 and scope.nesting < _MAX_NESTING
        can_loop = can_nest and scope.loops + self._call_depth < 2
        can_leave = scope.loops or scope.has_index or not is_in_kernel
        is_serial = is_in_kernel and not scope.has_index  # There, a `for` would be parallel.
        writes = not scope.is_pure
        forms = [
            (1, self._define),
            (6 if scope.nesting else 2, self._update),
            (1, self._unpack),
            (2 * writes, self._store),
            (0.7 * (writes and scope.has_index), self._guarded_store),
            (2 * writes, self._in_place),
            (0.6 * writes, self._atomic),
            (0.8 * writes, self._colliding_update),
            (2 * (is_in_kernel and bool(self._totals)), self._reduce),
            (3.5 * self._control * can_nest, self._branch),
            (2.5 * self._control * (can_loop and not is_serial), self._for),
            (1.5 * (can_loop and writes and is_in_kernel and scope.has_index), self._row_loop),
            (1.5 * self._control * can_loop, self._while),
            ((3 if scope.loops else 0.7) * bool(can_leave), self._guarded_jump),
            (0.7 * (can_loop and not is_serial), self._local_array),
        ]
        return self.pick(forms)(scope)

    def _block(self, scope, outer):
        count = self.rng.choice([1, 2, 2, 3]) if self._budget > 0 else 1
        known = len(scope.variables)
        lines = [line for _ in range(count) for line in self._statement(scope)]
        # A local outlives its block. Where the block did not run, reading it is an error.
        escaping = [v for v in scope.variables[known:] if v.is_mutable and not v.size]
        outer.variables += [v for v in escaping if self.chance(0.08)]
        return lines

    def _define(self, scope):
        (type, width), name, depth = self._kind(), self._name("x"), self._depth
        if not width and self.chance(0.08):
            annotation = {"i64": "int", "f64": "float"}.get(type) if self.chance(0.5) else None
            annotation = annotation or f"tack.{type}"
            lines = [f"{name}: {annotation} = {self.scalar(scope, self.some_type(), depth)}"]
        elif not width and type in FLOATS and self.chance(0.1):
            weak = self._name("weak")
            lines = [
                f"{weak} = {self.weak(scope, 0)}",
                f"{name} = {weak} * {self.leaf(scope, type)}",
            ]
        elif not width and type in FLOATS and self.chance(0.3):
            lines = self._sum_of_products(scope, name, type)
        elif self.chance(0.15):  # It widens, so its first value is converted on assignment.
            first = self.value(scope, self.narrower(type), width, depth)
            if not width and type in FLOATS and self.chance(0.5):
                first = self.weak(scope, 0)
            elif not width and type != "u64" and self.chance(0.3):
                first = self.rng.choice(["0", "1", "n"])
            op = self.rng.choice("+-*")
            lines = [f"{name} = {first}", f"{name} {op}= {self.scalar(scope, type, depth)}"]
        else:
            lines = [f"{name} = {self.value(scope, type, width, depth)}"]
        scope.variables.append(Variable(name, type, width))
        return lines

    def _sum_of_products(self, scope, name, type):
        """Of loads, whose products are seldom exact, so that it shows which one is fused."""
        a, b, c, d = (self.load(scope, type, 0) for _ in range(4))
        left = self.rng.choice([f"{a} * {b}"] * 3 + [f"-{a} * {b}", f"-({a} * {b})", f"{a} ** 2"])
        right, op = self.rng.choice([c, f"{c} * {d}", f"{c} * {d}"]), self.rng.choice("+-")
        if self.chance(0.25):
            return [f"{name}_term = {left}", f"{name} = {name}_term {op} {right}"]
        return [f"{name} = {left} {op} {right}"]

    def _assignment(self, scope, target, type, width, source_type):
        if width and self.chance(0.5):
            target, width = target + self.component(scope, width), 0
        value = self.value(scope, source_type, width, self._depth)
        if self.chance(0.35) or (source_type != type and "u64" in (type, source_type)):
            return [f"{target} = {value}"]
        operators = ["+", "+", "+", "-", "*"]
        if type in FLOATS:
            operators += ["/"]
        elif source_type in INTEGERS:
            operators += ["^", "^", self.rng.choice(["|", "&", "//", "%", "<<", ">>"])]
        op = self.rng.choice(operators)
        if op in "+-" and FLOATS.count(type) + FLOATS.count(source_type) and not _is_own(target):
            # If it becomes an atomic, it is not fused, and a GPU may flush denormals in it.
            return [f"{target} = {target} {op} {value}"]
        return [f"{target} {op}= {value}"]

    def _update(self, scope):
        if not (variables := [v for v in scope.variables if v.is_mutable]):
            return self._define(scope)
        variable = self.rng.choice(variables)
        target = self.local_element(scope, variable) if variable.size else variable.name
        source_type = variable.type if self.chance(0.8) else self.narrower(variable.type)
        return self._assignment(scope, target, variable.type, variable.width, source_type)

    def _store(self, scope):
        type, width = self._kind()
        target = "{}[{}]".format(*self.element(scope, self.memory.find("own", type, width), 0))
        source_type = type if self.chance(0.7) else self.some_type()
        return self._assignment(scope, target, type, width, source_type)

    def _in_place(self, scope):
        """Loads and stores of one array, close together, whose order the compiler must keep."""
        mutable = [v for v in scope.variables if v.is_mutable and not v.size]
        if not mutable:
            return self._store(scope)
        local = self.rng.choice(mutable)
        width = self.rng.choice([2, 3]) if not local.width and self.chance(0.3) else local.width
        array, old = self.memory.find("own", local.type, width), self._name("old")

        def place():
            return "{}[{}]".format(*self.element(scope, array, -1))

        def part():
            return place() + (self.component(scope, width) if width != local.width else "")

        swizzle = {2: ".yx", 3: ".zyx"}.get(width, "")
        steps = [
            lambda: [f"{place()} = {'-' * (not swizzle)}{place()}{swizzle}"],
            lambda: self._assignment(scope, place(), local.type, width, local.type),
            lambda: [f"{local.name}, {part()} = {part()}, {local.name}"],
            lambda: [f"{old} = {part()}", f"{part()} *= {local.name}", f"{local.name} = {old}"],
        ]
        return [line for step in self.rng.sample(steps, 2) for line in step()]

    def _guarded_store(self, scope):
        type, width = self._kind()
        array, index = self.memory.reserve(type, width), self.stray_index()
        target = "{}[{}]".format(*self.memory.in_row_major_order(array, array.name, index))
        store = self._assignment(scope, target, type, width, type)
        return [f"if 0 <= {index} < {array.name}.size:", *_indented(store)]

    def _unpack(self, scope):
        mutable = [v for v in scope.variables if v.is_mutable and not v.size]
        fresh = [Variable(self._name("x"), *self._kind()) for _ in range(2)]
        targets = self.rng.sample(mutable + fresh, 2)
        kinds = tuple((v.type, v.width) for v in targets)
        if kinds[0] == kinds[1] and not set(targets) & set(fresh):
            source = f"{targets[1].name}, {targets[0].name}"
        elif self.chance(0.6):
            source = self.call(scope, kinds)
        else:
            source = ", ".join(self.value(scope, *kind, self._depth) for kind in kinds)
        scope.variables += [v for v in targets if v in fresh]
        return [f"{targets[0].name}, {targets[1].name} = {source}"]

    def _atomic(self, scope):
        type, op = self.some_type(ATOMIC_TYPES), self.rng.choice(["add", "add", "min", "max"])
        width = self._kind()[1]
        name, index = self.element(scope, self.memory.find(op, type, width), 0)
        value = self.value(
            scope, type if self.chance(0.8) else self.some_type(), width, self._depth
        )
        return [f"tack.atomic_{op}({name}, {index}, {value})"]

    def _colliding_update(self, scope):
        type, width = self.some_type(INTEGERS), self._kind()[1]
        target = "{}[{}]".format(*self.element(scope, self.memory.find("add", type, width), 0))
        value = self.value(scope, type, width, self._depth)
        return [f"{target} {self.rng.choice('++-')}= {value}"]

    def _reduce(self, scope, reduction=None):
        total, op = reduction or self.rng.choice(self._totals)
        term = self.value(scope, self.narrower(total.type), total.width, self._depth)
        if op == "+":
            return [f"{total.name} {self.rng.choice('++-')}= {term}"]
        return [f"{total.name} = {op}({total.name}, {term})"]

    def _local_array(self, scope):
        array = Variable(self._name("t"), self.some_type(), size=self.rng.choice([1, 2, 3, 5, 33]))
        counter = Variable(self._name("j"), "i64", is_mutable=False)
        inner = scope.nested(is_pure=True, loops=2)
        inner.variables.append(counter)
        value = self.scalar(inner, array.type, 0 if array.size > 5 else 1)
        if self.chance(0.7):
            value += f" + tack.{array.type}({counter.name})"
        scope.variables.append(array)
        return [
            f"{array.name} = tack.local_array(tack.{array.type}, {array.size})",
            f"for {counter.name} in range({array.size}):",
            f"    {array.name}[{counter.name}] = {value}",
            *self._assignment(scope, self.local_element(scope, array), array.type, 0, array.type),
        ]

    # --- Control flow ---

    def _jumps(self, scope):
        jumps = ["break", "continue"] * bool(scope.loops)
        if scope.results is not None:
            return [*jumps, self._return(scope)]
        return jumps or ["continue"] * scope.has_index

    def _return(self, scope, *, is_exact=False):
        kinds = [
            (t if is_exact or self.chance(0.7) else self.narrower(t), w) for t, w in scope.results
        ]
        return "return " + ", ".join(self.value(scope, *kind, self._depth) for kind in kinds)

    def _guarded_jump(self, scope):
        return [
            f"if {self.condition(scope, self._depth)}:",
            f"    {self.rng.choice(self._jumps(scope))}",
        ]

    def _branch(self, scope):
        lines, before = [], replace(scope, variables=list(scope.variables))
        keywords = self.rng.choice(
            [["if"], ["if"], ["if", "else"], ["if", "else"], ["if", "elif", "else"]]
        )
        # One arm at least goes on, unless that merely leaves the rest of a loop dead.
        staying = self.rng.choice(keywords) if "else" in keywords and not scope.loops else None
        for keyword in keywords:
            test = "" if keyword == "else" else self.condition(before, self._depth)
            inner = before.nested()
            body = self._block(inner, scope)
            if keyword != staying and self.chance(0.25) and (jumps := self._jumps(inner)):
                body.append(self.rng.choice(jumps))
            lines += [f"{keyword} {test}:", *_indented(body)]
        return lines

    def _small(self, scope, limit):
        """An integer in [0, limit): a constant, the same for every iteration, or varying."""
        forms = [
            (2, lambda: str(self.rng.randrange(limit))),
            (1, lambda: self.memory.scalar(self.rng.randrange(limit))),
            (3, lambda: f"({self.signed(scope, self._depth - 1)} % {limit})"),
        ]
        return self.pick(forms)()

    def _range(self, scope):
        def small(limit):
            return self._small(scope, limit)

        def far():
            """A few rounds at the edge of what 32 or 64 bits hold."""
            start = self.rng.choice([2**31 - 3, -(2**31) - 2, 2**32 - 2, 2**63 - 9, -(2**63)])
            start = self.rng.choice([str(start), f"tack.i64({self.memory.scalar(start)})"])
            return f"{start}, tack.i64({start}) + {small(6)}"

        def long_strides():
            bounds = [values.number(self.rng, "i64", 1.0) for _ in range(2)]
            step = (bounds[1] - bounds[0]) // self.rng.randint(3, 4) or 1
            return ", ".join(self.rng.choice([str, self.memory.scalar])(x) for x in (*bounds, step))

        forms = [
            (6, lambda: small(6)),
            (3, lambda: f"{small(4)} - 2, {small(5)}"),
            (1, lambda: f"{small(3)}, {small(9)}, {self.rng.randint(2, 3)}"),
            (1.5, lambda: f"{small(7)}, {small(3)} - 1, {self.rng.randint(-3, -1)}"),
            (1.5, lambda: f"{small(5)}, {small(7)}, int({small(5)} - 2)"),
            (0.6, far),
            (0.4, long_strides),
        ]
        return self.pick(forms)()

    def _for(self, scope):
        inner = scope.nested(loops=scope.loops + 1)
        names = [self._name("j") for _ in range(1 + self.chance(0.12))]
        points = f"range({self._range(scope)})"
        if len(names) == 2:
            points = f"tack.ndindex({self._small(scope, 4)}, (1, {self._small(scope, 5)}))"
        inner.variables += [Variable(name, "i64", is_mutable=False) for name in names]
        return [f"for {', '.join(names)} in {points}:", *_indented(self._block(inner, scope))]

    def _row_loop(self, scope):
        """A loop that fills the iteration's own row, and so is a candidate for SIMD lanes."""
        (type, width), length, index = self._kind(), self.rng.choice([5, 9, 19]), self._name("j")
        inner = scope.nested(loops=scope.loops + 1, is_pure=True)
        inner.variables = [replace(variable, is_mutable=False) for variable in inner.variables]
        inner.variables += [Variable(index, "i64", is_mutable=False)] * 3
        totals, self._totals = self._totals, []
        body = self._define(inner) + self._block(inner, inner.nested())
        self._totals = totals
        target = f"{self.memory.reserve_rows(type, width, length).name}[i * {length} + {index}]"
        body += self._assignment(inner, target, type, width, type)
        count = self.rng.choice([self.memory.scalar(length), f"{length} - {self._small(scope, 3)}"])
        return [f"for {index} in range({count}):", *_indented(body)]

    def _while(self, scope):
        counter = Variable(self._name("w"), self.rng.choice(["i32", "i64"]), is_mutable=False)
        name, start = counter.name, f"{counter.name} = tack.{counter.type}({self._small(scope, 3)})"
        scope.variables.append(counter)
        inner = scope.nested(loops=scope.loops + 1)
        test, body = f"{name} < {self._small(scope, 7)}", [f"{name} += 1"]
        if self.chance(0.3):
            test += f" and {self.condition(scope, self._depth)}"
        if self.chance(0.25):
            test, body = "True", [f"if not ({test}):", "    break", *body]
        return [start, f"while {test}:", *_indented(body + self._block(inner, scope))]

    # --- Device functions ---

    def call(self, scope, results):
        fitting = [f for f in self._callable if f[0] == results and f[1] >= scope.is_pure]
        if fitting and self.chance(0.6):
            _, _, name, parameters, passed = self.rng.choice(fitting)
        elif self._call_depth < 3 and len(self._functions) < 25 and scope.loops < 2:
            _, _, name, parameters, passed = self._function(scope, results)
        else:
            return ", ".join(self.value(scope, *kind, 0) for kind in results)
        # A function is generic, so a narrower argument gives its body other types.
        is_generic = bool(fitting) and len(results) == 1 and self.chance(0.3)
        arguments = [self._argument(scope, each, is_generic) for each in parameters]
        call = f"{name}({', '.join(arguments + passed)})"
        return f"tack.{results[0][0]}({call})" if is_generic else call

    def _argument(self, scope, parameter, is_generic):
        if parameter.size:
            return parameter.name
        type = self.narrower(parameter.type) if is_generic else parameter.type
        return self.value(scope, type, parameter.width, self.rng.randint(0, 1))

    def _function(self, caller, results):
        name = self._name("f")
        kinds = [self.rng.choice([*results, self._kind()]) for _ in range(self.rng.randint(1, 2))]
        parameters = [Variable(self._name("p"), *kind) for kind in kinds]
        arrays = [v for v in caller.variables if v.size and self.chance(0.7)]
        parameters += [replace(v, is_mutable=not caller.is_pure) for v in arrays]
        scope = Scope(list(parameters), caller.has_index, caller.is_pure, results=results)
        depth, self._depth = self._depth, min(self._depth, 1)
        self._call_depth += 1
        self._budget += 1
        body = [line for _ in range(self.rng.randint(0, 2)) for line in self._statement(scope)]
        last = [self._return(scope, is_exact=True)]
        body += [f"if {self.condition(scope, 0)}:", *_indented(last)] if self.chance(0.03) else last
        self._call_depth -= 1
        self._depth = depth

        # Arrays and the iteration's number come in under the names that the kernel has for them.
        outside = {*self.memory.arguments, "i", "r", "c"}
        passed = sorted(_names_in(["def f():", *_indented(body)]) & outside)
        header = f"def {name}({', '.join([each.name for each in parameters] + passed)}):"
        self._functions += ["@tack.func", header, *_indented(body)]
        function = (results, caller.is_pure, name, parameters, passed)
        if not arrays:
            self._callable.append(function)
        return function
