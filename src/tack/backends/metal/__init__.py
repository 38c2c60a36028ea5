"""Apple GPUs, through Metal 3 and pyobjc."""

from tack.backends.metal.backend import MetalBackend

BACKEND = MetalBackend
