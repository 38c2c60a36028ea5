"""The differential fuzzer. Run it with `python -m fuzz --help`, with `tests` on the path.

`generate` writes a random kernel and its arguments. `oracle` has CPython run it, `compare` runs
it on each engine, and `shrink` cuts down one that fails. `campaign` does so for many seeds, in
the child processes of `sandbox`. `faults` breaks the compiler to show that all this can fail.
"""
