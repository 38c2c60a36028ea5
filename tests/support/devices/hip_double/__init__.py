"""Doubles of the HIP runtime and of hipRTC, which check their calls and run kernels on the host.

`python -m support.devices.hip_double ARGUMENTS` builds them, and runs pytest with
`TACK_TEST_DEVICE=hip` on them.
hip:0 is like an MI210, hip:1 like an MI300X, and hip:2 like a Radeon, whose wavefronts are 32 wide.
"""
