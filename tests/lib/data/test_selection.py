import pandas as pd
import pytest

from burdencast.lib import read
from burdencast.lib.errors import InputError

TABLE = pd.DataFrame(
    {
        "location": ["Vietnam", "India", "Népal", "South Asia", "Kerala"],
        "cause": ["A", "A", "B", "B", "B"],
        "age": ["5-9 years", "85+", "85+", "85+", "85+"],
        "sex": ["Male", *["Female"] * 4],
        "year": 2000,
        "value": 1.0,
    }
)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("location=Viet Nam", {"Vietnam"}),
        ("location=VNM", {"Vietnam"}),
        ("region=south asia", {"India", "Népal"}),
        (["region=South*", "cause=A"], {"India", "Vietnam"}),
        ("region=upper middle income", {"Vietnam"}),
        ({"cause": "A"}, {"India", "Vietnam"}),
        ({"location": ["Inde", "Ker*"], "age": "85 years and over"}, {"India", "Kerala"}),
        ({"sex": "men"}, {"Vietnam"}),
    ],
)
def test_where_matches_regions_and_other_spellings(where, expected):
    assert set(read(TABLE, where=where)["location"]) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("region=Oceania", "No series has region=Oceania.*South Asia; Southeast Asia"),
        ("location=Peru", "No series has location=Peru.*India; Kerala"),
        ({"country": "Peru"}, "Cannot select by 'country=Peru'"),
    ],
)
def test_unmatched_condition_lists_choices(where, message):
    with pytest.raises(InputError, match=message):
        read(TABLE, where=where)
