"""explore.html: an offline page for finding, comparing and downloading any series."""
