"""Taking from a file itself what VTK's reader for it rounds, drops or gets wrong."""
