"""Cutting a very long function into pieces that it calls.

Many of LLVM's passes take time that grows with the square of a function's length. In pieces of a
fixed size, the time grows only in proportion. The cut is made in the text, so LLVM verifies it.
"""

import re
from collections.abc import Mapping, Sequence

LONGEST_WHOLE = 8_000  # Lines. Up to here a function stays whole, which gives the best code.
LONGEST_PIECE = 500
SHORTEST_PIECE = 20

_NAME = re.compile(r"(?<!label )%[\w.]+")
_TARGET = re.compile(r"label %(\w+)")
_RETURN = "  ret void"


class Cutter:
    def __init__(
        self, header: str, slots: Mapping[str, str], lines: Sequence[str], types: Mapping[str, str]
    ) -> None:
        """`slots` has the line that allocates each stack slot. A name not in `types` is a `ptr`."""
        self._lines, self._types = lines, types
        self._name = header[header.index("@") : header.index("(")]
        self._kept_slots = dict(slots)
        self._definitions: list[str] = []
        self._first: dict[str, int] = {}  # The first and last lines that mention each name.
        self._last: dict[str, int] = {}
        for position, line in enumerate(lines):
            for name in _NAME.findall(line):
                self._first.setdefault(name, position)
                self._last[name] = position

    def cut(self, stretches: Sequence[range]) -> tuple[list[str], list[str]]:
        """The function's new lines, and its pieces. Control enters each stretch only at its top."""
        body: list[str] = []
        position = 0
        for stretch in stretches:
            body += [*self._lines[position : stretch.start], *self._call(stretch)]
            position = stretch.stop
        return [*self._kept_slots.values(), *body, *self._lines[position:]], self._definitions

    def _call(self, stretch: range) -> list[str]:
        """The lines that take the stretch's place. The piece's result says where control goes."""
        lines, tag = self._lines[stretch.start : stretch.stop], f"piece{stretch.start}"
        names = dict.fromkeys(name for line in lines for name in _NAME.findall(line))
        defined = {line.split()[0] for line in lines if line.startswith("  %")}
        outputs = [name for name in names if name in defined and self._last[name] >= stretch.stop]
        own_slots = [n for n in names if n in self._kept_slots and self._is_own(n, stretch)]
        inputs = [name for name in names if name not in defined and name not in own_slots]
        arguments = [f"{self._types.get(name, 'ptr')} {name}" for name in inputs]
        arguments += [f"ptr {name}.out" for name in outputs]
        ways_out = self._define(tag, arguments, own_slots, lines, set(outputs))

        for name in outputs:
            self._kept_slots[f"{name}.out"] = f"  {name}.out = alloca {self._types[name]}"
        result = [f"  %{tag} = call i32 {self._name}.{tag}({', '.join(arguments)})"]
        result += [f"  {name} = load {self._types[name]}, ptr {name}.out" for name in outputs]
        cases = " ".join(f"i32 {k}, label %{tag}.{k}" for k in range(1, len(ways_out)))
        result.append(f"  switch i32 %{tag}, label %{tag}.0 [{cases}]")
        for number, way in reversed(list(enumerate(ways_out))):
            result += [f"{tag}.{number}:", *filter(None, [way])]
        return result

    def _is_own(self, slot: str, stretch: range) -> bool:
        """Whether a slot can move into the piece. An array cannot, as it outlasts a round."""
        is_inside = self._first[slot] in stretch and self._last[slot] in stretch
        return is_inside and "alloca [" not in self._kept_slots[slot]

    def _define(
        self,
        tag: str,
        arguments: Sequence[str],
        own_slots: Sequence[str],
        lines: Sequence[str],
        outputs: set[str],
    ) -> list[str]:
        """Gives the instruction with which the caller goes on, for each of the piece's results."""
        labels = {line[:-1] for line in lines if line.endswith(":")}
        targets = dict.fromkeys(label for line in lines for label in _TARGET.findall(line))
        outside = [label for label in targets if label not in labels]
        falls_through = not lines[-1].startswith(("  br ", _RETURN))
        ways_out = ["" if falls_through else "  unreachable"]
        ways_out += [f"  br label %{label}" for label in outside]
        ways_out += [_RETURN] * (_RETURN in lines)

        header = f"i32 {self._name}.{tag}({', '.join(arguments)}) noinline nounwind"
        text = [f"define internal {header} {{", "entry:", *map(self._kept_slots.pop, own_slots)]
        for line in lines:
            text.append(f"  ret i32 {len(ways_out) - 1}" if line == _RETURN else line)
            if (name := line.split()[0]) in outputs:
                text.append(f"  store {self._types[name]} {name}, ptr {name}.out")
        text += ["  ret i32 0"] * falls_through
        for number, label in enumerate(outside, start=1):
            text += [f"{label}:", f"  ret i32 {number}"]
        self._definitions.append("\n".join([*text, "}", ""]))
        return ways_out
