"""Joining datasets into one without merging anything, and taking them apart again."""
