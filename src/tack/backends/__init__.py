"""One package per type of device. Each exports its `Backend` class as `BACKEND`."""
