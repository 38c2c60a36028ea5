"""`tack.struct`: defining a class, its instances on the host, and arrays of them."""
