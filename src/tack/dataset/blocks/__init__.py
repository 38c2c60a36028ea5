"""Running an algorithm that was written for one dataset over the blocks of a collection."""
