import numpy as np
import pandas as pd
import pytest

from burdencast.lib.data.population import GBD_STANDARD_POPULATION, load_un_population
from burdencast.lib.data.table import KEYS

AGES = ["<5 years", *(f"{age}-{age + 4} years" for age in range(5, 95, 5)), "95+ years"]


class SimulatedExport:
    """Simulated deaths in real countries, laid out as GBD does, with totals summed by pandas."""

    AGES = AGES

    @staticmethod
    def simulate_cells(places, causes=("A",), last=2021, first_age=0, slope=0.07, trend=0.01):
        """A row per place, cause, sex, age and year, with `people` and `count`."""
        years, rows = np.arange(1990, last + 1), []
        index = pd.MultiIndex.from_product([AGES, years], names=["age", "year"])
        for place in places:
            un = load_un_population().find_population(place, "Both")
            people = un.values[:, years - un.first_year]
            for cause in causes:
                for sex, share in (("Female", 0.52), ("Male", 0.5)):
                    rng = np.random.default_rng(list(f"{place}{cause}{sex}".encode()))
                    growth = trend * (1 + 0.1 * rng.standard_normal((20, 60)).cumsum(axis=1))
                    logs = slope * 5 * np.arange(20)[:, None] + growth.cumsum(axis=1)
                    rate = rng.uniform(0.5, 2) * np.exp(logs[:, : len(years)])
                    rate[:first_age] = 0
                    cells = {"people": share * people, "count": rate * share * people / 1e5}
                    frame = pd.DataFrame({k: v.ravel() for k, v in cells.items()}, index)
                    rows.append(frame.reset_index().assign(location=place, cause=cause, sex=sex))
        return pd.concat(rows)

    @staticmethod
    def add_total(cells, column, label):
        others = [c for c in ("location", "cause", "sex", "age", "year") if c != column]
        people = "first" if column == "cause" else "sum"
        total = cells.groupby(others).agg({"people": people, "count": "sum"})
        return pd.concat([cells, total.reset_index().assign(**{column: label})])

    @classmethod
    def build_table(cls, cells, standard=GBD_STANDARD_POPULATION.weights):
        """Number and Rate, with both sexes, all ages and standardized rates."""
        cells = cls.add_total(cls.add_total(cells, "sex", "Both"), "age", "All ages")
        cells = cells[cells["count"] > 0].assign(rate=lambda c: 1e5 * c["count"] / c["people"])
        by_age = cells[cells["age"] != "All ages"]
        weighted = by_age.assign(
            rate=by_age["rate"] * by_age["age"].map(dict(zip(AGES, standard, strict=True)))
        )
        standardized = weighted.groupby(["location", "cause", "sex", "year"])["rate"].sum()
        parts = [
            cells.assign(metric="Number", value=cells["count"]),
            cells.assign(metric="Rate", value=cells["rate"]),
            standardized.reset_index(name="value").assign(metric="Rate", age="Age-standardized"),
        ]
        table = pd.concat(parts, ignore_index=True).assign(measure="Deaths", risk="Total")
        return table[[*KEYS, "year", "value"]]

    @staticmethod
    def pivot_column(future, column, value="value", **labels):
        """A column for each label of `column`, in the rows with these other labels."""
        for name, label in labels.items():
            future = future[future[name] == label]
        index = [name for name in [*KEYS, "year", "draw"] if name in future and name != column]
        return future.pivot(index=index, columns=column, values=value).droplevel(list(labels))


@pytest.fixture(scope="session")
def export():
    return SimulatedExport
