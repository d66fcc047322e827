from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from burdencast.configs.progression import load_settings
from burdencast.lib.errors import InputError
from burdencast.lib.progression import experiments
from burdencast.lib.progression.encoding import ColumnEncoder
from burdencast.lib.progression.model import (
    ProgressionModel,
    compute_conformal_radius,
    fit_final_model,
)
from burdencast.lib.progression.patients import parse_cohort, read_cohort
from burdencast.lib.progression.search import (
    BASELINE_MODELS,
    TUNED_MODELS,
    PatientSplit,
    build_grid,
    tune_model,
)


@pytest.fixture(scope="module")
def settings(quick):
    return load_settings(overrides=quick)


@pytest.fixture(scope="module")
def model(simulate, settings):
    return fit_final_model(parse_cohort(simulate(300), "hba1c", "f.csv"), settings)


def test_on_real_patients_the_model_matches_the_baselines_and_survives_corruption():
    settings = load_settings(overrides=["corruption.shares=[0.2]", "corruption.repeats=2"])
    splits = experiments.make_splits(read_cohort(None, None, ()), settings)
    assert {(len(s.train), len(s.test)) for s in splits} == {(360, 82)}
    comparison = experiments.compare_models(splits, settings)
    clean = comparison.scores.groupby("model")["mae"].mean()
    assert clean["kernel"] < 1.02 * clean[list(BASELINE_MODELS)].min()
    assert set(comparison.importance.mean().nlargest(2).index) == {"bmi", "s5"}
    stressed = experiments.measure_robustness(splits, comparison.scores, settings)
    assert set(stressed["share"]) == {0, 0.2}
    corrupted = stressed.query("share == 0.2").groupby("model")["mae"].mean()
    assert corrupted["kernel"] < 0.9 * corrupted["kernel_ridge"]


def test_every_model_has_the_same_budget():
    assert {len(set(build_grid(model, load_settings().tuning))) for model in TUNED_MODELS} == {18}


def test_tuning_agrees_with_scikit_learns_grid_search():
    tuning = load_settings().tuning
    patients = read_cohort(None, None, ()).take_rows(slice(90))
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Ridge()),
        {"ridge__alpha": [c.penalty for c in build_grid("ridge", tuning)]},
        scoring="neg_mean_absolute_error",
        cv=3,
    ).fit(patients.features.to_numpy(), patients.target)
    assert tune_model("ridge", patients, tuning).penalty == search.best_params_["ridge__alpha"]


def test_splits_are_disjoint_and_bounded_for_large_cohorts(simulate, settings):
    patients = parse_cohort(simulate(6000), "hba1c", "f.csv")
    splits = experiments.make_splits(patients, settings)
    assert len(splits) == 3
    for split in splits:
        assert len(split.train) == len(split.test) == 2000
        assert split.train.features.index.intersection(split.test.features.index).empty


@pytest.mark.parametrize("target_noise", [0, 0.01], ids=["exact copies", "another target"])
def test_duplicates_are_named_and_stay_in_one_split(settings, monkeypatch, target_noise):
    random = np.random.default_rng(0)
    cells = pd.concat([pd.DataFrame(random.normal(size=(60, 5)), columns=[*"abcdy"])] * 3)
    cells = cells.set_axis(range(2, 182)).assign(id=range(180))
    patients = parse_cohort(
        cells.assign(y=cells.y + random.normal(0, target_noise, 180)), "y", "f.csv"
    )
    assert "120 (line 62 repeats line 2," in patients.notes[-1]
    assert patients.duplicates.copy_of.tolist() == [*range(2, 62)] * 2

    fitted_on, shared = [], []
    fit, encode = ColumnEncoder.fit, ColumnEncoder.encode_blocks

    def record_fit(features):
        fitted_on.append(features)
        return fit(features)

    def record_encoding(encoder, features):
        if features is not fitted_on[-1]:
            shared.append(features.a.isin(fitted_on[-1].a).sum())
        return encode(encoder, features)

    monkeypatch.setattr(ColumnEncoder, "fit", record_fit)
    monkeypatch.setattr(ColumnEncoder, "encode_blocks", record_encoding)
    splits = experiments.make_splits(patients, settings)
    experiments.compare_models(splits, settings)
    experiments.measure_coverage(splits, settings)
    assert fit_final_model(patients, settings).calibration_patients == 60
    assert len(shared) > 40 and not any(shared)


def test_duplicates_of_noise_cannot_be_predicted(shared_directory):
    patients = read_cohort(shared_directory / "faults/inputs/duplicate_patients.csv", "hba1c", ())
    settings = load_settings()
    splits = experiments.make_splits(patients, settings)
    errors = [
        tune_model("kernel", s.train, settings.tuning).predict(s) - s.test.target for s in splits
    ]
    assert np.abs(errors).mean() >= 1.7


