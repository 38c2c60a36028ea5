"""Loops along rows, such as a row's sum, which one thread for each row would run slowly.

Its neighbours would load addresses that are a whole row apart, and a few thousand rows are too few
threads for a GPU. So a workgroup takes a few rows. Each row gets an *owner*, a thread that runs the
row's statements, and a *team* of threads that share its long loops. What a round takes over from
the one before it, the *chain*, still runs in order, so the bits stay the same.

These modules choose that tiling and prepare a row's statements. `threads/teams/` writes the code.
"""
