"""Filters that move, merge or divide what a mesh has."""
