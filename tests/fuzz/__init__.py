"""The differential fuzzer. Run it with `python -m fuzz --help`, with `tests` on the path.

There are two general generators in `writing`, and one for each topic in `families`.
`generate` writes a kernel from the whole language, and its arguments.
`index_kernels` writes one that is all indices and guards, for which `index_calls` finds calls that
just pass and just fail. `oracle` has CPython run a call, and keeps a `ledger` of its failed checks
and its races. `compare` runs it on each engine, with its arrays between `fences`, and asks for the
`verdict`. `shrink` cuts down a case that fails. `campaign` does all this for many seeds, in the
child processes of `sandbox`. `faults` breaks the compiler to show that it can fail.
"""
