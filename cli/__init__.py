"""Commands, and the local servers that they start."""
