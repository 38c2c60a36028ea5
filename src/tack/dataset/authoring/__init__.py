"""What algorithms are written with: arguments, launches, and carrying fields to an output."""
