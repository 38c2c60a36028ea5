"""The derivatives that come from differences between samples, and not from a cell's shape."""
