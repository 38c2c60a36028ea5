"""What users hold: kernels, device functions, device classes, constants, arrays and textures."""
