"""The projection: from a table's history to a forecast in which every total adds up.

`series_structure` turns counts into rates and finds the bottom-level series. `bottom_level` runs
the steps that forecast those: `shocks`, `base_forecasts`, `trends`, `ages` and `pooling`.
`intervals` aggregates them to every series, and `result` builds the tables.
"""
