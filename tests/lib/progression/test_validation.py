import numpy as np
import pytest
from sklearn.metrics import mean_absolute_error

from burdencast.configs.progression import load_settings
from burdencast.lib.progression.model import fit_final_model
from burdencast.lib.progression.patients import parse_cohort
from burdencast.lib.progression.validation import validate_model
from burdencast.lib.report.progression.validation import render_validation_files


@pytest.fixture(scope="module")
def model(simulate, quick):
    cohort = parse_cohort(simulate(300), "hba1c", "f.csv")
    return fit_final_model(cohort, load_settings(overrides=quick))


def validate_cells(model, cells):
    return validate_model(model, cells.join(model.predict(cells)), cells.hba1c, "new.csv")


def test_validation_finds_a_shifted_subgroup(model, simulate):
    cells = simulate(400, seed=1)
    cells.loc[cells.smoker == "former", "hba1c"] += 2
    cells.loc[:9, "hba1c"] = 999
    validation = validate_cells(model, cells)
    scored, outcome = model.predict(cells[10:]), cells.hba1c[10:]
    expected = {
        "rows": 390,
        "mae": mean_absolute_error(outcome, scored.prediction),
        "coverage_95": outcome.between(scored.lower_95, scored.upper_95).mean(),
        "calibration_slope": np.polyfit(scored.prediction, outcome, 1)[0],
    }
    assert validation.metrics[list(expected)].to_dict() == pytest.approx(expected)
    smokers = validation.subgroups.query("feature == 'smoker'").set_index("subgroup")
    assert smokers.mean_error[["former", "never"]].tolist() == pytest.approx([-2, 0], abs=0.2)
    assert validation.subgroups.groupby("feature").rows.sum().tolist() == [390] * 3
    assert validation.calibration.rows.tolist() == [39] * 10
    files = render_validation_files(validation)
    assert b"has 999" in files["report.html"]
    assert {"figures/calibration.png", "subgroups.csv"} <= set(files)


def test_training_rows_are_reported_as_not_external(model, simulate):
    assert "not external" in validate_cells(model, simulate(300)).notes[-1]


def test_outcome_is_read_in_any_letter_case_and_decimal_format(model, cohort, tmp_path):
    cohort.rename(columns=str.upper).to_csv(tmp_path / "f.csv", index=False, sep=";", decimal=",")
    assert model.read_outcome(tmp_path / "f.csv").tolist() == pytest.approx(cohort.hba1c.tolist())
    cohort.drop(columns="hba1c").to_csv(tmp_path / "f.csv", index=False)
    assert model.read_outcome(tmp_path / "f.csv") is None


def test_empty_outcomes_give_no_validation(model, cohort):
    assert validate_cells(model, cohort.assign(hba1c=np.nan)) is None
    assert validate_cells(model, cohort.head(1)).metrics["rows"] == 1
