"""Facts about a body, computed without changing it."""
