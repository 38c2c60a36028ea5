"""Exchange with particular libraries. Each module here needs its library installed."""
