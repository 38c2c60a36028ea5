"""How cells meet: their lists by shape, faces, edges and the cells around a point."""
