"""Algorithms in which a rank's points travel to the pieces that contain them."""
