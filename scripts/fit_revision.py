"""Fit lib/projection/revision.json to several GBD releases: `make revisions RELEASES=FILE`.

FILE is a CSV with the key's columns, `release` (its last year), and a column for each year. Every
release is forecast, and the half-widths are those with the best interval scores against the later
releases' values and changes. Each indicator is also scored with a fit to the others alone.
"""

import sys
import warnings
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from burdencast.lib import forecast
from burdencast.lib.data import countries
from burdencast.lib.data.locations import normalize_location
from burdencast.lib.data.population import load_un_population
from burdencast.lib.projection.revision import REVISION_SPREAD_PATH, RevisionSpread

INDICATOR = ["measure", "metric", "cause", "sex", "age"]
BOUNDS = ["lower_95", "lower_80", "upper_80", "upper_95"]
# Penalties on squared effects, which pull a country towards its region and that towards the world.
COUNTRY_PENALTY, REGION_PENALTY = 4.0, 0.02
STEP_COUNT = 200
EARLY_BASELINE_YEARS = 10  # before a release's last year: the change from there is only scored


def compute_revision_errors(releases: pd.DataFrame) -> pd.DataFrame:
    """Return a row per location and year that one release forecast and a later one estimated.

    All errors are in logs. `value` is the later estimate over the forecast, `change` is the same
    for the change since the earlier release's last year, and `long_change` for the change since
    `EARLY_BASELINE_YEARS` before that. `BOUNDS` are the trend's, over the forecast.
    """
    parts = []
    for indicator, values in _iter_indicators(releases):
        tables = {r: values[r].dropna(axis=1) for r in sorted(values.columns.unique("release"))}
        predictions = {}
        for release in list(tables)[:-1]:
            history = tables[release].stack().reset_index(name="value").assign(**indicator)
            predicted = forecast(history, to=max(tables), interval_type="trend")
            predictions[release] = np.log(
                predicted.set_index(["location", "year"])[["value", *BOUNDS]]
            )
        for earlier, later in combinations(tables, 2):
            actual, predicted = np.log(tables[later]), predictions[earlier]
            revision = actual - np.log(tables[earlier])
            rows = predicted[BOUNDS].sub(predicted["value"], axis=0)
            rows = rows.assign(value=actual.stack() - predicted["value"]).dropna().reset_index()
            baselines = {"change": earlier, "long_change": earlier - EARLY_BASELINE_YEARS}
            for name, year in baselines.items():
                rows[name] = rows["value"] - rows["location"].map(revision[year])
            parts.append(rows.assign(indicator=str(indicator), lead=rows["year"] - earlier))
    return pd.concat(parts, ignore_index=True)


def fit_revision_spread(errors: pd.DataFrame) -> RevisionSpread:
    """Minimize the interval scores of the values and the changes in `errors`."""
    names, groups = countries.list_gbd_countries(), countries.get_all_groups()
    in_region = _build_membership(countries.get_country_groups("region"), names)
    weights = _build_membership(groups, names) * torch.tensor(list(map(_get_population, names)))
    weights /= weights.sum(dim=1, keepdim=True)
    locations = torch.tensor(pd.Index([*names, *groups]).get_indexer(errors["location"]))
    root_lead = torch.tensor(errors["lead"].to_numpy() ** 0.5)
    sizes = {"region": len(in_region), "country": len(names), "variance_shares": 3, "ratios": 2}
    sizes |= dict.fromkeys(["level", "trend", "exponent"], 1)
    effects = {name: torch.zeros(size).double().requires_grad_() for name, size in sizes.items()}

    def compute_parameters() -> tuple[torch.Tensor, ...]:
        """Return the level half-widths, their default, the trend's, its exponent and the ratios."""
        own = torch.exp(effects["level"] - 0.5 + effects["region"] @ in_region + effects["country"])
        # A group's revision is the weighted sum of its countries', which are partly correlated.
        parts = weights * own
        world, region, country = effects["variance_shares"].softmax(0)
        variance = world * parts.sum(1) ** 2 + region * ((parts @ in_region.T) ** 2).sum(1)
        level = torch.cat([own, (variance + country * (parts**2).sum(1)).sqrt()])
        trend, exponent = 0.1 * effects["trend"].exp(), effects["exponent"].sigmoid()
        return level, own.square().mean().sqrt(), trend, exponent, effects["ratios"].sigmoid()

    optimizer = torch.optim.Adam(effects.values(), 0.05)
    for _ in range(STEP_COUNT):
        levels, default, trend, exponent, ratios = compute_parameters()
        level = levels[locations]
        change = trend * (level / default).detach() ** exponent * root_lead
        # The changes alone determine the trend's part, and the 95% scores alone the half-widths.
        level_80, change_80 = level.detach() * ratios[0], change.detach() * ratios[1]
        half_widths = {
            ("change", 95): change,
            ("change", 80): change_80,
            ("value", 95): torch.hypot(level, change.detach()),
            ("value", 80): torch.hypot(level_80, change_80.detach()),
        }
        loss = sum(_score_intervals(errors, *key, w)[0].mean() for key, w in half_widths.items())
        loss += COUNTRY_PENALTY * effects["country"].square().mean()
        loss += REGION_PENALTY * effects["region"].square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    levels, default, trend, exponent, ratios = (p.detach().numpy() for p in compute_parameters())
    return RevisionSpread(
        level_half_widths=dict(zip([*names, *groups], levels.round(2).tolist(), strict=True)),
        default_level_half_width=default.round(2).item(),
        trend_half_width=trend.round(3).item(),
        trend_exponent=exponent.round(2).item(),
        level_ratio_80=ratios[0].round(2),
        trend_ratio_80=ratios[1].round(2),
    )


