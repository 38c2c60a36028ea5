"""Fewer triangles, by rounds of edge collapses that do not touch each other."""
