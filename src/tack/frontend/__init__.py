"""From Python source and an argument signature to IR: one typed partial evaluator."""
