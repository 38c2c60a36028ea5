"""Implicit arrays that join several others."""

from typing import Any

from tack.arrays.base import WritableArray
from tack.arrays.operands import Values, as_operands, element_of, home_of
from tack.lang.elements import vec, vec2, vec3, vec4
from tack.lang.func import func
from tack.lang.internal import ScalarType, i64
from tack.lang.roles import Id, Val


class _Composite(WritableArray):
    parts: tuple[Any, ...]

    def _store_targets(self) -> tuple[Any, ...]:
        return self.parts


class Concatenate(_Composite):
    """Arrays of one type and width, one after another. It is writable if they all are."""

    def __init__(self, *arrays: Values) -> None:
        if not arrays:
            raise ValueError("Concatenate needs at least one array")
        parts = as_operands(*arrays)
        element = element_of(parts[0])
        for other in map(element_of, parts):
            if other is not element:
                raise TypeError(
                    f"Concatenate needs one type and width, not {element!r} and {other!r}"
                )
        super().__init__(sum(part.size for part in parts), element, home_of(*parts))
        if len(parts) > 2:  # A balanced tree of pairs makes each access a binary search.
            halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
            parts = [Concatenate(*half) if len(half) > 1 else half[0] for half in halves]
        self.parts = tuple(parts)

    @func
    def _value(self, k: Id) -> Any:
        if len(self.parts) == 2:
            later = i64(k) - self.parts[0].size
            if later >= 0:
                return self.parts[1][later]
        return self.parts[0][k]

    @func
    def _store(self, k: Id, value: Val) -> None:
        if len(self.parts) == 2:
            later = i64(k) - self.parts[0].size
            if later >= 0:
                self.parts[1][later] = value
                return
        self.parts[0][k] = value


class Components(_Composite):
    """Vectors with a component from each of 2 to 4 scalar arrays. It is writable if all are."""

    def __init__(self, *arrays: Values) -> None:
        if not 2 <= len(arrays) <= 4:
            raise TypeError(f"Components takes 2 to 4 arrays, not {len(arrays)}")
        self.parts = tuple(as_operands(*arrays))
        elements, sizes = [element_of(p) for p in self.parts], [p.size for p in self.parts]
        if len(set(elements)) > 1 or not isinstance(elements[0], ScalarType):
            raise TypeError(f"Components needs scalars of one type, not {elements}")
        if len(set(sizes)) > 1:
            raise ValueError(f"Components needs arrays of one size, not {sizes}")
        super().__init__(sizes[0], vec(len(sizes), elements[0]), home_of(*self.parts))

    @func
    def _value(self, k: Id) -> Any:
        parts = self.parts
        if len(parts) == 2:
            return [parts[0][k], parts[1][k]]
        if len(parts) == 3:
            return [parts[0][k], parts[1][k], parts[2][k]]
        return [parts[0][k], parts[1][k], parts[2][k], parts[3][k]]

    @func
    def _store(self, k: Id, value: Val) -> None:
        # The constructors repeat a scalar, as a store into a stored array of vectors does.
        parts = self.parts
        if len(parts) == 2:
            parts[0][k], parts[1][k] = vec2(value)
        elif len(parts) == 3:
            parts[0][k], parts[1][k], parts[2][k] = vec3(value)
        else:
            parts[0][k], parts[1][k], parts[2][k], parts[3][k] = vec4(value)
