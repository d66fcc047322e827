"""Parsing of cell text: numbers, years, headers, labels and citations."""
