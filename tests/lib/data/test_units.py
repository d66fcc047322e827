import math

import pandas as pd
import pytest

from burdencast.lib.data import units


@pytest.mark.parametrize(
    ("measure", "metric", "unit", "ceiling", "count", "rate"),
    [
        ("Deaths", "Number", "number", math.inf, True, False),
        ("Deaths", "Rate", "per 100,000", math.inf, False, True),
        ("Prevalence", "Rate", "per 100,000", 100_000, False, True),
        ("DALYs", "Percent", "% of all causes", 1, False, False),
        ("Prevalence", "Percent (0-100)", "%", 100, False, False),
        ("Summary exposure value", "Rate", "index, 0 to 100", 100, False, False),
        ("Probability of death", "Probability of death", "probability, 0 to 1", 1, False, False),
        ("Maternal mortality ratio", "Rate", "per 100,000 live births", math.inf, False, False),
        ("HALE (Healthy life expectancy)", "Years", "years", 125, False, False),
        ("Visits", "per clinic", "per clinic", math.inf, False, False),
        ("Unspecified", "Unspecified", "", math.inf, False, False),
    ],
)
def test_each_measure_has_its_unit_and_ceiling(measure, metric, unit, ceiling, count, rate):
    assert (units.get_unit(measure, metric), units.get_ceiling(measure, metric)) == (unit, ceiling)
    assert (units.is_count(measure, metric), units.is_rate(measure, metric)) == (count, rate)


def test_only_a_risk_is_called_one():
    assert units.format_rei_phrase("Smoking") == "attributable to Smoking"
    assert units.format_rei_phrase("Smoking", "Summary exposure value") == "for Smoking"
    assert units.format_rei_phrase("Blindness and vision loss") == "with Blindness and vision loss"
    assert units.format_rei_phrase("Rotavirus") == "due to Rotavirus"
    for pathogen in ("Candida", "Aspergillus spp.", "Morganella", "Fungus", "Citrobacter spp."):
        assert units.format_rei_phrase(pathogen) == f"due to {pathogen}"
    assert units.get_unit("Deaths", "Percent", "Smoking") == "% of this cause"


def test_every_rei_of_the_codebook_has_its_kind(shared_directory):
    book = pd.read_csv(next(shared_directory.rglob("gbd_2019_codebook.csv")), skiprows=[1])
    kinds = {169: "risk", 171: "etiology", 191: "impairment", 362: "injury"}
    # After the top of each hierarchy, the codebook lists one kind after another.
    kinds |= {82: "risk", 173: "etiology", 192: "impairment", 298: "injury"}
    book = book.dropna(subset="rei_id")
    expected = book["rei_id"].map(kinds).ffill()
    assert list(book["rei_name"].map(units.classify_rei)) == list(expected)
    assert [units.classify_rei(f"risk {number:.0f}") for number in book["rei_id"]] == list(expected)
