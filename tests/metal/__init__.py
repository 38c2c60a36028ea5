"""The Metal back end, on a stand-in for Metal."""
