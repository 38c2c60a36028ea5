"""Converting datasets and arrays to and from VTK's objects."""
