"""Writes small kernels that do little but index integer arrays, so that every result is exact."""

import ast
import itertools
import textwrap
from dataclasses import replace

from fuzz.writing.index_calls import ARRAYS, SCALARS
from fuzz.writing.indices import Counter, Indices, Scope

_FUNCTIONS = {
    "fetch": """
        def fetch(array, p):
            if p < 0{low} or p >= len(array){high}:
                return 0
            return array[p]""",
    "wrapped": """
        def wrapped(p, size):
            if p < 0{low}:
                p += size
            elif p >= size{high}:
                p -= size
            return p""",
    "row_sum": """
        def row_sum(row):
            result = 0
            for p in range(0{low}, len(row){high}):
                result += row[p]
            return result""",
    "bump": """
        def bump(array, p, amount):
            if p < len(array){high}:
                array[p] += amount""",
}


def write_kernel(rng):
    """Its source, and the names of its parameters."""
    return _Writer(rng).kernel()


def _block(header, lines):
    return [f"{header}:", *(f"    {line}" for line in lines)]


class _Writer(Indices):
    """Each statement method gives lines of source."""

    def __init__(self, rng):
        super().__init__(rng)
        self._numbers = itertools.count()
        self._has_total = self.chance(0.1)
        # Few accesses, so that when one check is wrongly dropped no other fails in its place.
        self._budget = self.one(0, 1, 1, 2, 3)
        self._updates = self.one(0.2, 0.6, 1)  # The share of the writes that are `+=`.
        # A drill has nothing in its loops but one thing to prove.
        self._drill = rng.choice([None, None, self._bounds_drill, self._ownership_drill])

    def _name(self, stem):
        return f"{stem}{next(self._numbers)}"

    def kernel(self):
        body = ["total = tack.i64(0)"] * self._has_total
        for _ in range(self.pick((5, 1), (not self._drill, 2))):
            body += self._write(Scope()) if not self._drill and self.chance(0.12) else []
            body += self._parallel_loop()
        body += self._write(Scope()) if not self._drill and self.chance(0.08) else []
        body += ["return total"] * self._has_total
        used = {n.id for n in ast.walk(ast.parse("\n".join(body))) if isinstance(n, ast.Name)}
        parameters = [name for name in (*ARRAYS, *SCALARS) if name in used]
        header = f"def main({', '.join(parameters)}){' -> tack.i64' * self._has_total}"
        definitions = [text for name, text in self.definitions.items() if name in used]
        decorator = "@tack.kernel" + "(parallel=False)" * self.chance(0.06)
        lines = ["import tack", *definitions, decorator, *_block(header, body)]
        return ast.unparse(ast.parse("\n".join(lines))) + "\n", parameters

    def _function(self, name):
        text = textwrap.dedent(_FUNCTIONS[name]).format(low=self.slip(), high=self.slip())
        self.definitions.setdefault(name, f"@tack.func{text}")
        return name

    # --- Loops ---

    def _parallel_loop(self):
        header, lines, counters, owners = self.pick(
            (6, self._line), (1 + 2 * self._updates, self._grid), (1.5, self._flat_grid)
        )
        scope = Scope(tuple(itertools.starmap(Counter, counters)), owners, is_parallel=True)
        if self._drill:
            return _block(f"for {header}", lines + self._drill(scope))
        if len(counters) == 1 and self.chance(0.12):
            lines += self._sweep()
        return _block(f"for {header}", lines + self._statements(scope))

    def _line(self):
        size = self.pick((6, "n"), (1, "len(x)"), (1, "len(a)"), (0.4, "len(g)"), (0.3, "5"))
        bounds = self.pick(
            (8, size + self.slip()),
            (2, f"1, {size} - 1{self.slip()}"),
            (1.5, f"{self.one(1, 'k')}, {size}"),
            (1, f"{size} - 1, -1{self.slip()}, -1"),
            (1.5, f"{self.one(0, 1, 'k')}, {size}, {self.one(2, 3, 's')}"),
            (0.4, f"{size}, k, {self.one(-2, '-s', 's')}"),
            (0.6, self.one(f"{size} // 2", f"({size} + 1) // 2", f"min({size}, m)", "n * m")),
        )
        return f"i in range({bounds})", [], [("i", size)], ("i",)

    def _grid(self):
        sizes = self.one("nm", "nm", "nm", "nmd", ("g.shape[0]", "g.shape[1]"), ("n", "3"))
        names = ("i", "j", "l")[: len(sizes)]
        axes = [self.pick((4, each + self.slip()), (1, f"(1, {each} - 1)")) for each in sizes]
        header = f"{', '.join(names)} in tack.ndindex({', '.join(axes)})"
        return header, [], list(zip(names, sizes, strict=True)), names

    def _flat_grid(self):
        """One counter, taken apart into digits that may not follow on from each other."""
        by = [self.pick((8, "m"), (1, "(m + 1)"), (1, "s")) for _ in range(2)]
        by = self.pick((4, by), (1, [self.one(2, 4), self.one(2, 4, 4)]))
        if self.chance(0.6):
            rest = self.pick((4, f"f % {by[1]}"), (1, f"f - i * {by[1]}"))
            lines = [f"i = f // {by[0]}", f"j = {rest}"]
            return "f in range(n * m)", lines, [("i", "n"), ("j", str(by[0]))], ("i", "j")
        middle = self.one(f"f // d % {by[0]}", f"f % (d * {by[0]}) // d", f"f % {by[0]} // d")
        top = self.one(f"f // (d * {by[1]})", f"f // d // {by[1]}")
        lines = [f"i = {top}", f"j = {middle}", f"l = f % (d{self.slip()})"]
        return "f in range(n * m * d)", lines, [("i", "n"), ("j", "m"), ("l", "d")], ("i", "j", "l")

    def _sweep(self):
        """Red-black, if the loop's step or this test keeps the colours apart."""
        test = self.one("(i + k) % 2 == 0", "i % 2 == 1", "i & 1", "i % 3 != 0", "i % 3 == 1")
        line = f"a[i] {self.one('=', '+=')} a[i - 1] + a[i + {self.one(1, 1, 1, 2)}]"
        return _block(f"if i > 0 and {test}", [line])

    def _inner_loop(self, scope):
        return self._summing(scope, *self._inner_header(scope), [])

    def _inner_header(self, scope):
        """The scope inside a sequential loop, and its first line."""
        name, (i, extent), slip = self._name("j"), self.counter(scope), self.slip()
        bounds, size = self.pick(
            (5, (f"m{slip}", "m")),
            (2, (lambda count: (str(count), str(count)))(self.one(2, 3, 4, 9, 20))),
            (2, (f"{i}{self.one('', ' + 1')}", extent)),
            (1, (f"{i}{self.one('', ' + 1')}, {extent}{slip}", extent)),
            (1.5, (self.one("-1, 2", "-k, k + 1", "1, m", "k, m"), "m")),
            (1, (f"{self.one(0, 1, 'k')}, m, {self.one(2, 3, 's')}", "m")),
            (1, (f"m - 1, -1{slip}, {self.one(-1, -1, -2)}", "m")),
            (1, (f"max({i} - 2, 0{slip}), min({i} + 3, {extent}{self.slip()})", extent)),
            (1, (f"{i} * m, {self.one(f'({i} + 1) * m', f'min({i} * m + m, n)')}{slip}", "n")),
            (1.5, (self.one(f"idx[{i}], idx[{i} + 1]", f"idx[{i}]", f"idx[{i}] % 4"), "n")),
            (1, (self.one(f"len(g[{i}])", "g.shape[1]", "len(x)") + slip, "m")),
        )
        inner = scope.with_counter(name, size, loops=scope.loops + 1)
        return inner, f"for {name} in range({bounds})"

    def _while_loop(self, scope):
        name, i = self._name("w"), self.counter(scope).name
        start, test, move = self.one(
            ("tack.i64(0)", f"{name} < m{self.slip()}", "+= 1"),
            (f"tack.i64({i})", f"{name} {self.one('>', '>=')} 0", "-= 3"),
            (f"tack.i64({i})", f"{name} > 0", "//= 2"),
            (f"tack.i64({i})", f"{name} < len(x){self.slip()} and x[{name}] % 3 != 0", "+= 1"),
        )
        inner = scope.with_counter(name, "m", loops=scope.loops + 1)
        first = [f"{name} {move}"]  # Before the rest, which may `continue`.
        return [f"{name} = {start}", *self._summing(scope, inner, f"while {test}", first)]

    def _summing(self, scope, inner, header, first):
        """A loop that either has statements of its own, or adds up what it reads."""
        if self.chance(0.6):
            return _block(header, first + self._statements(inner))
        name = self._name("sum")
        body = self._guarded(inner, lambda at: [f"{name} += {self._load(at)}"], 0.4)
        return [f"{name} = 0", *_block(header, first + body), *self._write(scope, name)]

    # --- Drills ---

    def _bounds_drill(self, scope):
        if not scope.loops and self.chance(0.3):
            inner, header = self._inner_header(scope)
            return _block(header, self._bounds_drill(inner))
        index = self.index(scope, "x")
        lines, guard = [f"b[0] += x[{index}]"], self.guard(index, "x")
        return self.pick(
            (6, lambda: self._under(scope, guard, lines)),
            (2, [f"b[0] += x[{index}] if {guard} else 1"]),
            (2, lambda: self._under(scope, self.condition(scope), lines)),
            (4, lambda: [f"b[0] += x[{self.index(scope, 'x', 1)}]"]),
            (2, lambda: self._with_local(scope, lambda at: [f"b[0] += x[{at.favourites[0]}]"])),
        )

    def _ownership_drill(self, scope):
        if len(scope.counters) < 3 and self.chance(0.6 if len(scope.counters) == 1 else 0.2):
            inner, header = self._inner_header(scope)
            return _block(header, self._ownership_drill(inner))
        index = self.owned(scope, "a")
        lines = self.pick(
            (6, [f"a[{index}] += 1"]),
            (3, [f"a[{index}] += 1", f"a[{index}{self.step()}] -= 3"]),
            (1, [f"a[{index}] += 1", f"a[{self.owned(scope, 'a')}] -= 3"]),
            (1.5 * (len(scope.counters) > 1), lambda: self._by_component(scope)),
            (2, [f"{self._cell(scope, False)} += 1" for _ in range(self.one(1, 1, 2))]),
        )
        return self._under(scope, self.condition(scope), lines) if self.chance(0.2) else lines

    def _by_component(self, scope):
        """Iterations may own the components of one element."""
        *outer, last = scope.counters
        array, component = self.one("w", "w", "r"), last.name + self.one("", " % 3", " % 3 - 3")
        place = f"{array}[{self.flattened(outer)}][{component}]"
        return [self.one(f"{place} += 2", f"{place} *= 2", f"{place} = {place} + {last.name}")]

    # --- Statements ---

    def _statements(self, scope):
        lines = self._statement(scope)
        while self._budget > 0 and self.chance(0.7):
            lines += self._statement(scope)
        return lines

    def _statement(self, scope):
        self._budget -= 1
        can_loop = scope.loops < 2 and self._budget >= -1
        can_nest = self._budget >= -1
        return self.pick(
            (7, lambda: self._guarded(scope, self._write, 0.7 - self._updates / 2)),
            (2, lambda: self._neighbours(scope)),
            (3.5 * can_loop, lambda: self._inner_loop(scope)),
            (0.6 * can_loop, lambda: self._while_loop(scope)),
            (2.5 * can_nest, lambda: self._branch(scope)),
            (1.2 * can_nest, lambda: self._with_local(scope, self._statements)),
            (0.6, lambda: self._with_local_array(scope)),
            (0.4, lambda: self._with_vector(scope)),
            (1, lambda: self._with_rows(scope)),
            (5 * self._has_total, lambda: [f"total += {self._load(scope)}"]),
        )

    def _under(self, scope, test, lines):
        """The lines, in one of the ways to run them only if the test holds."""
        jump = self.one("continue", "break") if scope.loops else "continue"
        return self.pick(
            (5, _block(f"if {test}", lines)),
            (2, [*_block(f"if not ({test})", [jump]), *lines]),
            (1, [*_block(f"if not ({test})", ["pass"]), *_block("else", lines)]),
            (0.5, [*_block(f"if {test}", ["pass"]), *_block("else", [jump]), *lines]),
            (0.5, [f"{(name := self._name('ok'))} = {test}", *_block(f"if {name}", lines)]),
        )

    def _guarded(self, scope, write, probability):
        if not self.chance(probability):
            return write(scope)
        array = self.one("x", "x", "a")
        index = self.index(scope, array)
        if array == "x":
            lines = write(replace(scope, favourites=[index]))
        else:
            lines = [f"a[{index}] {self._operator()} {self._value(scope)}"]
        return self._under(scope, self.guard(index, array), lines)

    def _branch(self, scope):
        test, lines = self.condition(scope), self._statements(scope)
        if self.chance(0.25):
            return [*_block(f"if {test}", lines), *_block("else", self._statement(scope))]
        if scope.loops and self.chance(0.2):  # It takes effect only from the next round on.
            return [*lines, *_block(f"if {test}", ["break"])]
        return self._under(scope, test, lines)

    def _with_local(self, scope, rest):
        name, size, slip = self._name("p"), self.size("x"), self.slip()
        lines = [f"{name} = tack.i64({self.index(scope, 'x')})"]
        changes = [
            _block(f"if {name} {self.one('>=', '==')} {size}{slip}", [f"{name} = 0"]),
            _block(f"if {name} >= {size}{slip}", [f"{name} -= {size}"]),
            _block(f"if {name} < 0{slip}", [f"{name} {self.one('= 0', f'+= {size}')}"]),
            _block(f"if {self.condition(scope)}", [f"{name} = {name}{self.step()}"]),
            _block(f"for _ in range({self.one(2, 'd')})", [f"{name} += 1"]),
            [f"{name} = {self._function('wrapped')}({name}, {size})"],
        ]
        lines += itertools.chain(*self.rng.sample(changes, self.one(0, 1, 1, 2)))
        inner = scope.with_counter(name, size, favourites=[name])
        return lines + rest(inner)

    def _with_local_array(self, scope):
        name, size = self._name("local"), self.one(2, 4, 5, 8)

        def place():
            index, limit = self.index(scope, "x"), f"({size}{self.slip()})"
            forms = [f"{index} % {limit}", f"min({index}, {limit} - 1)", f"{index} & {size - 1}"]
            return f"{name}[{self.one(*forms, index)}]"

        return [
            f"{name} = tack.local_array(tack.i32, {size})",
            *_block(
                f"for q in range({size}{self.one(*[''] * 8, *[' - 1'] * 4, ' + 1')})",
                [f"{name}[q] = q * 7"],
            ),
            f"{place()} {self._operator()} {self.counter(scope).name}",
            *self._write(scope, place()),
        ]

    def _component(self, scope):
        index = self.index(scope, "x", self.one(0, 1))
        return self.pick(
            (3, f".{self.one(*'xyz')}"),
            (3, f"[{index} % (3{self.slip()})]"),
            (2, f"[{index} % {self.one(6, 6, 7)} - {self.one(3, 3, 4)}]"),
            (2, f"[{self.counter(scope).name}{self.one('', ' - 3', ' - k')}]"),
        )

    def _with_vector(self, scope):
        name = self._name("vector")
        return [
            f"{name} = v[{self.index(scope, 'v')}]",
            f"{name}{self._component(scope)} {self._operator()} 5",
            *self._write(scope, name + self._component(scope)),
        ]

    def _with_rows(self, scope):
        name, row = self._name("row"), self.owned(scope, "r")
        amount = self.one(f"u[{self.index(scope, 'u')}]", f"2 * u[{row}]", f"u[{row}] - r[{row}]")
        column = self.index(scope, name, self.one(0, 1))
        return self.one(
            [f"r[{row}] {self._operator()} {amount}"],
            [f"r[{row}] {self._operator()} {amount}"],
            [f"w[{row}] {self._operator()} v[{self.index(scope, 'v')}]"],
            [f"r[{row}].{self.one(*'xyz')} {self._operator()} u[{row}].y"],
            [f"{name} = c[{row}]", f"{name}[{column}] {self._operator()} len({name})"],
        )

    def _neighbours(self, scope):
        """Two accesses to one array, which may or may not keep clear of each other."""
        index = self.owned(scope, "a")
        other = self.pick((4, index + self.step()), (1, index), (2, self.owned(scope, "a")))
        return self.pick(
            (4, [f"a[{index}] += {self._value(scope)}", f"a[{other}] -= 3"]),
            (1.5, [f"a[{index}] = {self.counter(scope).name}", f"a[{other}] {self._operator()} 3"]),
            (2, [f"a[{index}] {self._operator()} a[{other}] + 1"]),
            (1, [f"a[{index}] += 2", f"tack.atomic_add(a, {other}, 5)"]),
            (1, [f"a[{index}] += 2", f"b[{other}] += 5"]),
            (0.7, [f"a[{index}], a[{other}] = a[{other}], a[{index}]"]),
            (0.7, [f"c[{index}, 0] += 2", f"c.flat[{other}] += 5"]),
        )

    # --- Accesses ---

    def _operator(self):
        return self.one("+=", "+=", "-=") if self.chance(self._updates) else "="

    def _write(self, scope, value=None):
        value, op = value or self._value(scope), self._operator()
        is_anywhere = self.chance(0.2 if op != "=" else 0.08)
        array = self.one("a", "a", "a", "b")
        index = self.index(scope, array) if is_anywhere else self.owned(scope, array)
        atomic = f"tack.atomic_{self.one('add', 'add', 'min', 'max')}"
        return self.pick(
            (10, [f"{array}[{index}] {op} {value}"]),
            (2 + 4 * (len(scope.counters) > 1), [f"{self._cell(scope, is_anywhere)} {op} {value}"]),
            (1, [f"{self.one('c', 'w', 'r')}.flat[{index}] {op} {value}"]),
            (1, lambda: [f"w[{index}]{self._component(scope)} {op} {value}"]),
            (1, [f"{atomic}({self.one('a', 'a', 'c.flat', 'w.flat')}, {index}, {value})"]),
            (0.5, [f"a[{index}] {self.one('*=', '|=', '^=')} {value}"]),
            (0.5, lambda: [f"{self._function('bump')}({array}, {index}, {value})"]),
            (0.7, lambda: [f"b[{self.index(scope, 'b')}] = {self.one(1, 1, 'k', 'x[0]')}"]),
        )

    def _cell(self, scope, is_anywhere):
        """An element of `c`, or of the three-dimensional `e`."""
        counters = scope.counters[:3] if len(scope.counters) > 1 else [self.counter(scope)] * 2
        parts = [
            self.index(scope, "c")
            if is_anywhere and self.chance(0.6)
            else self.owned(Scope((each,), (each.name,)), "c")
            if self.chance(0.4)
            else each.name
            for each in counters
        ]
        if self.chance(0.2):
            self.rng.shuffle(parts)
        if len(parts) == 3 and self.chance(0.3):
            parts = [self.flattened(counters[:2]), parts[2]]
        return ("c" if len(parts) == 2 else "e") + self._brackets(parts)

    def _brackets(self, parts):
        return f"[{self.one(', ', ', ', '][').join(parts)}]"

    def _value(self, scope):
        return self.pick(
            (6, lambda: self._load(scope)),
            (1.5, lambda: f"{self._load(scope)} + 3 * {self._load(scope)}"),
            (8 * self._updates * (not scope.favourites), f"{self.counter(scope).name} + 1"),
        )

    def _load(self, scope):
        if scope.favourites and self.chance(0.7):
            return f"x[{self.rng.choice(scope.favourites)}]"
        index, other = self.index(scope, "x"), self.index(scope, "g", self.one(0, 0, 1))
        guard = self.guard(index, "x")
        return self.pick(
            (10, f"x[{index}]"),
            (1, f"y[{index}]"),
            (2, f"(x[{index}] if {guard} else -1)"),
            (0.7, f"(-1 if not ({guard}) else x[{index}])"),
            (0.7, f"(7 if ({guard}) and x[{index}] % 2 == 0 else 2)"),
            (0.5, f"(7 if not ({guard}) or x[{index}] % 2 == 0 else 2)"),
            (2, f"g{self._brackets([other, index])}"),
            (1, f"{self.one('g', 'v', f'g[{other}]')}.flat[{index}]"),
            (1, lambda: f"v[{index}]{self._component(scope)}"),
            (0.7, lambda: f"{self.table()}[{index}{self.one('', ' % 7 - 3', ' % 4')}]"),
            (1, lambda: f"{self._function('fetch')}({self.one('x', f'g[{other}]')}, {index})"),
            (0.5, lambda: f"{self._function('row_sum')}(g[{other}])"),
            (0.7, f"a[{self.owned(scope, 'a')}]"),
        )
