import iso3166
import pandas as pd
import pytest

from burdencast.lib.data import countries
from burdencast.lib.data.labels import INCOME_GROUPS

TABLE = countries.load_country_table()
NAMES = TABLE.set_index("iso3")["name"]


def test_codes_and_names_agree_with_iso_3166():
    numbers = TABLE.set_index("iso3")["m49"]
    for country in iso3166.countries:
        assert countries.find_country_by_name(country.name) == NAMES[country.alpha3]
        # ISO gives Kosovo no number.
        assert numbers[country.alpha3] == int(country.numeric) or country.alpha3 == "XKX"


def test_listed_spellings_match_their_country():
    for row in TABLE.fillna({"spellings": TABLE["name"]}).itertuples():
        for spelling in [row.iso3, row.name, row.name.upper(), *row.spellings.split("|")]:
            assert countries.find_country_by_name(spelling) == row.name


@pytest.mark.parametrize(
    ("spelling", "name"),
    [
        ("Eastern Republic of Uruguay", "Uruguay"),
        ("People's Democratic Republic of Algeria", "Algeria"),
        ("Republic of the Union of Myanmar", "Myanmar"),
        ("Netherlands (Kingdom of the)", "Netherlands"),
        ("Korea, Dem. People\N{RIGHT SINGLE QUOTATION MARK}s Rep.", "North Korea"),
        ("Korea, Rep.", "South Korea"),
        ("Congo, Dem. Rep.", "DR Congo"),
        ("Republic of the Congo", "Congo Republic"),
        ("Virgin Islands (U.S.)", "United States Virgin Islands"),
        ("Bahamas, The", "Bahamas"),
        ("Trinidad & Tobago", "Trinidad and Tobago"),
        ("Saint Lucia", "St. Lucia"),
        ("Guinea Bissau", "Guinea-Bissau"),
    ],
)
def test_unlisted_spelling_matches(spelling, name):
    assert countries.find_country_by_name(spelling) == name


@pytest.mark.parametrize(
    "label",
    [
        *["Somali", "New Mexico", "México", "State of Mexico", "England", "Northern Ireland"],
        *["Western Sub-Saharan Africa", "Papua", "African Union", "Commonwealth", "America"],
        *["Democratic Congo", "Virgin Islands", "can", ""],
    ],
)
def test_non_country_label_does_not_match(label):
    assert countries.find_country_by_name(label) is None


def test_groups_have_their_published_sizes():
    assert len(countries.list_gbd_countries()) == 204
    for column, count in {"region": 21, "super_region": 7}.items():
        groups = countries.get_country_groups(column).values()
        assert (len(groups), sum(map(len, groups))) == (count, 204)
    sizes = TABLE["income_group"].value_counts()
    assert sizes[list(INCOME_GROUPS.values())].tolist() == [87, 59, 47, 25]


def test_ids_and_regions_agree_with_gbd(shared_directory):
    for row in pd.read_csv(shared_directory / "yardstick/projection/countries.csv").itertuples():
        name = NAMES[row.iso3]
        assert (
            countries.find_country_by_name(row.location)
            == countries.find_country_by_gbd_id(row.gbd_id)
            == name
        )
        assert name in countries.get_country_groups("region")[row.region.replace("sub-", "Sub-")]


def test_super_regions_agree_with_ihmes_codebook(shared_directory):
    """The codebook lists each super-region's countries after it."""
    book = pd.read_csv(shared_directory / "data/gbd_2019_codebook.csv", skiprows=[1])
    heading = book["location_name"].where(book["location_name"].isin(TABLE["super_region"]))
    above = dict(zip(book["location_id"], heading.ffill(), strict=True))
    gbd = TABLE.dropna(subset="gbd_id")
    assert gbd["super_region"].tolist() == [above[number] for number in gbd["gbd_id"]]
