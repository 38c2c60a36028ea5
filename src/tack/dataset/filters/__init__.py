"""Algorithms that make a new dataset."""
