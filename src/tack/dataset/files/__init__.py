"""Reading and writing files, which VTK does."""
