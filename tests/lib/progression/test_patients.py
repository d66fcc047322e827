import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_diabetes
from sklearn.preprocessing import StandardScaler

from burdencast.lib.errors import InputError
from burdencast.lib.progression.encoding import ColumnEncoder
from burdencast.lib.progression.patients import (
    BUNDLED_FEATURES,
    MAX_FEATURES,
    MAX_ROWS,
    parse_cohort,
    read_cohort,
)


def test_bundled_patients_are_in_measured_units():
    parsed = read_cohort(None, None, ())
    features, target = load_diabetes(return_X_y=True, scaled=False)
    assert list(parsed.features) == list(BUNDLED_FEATURES)
    assert np.array_equal(parsed.features, features)
    assert np.array_equal(parsed.target, target)


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("Patient ID", np.arange(120) ** 2, "identifies"),
        ("patient", [f"P{i}" for i in range(120)], "identifies"),
        ("n", np.arange(120)[::-1], "identifies"),
        ("seen", pd.date_range("2020-01-01", periods=120).astype(str), "text differs"),
        ("country", "Chile", "same for everyone"),
        ("empty", np.nan, "same for everyone"),
    ],
)
def test_uninformative_and_identifying_columns_are_excluded_with_a_note(
    cohort, name, values, reason
):
    parsed = parse_cohort(cohort.assign(**{name: values}), "hba1c", "f.csv")
    assert list(parsed.features) == ["bmi", "age", "smoker"]
    (note,) = parsed.notes
    assert name in note and reason in note


def test_a_copy_of_the_target_is_left_out(cohort):
    assert "again" not in parse_cohort(cohort.assign(again=cohort.hba1c), "hba1c", "f").features


def test_rows_without_a_target_are_counted(cohort):
    cohort.loc[:4, "hba1c"] = np.nan
    parsed = parse_cohort(cohort, "hba1c", "f.csv")
    assert len(parsed) == len(parsed.features) == 115
    assert parsed.notes == ("Rows left out because 'hba1c' is empty: 5 (line 0, 1, 2, 3 and 4).",)


def test_coarse_rows_that_agree_are_different_patients(simulate):
    cells = simulate(300)
    assert parse_cohort(cells[["smoker", "hba1c"]].round(), "hba1c", "f.csv").duplicates.empty
    finer = cells[["smoker", "age", "hba1c"]]
    assert len(parse_cohort(finer, "hba1c", "f.csv").duplicates) == finer.duplicated().sum()


def test_text_among_numbers_is_rejected_unless_the_column_is_ignored(cohort, tmp_path):
    cohort.assign(egfr=[">90", *range(119)]).to_csv(tmp_path / "f.csv", index=False)
    with pytest.raises(InputError, match=">90"):
        read_cohort(tmp_path / "f.csv", "hba1c", ())
    assert "egfr" not in read_cohort(tmp_path / "f.csv", "hba1c", ["egfr"]).features


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.drop(columns="hba1c"), "No column is named 'hba1c'.*bmi"),
        (lambda c: c.head(59), "59 rows.*60 to"),
        (lambda c: c.sample(MAX_ROWS + 1, replace=True, ignore_index=True), "random sample"),
        (lambda c: c.reindex(columns=[*c, *map(str, range(MAX_FEATURES))]), "--ignore"),
        (lambda c: pd.concat([c.head(40)] * 3, ignore_index=True), "40 different.*line 40 repeats"),
        (lambda c: c[["hba1c"]], "no column to predict from"),
        (lambda c: c.assign(hba1c=c.hba1c > 7), "regression model"),
        (lambda c: c.assign(hba1c=c.smoker), "'hba1c' must hold numbers"),
        (lambda c: c.assign(bmi=c.bmi.mask(c.index == 7, 1e200)), "'bmi' must hold.*row 7"),
        (lambda c: c.assign(subject_id=np.arange(120) // 3), "40 different patients"),
    ],
)
def test_invalid_tables_are_rejected(cohort, change, message):
    with pytest.raises(InputError, match=message):
        parse_cohort(change(cohort), "hba1c", "f.csv")


@pytest.mark.parametrize(
    "save",
    [
        lambda c, path: c.to_csv(path),
        lambda c, path: c.to_csv(path, index=False, na_rep="?", encoding="utf-8-sig"),
        lambda c, path: c.to_csv(path, index=False, sep=";", decimal=",", na_rep="NA"),
        lambda c, path: c.to_csv(path, index=False, sep="\t", encoding="utf-16"),
    ],
)
def test_files_as_users_save_them_parse_identically(cohort, tmp_path, save):
    save(cohort, tmp_path / "f.csv")
    parsed = read_cohort(tmp_path / "f.csv", "hba1c", ())
    clean = parse_cohort(cohort, "hba1c", "f.csv")
    pd.testing.assert_frame_equal(parsed.features.reset_index(drop=True), clean.features)
    assert parsed.target == pytest.approx(clean.target)


def test_numbers_are_encoded_with_training_statistics():
    train = pd.DataFrame({"a": [1.0, 2, 9]})
    encoded = ColumnEncoder.fit(train).encode_features(pd.DataFrame({"a": [100, np.nan]}))
    assert encoded == pytest.approx(StandardScaler().fit(train.to_numpy()).transform([[100], [2]]))


def test_rare_labels_are_not_stored():
    encoder = ColumnEncoder.fit(pd.DataFrame({"ward": ["a"] * 5 + ["b"] * 5 + ["rare"]}))
    assert "rare" not in encoder.model_dump_json()
    encoded = encoder.encode_features(pd.DataFrame({"ward": ["b", "rare", None]}))
    assert encoded.tolist() == [[0, 1, 0], [0, 0, 1], [0, 0, 1]]
