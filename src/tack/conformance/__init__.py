"""A short run that compares a device with the reference interpreter."""
