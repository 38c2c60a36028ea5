"""Devices, the contract of their back ends, and the path from a call to its launches."""
