"""Derived fields, summaries and probes."""
