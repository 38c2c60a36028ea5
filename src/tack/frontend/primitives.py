"""Intrinsics for Tack's own libraries. Users' code has no names for them."""

from typing import Any

from tack.frontend.declaring import by_rule


@by_rule()
def is_double(x: Any) -> Any:
    """Whether x is an f64. A branch on this, or on the next three, disappears."""


@by_rule()
def is_float(x: Any) -> Any:
    """Whether x is an f32 or an f64."""


@by_rule()
def is_signed(x: Any) -> Any:
    """Whether x is a signed integer."""


@by_rule()
def is_scalar(x: Any) -> Any:
    """Whether x is neither a vector nor a matrix."""


@by_rule()
def like(model: Any, x: Any) -> Any:
    """x, cast to the type of `model`."""


@by_rule()
def widened(x: Any) -> Any:
    """An integer with 64 bits, so that arithmetic on it does not wrap. A float stays as it is."""


@by_rule()
def to_bits(x: Any) -> Any:
    """The bits of an f32 as an i32, or of an f64 as an i64."""


@by_rule()
def from_bits(bits: Any) -> Any:
    """The float with the bits of a 32-bit or 64-bit integer."""


@by_rule()
def polynomial(x: Any, coefficients: Any) -> Any:
    """c[0] + c[1] * x + c[2] * x**2 + ..., by Horner's rule with fused multiply-adds."""


@by_rule()
def floats(*values: Any) -> Any:
    """Numbers, vectors or matrices, in one float type. Several give a tuple."""


@by_rule(takes_arrays=True)
def expect(function: str, value: Any, *kinds: str) -> Any:
    """The value, if it is of one of these kinds. Otherwise the call of `function` is refused.

    A kind is a description, such as "a 3-vector" or "a square matrix".
    """


@by_rule()
def expect_rows(function: str, matrix: Any, other: Any) -> Any:
    """`other`, if it is as long as the matrix. Otherwise the call of `function` is refused."""


@by_rule()
def diagonal(x: Any) -> Any:
    """The diagonal matrix of a vector, or the diagonal of a matrix."""


@by_rule()
def local_copy(x: Any) -> Any:
    """A local array with the shape and contents of a vector or matrix, and unchecked indices."""


@by_rule(takes_arrays=True)
def corner(array: Any, *shape: Any) -> Any:
    """The first rows and columns of a `local_copy`, as a value. With no shape, all of it."""


@by_rule()
def uniform(x: Any) -> Any:
    """x, with the promise that every iteration of the workgroup has the same value."""


@by_rule()
def sample_texture(handle: Any, x: Any, y: Any, z: Any) -> Any:
    """A hardware texture's f32 at f32 texel coordinates, where texel k is centred on k + 0.5."""


@by_rule(takes_arrays=True)
def elements(array: Any) -> Any:
    """An array of any rank as one of one dimension. Unlike `.flat`, it keeps vectors whole."""


@by_rule(takes_arrays=True)
def unchecked(array: Any) -> Any:
    """The same array, without checks on its indices, which the caller must know to be valid."""


@by_rule()
def check_index(index: Any, size: Any) -> None:
    """Fail as an array of that size would. On a GPU, the code that follows still runs."""


@by_rule()
def require(condition: Any, problem: str, hint: str) -> None:
    """Refuse the kernel if types make the condition false. If values do, raise `ValueError`."""


@by_rule()
def with_state(model: Any, state: Any) -> Any:
    """A new object of the class of `model`, which holds a vector that can change."""


@by_rule()
def get_state(owner: Any) -> Any:
    """The vector that an object from `with_state` holds."""


@by_rule()
def set_state(owner: Any, state: Any) -> None:
    """Replace that vector. Every name for the object sees the change."""


@by_rule()
def shared_add(array: Any, index: Any, value: Any) -> Any:
    """`atomic_add` on a shared array of i32. It needs `supports_shared_atomics`."""


@by_rule()
def ballot(condition: Any) -> Any:
    """A u32 with the condition of each member of the subgroup. It needs `supports_subgroups`."""


@by_rule()
def shuffle(x: Any, member: Any) -> Any:
    """The i32 x of one member of the subgroup. It needs `supports_subgroups`."""
