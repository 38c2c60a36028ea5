"""LLVM IR for CPUs, with one iteration at a time or one per SIMD lane."""
