"""A finished projection, and the tables of its selected series."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from ..data.anomalies import detect_anomalies
from ..data.panel import Panel
from ..data.population_forecast import NO_POPULATION
from ..errors import InputError
from ..forecasting.folds import describe_skipped_series
from ..forecasting.request import ForecastRequest, is_integer
from ..formatting import format_year_range
from ..models.forecast import Forecast
from ..models.interface import MIN_TRAINING_YEARS
from ..runtime.progress import track_progress
from .assumptions import describe_structure
from .bottom_level import BottomLevelForecast, get_labelled_rates
from .draws import PathSampler
from .intervals import compute_trend_intervals, draw_errors, saturate_upper_bounds
from .revision import INTERVAL_DESCRIPTIONS, LastEstimates
from .series_structure import SeriesStructure

MAX_DRAW_ROWS = 100_000_000  # which take about 3 GB
SERIES_PER_CHUNK = 5_000
CHANGE_COLUMNS = ("change", "change_lower_95", "change_upper_95")


@dataclass(frozen=True, eq=False)
class Projection:
    """The forecast of a request. Arrays cover all of `history`, and tables the selected series.

    Attributes:
        method: The model's sentences for the methods paragraph.
        backtest_years: The longest lead that is not marked as extrapolation.
        seed: The seed of the draws.
    """

    request: ForecastRequest
    structure: SeriesStructure
    bottom_level: BottomLevelForecast
    method: list[str]
    backtest_years: int
    seed: int

    @property
    def history(self) -> Panel:
        return self.request.history

    @property
    def years(self) -> np.ndarray:
        return self.history.last_year + 1 + np.arange(self.request.horizon)

    @cached_property
    def trend(self) -> Forecast:
        """The quantiles [series, lead], given that each last estimate is exact.

        The bounds of a total that the request does not select may be NaN.
        """
        selected = self.request.selected_indices
        return compute_trend_intervals(self.structure, self.bottom_level, self.seed, selected)

    @cached_property
    def last_estimates(self) -> LastEstimates:
        request = self.request
        return LastEstimates.from_table(request.table, self.history, request.interval_type)

    @cached_property
    def bottom_series_indices(self) -> np.ndarray:
        """[bottom series]: the index in `history` of its count, or else of its rate."""
        first_series = np.unique(self.structure.burdens.burden_indices, return_index=True)[1]
        return first_series[self.bottom_level.row_indices]

    @cached_property
    def rate_ceilings(self) -> np.ndarray:
        """[burden]: the upper limit of its rate; infinite if it has none."""
        return get_labelled_rates(self.structure.burdens).ceilings

    @cached_property
    def models(self) -> np.ndarray:
        """[series]: the model's name. A total has that of its parts, or else the main one."""
        names, name_indices = np.unique(self.bottom_level.models, return_inverse=True)
        is_used = self.structure.hierarchy.summing_matrix @ np.eye(len(names))[name_indices] > 0
        main = "ensemble" if "ensemble" in names else names[np.bincount(name_indices).argmax()]
        models = np.full(len(self.structure.burdens.rates), main, object)
        models[self.structure.additive_indices] = np.where(
            is_used.sum(1) == 1, names[is_used.argmax(1)], main
        )
        return models[self.structure.burdens.burden_indices]

    def _describe_flagged_series(self, locations: np.ndarray) -> list[str]:
        """Return a note for each of the bottom level's masks that has a series in `locations`.

        A location with no bottom-level series is a total, so then every location counts.
        """
        burdens, rows = self.structure.burdens, self.bottom_level.row_indices
        bottom_locations = burdens.rates.get_labels("location")[rows]
        has_total = not np.isin(locations, bottom_locations).all()
        is_selected = np.isin(bottom_locations, locations) | has_total
        notes = []
        for note, mask in self.bottom_level.masks_by_note.items():
            if len(indices := rows[mask & is_selected]):
                examples = "; ".join(map(burdens.format_name, indices[:3]))
                notes.append(f"{len(indices):,} series {note} Such as: {examples}.")
        return notes

    @cached_property
    def notes(self) -> list[str]:
        """Anomalies in the history, and what the model did about them."""
        selected = self.history.take(self.request.selected_indices)
        notes = [
            *detect_anomalies(selected),
            *self.structure.burdens.notes,
            *self._describe_flagged_series(selected.get_labels("location")),
        ]
        if self.request.interval_type == "release" != self.last_estimates.interval_type:
            notes.append(
                "interval_type is release, but the last estimates have no lower and upper bounds. "
                "The intervals are the trend's alone."
            )
        return notes

    @property
    def assumptions(self) -> list[str]:
        """The sentences of the methods paragraph."""
        sentences = list(self.method)
        if years := self.request.excluded_years:
            sentences.append(f"The years {format_year_range(years)} were left out.")
        sentences += describe_structure(self.structure)
        return [*sentences, INTERVAL_DESCRIPTIONS[self.last_estimates.interval_type]]

    @property
    def messages(self) -> list[str]:
        """The warnings for the user: the skipped series, and `notes`."""
        skipped = self.request.skipped
        return [describe_skipped_series(skipped)] * bool(len(skipped)) + self.notes

    def emit_warnings(self) -> Self:
        for message in self.messages:
            warnings.warn(message, stacklevel=3)
        return self

    def attach_metadata(self, table: pd.DataFrame) -> pd.DataFrame:
        """Set the `attrs` of `table`, which holds results of this projection, and return it."""
        table.attrs = {
            "skipped": self.request.skipped.to_dict("records"),
            "notes": [*self.request.notes, *self.notes],
            "assumptions": self.assumptions,
            "interval_type": self.last_estimates.interval_type,
        }
        return table

    def to_table(self) -> pd.DataFrame:
        return self.attach_metadata(pd.concat(self.iter_tables(), ignore_index=True))

    def iter_tables(self) -> Iterator[pd.DataFrame]:
        """Yield the rows of `to_table` in chunks, for writing a table too large for memory."""
        selected = self.request.selected_indices
        chunks = np.split(selected, range(SERIES_PER_CHUNK, len(selected), SERIES_PER_CHUNK))
        for indices in track_progress("Writing the forecast's parts", chunks):
            yield self.build_table(indices)

    def build_table(self, indices: np.ndarray) -> pd.DataFrame:
        """Return the forecast's rows for the selected series at `indices`."""
        history, estimates = self.history.take(indices), self.last_estimates.take(indices)
        testable_years = np.minimum(history.lengths // 2, history.lengths - MIN_TRAINING_YEARS)
        max_lead = np.minimum(self.backtest_years, testable_years)
        burdens = self.structure.burdens
        populations = burdens.sources[burdens.burden_indices[indices]]
        values = self.compute_value_columns(indices, self.trend[indices], self.years)
        changes = {name: values.pop(name) for name in CHANGE_COLUMNS}
        return history.to_long_table(
            self.years,
            **values,
            model=self.models[indices],
            extrapolation=self.years > (estimates.year + max_lead)[:, None],
            population=np.where(populations == NO_POPULATION, "None", populations),
            source=estimates.source,
            release=estimates.release,
            credit=estimates.credit,
            interval_type=np.full(len(indices), estimates.interval_type),
            **changes,
        )

    def compute_value_columns(
        self, indices: np.ndarray, trend: Forecast, revised_until: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the numeric columns [series, lead] of the series at `indices`.

        Args:
            trend: Their trend quantiles [series, lead].
            revised_until: For each lead, the year up to which the trend's revision accumulates.
        """
        estimates, ceilings = self.last_estimates.take(indices), self.ceilings[indices]
        given_level = estimates.add_trend_error(trend, revised_until)
        values = saturate_upper_bounds(estimates.add_level_error(given_level), trend, ceilings)
        given_level = saturate_upper_bounds(given_level, trend, ceilings)
        ends = given_level.median, given_level.lower_95, given_level.upper_95
        changes = (compute_percent_change(estimates.value[:, None], end) for end in ends)
        return {
            **values.bands,
            "trend_lower_95": trend.lower_95,
            "trend_upper_95": trend.upper_95,
            **dict(zip(CHANGE_COLUMNS, changes, strict=True)),
        }

    def create_sampler(self, count: int) -> PathSampler:
        """Return a sampler of `count` paths of the bottom-level rates."""
        return PathSampler.from_trend(
            self.bottom_level.rates,
            self.years,
            self.last_estimates.take(self.bottom_series_indices),
            draw_errors(self.structure, self.bottom_level, count, self.seed),
            self.rate_ceilings[self.bottom_level.row_indices],
        )

    def sample_draws(self, count: int) -> pd.DataFrame:
        """Return `count` paths per series: the key, `year`, `draw`, `value` and `history_factor`.

        `history_factor` is the path's error in the level. A past value must be multiplied by it
        before it is compared with the path.
        """
        selected, structure = self.request.selected_indices, self.structure
        # One year's draws of every series are held, whichever series are selected.
        max_count = MAX_DRAW_ROWS // max(len(selected) * len(self.years), 4 * len(self.history))
        if not is_integer(count) or not 1 <= count <= max_count:
            raise InputError(
                f"draws must be an integer, got {count!r}. Ask for 1 to {max_count:,} draws of "
                f"these {len(selected):,} series, or select fewer series or years."
            )
        sampler, burdens = self.create_sampler(count), structure.burdens.burden_indices[selected]
        values = np.empty((len(selected), len(self.years), count))
        for index in range(len(self.years)):
            rates = structure.aggregate_rates(sampler.sample_rates(index + 1), index + 1)
            values[:, index] = rates[burdens]
        values *= structure.to_series(np.ones_like(structure.burdens.future_exposure))[
            selected, :, None
        ]
        first_median = self.bottom_level.rates.median[:, :1]
        revised = structure.aggregate_rates(first_median * sampler.level_factors, 1)[burdens]
        unrevised = structure.aggregate_rates(first_median, 1)[burdens]
        factors = np.divide(revised, unrevised, np.ones_like(revised), where=unrevised != 0)

        keys = self.history.take(selected).to_key_table().astype("category")
        table = keys.iloc[np.arange(len(keys)).repeat(values[0].size)].reset_index(drop=True)
        year_index, draw = np.indices(values.shape[1:], np.int32).reshape(2, -1)
        table = table.assign(
            year=np.tile(year_index + np.int32(self.years[0]), len(keys)),
            draw=np.tile(draw, len(keys)),
            value=values.ravel(),
            history_factor=np.tile(factors.astype(np.float32), len(self.years)).ravel(),
        )
        return self.attach_metadata(table)

    @cached_property
    def ceilings(self) -> np.ndarray:
        """[series, lead]: `rate_ceilings` in each series' own metric."""
        shape = self.structure.burdens.future_exposure.shape
        return self.structure.to_series(np.broadcast_to(self.rate_ceilings[:, None], shape))


def compute_percent_change(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the change in percent of `abs(start)`; NaN where `start` is 0."""
    return 100 * (end - start) / np.where(start == 0, np.nan, abs(start))
