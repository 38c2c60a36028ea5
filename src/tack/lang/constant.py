"""Named constants. The compiler defines them, since its own library uses them too."""

from tack.frontend.constants import ArrayConstant, constant

__all__ = ["ArrayConstant", "constant"]
