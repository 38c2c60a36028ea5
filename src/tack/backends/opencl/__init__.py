"""Any OpenCL 1.2 device, through pyopencl."""

from tack.backends.opencl.backend import OpenclBackend

BACKEND = OpenclBackend
