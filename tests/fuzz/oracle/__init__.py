"""What a program should do, by CPython and the manual's rules. None of it comes from Tack."""
