"""The kernel code that `tack.linalg` shares with the methods of matrices.

It is apart from `internal.py`, so that the other libraries do not load it.
"""

from tack.frontend.library import elimination as elimination, scaling as scaling