def test_held_out_patients_change_no_choice_and_no_other_prediction(cohort, settings):
    split = experiments.make_splits(parse_cohort(cohort, "hba1c", "f.csv"), settings)[0]
    features = split.test.features.copy()
    features.iloc[1:, 0] *= 10
    altered = PatientSplit(
        split.train, replace(split.test, features=features, target=-split.test.target)
    )

    def run_experiments(split):
        comparison = experiments.compare_models([split], settings)
        paper = experiments.reproduce_paper([split], comparison.importance, settings)
        choices = comparison.scores.drop(columns=["mae", "relative_error"]).to_csv()
        first = {key: round(values[0], 9) for key, values in paper.predictions.items()}
        widths = experiments.measure_coverage([split], settings)["width"].tolist()
        return comparison.scores["mae"], (choices, comparison.importance.to_csv(), first, widths)

    (mae, fitted), (altered_mae, altered_fitted) = run_experiments(split), run_experiments(altered)
    assert fitted == altered_fitted
    assert (altered_mae > mae).all()
    assert ("adam", "bmi+smoker") in fitted[2]


def test_corruption_raises_the_requested_fraction(cohort):
    patients = parse_cohort(cohort, "hba1c", "f.csv")
    rise = experiments.corrupt_targets(patients, 0.2, 10, [0]).target - patients.target
    assert np.sort(rise) == pytest.approx([0] * 96 + [10 * cohort.hba1c.std(ddof=0)] * 24)


def test_relative_error_centres_the_target():
    scores = experiments.compute_errors(np.array([13.0, 10.0]), np.array([13.0, 6.0]), center=10)
    assert scores == {"relative_error": 0.8, "mae": 2}


@pytest.mark.parametrize(("count", "level", "rank"), [(19, 95, 19), (19, 80, 16), (100, 95, 96)])
def test_conformal_radius_has_the_finite_sample_correction(count, level, rank):
    assert compute_conformal_radius(-np.arange(1.0, count + 1), np.arange(count), level) == rank


def test_intervals_cover_new_patients_even_if_the_file_is_sorted(simulate, settings):
    cells = simulate(5200).sort_values("hba1c", ignore_index=True)
    model = fit_final_model(parse_cohort(cells, "hba1c", "f.csv"), settings)
    assert len(model.landmarks) <= 1000
    new = simulate(4000, seed=1)
    scored = model.predict(new)
    for level in (80, 95):
        covered = new.hba1c.between(scored[f"lower_{level}"], scored[f"upper_{level}"]).mean()
        assert covered == pytest.approx(level / 100, abs=0.04)
    assert (scored.prediction - new.hba1c).abs().mean() < 0.35  # noise alone gives 0.24


def test_a_reloaded_model_predicts_the_same_whatever_the_column_order(model, cohort):
    reloaded = ProgressionModel.load(model.model_dump_json().encode())
    pd.testing.assert_frame_equal(reloaded.predict(cohort.iloc[:, ::-1]), model.predict(cohort))


def test_headers_are_read_in_any_letter_case(model, cohort, tmp_path):
    cohort.rename(columns=str.upper).to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    scored = model.score_file(tmp_path / "new.csv")
    assert list(scored)[:3] == ["BMI", "AGE", "SMOKER"]
    expected = model.predict(cohort).prediction.tolist()
    assert scored.prediction.tolist() == pytest.approx(expected)
    assert model.predict(cohort.assign(AGE=0)).prediction.tolist() == expected
    with pytest.raises(InputError, match="'AGE' and 'Age' could each be 'age'"):
        model.predict(cohort.rename(columns={"age": "AGE"}).assign(Age=0))


def test_another_format_is_refused(model):
    with pytest.raises(InputError, match="format"):
        ProgressionModel.load(model.model_dump_json().replace('"format":1', '"format":2').encode())


def test_unusual_rows_get_a_caution(model):
    rows = [
        (28, 50, "never"),
        (28, 50, " Never"),
        (280, 50, "never"),
        (None, 50, "pipe"),
        (None, None, None),
    ]
    scored = model.predict(pd.DataFrame(rows, columns=["bmi", "age", "smoker"]))
    assert scored.caution[:4].tolist() == [
        "",
        "",
        "bmi is unlike the training data",
        "bmi is missing; smoker is unlike the training data",
    ]
    assert scored.prediction[1] == pytest.approx(scored.prediction[0])
    assert scored.prediction.isna().tolist() == [False] * 4 + [True]


def test_codes_match_when_a_new_file_holds_only_numeric_ones(cohort, settings):
    cohort["smoker"] = cohort.smoker.map({"never": "1", "former": "2a", "current": "03"})
    model = fit_final_model(parse_cohort(cohort, "hba1c", "f.csv"), settings)
    scored = model.predict(pd.DataFrame({"bmi": 28, "age": 50, "smoker": [1.0, 3.0]}))
    assert scored.caution.tolist() == ["", ""]
    assert scored.prediction.diff()[1] == pytest.approx(1.5, abs=0.4)
