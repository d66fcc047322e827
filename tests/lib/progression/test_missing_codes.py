import numpy as np
import pandas as pd
import pytest

from burdencast.configs.progression import load_settings
from burdencast.lib.progression.missing_codes import mask_missing_codes
from burdencast.lib.progression.model import fit_final_model
from burdencast.lib.progression.patients import parse_cohort

MEASUREMENTS = np.random.default_rng(0).normal(28, 4, 200).round(1)


@pytest.mark.parametrize(
    ("extra", "expected_codes", "note_count"),
    [
        ([999] * 100, [999], 1),
        ([999], [999], 1),
        ([-9, -9, 998, 998, 999.9, 999.9], [-9, 998, 999.9], 3),
        ([0] * 5, [], 1),
        ([99], [], 0),
        ([], [], 0),
    ],
)
def test_isolated_repeated_values_are_named_and_codes_masked(extra, expected_codes, note_count):
    column = pd.Series([*MEASUREMENTS, *extra], name="bmi")
    masked, codes, notes = mask_missing_codes(column)
    assert (codes, len(notes)) == (expected_codes, note_count)
    assert masked.dropna().tolist() == [value for value in column if value not in codes]


def test_code_inside_the_range_is_a_measurement():
    assert mask_missing_codes(pd.Series([*range(70, 140), 99, 99]))[1:] == ([], [])


def test_coded_file_gives_the_same_model_as_one_with_empty_cells(simulate, quick):
    empty, settings = simulate(200), load_settings(overrides=quick)
    empty.loc[:5, "hba1c"] = np.nan
    coded = empty.fillna({"bmi": 999, "hba1c": -99})
    cohort = parse_cohort(coded, "hba1c", "f.csv")
    assert any("'bmi' has 999" in note for note in cohort.notes)
    expected = fit_final_model(parse_cohort(empty, "hba1c", "f.csv"), settings).predict(empty)
    pd.testing.assert_frame_equal(fit_final_model(cohort, settings).predict(coded), expected)
