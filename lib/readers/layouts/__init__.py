"""Source layouts: which column of a publisher's sheet holds which role."""
