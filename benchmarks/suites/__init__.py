"""Each suite has a `run(device, options)`, which measures and prints its tables."""
