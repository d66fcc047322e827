"""The workspace, files and processes."""
