"""Walks a function's syntax tree and emits IR. `context` has the state that all its parts share."""
