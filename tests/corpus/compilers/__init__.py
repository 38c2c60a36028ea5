"""A module for each compiler. Its `targets()` requires the toolchain, and gives `Target`s."""
