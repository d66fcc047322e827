"""The validated input of a forecast, shared by Python, the commands, the flows and stored models.

Loading applies the options in one order: read, cut at `until`, add totals, select the output.
Every series is forecast, so that `where` changes no value: related series inform each other.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, TypedDict, TypeIs, Unpack, cast, get_args

import numpy as np
import pandas as pd

from ...configs.study import MAX_HORIZON_YEARS
from ..data.panel import Panel
from ..data.population import PopulationTable
from ..data.selection import Conditions, select_series
from ..data.table import KEYS
from ..errors import InputError
from ..readers import harmonize, read
from ..readers.location_groups import add_totals
from ..readers.population_files import read_population
from .folds import exclude_series, get_exclusion_reasons

DEFAULT_HORIZON = 7

type PopulationInput = str | Path | PopulationTable | None
type TotalsInput = str | Path | Iterable[str | Path] | None
IntervalType = Literal["revised", "release", "trend"]


class ForecastOptions(TypedDict, total=False):
    """The keyword arguments of a request, as `burdencast.lib.forecast` documents them.

    None means the default. `default_horizon` applies if neither `horizon` nor `to` is given.
    `encoding` is that of the files in `add` and `population`, and of `load_request`'s inputs.
    """

    horizon: int | None
    to: int | None
    default_horizon: int | None
    until: int | None
    exclude_years: Iterable[int] | int | None
    population: PopulationInput
    add: TotalsInput
    where: Conditions | None
    interval_type: str | None
    encoding: str | None


@dataclass(frozen=True, eq=False)
class ForecastRequest:
    """A table and the options of its forecast, validated against each other.

    Attributes:
        input_table: The table as it was read, from which `with_options` derives other requests.
        options: The options that are not None, with the population loaded.
        table: `input_table` up to `until`, with the totals of `add`. Excluded years are kept.
        selected_table: The rows of `table` that match `where`, which the outputs describe.
        history: The series of `table` that can be forecast, with NaN in the excluded years.
        skipped: The key and the `reason` of each selected series that cannot be forecast.
        horizon: The number of years to forecast after `history.last_year`.
        excluded_years: Every year of the history in the range `exclude_years`.
    """

    input_table: pd.DataFrame
    options: ForecastOptions
    table: pd.DataFrame
    selected_table: pd.DataFrame
    history: Panel
    skipped: pd.DataFrame
    horizon: int
    excluded_years: tuple[int, ...]

    @classmethod
    def from_table(cls, table: pd.DataFrame, **options: Unpack[ForecastOptions]) -> Self:
        """Build a request from any data frame that `harmonize` accepts."""
        return cls._from_harmonized_table(harmonize(table), options)

    @classmethod
    def from_panel(cls, history: Panel, horizon: int) -> Self:
        """Build the backtest request that forecasts every series of `history`, in its order."""
        table = history.to_long_table(history.years, value=history.values).dropna(subset="value")
        table = table.assign(lower=np.nan, upper=np.nan, source="", release="")
        options = ForecastOptions(horizon=horizon, until=history.last_year)
        skipped = pd.DataFrame(columns=[*KEYS, "reason"])
        return cls(table, options, table, table, history, skipped, horizon, ())

    @classmethod
    def _from_harmonized_table(
        cls, input_table: pd.DataFrame, options: ForecastOptions, table: pd.DataFrame | None = None
    ) -> Self:
        """`table` is `input_table` after `until` and `add`, if the caller has that already."""
        options = _normalize_options(options)
        last_year = _resolve_last_year(options.get("until"), input_table)
        horizon = _resolve_horizon(options, last_year)
        if table is None:
            table = _cut_table(input_table, last_year)
            table = add_totals(table, options.get("add") or (), options.get("encoding"))
        where = options.get("where")
        selected_table = select_series(table, where) if where else table

        panel = Panel.from_table(table)
        excluded_years = _resolve_excluded_years(
            options.get("exclude_years"), range(panel.first_year, last_year + 1)
        )
        padding = (0, 0), (0, last_year - panel.last_year)
        values = np.pad(panel.values, padding, constant_values=np.nan)
        values[:, np.array(excluded_years, int) - panel.first_year] = np.nan
        panel = replace(panel, values=values, observed=np.isfinite(values))
        reasons = get_exclusion_reasons(panel, negative_risks=True)
        history, skipped = exclude_series(panel, reasons)
        if where:
            indices = _find_series(panel, selected_table)
            skipped = exclude_series(panel.take(indices), [reasons[index] for index in indices])[1]
        return cls(
            input_table, options, table, selected_table, history, skipped, horizon, excluded_years
        )

    def with_options(self, **changes: Unpack[ForecastOptions]) -> Self:
        """Return this request with some options replaced, such as `until` for a backtest.

        A new `horizon` or `to` replaces both.
        """
        options = self.options.copy()
        if "horizon" in changes or "to" in changes:
            options |= {"horizon": None, "to": None}
        table = None if "until" in changes or "add" in changes else self.table
        input_table = self.input_table.copy(deep=False)
        input_table.attrs["notes"] = self.notes  # so that adding totals does not log them again
        return self._from_harmonized_table(input_table, options | changes, table)

    def with_history(self, history: Panel) -> Self:
        """Return this request with other values of its series, such as perturbed ones."""
        return replace(self, history=history)

    @property
    def until(self) -> int | None:
        return self.options.get("until")

    @property
    def interval_type(self) -> IntervalType:
        return cast(IntervalType, self.options.get("interval_type", "revised"))

    @property
    def is_backtest(self) -> bool:
        """Whether populations after the history's last year must be withheld as well."""
        return self.until is not None

    @property
    def population(self) -> PopulationTable | None:
        """The user's population, which replaces the UN's."""
        return load_population(self.options.get("population"))

    @property
    def notes(self) -> list[str]:
        """The notes from reading the table and adding its totals, which are already logged."""
        return self.table.attrs.get("notes", [])

    @cached_property
    def selected_indices(self) -> np.ndarray:
        """The indices in `history` of the series that match `where`."""
        if self.selected_table is self.table:
            return np.arange(len(self.history))
        return _find_series(self.history, self.selected_table)


