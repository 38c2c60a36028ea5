"""Every kernel of the test suite, compiled by every vendor's compiler.

With `TACK_TEST_CORPUS` naming a folder, the suite records there each program that it lowers.
`python -m corpus FOLDER` then compiles them, many to a call, for each target in `compilers/`.
"""
