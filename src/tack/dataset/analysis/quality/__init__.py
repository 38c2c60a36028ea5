"""How well shaped cells are, by the measures of the Verdict library, which VTK uses."""
