"""Making vectors and matrices, and applying scalar operations to their components."""

from collections.abc import Callable, Sequence

from tack.frontend.errors import unsupported
from tack.frontend.limits import MAX_MATRIX_SIDE
from tack.frontend.values.kinds import ArrayRef, Number, Numeric, Tensor, Value
from tack.frontend.values.literals import literal
from tack.frontend.values.requiring import as_numeric, as_scalar, describe_shape
from tack.ir.types import ScalarType


def componentwise(function: Callable[..., Number], *operands: Numeric) -> Numeric:
    """Apply a scalar function to each component, repeating the scalars among the operands."""
    shapes = [operand.shape for operand in operands if isinstance(operand, Tensor)]
    if not shapes:
        return function(*operands)
    for shape in shapes:
        if shape != shapes[0]:
            problem = f"cannot combine {describe_shape(shapes[0])} with {describe_shape(shape)}"
            raise unsupported(problem, "both sides need one shape, or one side must be a scalar")
    count = next(len(operand.items) for operand in operands if isinstance(operand, Tensor))
    columns = [o.items if isinstance(o, Tensor) else (o,) * count for o in operands]
    return Tensor(shapes[0], tuple([function(*row) for row in zip(*columns, strict=True)]))


def broadcast(value: Numeric, model: Numeric) -> Numeric:
    """`value`, which is repeated to the shape of `model` if it is a scalar."""
    return componentwise(lambda _, number: number, model, value)


def vector(items: Sequence[Value]) -> Tensor:
    """What a list stands for: scalars make a vector, and vectors are the rows of a matrix."""
    if not items:
        raise unsupported("a vector cannot be empty", "for scratch space use tack.local_array")
    are_arrays = [isinstance(item, ArrayRef) for item in items]
    if any(isinstance(item, Tensor) for item in items) or all(are_arrays):
        rows = [as_numeric(x, "a component") if isinstance(x, ArrayRef) else x for x in items]
        return _from_rows(rows)
    return Tensor((len(items),), tuple(as_scalar(item, "a component") for item in items))


def parts_of(tensor: Tensor) -> tuple[Numeric, ...]:
    """The components of a vector, or the rows of a matrix."""
    if len(tensor.shape) == 1:
        return tensor.items
    width = tensor.shape[1]
    starts = range(0, len(tensor.items), width)
    return tuple(Tensor((width,), tensor.items[start : start + width]) for start in starts)


def _refuse_element_type(name: str, arguments: Sequence[Value]) -> None:
    """On the host, `vec3(tack.f32)` is a type, and so gets passed to `shared`."""
    if all(isinstance(argument, ScalarType) for argument in arguments):
        raise unsupported(
            f"in kernel code {name}() builds a value from its components, and is not a type",
            "local and shared arrays hold scalars, so give them one for each component",
        )


def sized_vector(size: int, *arguments: Value) -> Tensor:
    arguments = arguments or (literal(0.0),)
    _refuse_element_type(f"vec{size}", arguments)
    if len(arguments) == 1 and isinstance(only := arguments[0], Tensor) and only.shape == (size,):
        return only
    if len(arguments) not in (1, size) or not all(isinstance(a, Number) for a in arguments):
        problem = f"vec{size}() takes {size} scalars, one scalar or one {size}-vector"
        raise unsupported(problem, "write each component out, as in tack.vec3(v.x, v.y, 1.0)")
    return vector(arguments * (size // len(arguments)))


def matrix(*rows: Value) -> Tensor:
    if len(rows) == 1 and isinstance(only := rows[0], Tensor) and len(only.shape) == 2:
        return only
    return _from_rows(rows)


def _from_rows(rows: Sequence[Value]) -> Tensor:
    vectors = [row for row in rows if isinstance(row, Tensor) and len(row.shape) == 1]
    if len(vectors) != len(rows) or len({row.shape for row in vectors}) != 1:
        problem = "a matrix is made of rows of one length"
        raise unsupported(problem, "write [[a, b], [c, d]], or for a vector [v.x, v.y, z]")
    shape = (len(vectors), len(vectors[0].items))
    check_matrix_size(shape)
    return Tensor(shape, tuple(item for row in vectors for item in row.items))


def square_matrix(side: int, *arguments: Value) -> Tensor:
    arguments = arguments or (literal(0.0),)
    _refuse_element_type(f"mat{side}", arguments)
    if len(arguments) in (1, side * side) and all(isinstance(each, Number) for each in arguments):
        return Tensor((side, side), vector(arguments).items * (side * side // len(arguments)))
    if len(arguments) in (1, side) and all(isinstance(each, Tensor) for each in arguments):
        if (result := matrix(*arguments)).shape == (side, side):
            return result
    problem = f"mat{side}() takes {side} rows of {side}, {side * side} scalars or one scalar"
    raise unsupported(problem, "for other shapes use tack.mat(row, ...)")


def identity(size: Value) -> Tensor:
    side = as_scalar(size, "the size").known
    if not isinstance(side, int) or not 1 <= side <= MAX_MATRIX_SIDE:
        problem = f"identity() takes a constant size from 1 to {MAX_MATRIX_SIDE}"
        raise unsupported(problem, "write tack.identity(3)")
    entries = [literal(float(row == column)) for row in range(side) for column in range(side)]
    return Tensor((side, side), tuple(entries))


def check_matrix_size(shape: tuple[int, ...]) -> None:
    if len(shape) == 2 and max(shape) > MAX_MATRIX_SIDE:
        hint = "flatten it, and index it with row * width + column"
        most = f"{MAX_MATRIX_SIDE}x{MAX_MATRIX_SIDE}"
        raise unsupported(f"{describe_shape(shape)} is larger than {most}", hint)
