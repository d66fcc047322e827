"""The report of a progression run."""
