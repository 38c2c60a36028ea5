"""C source for GPUs: one emitter, and a dialect of spellings for each vendor."""
