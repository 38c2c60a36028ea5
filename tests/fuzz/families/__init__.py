"""Kernels that are shaped for one transformation. Each module has a function `generate(seed)`."""
