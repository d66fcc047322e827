"""Mistyped years."""

import pandas as pd
import pytest

from burdencast.lib.errors import InputError
from burdencast.lib.readers import harmonize, read


def build_table(*series):
    return pd.concat(
        [
            pd.DataFrame({"location": f"Place {n}", "year": list(years)})
            for n, years in enumerate(series)
        ],
        ignore_index=True,
    ).assign(value=1.0)


@pytest.mark.parametrize("location_count", [1, 3])
@pytest.mark.parametrize("in_every_series", [False, True])
@pytest.mark.parametrize(
    ("last", "intended", "typed"),
    [
        (2021, 2019, 2029),
        (2019, 2019, 2029),
        (2023, 2019, 2091),
        (2021, 1991, 1091),
        (2009, 2009, 2019),
    ],
)
def test_mistyped_year_is_rejected_with_its_line(
    last, intended, typed, location_count, in_every_series, write_file
):
    frame, row = build_table(*[range(1990, last + 1)] * location_count), intended - 1990
    frame.loc[frame["year"] == intended if in_every_series else row, "year"] = typed
    with pytest.raises(
        InputError, match=rf"data.csv, line {row + 2}\b.* {typed} .* lacks {intended}"
    ):
        read(write_file(frame))
    with pytest.raises(InputError, match=rf"row {row}\b.* {typed}"):
        harmonize(frame)


def test_isolated_future_year_is_rejected():
    with pytest.raises(InputError, match=r"row 4: the year 2555 .* has not yet ended"):
        harmonize(build_table([1990, 1995, 2000, 2005, 2555]))


@pytest.mark.parametrize(
    "series",
    [
        [[1990, 1995, 2000, 2005, 2010, 2015, 2017]],
        [[1980, *range(1990, 2022)]],
        [[1800, *range(1950, 2022)]],
        [[*range(1990, 2011), 2019]],
        [[*range(2000, 2020), 2021]],
        [[1990, 1991, 1992, 1996, 2001, 2002, 2003, 2019]],
        [range(1990, 2022), range(1990, 2021), range(1980, 2000)],
    ],
)
def test_ragged_years_are_read(series):
    assert len(harmonize(build_table(*series))) == sum(map(len, series))


def test_empty_row_for_the_missing_year_confirms_an_isolated_year():
    frame = build_table([*range(1990, 2010), 2019]).query("year != 2009")
    gap = pd.DataFrame({"location": ["Place 0"], "year": 2009})
    assert harmonize(pd.concat([frame, gap]))["year"].max() == 2019


@pytest.mark.parametrize(("intended", "typed"), [(2019, 2027), (2005, 2026), (2021, 2025)])
def test_isolated_last_year_of_one_series_is_rejected(intended, typed, write_file):
    frame = build_table(*[range(1990, 2022)] * 12)
    frame.loc[intended - 1990, "year"] = typed
    with pytest.raises(InputError, match=rf"line {intended - 1988}: .* lacks {intended}"):
        read(write_file(frame))


@pytest.mark.parametrize(
    ("label", "last_year", "note"),
    [
        ("2019 (provisional)", 2019, "is read as that year"),
        ("2019*", 2019, "is read as that year"),
        ("2019 [p]", 2019, "is read as that year"),
        ("2019/20", 2019, "is read as the first"),
        ("2019 (provisional and partial)", 2018, "sets no trend"),
        ("2019 YTD", 2018, "sets no trend"),
    ],
)
def test_annotated_year_is_read_with_a_note(label, last_year, note, write_file):
    for text in [f"year,value\n2017,1\n2018,2\n{label},3", f"area,2017,2018,{label}\nA,1,2,3"]:
        table = read(write_file(text))
        assert table["year"].tolist() == list(range(2017, last_year + 1))
        assert label in table.attrs["notes"][0] and note in table.attrs["notes"][0]


@pytest.mark.parametrize("label", ["2019 (projected)", "2019 Q1", "2015-2019", "20191", "2O19"])
def test_other_year_labels_are_rejected(label, write_file):
    with pytest.raises(InputError, match=r"line 3: .* is not a year"):
        read(write_file(f"year,value\n2018,2\n{label},3\n"))
