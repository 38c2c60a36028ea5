"""A generated kernel's arguments, and ways to index them that neither race nor overrun.

In each parallel loop, an array has one role. It is *read* anywhere; or *owned*, where an
iteration touches only elements that its number `i` maps to, one to one; or the target of one kind
of atomic. An alias shares the role of its base.
"""

from dataclasses import dataclass, field

import numpy as np
from support.engines import LENGTHS

from fuzz.case import Alias, Data
from fuzz.writing import values

ATOMIC_TYPES = ("i32", "u32", "i64", "u64")  # Those that most devices have.


@dataclass(eq=False)
class Array:
    name: str
    type: str
    width: int  # Of a vector element, or 0.
    stride: int  # It has more than `stride * n` elements.
    is_grid: bool = False  # It has more than `rows` rows of more than `cols`.
    aliases: dict = field(default_factory=dict)  # Each name, with how far it is shifted.
    role: str | None = None  # "read", "own", "reserved" or an atomic's name, once used.
    owned: str = "i"


class Memory:
    def __init__(self, rng, has_grid):
        self._rng = rng
        self._rows = rng.choice([1, 2, 2, 3]) if has_grid else 1
        lengths = [each for each in LENGTHS if each * self._rows <= max(LENGTHS)]
        self._cols = rng.choices(lengths, [1 + 3 * (2 < each < 40) for each in lengths])[0]
        if rng.random() < 0.02:  # More than one GPU workgroup, and many groups of a reduction.
            self._cols = 300 // self._rows + rng.randrange(3)
        self._count = self._rows * self._cols
        self.arguments = {"n": self._count, "rows": self._rows, "cols": self._cols}
        self.arrays, self.annotations = [], {}
        self.axes = None  # The current loop's row and column, if it has them.

    def begin_loop(self, axes):
        self.axes = axes
        for array in self.arrays:
            array.role = None

    def scalar(self, value, annotation=None):
        name = f"k{len(self.arguments)}"
        self.arguments[name], self.annotations[name] = value, annotation
        return name

    def find(self, role, type, width=0, *, is_output=False):
        """An array that can take this role in the current loop."""
        free = [
            a for a in self.arrays if (a.type, a.width) == (type, width) and a.role in (None, role)
        ]
        is_reused = free and not is_output and self._rng.random() < 0.85
        is_plain = is_output and self._rng.random() < 0.7  # Which compiles several times faster.
        array = self._rng.choice(free) if is_reused else self._allocate(type, width, is_plain)
        if array.role is None:
            array.role = role
            array.owned = self._one_to_one() if role == "own" and not is_plain else "i"
        return array

    def reserve(self, type, width):
        """A new array that nothing else in the current loop will touch."""
        array = self._allocate(type, width, is_plain=False)
        array.role = "reserved"
        return array

    def reserve_rows(self, type, width, length):
        """The same, with `length` elements for each iteration."""
        array = self._allocate(type, width, is_plain=True, row=length)
        array.role = "reserved"
        return array

    def _allocate(self, type, width, is_plain, row=0):
        rng = self._rng
        is_grid = bool(self.axes) and not row and rng.random() < 0.5
        stride = row or (1 if is_grid or is_plain else rng.choice([1] * 8 + [2, 3, 4, 5]))
        array = Array(f"a{len(self.arguments)}", type, width, stride, is_grid)
        shape = [self._count * stride + stride + rng.randint(3, 5)]
        if is_grid:
            shape = [self._rows + 1, self._cols + rng.randint(4, 5)]
        layout = rng.choice(["aos", "soa"]) if width else None
        contents = values.array(rng, type, shape + [width] * bool(width))
        self.arguments[array.name] = Data(contents, layout)
        array.aliases[array.name] = 0
        if not is_plain and rng.random() < 0.25:
            offset = 0 if width or is_grid else rng.randint(0, 1)
            self.arguments[f"{array.name}_alias"] = Alias(array.name, offset)
            array.aliases = {array.name: offset, f"{array.name}_alias": 0}
        self.arrays.append(array)
        return array

    def _one_to_one(self):
        if self._rng.random() < 0.07:
            name = f"order{len(self.arguments)}"
            order = self._rng.sample(range(self._count), self._count)
            self.arguments[name] = Data(np.array(order, self._rng.choice(["i4", "i8", "u2"])))
            return f"{name}[i]"
        others = [
            "(i + 1)",
            "(n - 1 - i)",
            "((i + 3) % n)",
            "(i ^ 1)",
            "tack.i32(i)",
            "int(i)",
            "tack.u16(i)",
        ]
        return self._rng.choice(["i"] * 8 + others)

    def owned_element(self, array, integer):
        """The name and the index of an element that belongs to iteration `i`."""
        rng = self._rng
        name, shift = rng.choice(list(array.aliases.items()))
        if array.is_grid and self.axes:
            return self._on_grid(name, *self.axes)
        index = array.owned
        if array.stride > 1:
            is_fixed = rng.random() < 0.8
            part = rng.randrange(array.stride) if is_fixed else f"{integer()} % {array.stride}"
            index = f"{index} * {array.stride} + {part}"
        return self.in_row_major_order(array, name, f"{index} + {shift}" if shift else index)

    def _on_grid(self, name, row, column):
        is_by_row = self._rng.random() < 0.3
        return (f"{name}[{row}]", column) if is_by_row else (name, f"({row}, {column})")

    def in_row_major_order(self, array, name, index):
        """What to subscript, and with what, for the element that is `index` from the first."""
        if array.is_grid and array.width:  # There, `flat` would count components.
            return self._on_grid(name, *[f"({index}) {op} {name}.shape[1]" for op in ("//", "%")])
        return f"{name}.flat" if array.is_grid else name, index

    def any_element(self, array, integer, has_index):
        """The name and the index of some element. `integer` writes a signed expression."""
        rng = self._rng
        name = rng.choice(list(array.aliases))
        size = f"{name}.size" if array.is_grid else rng.choice([f"len({name})", f"{name}.shape[0]"])
        forms = [
            lambda: str(rng.randrange(3)),
            lambda: f"{integer()} % {size}",
            lambda: f"min(max({integer()}, 0), {size} - 1)",
        ]
        if array.is_grid and rng.random() < 0.5:
            if not (has_index and self.axes):
                return self._on_grid(name, *[f"{integer()} % {name}.shape[{k}]" for k in (0, 1)])
            r, c = self.axes
            return name, rng.choice(
                [f"({r}, {c})", f"({r} + 1, ({c} - 2) % cols)", f"[{r}, {c} + 1]"]
            )
        if has_index:
            step = rng.choice([-33, -2, -1, 1, 2, 7])
            simple = ["i", "i", "i", "i + 1", "n - i", "i // 2", "i & 31", "i >> 5"]
            simple += [f"i * {array.stride} + {rng.randrange(3)}"] * 3
            simple += [f"(i + {step}) % n", f"min(max(i + {step}, 0), n)", "i - 1 if i else n"]
            simple += ["tack.u8(i + 250) % (n + 1)", "min(tack.i8(i + 120) & 127, n)"]
            forms += [lambda: rng.choice(simple)] * 5
        return self.in_row_major_order(array, name, rng.choice(forms)())
