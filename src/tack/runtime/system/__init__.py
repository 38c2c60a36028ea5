"""What the runtime needs of Python and of the operating system. It knows of no device."""
