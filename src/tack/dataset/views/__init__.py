"""What a kernel sees of cells and of fields."""
