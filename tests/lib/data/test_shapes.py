import pytest

from burdencast.lib.data.shapes import compute_border_distances


def test_border_distances_are_zero_for_adjoining_countries():
    distances = compute_border_distances("KEN")
    adjoining = {code for code, kilometers in distances.items() if kilometers == 0}
    assert adjoining == {"KEN", "ETH", "SOM", "SSD", "TZA", "UGA"}
    assert compute_border_distances("ESP")["ISL"] == pytest.approx(2300, rel=0.1)
