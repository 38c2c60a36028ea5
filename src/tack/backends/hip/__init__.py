"""AMD GPUs, through the HIP runtime and hipRTC."""

from tack.backends.hip.backend import HipBackend

BACKEND = HipBackend
