"""The disk cache. It is disposable: whatever is wrong with it costs a compilation, no more."""
