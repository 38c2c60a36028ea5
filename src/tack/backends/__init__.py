"""One package per type of device, which exports its class as `BACKEND`, and what they share."""
