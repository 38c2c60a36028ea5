"""NVIDIA GPUs, through the CUDA driver API and NVRTC."""

from tack.backends.cuda.backend import CudaBackend

BACKEND = CudaBackend
