"""File formats: the bytes of a file as sheets of cells."""
