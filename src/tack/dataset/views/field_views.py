"""What a kernel sees of a field, over the entities of one domain view."""

from typing import Any

from tack.arrays.grids import CartesianProduct, UniformCoordinates
from tack.arrays.operands import Operand, dtype_of
from tack.lang.elements import mat
from tack.lang.func import device_class, func
from tack.lang.internal import ScalarType, is_scalar
from tack.lang.roles import At, Id, Vec, compiled_in

VARIES = object()  # In place of a count. Kernel code does not see such an attribute.


@device_class
class ValuesView:
    """One value per entity. `at` takes the loop variable on its own domain, and elsewhere an id."""

    IS_ON_DOMAIN = compiled_in(False)

    domain: Any
    values: Any

    def __init__(self, domain: Any, values: Operand, *, is_on_domain: bool = False) -> None:
        self.domain, self.values, self.IS_ON_DOMAIN = domain, values, is_on_domain

    @func
    def at(self, i: At) -> Any:
        return self.values[self.domain.entity_id(i) if self.IS_ON_DOMAIN else i]


class NodalView(ValuesView):
    """A value at each corner, which the subclass's `dof_index` finds."""

    NODES: Any = compiled_in(0)  # It is `VARIES` if the entities differ.

    dof_index: Any

    def __init__(self, domain: Any, values: Operand, real: ScalarType) -> None:
        """Integers are interpolated as `real`."""
        super().__init__(domain, values)
        self.real = dtype_of(values) if dtype_of(values).is_float else real
        self.NODES = getattr(domain, "NUM_POINTS", VARIES)

    @func
    def dof(self, c: At, k: Id) -> Any:
        return self.values[self.dof_index(c, k)]

    @func
    def corner_value(self, c: At, j: Id) -> Any:
        return self.dof(c, j)

    @func
    def node_parametric(self, k: Id) -> Any:
        return self.real(self.domain.shape.parametric_point(k))

    @func
    def value(self, c: At, pc: Vec) -> Any:
        weights = self.domain.shape._weights(pc)
        total = weights[0] * self.real(self.dof(c, 0))
        for k in range(1, self.NODES):
            total += weights[k] * self.real(self.dof(c, k))
        return total

    @func
    def zero(self, c: At) -> Any:
        """In the shape of a value."""
        return self.real((self.dof(c, 0) > 0) & 0)

    @func
    def derivatives(self, c: At, pc: Vec) -> Any:
        """Three values: the rates of change along the parametric axes."""
        along_r, along_s, along_t = self.domain.shape._slopes(pc)
        # The slopes add to zero, so a common part drops out. Taking it off first saves its digits.
        first = self.real(self.dof(c, 0))
        r = self.zero(c)
        s, t = r, r
        for k in range(1, self.NODES):
            rise = self.real(self.dof(c, k)) - first
            r += along_r[k] * rise
            s += along_s[k] * rise
            t += along_t[k] * rise
        return r, s, t

    @func
    def parametric_gradient(self, c: At, pc: Vec) -> Any:
        """A 3-vector, or for a vector field a matrix with such a row for each component."""
        r, s, t = self.derivatives(c, pc)
        if is_scalar(r):
            return [r, s, t]
        return mat(r, s, t).transpose()


class PointView(NodalView):
    """Values that the cells around a point share."""

    BY_INDICES = compiled_in(False)

    def __init__(self, domain: Any, values: Operand, real: ScalarType) -> None:
        super().__init__(domain, values, real)
        links = getattr(domain, "links", None)
        if links and links.IS_GRID and isinstance(values, (CartesianProduct, UniformCoordinates)):
            self.BY_INDICES = values.dims == links._point_dims

    @func
    def dof_index(self, c: At, k: Id) -> Any:
        return self.domain.point_id(c, k)

    @func
    def dof(self, c: At, k: Id) -> Any:
        if self.BY_INDICES:
            return self.values.get_ijk(self.domain.links.point_indices(self.domain.key(c), k))
        return self.values[self.domain.point_id(c, k)]

    @func
    def point_value(self, p: Id) -> Any:
        return self.values[p]


class CornerView(NodalView):
    """Values that each cell has to itself."""

    @func
    def dof_index(self, c: At, k: Id) -> Any:
        return self.domain.corner_index(c, k)


class CellView(NodalView):
    """One value throughout each cell."""

    def __init__(self, domain: Any, values: Operand, real: ScalarType) -> None:
        super().__init__(domain, values, real)
        self.NODES, self.IS_ON_DOMAIN = 1, True

    @func
    def dof_index(self, c: At, k: Id) -> Any:
        return self.domain.entity_id(c)

    @func
    def node_parametric(self, k: Id) -> Any:
        return self.real(self.domain.shape.parametric_center())

    @func
    def value(self, c: At, pc: Vec) -> Any:
        return self.dof(c, 0)

    @func
    def derivatives(self, c: At, pc: Vec) -> Any:
        zero = self.zero(c)
        return zero, zero, zero
