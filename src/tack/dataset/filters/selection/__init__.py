"""Filters that keep some of the cells or points."""
