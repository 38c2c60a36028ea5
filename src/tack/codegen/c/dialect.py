"""What differs between the C dialects."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from tack.ir.nodes import SWAPS
from tack.ir.operations import OPERATIONS
from tack.ir.types import SIGNED, ScalarType, i8, i16, u8, u16

# The operations that are functions of C's math.h, which rounds them correctly.
EXACT_MATH = tuple(each for each in OPERATIONS.values() if each.c.isidentifier())
# The routines that math.h approximates under the same names. Only fast math uses those.
ELEMENTARY_MATH = (
    "exp", "exp2", "log", "log2", "log10", "pow", "sin", "cos", "tan",
    "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh",
)  # fmt: skip

# By operation: {address}, {value} and, for `cas`, {expected}.
Atomics: TypeAlias = Mapping[tuple[str, ScalarType], str]

_SIGNS = {
    "add": "+", "min": "<", "max": ">", "and": "&", "or": "|", "xor": "^",
    "exchange": "=", "cas": "?",
}  # fmt: skip
# What a narrow atomic stores, for the preludes.
NARROW_RESULT = r"""
#define TACK_RESULT(op, old, value, wanted)                                            \
  (op == '+' ? old + value : op == '&' ? old & value : op == '|' ? old | value :       \
   op == '^' ? old ^ value : op == '=' ? value : op == '?' ? (old == wanted ? value : old) : \
   (op == '<') == (old < value) ? old : value)
""".lstrip()


def narrow_atomics(function: str) -> Atomics:
    """On integers of 8 and 16 bits, for which no dialect has atomics of its own.

    The prelude's function, named with {type}, swaps the aligned word of 32 bits that holds the
    element. The swap fails if a neighbour has changed meanwhile, so it undoes no other write.
    """
    return {
        (op, type): f"{function.format(type=type.name)}"
        f"({{address}}, '{sign}', {{value}}, {{expected}})"
        for op, sign in _SIGNS.items()
        for type in (i8, i16, u8, u16)
    }


def bit_atomics(
    on_words: Mapping[str, str],
    word: ScalarType,
    names: Mapping[ScalarType, str],
    casts: Mapping[ScalarType, str],
) -> Atomics:
    """Those that see only bits, for each type as wide as `word`, from their spellings for it.

    `names` and `casts` are the dialect's types and bitcasts.
    """
    signed, spellings = SIGNED[word.bits], {}
    for type in (type for type in names if type.bits == word.bits):
        to_word = f"({names[word]}){casts[signed] if type.is_float else '{0}'}"
        from_word = casts[type] if type.is_float else f"({names[type]}){{0}}"
        operands = {name: to_word.format(f"{{{name}}}") for name in ("value", "expected")}
        for op, spelling in on_words.items():
            if op in SWAPS or not type.is_float:
                call = spelling.format(address="{address}", **operands)
                spellings[op, type] = from_word.format(call)
    return spellings


class Passing(NamedTuple):
    """How one argument reaches a kernel. Both get {name}, and {type}, which may be a pointer's."""

    declaration: str  # Among the entry's parameters.
    unpacking: str = ""  # A line at the top of the body, if the declaration does not define it.


class WideAccesses(NamedTuple):
    """A record's type, and the accesses to one. These get that {type}, and its {address}."""

    record: str  # An aligned struct whose array `at` has {count} elements of {type}.
    load: str
    reload: str
    store: str  # This and the next are statements, and also get the {values}.
    add: str


DIRECT = Passing("{type} {name}")
TRANSPARENT = "({0})"  # For a compiler from which nothing has to be `opaque`.


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Spellings only, as format strings. No defaults, so a new field makes every dialect answer."""

    prelude: str
    entry: str  # {name}, {params}, {room}, and with a wrapper {shared_params} and {inlining}
    room_for_checks: str  # The {room} of a launch that has checks, which take some registers.
    room_for_groups: str  # That of a launch that wants so many {groups} on a multiprocessor.
    # If not empty, the entry is a plain function, and this is the kernel that declares the shared
    # arrays and calls it: {name}, {shared_arrays}, {shared_names}. The lists start with a comma.
    wrapper: str
    separator: str  # Of {params}, which has the buffers, then the scalars, then the textures.
    array: Passing
    scratch: Passing
    scalar: Passing
    texture: Passing | None  # None if a texture's handle is all that sampling needs.
    inlined: str  # The qualifiers of a routine.
    called: str
    pointer: str  # {const}, {type}
    restrict: str
    table: str  # The qualifiers of each kind of array.
    shared: str
    padded_tables: int  # A table of up to this many entries is declared with a power of two.
    barrier: str
    fence: str  # Around an ordered atomic. Empty where no device `supports_locks`.
    unroll: str  # The line before a loop: {rounds}
    has_goto: bool  # Without it, a block is a loop of one round, and an exit is a `break`.
    # Deeper than this, branches are spelled with `goto` and no braces. C++ forbids that.
    nesting_limit: int | None
    thread_id: str
    group_id: str
    types: Mapping[ScalarType, str]  # A missing type is unsupported.
    suffixes: Mapping[ScalarType, str]  # Of literals.
    functions: Mapping[tuple[str, ScalarType], str]  # Operations that are not left to operators.
    exact_functions: Mapping[tuple[str, ScalarType], str]  # In routines, even under fast math.
    fast_routines: Mapping[tuple[str, ScalarType], str]  # Replace Tack's own under fast math.
    bitcasts: Mapping[ScalarType, str]  # By result type: {0}
    atomics: Atomics
    # Between them, these two have every add, min and max. Updates are gathered with the first only.
    shared_atomics: Atomics
    slow_shared_atomics: Atomics
    wide: WideAccesses | None  # None where they gain nothing.
    hides_wide_sums: bool  # A 64-bit sum that grows in a loop is computed by a call.
    opaque: str  # Hides how a 32-bit integer was computed, where a compiler misuses that: {0}
    subgroup: Mapping[str, str]  # By intrinsic. Empty without subgroups.
    sample: str  # {0} is the handle, and {image} the texture's own parameter.
