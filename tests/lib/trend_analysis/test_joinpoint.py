import tracemalloc
from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from burdencast.lib import trends
from burdencast.lib.errors import InputError
from burdencast.lib.trend_analysis import joinpoint_search

AAPC = {"aapc": "AAPC", "aapc_lower": "AAPC C.I. Low", "aapc_upper": "AAPC C.I. High"}
APC = {"apc": "APC", "apc_lower": "APC 95% LCL", "apc_upper": "APC 95% UCL"}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def add_bounds(rows):
    margin = 1.96 * rows.pop("error")
    return rows.assign(lower=rows["value"] - margin, upper=rows["value"] + margin)


def fit_reference_joinpoint_counts(table, reference, key):
    groups = reference.groupby("Joinpoint Model")[key]
    return pd.concat(trends(table[table[key].isin(names)], joinpoints=n) for n, names in groups)


def make_series(logs, first=1990):
    return pd.DataFrame({"year": first + np.arange(len(logs)), "value": np.exp(logs)})


def test_aapc_of_204_countries_matches_nci(shared_directory):
    directory = shared_directory / "data/reference/joinpoint_countries"
    rows = pd.read_csv(directory / "input.csv", names=["location", "year", "value", "error"])
    reference = pd.read_csv(directory / "aapc.tsv", sep="\t", encoding_errors="replace")
    numbers = {name: f"Place {n}" for n, name in enumerate(reference["location"])}
    rows, reference = (t.assign(location=t["location"].map(numbers)) for t in (rows, reference))
    actual = (
        fit_reference_joinpoint_counts(add_bounds(rows), reference, "location")
        .groupby("location")
        .first()
    )
    assert len(actual) == 204
    expected = reference.set_index("location").loc[actual.index, list(AAPC.values())]
    assert actual[list(AAPC)].to_numpy() == pytest.approx(expected.to_numpy(), abs=0.005)


def test_segments_with_five_joinpoints_match_nci(shared_directory):
    directory = shared_directory / "data/reference/joinpoint_korea"
    rows = pd.read_csv(directory / "input.csv", index_col=0)
    table = add_bounds(rows.set_axis(["sex", "year", "value", "error"], axis=1))
    reference = pd.read_csv(directory / "aapc.tsv", sep="\t").rename(columns={"sex_name": "sex"})
    segments = pd.read_csv(directory / "apc.tsv", sep="\t")
    actual = fit_reference_joinpoint_counts(table, reference, "sex").sort_values(["sex", "start"])
    assert actual["start"].tolist() == segments["Segment Start"].tolist()
    for result, columns, expected in (
        (actual, APC, segments),
        (actual.groupby("sex").first(), AAPC, reference),
    ):
        expected_values = expected[list(columns.values())].to_numpy()
        assert result[list(columns)].to_numpy() == pytest.approx(expected_values, abs=0.005)


@pytest.mark.parametrize("count", [1, 2, 3])
def test_search_matches_brute_force_regression(count):
    random = np.random.default_rng(count)
    x = np.sort(random.choice(np.arange(1990.0, 2020), 17, replace=False))
    y, weight = random.normal(size=17).cumsum(), random.uniform(0.2, 3, 17)

    def compute_error(points):
        terms = [x**0, x - x[0], *(np.maximum(x - x[point], 0) for point in points)]
        return np.linalg.lstsq((terms * weight**0.5).T, y * weight**0.5)[1].item()

    allowed = [p for p in combinations(range(2, 15), count) if (np.diff(p) >= 3).all()]
    assert tuple(joinpoint_search.search_joinpoints(x, y, weight, count)[-1][1:-1]) == min(
        allowed, key=compute_error
    )


def test_beam_search_matches_exhaustive_search(monkeypatch):
    x, y = np.arange(40.0), np.random.default_rng(0).normal(size=40).cumsum()
    exhaustive = joinpoint_search.search_joinpoints(x, y, np.ones(40), 5)[-1]
    monkeypatch.setattr(joinpoint_search, "MAX_EXTENSIONS", 0)
    assert (
        joinpoint_search.search_joinpoints(x, y, np.ones(40), 5)[-1].tolist() == exhaustive.tolist()
    )


@pytest.mark.parametrize("noise", [0, 0.002])
def test_simulated_joinpoints_are_recovered(noise):
    growth = np.repeat([0, 0.03, -0.02, 0.01], [1, 10, 12, 9])
    result = trends(make_series(growth.cumsum() + np.random.default_rng(0).normal(0, noise, 32)))
    assert result[["start", "end"]].to_numpy().tolist() == [
        [1990, 2000],
        [2000, 2012],
        [2012, 2021],
    ]
    assert result["apc"].tolist() == pytest.approx(100 * np.expm1([0.03, -0.02, 0.01]), abs=0.05)
    assert result["aapc"].tolist() == pytest.approx([100 * np.expm1(0.15 / 31)] * 3, abs=0.02)


@pytest.mark.parametrize("slope", [0, 0.02])
def test_a_straight_line_has_no_joinpoint(slope):
    (row,) = trends(make_series(3 + slope * np.arange(32))).itertuples()
    assert row.joinpoints == 0
    assert [row.aapc, row.aapc_lower, row.eapc] == pytest.approx([100 * np.expm1(slope)] * 3)


def test_a_series_that_cannot_be_fitted_keeps_an_empty_row():
    complete = make_series(0.02 * np.arange(12))
    parts = {
        "Fine": complete,
        "Short": complete.head(2),
        "Zero": complete.replace({"value": {1.0: 0.0}}),
    }
    result = trends(pd.concat(rows.assign(location=name) for name, rows in parts.items()))
    assert result.set_index("location")["aapc"].isna().to_dict() == {
        "Fine": False,
        "Short": True,
        "Zero": True,
    }
    assert trends(complete, joinpoints=3)["aapc_lower"].notna().all()
    assert trends(complete, joinpoints=4)["aapc"].isna().all()


@pytest.mark.parametrize("options", [{"max_joinpoints": -1}, {"joinpoints": 2.5}])
def test_invalid_joinpoint_count_raises(options):
    with pytest.raises(InputError, match="must be an integer from 0 to 9"):
        trends(make_series(np.zeros(20)), **options)


def test_long_series_is_fitted_in_bounded_memory():
    growth = np.repeat([0.01, -0.02, 0.03, 0, 0.02, -0.01], 37)
    tracemalloc.start()
    result = trends(make_series(growth.cumsum(), first=1800))
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result["end"].tolist() == [1836, 1873, 1910, 1947, 1984, 2021]
    assert peak_bytes < 300e6
