"""The native call path: a CPython builtin that checks guards, unboxes arguments and launches.

It only repeats calls of a form that the Python path has already run. Whatever it is not sure of
goes to the Python path, which therefore raises every error.
"""
