"""The base classes of `Array`, one for each of its jobs that needs no constructor."""
