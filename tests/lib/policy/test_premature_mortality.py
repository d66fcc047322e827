import pandas as pd
import pytest
from mortality import AGES, simulate_deaths

from burdencast.lib import compute_premature_mortality, evaluate_target, forecast
from burdencast.lib.errors import InputError
from burdencast.lib.policy.premature_mortality import SDG_CAUSES, SDG_TOTAL

pytestmark = pytest.mark.filterwarnings("ignore:This is .* not SDG indicator")


def make_rates(rate, cause="Diabetes mellitus"):
    labels = {"measure": "Deaths", "metric": "Rate", "cause": cause, "year": 2020}
    return pd.DataFrame({"age": AGES, "value": rate} | labels)


def test_result_matches_published_values(shared_directory):
    directory = shared_directory / "data/reference/premature_mortality"
    rates = pd.read_csv(
        directory / "input.csv", header=0, names=["location", "year", "age", "value"]
    )
    expected = pd.read_csv(
        directory / "output.csv", header=0, names=["location", "year", "percent"]
    )
    result = compute_premature_mortality(rates.assign(measure="Deaths", metric="Rate")).merge(
        expected
    )
    assert len(result) == len(expected)
    assert result["value"].tolist() == pytest.approx(result["percent"].tolist(), abs=0.01)


def test_diabetes_alone_is_called_only_its_part():
    with pytest.warns(UserWarning, match="only diabetes' part"):
        result = compute_premature_mortality(make_rates(1000))
    assert result["value"].item() == pytest.approx(100 * (1 - (1 - 0.05 / 1.025) ** 8))
    assert "age" not in result
    assert "only diabetes' part" in result.attrs["notes"][0]


def test_four_causes_are_summed_as_rates():
    result = compute_premature_mortality(pd.concat(make_rates(250, cause) for cause in SDG_CAUSES))
    expected = compute_premature_mortality(make_rates(1000))["value"].item()
    assert result.set_index("cause").loc[SDG_TOTAL, "value"] == pytest.approx(expected)
    assert result.attrs["notes"] == []


def test_counts_with_a_population_give_the_same_result():
    counts = make_rates(100).assign(metric="Number")
    population = counts.assign(measure="Population", cause="Unspecified", value=10_000)
    result = compute_premature_mortality(pd.concat([counts, population]))
    expected = compute_premature_mortality(make_rates(1000))
    assert result["value"].item() == pytest.approx(expected["value"].item())


def test_forecast_and_draws_are_accepted_and_the_result_is_a_table():
    table = simulate_deaths().query("location == 'Peru' and sex == 'Both'")
    history = compute_premature_mortality(table)
    projected = compute_premature_mortality(forecast(table, 2))
    assert projected["year"].tolist() == [2022, 2023]
    assert projected["value"][0] == pytest.approx(1.02 * history["value"].iloc[-1], rel=0.01)
    assert projected.eval("lower_95 < value < upper_95").all()
    draws = compute_premature_mortality(forecast(table, 1, draws=200))
    assert draws["value"].median() == pytest.approx(projected["value"][0], rel=0.03)
    assert evaluate_target(history, -33.3, 2015, 2030)["probability"].item() < 0.01


def test_year_that_lacks_an_age_is_named():
    table = pd.concat([make_rates(1000), make_rates(1000).assign(year=2021).drop(3)])
    with pytest.warns(UserWarning, match="Left out.* 2021"):
        assert compute_premature_mortality(table)["year"].tolist() == [2020]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (make_rates(1000).drop([1, 8]), "lacks 30-34 years and 65-69 years"),
        (make_rates(1000).assign(measure="DALYs"), "needs the measure Deaths .* has DALYs / Rate"),
    ],
)
def test_missing_rates_are_named(table, message):
    with pytest.raises(InputError, match=message):
        compute_premature_mortality(table)
