import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.colors import to_rgba

from burdencast.lib import plot
from burdencast.lib.data.countries import list_gbd_countries
from burdencast.lib.data.locations import parse_location
from burdencast.lib.errors import InputError
from burdencast.lib.report import choropleth


def test_projection_has_the_published_aspect_ratio_and_extent():
    actual = choropleth.project_equal_earth(np.array([[180.0, 0], [0, 90]]))
    assert actual.ravel() == pytest.approx([2.70663, 0, 0, 1.31736], abs=1e-5)


def test_every_gbd_country_is_visible_on_the_world_map():
    codes = {parse_location(name).iso3 for name in list_gbd_countries()}
    base_map = choropleth.BaseMap.from_countries(codes)
    assert len(codes) == 204 and codes <= {*base_map.paths, *base_map.markers}
    lower, upper = base_map.corners
    assert all(((lower < xy) & (xy < upper)).all() for xy in base_map.markers.values())


@given(st.lists(st.integers(-1000, 1000), min_size=1, max_size=30))
def test_increases_are_red_and_decreases_blue(changes):
    values = np.array(changes) / 7
    red, _, blue, _ = choropleth.create_color_scale(values, is_diverging=True).to_rgba(values).T
    assert (red > blue)[values > 0].all() and (red < blue)[values < 0].all()


def test_map_colors_countries_by_value_and_marks_missing_ones(country_report_data):
    estimates = country_report_data.estimates
    figure = plot(estimates.table, estimates.forecast, kind="map")
    titles = [panel.get_title("left") for panel in figure.axes]
    assert titles[1:3] == ["Change from 2000 to 2021", "Projected level in 2030"]
    codes = choropleth.BaseMap.from_countries(["BRA", "KEN", "TUR", "MLT", "AUS"]).paths
    colors = dict(zip(codes, figure.axes[0].collections[0].get_facecolors(), strict=True))
    assert tuple(colors["IND"]) == to_rgba(choropleth.MISSING_COLOR)
    assert colors["BRA"].sum() < colors["AUS"].sum() < colors["KEN"].sum()  # darker is higher
    with pytest.raises(InputError, match="3 countries"):
        plot(estimates.table.query("location == 'Kenya'"), kind="map")
