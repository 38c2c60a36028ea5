"""Filters that make or improve surfaces and their edges."""
