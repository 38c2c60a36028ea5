"""How a level cuts each shape. A case is a number whose bit j says that corner j is above it."""
