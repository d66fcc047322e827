"""Compare two releases: revisions of the past, changes of the forecast, and its errors."""

from dataclasses import dataclass

import pandas as pd

from ..data.locations import resolve_locations
from ..data.table import BANDS, KEYS

REVISION_COLUMNS = [*KEYS, "year", "previous", "current", "change"]
FORECAST_CHANGE_COLUMNS = [*REVISION_COLUMNS, "change_from_revision", "change_from_trend"]
PUBLISHED_95 = ["lower_95", "upper_95"]
TREND_95 = ["trend_lower_95", "trend_upper_95"]


@dataclass(frozen=True)
class ReleaseComparison:
    """A release against the previous one. Changes and errors are fractions, not percentages."""

    # REVISION_COLUMNS, for each series and year in both releases; change = current / previous - 1
    revisions: pd.DataFrame
    added_series: pd.DataFrame  # the KEYS of the series that only the new release has
    removed_series: pd.DataFrame
    # KEYS, year, lead, actual, the previous forecast and its bounds, and for kind in level, growth:
    # <kind>_error (relative to `actual`) and <kind>_covered (1 inside its 95% interval, else 0)
    forecast_errors: pd.DataFrame
    # FORECAST_CHANGE_COLUMNS, for each series and year in both forecasts. The last two columns sum
    # to `change`. Series are sorted by the absolute `change` in their last year, largest first.
    forecast_changes: pd.DataFrame

    @property
    def final_forecast_changes(self) -> pd.DataFrame:
        """The row of `forecast_changes` for each series' last year, where `change` is defined."""
        return self.forecast_changes.drop_duplicates(KEYS, keep="last").dropna(subset="change")

    @property
    def metrics(self) -> dict[str, float]:
        """The defined MLflow metrics. Revisions, changes and errors are absolute medians."""
        metrics = {
            "median_absolute_revision": self.revisions["change"].dropna().abs().median(),
            "median_absolute_forecast_change": self.final_forecast_changes["change"].abs().median(),
            "series_came": len(self.added_series),
            "series_went": len(self.removed_series),
        }
        for kind in ("level", "growth"):
            errors = self.forecast_errors[f"{kind}_error"].dropna()
            metrics[f"previous_{kind}_error"] = errors.abs().median()
            metrics[f"previous_{kind}_coverage"] = self.forecast_errors[f"{kind}_covered"].mean()
        return {name: float(value) for name, value in metrics.items() if pd.notna(value)}

    @property
    def revision_quantiles(self) -> pd.DataFrame:
        """The 5, 25, 50, 75 and 95% quantiles of `change` over the series, as [year, quantile]."""
        changes = self.revisions.dropna(subset="change").groupby("year")["change"]
        return changes.quantile([0.05, 0.25, 0.5, 0.75, 0.95]).unstack()

    @property
    def last_year_revisions(self) -> pd.DataFrame:
        """The defined `revisions` of the last year that both releases have, largest first."""
        revisions = self.revisions.dropna(subset="change")
        last_year = revisions[revisions["year"] == revisions["year"].max()]
        return last_year.sort_values("change", key=abs, ascending=False, kind="stable")

    @property
    def last_year_statistics(self) -> dict[str, float]:
        """Of `last_year_revisions`: the median size, and the fractions upward and above 10%."""
        changes = self.last_year_revisions["change"]
        return {
            "median_size": changes.abs().median(),
            "upward_fraction": (changes > 0).mean(),
            "large_fraction": (changes.abs() > 0.1).mean(),
        }

    @property
    def forecast_errors_by_year(self) -> pd.DataFrame:
        """A row per year: the number of series, their median absolute errors and their coverage."""
        errors = self.forecast_errors
        absolute = {name: errors[name].abs() for name in ("level_error", "growth_error")}
        return (
            errors.assign(**absolute)
            .groupby("year", as_index=False)
            .agg(
                series=("actual", "size"),
                level_error=("level_error", "median"),
                growth_error=("growth_error", "median"),
                level_coverage=("level_covered", "mean"),
                growth_coverage=("growth_covered", "mean"),
            )
        )


def compare_releases(
    previous: pd.DataFrame,
    current: pd.DataFrame,
    previous_forecast: pd.DataFrame | None = None,
    current_forecast: pd.DataFrame | None = None,
) -> ReleaseComparison:
    """Compare the tables of two releases, and the forecasts that were made from them."""
    no_forecast = previous.head(0).reindex(columns=[*KEYS, "year", *BANDS])
    forecast = no_forecast if previous_forecast is None else previous_forecast
    if TREND_95[0] not in forecast:  # stored in format 1, which published its trend intervals
        forecast = forecast.assign(**{f"trend_{bound}": forecast[bound] for bound in PUBLISHED_95})
    previous, forecast = (align_location_names(table, current) for table in (previous, forecast))
    origins = _compute_origin_revisions(previous, current)
    return ReleaseComparison(
        revisions=_compare_values(previous, current),
        added_series=find_missing_series(current, previous),
        removed_series=find_missing_series(previous, current),
        forecast_errors=_score_forecast(forecast, current, origins),
        forecast_changes=_decompose_forecast_changes(
            forecast, no_forecast if current_forecast is None else current_forecast, origins
        ),
    )


