"""Locating input files: paths, directories, archives and URLs."""
