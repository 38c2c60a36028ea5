"""The documented path of two functions of `tack.runtime.devices`."""

from tack.runtime.devices import backend_of, device as device, get_backend
from tack.surface import showing

__all__ = ["backend_of", "get_backend"]  # `device` is here because pickles of 0.1.0 name it.
__dir__ = showing(__all__)
