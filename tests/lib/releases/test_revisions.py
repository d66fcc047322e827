import numpy as np
import pandas as pd
import pytest

from burdencast.lib.data.table import KEYS
from burdencast.lib.readers import harmonize, read
from burdencast.lib.releases.download_merging import hash_values
from burdencast.lib.releases.release_store import Release, ReleaseStore, Vintage
from burdencast.lib.releases.revisions import compare_releases
from burdencast.lib.report.page import Page, render_page
from burdencast.lib.report.release.sections import build_release_sections, summarize_comparison


def make_series(location, first_year, values):
    years = range(first_year, first_year + len(values))
    return harmonize(pd.DataFrame({"location": location, "year": years, "value": values}))


def make_release(name, last_year, simulated=False, id=None, **fields):
    vintage = Vintage(release=name, last_year=last_year, simulated=simulated)
    return Release(id=hash_values(id or name), vintage=vintage, files={}, where=(), **fields)


def test_change_is_a_fraction_of_the_previous_value():
    previous = make_series("Chad", 2000, [100, 0, 0, 50])
    current = make_series("Chad", 2000, [108, 0, 3, 25, 30])
    revisions = compare_releases(previous, current, None).revisions
    assert list(revisions) == [*KEYS, "year", "previous", "current", "change"]
    np.testing.assert_allclose(revisions["change"], [0.08, 0, np.nan, -0.5])


def test_renamed_country_is_neither_added_nor_removed():
    previous = pd.concat(
        [make_series(location, 2000, [1]) for location in ("Swaziland", "Chad", "Peru")]
    )
    current = pd.concat(
        [make_series(location, 2000, [2]) for location in ("Eswatini", "Chad", "Mali")]
    )
    comparison = compare_releases(previous, current, None)
    assert list(comparison.added_series["location"]) == ["Mali"]
    assert list(comparison.removed_series["location"]) == ["Peru"]
    assert set(comparison.revisions["location"]) == {"Eswatini", "Chad"}


def compare_doubled_release(**factors):
    """A forecast of 10% growth a year; then the past is doubled, and growth is 10% and 0%."""
    forecast = make_series("<b>Chad</b>", 2002, [110, 121, 133.1])
    factors = {"lower_80": 0.99, "upper_80": 1.01, "lower_95": 0.95, "upper_95": 1.05} | factors
    bounds = {band: forecast["value"] * factor for band, factor in factors.items()}
    previous = make_series("<b>Chad</b>", 2000, [90, 100])
    return compare_releases(
        previous, make_series("<b>Chad</b>", 2000, [180, 200, 220, 220]), forecast.assign(**bounds)
    )


@pytest.fixture
def doubled():
    """Its forecast has no trend intervals, as in a workspace of format 1."""
    return compare_doubled_release()


def test_level_is_held_to_the_published_interval_and_growth_to_the_trends():
    wide = compare_doubled_release(
        lower_95=0.4, upper_95=2.5, trend_lower_95=0.95, trend_upper_95=1.05
    )
    assert list(wide.forecast_errors["level_covered"]) == [1, 1]
    assert list(wide.forecast_errors["growth_covered"]) == [1, 0]
    size, level, growth = summarize_comparison(make_release("GBD 2001", 2001), wide)
    assert "the median value moved by 100.0%, up or down" in size
    assert "by a median 47.5%, and its 95% intervals held 100%" in level
    assert "by a median 5.0%, and its 95% trend intervals held 50%" in growth


def test_the_previous_forecast_is_scored_in_level_and_in_growth(doubled):
    record = doubled.forecast_errors
    assert list(record["lead"]) == [1, 2]
    np.testing.assert_allclose(record["level_error"], [-0.5, -0.45])
    np.testing.assert_allclose(record["growth_error"], [0, 0.1], atol=1e-12)
    assert list(record["level_covered"]) == [0, 0]
    assert list(record["growth_covered"]) == [1, 0]


def test_the_section_states_the_figures_and_keeps_labels_as_text(doubled):
    sections = build_release_sections(
        make_release("GBD 2003", 2003), make_release("GBD 2001", 2001), doubled
    )
    html = render_page(Page("", "", sections))["report.html"].decode()
    assert "Since GBD 2001 (to 2001), the median value moved by 100.0%" in html
    assert "45.0%" in html
    assert "&lt;b&gt;Chad" in html


