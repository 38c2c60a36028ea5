"""What the GPU back ends do alike: one queue, pooled memory and launches of workgroups."""