def load_request(
    inputs: Sequence[str | Path],
    *,
    release: str | None = None,
    columns: Mapping[str, str] | None = None,
    **options: Unpack[ForecastOptions],
) -> ForecastRequest:
    """Read files, directories or URLs as `read` does, and validate `options` against them."""
    table = read(inputs, release=release, columns=columns, encoding=options.get("encoding"))
    return ForecastRequest._from_harmonized_table(table, options)


def load_population(
    population: PopulationInput, encoding: str | None = None
) -> PopulationTable | None:
    """Read a population file. A `PopulationTable` or None is returned as it is."""
    if isinstance(population, str | Path):
        return PopulationTable.from_frame(read_population(population, encoding=encoding))
    return population


def is_integer(value: object) -> TypeIs[int]:
    """Whether `value` is a Python or NumPy integer, and not a bool."""
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _normalize_options(options: ForecastOptions) -> ForecastOptions:
    """Drop None, load the population, and consume iterators, so that the options can be reused."""
    if unknown := options.keys() - ForecastOptions.__optional_keys__:
        raise TypeError(f"Unexpected forecast options: {', '.join(sorted(unknown))}.")
    normalized = {
        name: list(value) if isinstance(value, Iterator) else value
        for name, value in options.items()
        if value is not None
    }
    if normalized.get("interval_type", "revised") not in get_args(IntervalType):
        raise InputError(
            f"interval_type must be one of {', '.join(get_args(IntervalType))}, "
            f"got {options['interval_type']!r}."
        )
    if "population" in normalized:
        normalized["population"] = load_population(options["population"], options.get("encoding"))
    return cast(ForecastOptions, normalized)


def _find_series(panel: Panel, table: pd.DataFrame) -> np.ndarray:
    """Return the indices of the series of `panel` that have a row in `table`."""
    keys = pd.MultiIndex.from_frame(table[KEYS].drop_duplicates())
    return np.flatnonzero(pd.MultiIndex.from_frame(panel.to_key_table()).isin(keys))


def _resolve_last_year(until: int | None, table: pd.DataFrame) -> int:
    first_year, last_year = int(table["year"].min()), int(table["year"].max())
    if until is None:
        return last_year
    if not is_integer(until) or until < first_year:
        raise InputError(
            f"until must be an integer >= {first_year} (the table's first year), got {until!r}."
        )
    return min(int(until), last_year)


def _cut_table(table: pd.DataFrame, last_year: int) -> pd.DataFrame:
    is_kept = table["year"] <= last_year
    return table if is_kept.all() else table[is_kept].reset_index(drop=True)


def _resolve_horizon(options: ForecastOptions, last_year: int) -> int:
    horizon, to = options.get("horizon"), options.get("to")
    if to is not None and horizon is not None:
        raise InputError(f"Give either horizon or to, not both: got {horizon=} and {to=}.")
    if to is not None:
        if not is_integer(to) or not last_year < to <= last_year + MAX_HORIZON_YEARS:
            raise InputError(
                f"to must be a year from {last_year + 1} to {last_year + MAX_HORIZON_YEARS} "
                f"(the data ends in {last_year}), got {to!r}."
            )
        return int(to - last_year)
    if horizon is None:
        return options.get("default_horizon") or DEFAULT_HORIZON
    if not is_integer(horizon) or not 1 <= horizon <= MAX_HORIZON_YEARS:
        raise InputError(
            f"horizon must be 1 to {MAX_HORIZON_YEARS} years, as an integer, got {horizon!r}."
        )
    return int(horizon)


def _resolve_excluded_years(
    exclude_years: Iterable[int] | int | None, history_years: range
) -> tuple[int, ...]:
    """Return the `history_years` from the least of `exclude_years` to the greatest."""
    bounds = list(exclude_years) if isinstance(exclude_years, Iterable) else [exclude_years]
    if exclude_years is None or not bounds:
        return ()
    years = [year for year in bounds if is_integer(year)]
    if len(years) < len(bounds):
        raise InputError(
            "exclude_years must be the first and the last year to exclude, as integers such as "
            f"(2020, 2021), got {exclude_years!r}."
        )
    return tuple(year for year in history_years if min(years) <= year <= max(years))
