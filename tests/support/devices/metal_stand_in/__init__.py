"""A stand-in for pyobjc and Metal, which compiles MSL as C++ and runs it on the CPU.

With `modules/` on `PYTHONPATH`, it is the device "metal", for `TACK_TEST_DEVICE` too.
"""
