"""The parts of the language that are written in the language."""
