"""Named constants. The compiler defines them, since its own library uses them too."""

from tack.frontend.constants import ArrayConstant, constant
from tack.surface import showing

__all__ = ["ArrayConstant", "constant"]
__dir__ = showing(__all__)
