"""The CPU's own passes. `strategy` takes the decisions that the LLVM emitters then obey."""
