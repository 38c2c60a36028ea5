"""Meshes and files to test on, with VTK as the oracle."""
