"""Datasets and implicit functions that are made from a few numbers."""
