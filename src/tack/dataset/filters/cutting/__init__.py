"""Contours, slices and clips, which make new points on the edges of cells."""
