"""From launches to text that a native compiler reads: LLVM IR, and dialects of C."""
