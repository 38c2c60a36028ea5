"""Writes indices, and tests that guard them. Many are off by one, or wrap."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

_NARROW = ("u8", "i8", "u8", "i8", "i16", "u16", "i32", "u32")
_NEAR_THE_TOP = {"u8": 250, "i8": 120, "i16": 32760, "u16": 65530, "i32": 2**31 - 6}


class Counter(NamedTuple):
    """An integer local, and what it usually stays below."""

    name: str
    extent: str


@dataclass(frozen=True)
class Scope:
    counters: tuple = ()  # The outermost first.
    owners: tuple = ()  # The names of those that together tell the iteration.
    loops: int = 0  # The sequential ones around this point.
    is_parallel: bool = False
    favourites: list = field(default_factory=list)  # Indices that a guard has tested.

    def with_counter(self, name, extent, **changes):
        return replace(self, counters=(*self.counters, Counter(name, extent)), **changes)


class Indices:
    """Each method gives source text.

    The kernel's scalars are the sizes `n`, `m` and `d`, the strides `s` and `t`, the offset `k` and
    the float `h`. `idx` and `perm` are arrays of indices.
    """

    def __init__(self, rng):
        self.rng = rng
        self.definitions = {}  # The module's constants and functions, by name.
        self._sloppiness = rng.choice([0.1, 0.25, 0.4, 0.5])
        # The compiler gives up on what is intricate, and then has no proof that could be wrong.
        self._depths = rng.choice([(0, 0, 0, 1), (0, 0, 1), (0, 1, 1), (0, 1, 1, 2)])

    def chance(self, probability):
        return self.rng.random() < probability

    def pick(self, *weighted):
        """One of the options, each after its weight. A function is called."""
        option = self.rng.choices([each for _, each in weighted], [w for w, _ in weighted])[0]
        return option() if callable(option) else option

    def one(self, *options):
        return self.pick(*[(1, each) for each in options])

    def slip(self):
        """Mostly nothing, and otherwise one too many or too few."""
        return self.one(" + 1", " + 1", " - 1") if self.chance(self._sloppiness) else ""

    def step(self):
        return self.one(" + 1", " + 1", " - 1", " - 1", " + 2", " - 3", " + k", " - k", " + m")

    def counter(self, scope):
        counters = scope.counters or (Counter("k", "n"),)
        return self.rng.choice(counters + counters[-1:])

    def size(self, array):
        """Something that an index of `array` may be held below."""
        return self.pick((4, f"len({array})"), (1, f"{array}.shape[0]"), (3, "n"), (1, "m"))

    # --- Indices ---

    def index(self, scope, array, depth=None):
        """In brackets if it has an operator."""
        if scope.favourites and self.chance(0.3):
            return self.rng.choice(scope.favourites)
        depth = self.one(*self._depths) if depth is None else depth
        if depth <= 0:
            return self._affine(scope)
        inner, size = self.index(scope, array, depth - 1), self.size(array)
        return self.pick(
            (3, lambda: self._periodic(inner, size)),
            (3, lambda: self._clamped(inner, size)),
            (3, lambda: self._divided(inner)),
            (1.5, lambda: self._masked(inner)),
            (2, lambda: self._narrow(inner)),
            (2, lambda: f"{self.one('idx', 'idx', 'perm')}[{inner}]"),
            (2, lambda: self._chosen(scope, inner, size)),
            (1, lambda: f"{self.table()}[{inner} % {self.one(3, 4, 6, 7)}{self.slip()}]"),
            (2, lambda: f"({inner} * {self.one(2, 3, 'm', 's')} + {self.counter(scope).name})"),
            (1, lambda: f"({size} - 1 - {inner}{self.slip()})"),
            (1, lambda: f"({inner}{self.step()})"),
            (0.5, f"abs({inner} - {self.one('k', 3, 'm')})"),
            (0.5, f"int({inner} * h)"),
            (0.4, f"({inner} * ({inner} + 1) // 2 + {self.counter(scope).name})"),
        )

    def _affine(self, scope):
        (i, extent), slip = self.counter(scope), self.slip()
        return self.pick(
            (5, i),
            (4, f"({i}{self.step()})"),
            (2, f"({extent} - 1 - {i}{slip})"),
            (2, f"({i} * {self.one(2, 2, 3, 4)} + {self.one(0, 1, 2, 3, 'k')})"),
            (2, f"({i} * s{self.one('', ' + k', ' + t')})"),
            (5 * (len(scope.counters) > 1), lambda: self.flattened(scope.counters)),
            (0.5, f"(k - {i} * {self.one(1, 2, 's')})"),
            (0.4, f"({i} << {self.one(1, 2, 62, 'k')})"),
            (0.3, f"({i} * {self.one(2**32 + 1, 2**62, 2**63 - 1, -(2**63) + 1)})"),
            (0.4, f"({i} * {self.counter(scope).name})"),
            (1, self.one("0", "1", "2", "k", "(n - 1)", "n")),
        )

    def flattened(self, counters):
        """Digits in a mixed base, whose strides are not always large enough."""
        counters = list(counters[-3:])
        if self.chance(0.3):
            self.rng.shuffle(counters)
        text = counters[0].name
        for name, extent in counters[1:]:
            stride = self.pick((6, f"({extent}{self.slip()})"), (2, "s"), (1, "t"), (0.5, "3"))
            digit = self.pick((8, name), (1, f"({extent} - 1 - {name})"), (1, f"{name} * t"))
            text = f"({text} * {stride} {self.one(*'+++++++-')} {digit})"
        return f"({text}{self.step()})" if self.chance(0.2) else text

    def _periodic(self, inner, size):
        period = self.pick((6, f"({size}{self.slip()})"), (1, "s"), (1, self.one(2, 3, 8, -3)))
        return f"(({inner}{self.one('', self.step(), self.step(), f' - 1 + {size}')}) % {period})"

    def _clamped(self, inner, size):
        value, low, high = f"{inner}{self.step()}", f"0{self.slip()}", f"{size} - 1{self.slip()}"
        return self.one(
            f"min(max({value}, {low}), {high})",
            f"max({low}, min({high}, {value}))",
            f"min({value}, {high})",
            f"max({value}, {low})",
        )

    def _divided(self, inner):
        dividend = self.one(inner, inner, f"({inner}{self.step()})")
        by = self.one("// 2", "// 2", "// 3", "// m", "// s", ">> 1", ">> 2", "// -2")
        return f"({dividend} {by})"

    def _masked(self, inner):
        return (
            f"({inner} {self.one('& 3', '& 7', '& k', '& (n - 1)', '& -2', '^ 1', '| 1', '& s')})"
        )

    def _narrow(self, inner):
        type = self.rng.choice(_NARROW)
        top, cast = _NEAR_THE_TOP.get(type, 2**32 - 6), f"tack.{type}"
        return self.one(
            f"{cast}({inner})",
            f"{cast}({inner}{self.step()})",
            f"{cast}({inner} * {self.one(16, 32, 64, 's')})",
            f"({cast}({inner}) {self.one(*'+-*')} {cast}({self.one(1, 2, 'k', 'n')}))",
            f"(tack.i64({cast}({inner}) + {cast}({top})) - {top})",
            f"(tack.i64({cast}({inner} + {top})) - {top})",
        )

    def _chosen(self, scope, inner, size):
        other, slip = self._affine(scope), self.slip()
        return self.one(
            f"({inner} - 1 if {inner} > 0{slip} else {size} - 1{self.slip()})",
            f"({inner} + 1 if {inner} + 1 < {size}{slip} else 0)",
            f"(0 if {inner} == {size} - 1{slip} else {inner} + 1)",
            f"({inner} - 1 if {inner} else {other})",
            lambda: f"({inner} if {self.condition(scope)} else {other})",
            lambda: f"tack.select({self.condition(scope)}, {inner}, {other})",
        )

    def owned(self, scope, array):
        """An index that tells the iteration, or comes close to it."""
        owners = [each for each in scope.counters if each.name in scope.owners]
        if not owners or self.chance(0.12):
            return self.index(scope, array)
        if len(owners) > 1 or (scope.loops and self.chance(0.7)):
            inner = [each for each in scope.counters[-1:] if scope.loops]
            return self.flattened(owners + inner)
        [(i, extent)] = owners
        return self.pick(
            (6, i),
            (2, f"({i}{self.step()})"),
            (1, f"({extent} - 1 - {i})"),
            (3, f"({i} * {self.one(2, 2, 3, 4)} + {self.one(0, 1, 2, 3, 'k')})"),
            (2, f"({i} * s + {self.one(0, 1, 'k', 't')})"),
            (1.5, lambda: f"({i} * {self.one(3, 4, 'm', 's')} + {self._remainder(scope)})"),
            (1, f"({self.one(1, 2, 'k')} * {extent} + {i})"),
            (1.5, f"perm[{i}]"),
            (1, f"(({i}{self.step()}) % ({extent}{self.slip()}))"),
            (0.5, f"({i} ^ 1)"),
            (0.7, lambda: self._narrow(i)),
        )

    def _remainder(self, scope):
        return f"{self.index(scope, 'x', 1)} {self.one('% 3', '% 4', '% m', '& 3', '% s')}"

    def table(self):
        count = self.one(3, 4, 6, 7)
        entries = tuple(self.rng.randint(-(count == 7), 5) for _ in range(count))
        self.definitions.setdefault(f"T{count}", f"T{count} = tack.constant({entries})")
        return f"T{count}"

    # --- Tests ---

    def _either_way(self, low, op, high):
        """`low op high` in one of its spellings."""
        mirrored, opposite = {"<": (">", ">="), "<=": (">=", ">")}[op]
        return self.pick(
            (3, f"{low} {op} {high}"),
            (2, f"{high} {mirrored} {low}"),
            (1, f"not {low} {opposite} {high}"),
        )

    def _above_zero(self, index):
        return self.pick(
            (4, self._either_way(f"0{self.slip()}", "<=", index)),
            (2, self._either_way(f"-1{self.slip()}", "<", index)),
            (1.5, f"{index} != -1"),
        )

    def _below(self, index, size):
        return self.pick(
            (4, self._either_way(index, "<", size + self.slip())),
            (2, self._either_way(index, "<=", size if self.slip() else f"{size} - 1")),
            (1, self._either_way(f"{index} - {size}{self.slip()}", "<", "0")),
            (1.5, f"{index} != {size}{self.slip()}"),
        )

    def guard(self, index, array):
        """A test that is meant to keep the index inside the array."""
        size = self.size(array)
        low, high = self._above_zero(index), self._below(index, size)
        return self.pick(
            (3, f"0{self.slip()} <= {index} < {size}{self.slip()}"),
            (3, f"{low} and {high}"),
            (1, f"{high} and {low}"),
            (2, f"not ({index} < 0{self.slip()} or {index} >= {size}{self.slip()})"),
            (1, f"0 <= {index} <= {size}{self.one(' - 1', '')}"),
            (1, f"({low}) {self.one(*'&&|')} ({high})"),
            (2, low),
            (3, high),
            (0.7, f"{low} or {high}"),
            (0.7, f"tack.{self.one('u32', 'u8')}({index}) < {size}"),
        )

    def condition(self, scope, depth=1):
        (i, extent), other, slip = self.counter(scope), self.counter(scope).name, self.slip()
        compare = self.one("<", "<", "<=", ">", ">=", "==", "!=")

        def part():
            return f"({self.condition(scope, depth - 1)})"

        return self.pick(
            (3, self.one(f"{i} > 0{slip}", f"{i} != 0{slip}", i, f"{i} >= k", f"{i} == 0")),
            (3, f"{i} {self.one('<', '<', '!=', '==')} {extent} - 1{slip}"),
            (1.5, f"0 < {i} < {extent} - 1{slip}"),
            (3, f"{self._affine(scope)} {compare} {self.one('n', 'm', 'k', 'len(x)', 3, other)}"),
            (1, f"({i} + {self.one(0, 'k', other)}) % 2 == {self.one(0, 1)}"),
            (1.5, f"{self.one(*'kkstnmh')} {compare} {self.one(0, 1, 2, 'm', 'len(x)')}"),
            (1, f"x[{i}] % 3 {compare} 1"),
            (3 * depth, lambda: f"{part()} {self.one('and', 'and', 'or')} {part()}"),
            (0.7 * depth, lambda: f"not ({part()} {self.one('and', 'or')} {part()})"),
            (0.3 * depth, lambda: f"({part()} if {part()} else {part()})"),
        )
