"""Making and joining the pieces of a mesh, and the algorithms that all pieces run together."""
