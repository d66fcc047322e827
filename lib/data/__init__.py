"""The table of series: its labels as types, its hierarchy, totals and populations."""
