import pandas as pd
import pytest

from burdencast.lib import read
from burdencast.lib.data.locations import LocationLevel, parse_location, resolve_locations


@pytest.mark.parametrize(
    ("labels", "name"),
    [
        (["Japan", "JPN", "Japon", "日本", "Japão", "Япония"], "Japan"),
        (["Corée du Sud", "大韩民国", "Republic of Korea"], "South Korea"),
        (["World", "global"], "Global"),
        (["South Asia (location 159)", "South Asia"], "South Asia"),
    ],
)
def test_names_in_any_language_resolve_to_one_location(labels, name):
    assert {location.name for location in resolve_locations(labels).values()} == {name}


@pytest.mark.parametrize(
    ("labels", "is_country"),
    [
        (["Georgia", "Ohio", "Texas", "United States"], False),
        (["Niger", "Lagos", "Kano"], False),
        (["México", "Jalisco", "Mexico"], False),
        (["Granada", "Sevilla"], False),
        (["location 6"], False),
        (["Georgia"], True),
        (["Georgia", "Armenia", "Azerbaijan", "Texas"], True),
        (["Georgia", "Georgia (US state)", "Texas"], True),
        (["Mexico", "Jalisco", "Sonora"], True),
        (["México", "Perú"], True),
        (["Puerto Rico", "Ohio", "Texas"], True),
    ],
)
def test_other_locations_decide_between_country_and_subdivision(labels, is_country):
    assert (resolve_locations(labels)[labels[0]].level is LocationLevel.COUNTRY) == is_country


@pytest.mark.parametrize(
    ("names", "sex", "expected"),
    [
        ({5: "东亚"}, "合计", ["East Asia"]),
        ({137: "North Africa and Middle East", 138: "North Africa and Middle East"}, "Both", None),
        ({213: "Niger"}, "Both", ["Niger"]),
        ({25344: "Niger"}, "Both", ["Niger (location 25344)"]),
        ({5: "Northshire", 7: "Northshire"}, "Both", ["Northshire", "Northshire (location 7)"]),
        ({604: "Peru"}, "Both", ["Peru"]),
    ],
)
def test_gbd_id_decides_location(names, sex, expected):
    columns = {"location_id": list(names), "location_name": list(names.values())}
    labels = {"measure_name": "Deaths", "metric_name": "Number", "sex_id": 3, "sex_name": sex}
    table = read(pd.DataFrame(columns | labels | {"year": 2000, "val": 1.0}))
    resolved = [parse_location(label).name for label in table["location"]]
    assert resolved == (expected or list(names.values()))


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["DE", "FR", "EL", "EU27_2020"], ["Germany", "France", "Greece", "EU27_2020"]),
        (["CA", "GA", "IL"], None),
        (["DE", "TX", "NY", "OH"], None),
        (["DE"], None),
    ],
)
def test_two_letter_codes_are_countries_only_if_unambiguous(labels, expected):
    assert [x.name for x in resolve_locations(labels).values()] == (expected or labels)
