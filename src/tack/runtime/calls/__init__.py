"""The Python call path: from a kernel and its arguments to compiled code, and on to the device."""
