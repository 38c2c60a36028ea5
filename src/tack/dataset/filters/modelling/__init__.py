"""Filters that make shapes to look at, or that refine a surface."""