def find_missing_series(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Return the KEYS of the series in `table` that `other` lacks."""
    keys, other_keys = table[KEYS].drop_duplicates(), other[KEYS].drop_duplicates()
    matches = align_location_names(keys, other_keys).merge(other_keys, how="left", indicator=True)
    return keys[(matches["_merge"] != "both").to_numpy()].reset_index(drop=True)


def align_location_names(table: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    """Return `table` with `other`'s names for renamed locations, such as Türkiye for Turkey."""
    labels, other_labels = set(table["location"].unique()), set(other["location"].unique())
    if labels <= other_labels or other_labels <= labels:
        return table
    old, new = _index_own_labels(labels, other_labels), _index_own_labels(other_labels, labels)
    replacements = {old[name]: new[name] for name in old.keys() & new.keys()}
    return table.assign(location=table["location"].replace(replacements))


def _index_own_labels(labels: set[str], other_labels: set[str]) -> dict[str, str]:
    """Map canonical names to the `labels` outside `other_labels`, omitting ambiguous ones."""
    locations = resolve_locations(labels)
    names = pd.Series({label: locations[label].name for label in labels - other_labels})
    return {name: label for label, name in names.drop_duplicates(keep=False).items()}


def _select_values(table: pd.DataFrame, column_name: str) -> pd.DataFrame:
    return table[[*KEYS, "year", "value"]].rename(columns={"value": column_name})


def _compute_change(new: pd.Series, old: pd.Series) -> pd.Series:
    """Return new / old - 1: NaN where only `old` is 0, and 0 where both are."""
    return (new / old.where(old != 0) - 1).mask(new == old, 0.0)


def _compare_values(previous: pd.DataFrame, current: pd.DataFrame) -> pd.DataFrame:
    """Return REVISION_COLUMNS for each series and year that both tables have."""
    values = _select_values(previous, "previous").merge(_select_values(current, "current"))
    return values.assign(change=_compute_change(values["current"], values["previous"]))


def _compute_origin_revisions(previous: pd.DataFrame, current: pd.DataFrame) -> pd.DataFrame:
    """Return the KEYS, `origin` (a series' last year in `previous`) and that year's revision."""
    last_values = previous.sort_values("year").drop_duplicates(KEYS, keep="last")
    revisions = last_values[[*KEYS, "year"]].merge(
        _compare_values(last_values, current), how="left"
    )
    columns = {"year": "origin", "change": "origin_revision"}
    return revisions.rename(columns=columns)[[*KEYS, *columns.values()]]


def _score_forecast(
    forecast: pd.DataFrame, current: pd.DataFrame, origins: pd.DataFrame
) -> pd.DataFrame:
    """Score the previous `forecast` on the values of the `current` release.

    The level error includes the revision, so it is compared with the published interval. The
    growth error is that of the forecast rescaled by the revision at its origin, so it is compared
    with the trend interval.
    """
    columns = [*KEYS, "year", *dict.fromkeys([*BANDS, *TREND_95])]
    rows = forecast[columns].merge(_select_values(current, "actual")).merge(origins)
    rows["lead"] = rows["year"] - rows.pop("origin")
    rescaling = 1 + rows.pop("origin_revision")
    for kind, factor, bounds in [("level", 1.0, PUBLISHED_95), ("growth", rescaling, TREND_95)]:
        value, lower, upper = (rows[band] * factor for band in ("value", *bounds))
        is_covered = rows["actual"].between(lower, upper)
        rows[f"{kind}_error"] = _compute_change(value, rows["actual"])
        rows[f"{kind}_covered"] = is_covered.astype(float).where(lower.notna())
    return rows


def _decompose_forecast_changes(
    previous_forecast: pd.DataFrame, current_forecast: pd.DataFrame, origins: pd.DataFrame
) -> pd.DataFrame:
    """Split each change of the forecast into the revision at its origin and the remainder.

    Had the new release only rescaled the past, the forecast would have changed by that revision.
    The remainder is the change of trend, which includes the years that have become known since.
    """
    rows = _compare_values(previous_forecast, current_forecast).merge(origins, how="left")
    rows["change_from_revision"] = rows["origin_revision"]
    rows["change_from_trend"] = rows["change"] - rows["origin_revision"]
    rows["size"] = rows.sort_values("year").groupby(KEYS)["change"].transform("last").abs()
    order = {"size": False} | dict.fromkeys([*KEYS, "year"], True)
    rows = rows.sort_values(list(order), ascending=list(order.values()), ignore_index=True)
    return rows[FORECAST_CHANGE_COLUMNS]
