"""Field expressions: from text or a tree of terms, through a graph of scalars, to one kernel."""
