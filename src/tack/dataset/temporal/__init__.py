"""What takes a simulation step by step, and keeps what it needs of the earlier steps."""
