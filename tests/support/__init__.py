"""What the tests share: oracles, generators, stand-ins for devices, and ways to run programs."""
