"""What a body does, and what it costs, when each SIMD lane runs one of its iterations."""
