"""Which extents of a call are worth compiling in."""

from collections.abc import Iterator, Sequence

from tack.frontend import signature as specs

_SHORT = 16


def short_extents(
    signature: Sequence[specs.Spec], scalars: Sequence[int | float]
) -> dict[int, int]:
    """By scalar slot, those that look like a record's size and not a grid's: the 3 of (n, 3)."""
    found, slot = {}, 0
    for spec in _leaves(signature):
        if isinstance(spec, specs.ArraySpec):
            for later in range(slot + 1, slot + spec.rank):
                if 0 < scalars[later] <= min(_SHORT, scalars[slot] // 2):
                    found[later] = int(scalars[later])
            slot += spec.rank
        slot += isinstance(spec, specs.ScalarSpec)
    return found


def _leaves(signature: Sequence[specs.Spec]) -> Iterator[specs.Spec]:
    for spec in signature:
        if isinstance(spec, specs.TupleSpec):
            yield from _leaves(spec.items)
        elif isinstance(spec, specs.ObjectSpec):
            yield from _leaves([member for _, member in spec.members])
        else:
            yield spec
