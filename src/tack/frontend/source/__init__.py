"""A Python function's text, its syntax tree and its names. Nothing here depends on types."""
