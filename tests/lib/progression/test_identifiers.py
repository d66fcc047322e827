import numpy as np
import pandas as pd
import pytest

from burdencast.configs.progression import load_settings
from burdencast.lib.errors import InputError
from burdencast.lib.progression.experiments import make_splits
from burdencast.lib.progression.model import fit_final_model
from burdencast.lib.progression.patients import parse_cohort

KEY_GENERATORS = {
    "five digits": lambda n, random: random.choice(90_000, n, replace=False) + 10_000,
    "consecutive": lambda n, random: np.arange(n) + 1,
    "sparse": lambda n, random: random.choice(8 * n, n, replace=False),
    "hospital number": lambda n, random: random.lognormal(17.5, 1, n).astype(int),
    "text": lambda n, random: np.array([f"K{index:03}" for index in range(n)]),
}


def simulate_visits(patient_count, visit_count=5, seed=0, key="five digits"):
    """Most of the outcome's variance is a patient effect that no feature explains."""
    random = np.random.default_rng(seed)
    patient = random.permutation(np.repeat(np.arange(patient_count), visit_count))

    def draw_column(mean, patient_sd, visit_sd):
        by_patient = random.normal(mean, patient_sd, patient_count)
        return by_patient[patient] + random.normal(0, visit_sd, len(patient))

    bmi = draw_column(28, 4, 0.4)
    return pd.DataFrame(
        {
            "ref": KEY_GENERATORS[key](patient_count, random)[patient],
            "age": draw_column(55, 14, 0).round(),
            "bmi": bmi.round(1),
            "systolic": draw_column(135, 15, 3).round(),
            "hba1c": (0.1 * bmi + draw_column(5, 1.2, 0.2)).round(2),
        }
    )


@pytest.mark.parametrize("key", KEY_GENERATORS)
@pytest.mark.parametrize("patient_count", [60, 400])
def test_identifier_is_detected_by_its_values(key, patient_count):
    cohort = parse_cohort(simulate_visits(patient_count, key=key), "hba1c", "f.csv")
    assert list(cohort.features) == ["age", "bmi", "systolic"]
    assert len(cohort.unique_patients) == patient_count
    assert f"visits of {patient_count} patients" in cohort.notes[1]


@pytest.mark.parametrize("key", ["five digits", "consecutive", "hospital number"])
def test_identifier_without_repeats_is_no_feature(key):
    assert "ref" not in parse_cohort(simulate_visits(200, 1, key=key), "hba1c", "f.csv").features


@pytest.mark.parametrize("row_count", [70, 300, 3000])
def test_integer_measurements_and_categories_stay_features(row_count):
    random = np.random.default_rng(1)
    age = random.integers(30, 80, row_count)
    clinic = random.integers(0, 10, row_count)
    cells = pd.DataFrame(
        {
            "age": age,
            "birth_year": 2020 - age,
            "age_group": age // 5,
            "platelets": random.normal(260, 60, row_count).round() * 1000,
            "income": random.lognormal(10.5, 0.6, row_count).round(),
            "birth_weight": random.normal(3400, 500, row_count).round(),
            "clinic": [f"clinic {index}" for index in clinic],
            "hba1c": random.normal(7, 1, row_count),
        }
    )
    cohort = parse_cohort(cells, "hba1c", "f.csv")
    assert list(cohort.features) == list(cells)[:-1]
    assert len(cohort.unique_patients) == row_count


@pytest.mark.parametrize("options", [{}, {"group": "ref"}, {"ignore": ["ref"]}])
def test_visits_stay_in_one_split(options):
    cells = simulate_visits(80)
    for split in make_splits(parse_cohort(cells, "hba1c", "f.csv", **options), load_settings()):
        train, test = (set(cells.ref[side.features.index]) for side in (split.train, split.test))
        assert (len(train), len(test), train & test) == (65, 15, set())


def test_visits_without_an_identifier_are_rejected_unless_grouped():
    cells = simulate_visits(70).drop(columns="ref")
    with pytest.raises(InputError, match="--group COLUMN"):
        parse_cohort(cells, "hba1c", "f.csv")
    assert len(parse_cohort(cells.assign(row=range(350)), "hba1c", "f", group="row")) == 350


def test_intervals_cover_new_patients_and_no_identifier_is_stored(quick):
    settings, new = load_settings(overrides=quick), simulate_visits(2000, 1, seed=99)
    coverages = []
    for seed in range(6):
        cells = simulate_visits(150, seed=seed)
        model = fit_final_model(parse_cohort(cells, "hba1c", "f.csv"), settings)
        scored = model.predict(new.drop(columns="ref"))
        coverages.append(new.hba1c.between(scored.lower_95, scored.upper_95).mean())
    assert 0.92 <= np.mean(coverages) <= 0.98
    assert (model.training_patients, model.calibration_patients) == (150, 150)
    assert list(model.encoder.columns) == ["age", "bmi", "systolic"]
