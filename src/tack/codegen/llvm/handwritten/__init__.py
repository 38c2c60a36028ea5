"""What the runtime's own native functions are written with. Kernels do not come this way."""
