"""Filters, derived fields and summaries. Each is also in `tack.dataset`."""

__all__: list[str] = []
