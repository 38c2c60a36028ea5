"""The parts from which random kernels and their arguments are written."""
