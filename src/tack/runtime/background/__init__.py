"""Compiling while the program carries on. Nothing here starts until there is such work."""
