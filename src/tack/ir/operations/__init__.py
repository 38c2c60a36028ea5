"""One record for each `Op`, by name: its types, its meaning, its spellings and its cost.

The meaning is the definition. The constant folder and the interpreter run it, and each back end
has to match it bit for bit. Every operation has a result for all operands.
"""

from collections.abc import Sequence
from typing import Any

from tack.ir.arithmetic import convert
from tack.ir.operations import functions
from tack.ir.operations.operators import COMPARISON, OPERATORS
from tack.ir.operations.record import Operation, record_of
from tack.ir.types import ScalarType

_NAMED = [each for each in map(record_of, vars(functions).values()) if isinstance(each, Operation)]
OPERATIONS = {record.name: record for record in (*OPERATORS, *_NAMED)}
assert len(OPERATIONS) == len(OPERATORS) + len(_NAMED), "an instruction has an operator's name"
COMPARISONS = frozenset(name for name, each in OPERATIONS.items() if each.signature is COMPARISON)


def evaluate(op: str, type: ScalarType, source: ScalarType, operands: Sequence[Any]) -> Any:
    """Apply `op` for a result of `type`. `source` is the type of the first operand."""
    operation = OPERATIONS[op]
    if operation.needs_types:
        return operation.meaning(type, source, *operands)
    # A double holds the f32 result of + - * / sqrt closely enough that rounding twice is harmless.
    return convert(operation.meaning(*operands), type)
