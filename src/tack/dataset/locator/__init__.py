"""Finding the cell that holds a point, and the values of fields there."""
