"""What Python computes with whole arrays: operators, selection, reductions and printing."""
