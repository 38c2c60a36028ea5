"""The passes that only code for a GPU goes through."""