def test_forecast_change_is_split_into_revision_and_trend_largest_first():
    def make_pair(first_year, iraq, peru):
        return pd.concat(
            [make_series("Peru", first_year, peru), make_series("Iraq", first_year, iraq)]
        )

    bounds = dict.fromkeys(["lower_80", "upper_80", "lower_95", "upper_95"], 0.0)
    comparison = compare_releases(
        previous=make_pair(2000, [100], [10]),
        current=make_pair(2000, [200, 230], [9, 9]),
        previous_forecast=make_pair(2001, [110, 120, 130], [10, 10, 10]).assign(**bounds),
        current_forecast=make_pair(2002, [252, 286, 300], [9, 9, 9]),
    )
    changes = comparison.forecast_changes
    assert list(changes["location"]) == ["Iraq", "Iraq", "Peru", "Peru"]
    np.testing.assert_allclose(
        changes[["year", "previous", "current", "change_from_revision", "change_from_trend"]],
        [
            [2002, 120, 252, 1, 0.1],
            [2003, 130, 286, 1, 0.2],
            *([y, 10, 9, -0.1, 0] for y in (2002, 2003)),
        ],
        atol=1e-12,
    )
    sections = build_release_sections(
        make_release("GBD 2001", 2001), make_release("GBD 2000", 2000), comparison
    )
    html = render_page(Page("", "", sections))["report.html"].decode()
    assert "The largest move is +120.0% (" in html
    assert "+100.0 points from the revised past and +20.0 from the new trend" in html


def test_releases_that_share_nothing_still_get_a_section():
    comparison = compare_releases(
        make_series("Chad", 2000, [1]), make_series("Peru", 2000, [1]), None
    )
    sections = build_release_sections(
        make_release("GBD 2021", 2021), make_release("GBD 2019", 2019), comparison
    )
    html = render_page(Page("", "", sections))["report.html"].decode()
    assert "no value is shared; 1 series added and 1 removed" in html


def test_a_release_is_compared_with_the_newest_real_one_before_it(tmp_path):
    store = ReleaseStore(tmp_path)
    completed = [
        make_release("GBD 2017", 2017),
        make_release("GBD 2021", 2021),
        make_release("GBD 2019", 2019),
        make_release("GBD 2020", 2020, simulated=True),
    ]
    for release in completed:
        store.mark_completed(release)
    assert store.find_previous_release(make_release("GBD 2023", 2023)).vintage.release == "GBD 2021"
    assert (
        store.find_previous_release(make_release("GBD 2021", 2021, id="corrected")).vintage.release
        == "GBD 2019"
    )
    assert (
        store.find_previous_release(make_release("GBD 2017", 2017, id="corrected")).vintage.release
        == "GBD 2017"
    )
    assert store.find_previous_release(make_release("GBD 2015", 2015)) is None


def test_a_held_back_release_is_no_baseline_until_it_is_accepted(tmp_path):
    store, new = ReleaseStore(tmp_path), make_release("GBD 2021", 2021)
    suspect = make_release("GBD 2019", 2019, suspicions=("Halved.",))
    store.mark_completed(make_release("GBD 2017", 2017))
    store.mark_completed(suspect)
    assert (
        store.find_previous_release(new).vintage.last_year
        == store.find_nearest_release(new).vintage.last_year
        == 2017
    )
    store.write_release(store.accept_release(suspect.id))
    assert store.find_previous_release(new).id == store.find_nearest_release(new).id == suspect.id
    assert store.find_nearest_release(make_release("GBD 2015", 2015)).vintage.last_year == 2017


def test_gbd_2019_raised_the_worlds_diabetes_deaths_in_2017_by_6_percent(shared_directory):
    old, new = (
        read(shared_directory / f"data/releases/diabetes_deaths_gbd{y}.csv") for y in (2017, 2019)
    )
    revisions = compare_releases(old, new, None).revisions.set_index(["location", "year"])
    assert revisions.at[("Global", 2017), "change"] == pytest.approx(0.063, abs=0.0005)
