"""Particles and their paths through a vector field."""
