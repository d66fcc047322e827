import numpy as np
import pytest

from burdencast.lib.formatting import (
    format_count,
    format_interval,
    format_list,
    format_number,
    format_ordinal,
)


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (1656635.2, "1,656,635"),
        (9.996, "10.0"),
        (-0.012345, "-0.0123"),
        (2e-9, "2.00e-09"),
        (0, "0"),
    ],
)
def test_numbers_read_well_at_any_size(value, text):
    assert format_number(value) == text


def test_ordinals_have_their_suffix():
    assert (
        " ".join(map(format_ordinal, [1, 2, 13, 23, 111, 204])) == "1st 2nd 13th 23rd 111th 204th"
    )


def test_intervals_and_lists():
    assert format_interval(10.471, 9.7312, 11.3).split() == ["10.47", "(9.73", "to", "11.30)"]
    assert format_interval(10.471, np.nan, np.nan) == "10.47"
    assert [format_list("a"), format_list("abc"), format_list("abcdef")] == [
        "a",
        "a, b and c",
        "a, b, c and 3 more",
    ]


@pytest.mark.parametrize(
    ("count", "text"),
    [
        (1_418_726_146, "1.42 billion"),
        (999_600, "1.00 million"),
        (85_312, "85,300"),
        (6.0, "6"),
        (12.4, "12"),
        (0.0312, "0.031"),
        (-2_500_000, "-2.50 million"),
    ],
)
def test_counts_are_rounded_as_papers_print_them(count, text):
    assert format_count(count) == text
