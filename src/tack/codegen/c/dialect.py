"""What differs between the C dialects."""

from collections.abc import Mapping
from dataclasses import dataclass

from tack.ir.types import ScalarType


@dataclass(frozen=True, kw_only=True)
class Dialect:
    """Spellings only, as format strings. No defaults, so a new field makes every dialect answer."""

    prelude: str
    entry: str  # {name}, {params}
    inlined: str  # The qualifiers of a routine.
    called: str
    pointer: str  # {const}, {type}
    restrict: str
    table: str  # The qualifiers of each kind of array.
    shared: str
    barrier: str
    unroll: str  # The line before a loop: {rounds}
    thread_id: str
    group_id: str
    types: Mapping[ScalarType, str]  # A missing type is unsupported.
    suffixes: Mapping[ScalarType, str]  # Of literals.
    functions: Mapping[tuple[str, ScalarType], str]  # Float operations that are not operators.
    exact_functions: Mapping[tuple[str, ScalarType], str]  # In routines, even under fast math.
    fast_routines: Mapping[tuple[str, ScalarType], str]  # Replace Tack's own under fast math.
    bitcasts: Mapping[ScalarType, str]  # By result type: {0}
    atomics: Mapping[tuple[str, ScalarType], str]  # {address}, {value}
    narrow_result: str  # Applied to 8-bit and 16-bit arithmetic while it has 32 bits: {0}
    subgroup: Mapping[str, str]  # By intrinsic. Empty without subgroups.
    sample: str  # {0} is the handle.
    print: str  # {arguments}
    print_formats: Mapping[str, tuple[str, ScalarType]]  # By kind: the conversion, and its type.