def score_revision_spread(errors: pd.DataFrame, spread: RevisionSpread) -> pd.DataFrame:
    """Return a row per row of `errors` and quantity, with its 95% score and its coverages."""
    level, trend = spread.get_half_widths(errors["location"].to_numpy())
    lead = errors["lead"].to_numpy()
    components = {
        "value": (level, trend * lead**0.5),
        "change": (0, trend * lead**0.5),
        "long_change": (0, trend * (lead + EARLY_BASELINE_YEARS) ** 0.5),
    }
    is_country = errors["location"].isin(countries.list_gbd_countries())
    labels = {"locations": np.where(is_country, "countries", "groups")}
    parts = []
    for quantity, (level_95, change_95) in components.items():
        half_width_95 = torch.tensor(np.hypot(level_95, change_95))
        half_width_80 = np.hypot(
            spread.level_ratio_80 * level_95, spread.trend_ratio_80 * change_95
        )
        score, coverage_95 = _score_intervals(errors, quantity, 95, half_width_95)
        coverage_80 = _score_intervals(errors, quantity, 80, torch.tensor(half_width_80))[1]
        scores = {"score": score, "coverage_80": coverage_80, "coverage_95": coverage_95}
        parts.append(pd.DataFrame(labels | scores).assign(quantity=quantity))
    return pd.concat(parts)


def _iter_indicators(releases: pd.DataFrame) -> Iterator[tuple[dict[str, str], pd.DataFrame]]:
    """Yield each indicator's labels and values [location, (release, year)], with groups' sums."""
    releases = releases.assign(location=releases["location"].map(normalize_location))
    for labels, rows in releases.groupby(INDICATOR):
        indicator = dict(zip(INDICATOR, labels, strict=True))
        values = rows.set_index(["location", "release"]).filter(regex=r"^\d{4}$")
        values = values.rename(columns=int).unstack().dropna(axis=1, how="all").dropna()
        is_country = values.index.isin(countries.list_gbd_countries())
        values = values[is_country & (values.min(axis=1) >= 1)]
        if indicator["metric"] == "Number":
            groups = countries.get_all_groups()
            sums = {name: values[values.index.isin(groups[name])].sum() for name in groups}
            values = pd.concat([values, pd.DataFrame(sums).T])
        values = values.rename_axis(index="location", columns=["year", "release"])
        yield indicator, values.swaplevel(axis=1)


def _score_intervals(
    errors: pd.DataFrame, quantity: str, coverage: int, half_width: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the interval score of the widened trend interval, and whether it covers the error."""
    columns = (quantity, f"lower_{coverage}", f"upper_{coverage}")
    error, lower, upper = (torch.tensor(errors[name].to_numpy()) for name in columns)
    lower, upper = -torch.hypot(lower, half_width), torch.hypot(upper, half_width)
    miss = (lower - error).relu() + (error - upper).relu()
    return upper - lower + 200 / (100 - coverage) * miss, miss == 0


def _build_membership(groups: dict[str, list[str]], names: list[str]) -> torch.Tensor:
    """Return [group, country]: 1 for each member."""
    return torch.tensor([[name in group for name in names] for group in groups.values()]).double()


def _get_population(country: str) -> float:
    table = load_un_population()
    population = table.find_population(country, "Both")
    assert population and table.last_estimate_year
    return float(population.values[:, table.last_estimate_year - population.first_year].sum())


def main(releases: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        errors = compute_revision_errors(pd.read_csv(releases))
    spread = fit_revision_spread(errors)
    REVISION_SPREAD_PATH.write_text(spread.model_dump_json(indent=1) + "\n", "utf-8")
    held_out = [
        score_revision_spread(rows, fit_revision_spread(errors.drop(rows.index)))
        for _, rows in errors.groupby("indicator")
    ]
    results = {"Fitted": score_revision_spread(errors, spread), "Held out": pd.concat(held_out)}
    for name, scores in results.items():
        print(f"{name}:\n{scores.groupby(['quantity', 'locations']).mean().round(3)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
