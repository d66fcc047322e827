"""The input of the burden report's parts, and the output of each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pandas as pd

from ...analysis.burden import BurdenAnalysis
from ...analysis.estimates import BurdenEstimates
from ...analysis.locations import LocationTree
from ...data.panel import SeriesKey
from ...data.provenance import Provenance, list_provenances
from ...data.table import KEYS, UNKNOWN_RELEASE, UNNAMED_SOURCE
from ...formatting import format_list
from ..page import Block, Section
from ..series import SeriesLookup, build_catalog
from .intervals import ALLOWANCES

SIMULATED_WARNING = "Simulated data: not estimates of real burden"


@dataclass(frozen=True, eq=False)
class ReportPart:
    """What one result adds to the report."""

    sections: Sequence[Section] = ()  # before the methods
    summary: Sequence[Block] = ()  # at the end of the summary
    methods: Sequence[Block] = ()
    appendices: Sequence[Section] = ()  # after the methods
    tables: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by CSV file name
    sheets: Mapping[str, pd.DataFrame] = field(default_factory=dict)  # by name in table1.xlsx
    files: Mapping[str, bytes] = field(default_factory=dict)  # by relative path


@dataclass(frozen=True, eq=False)
class ReportData:
    """An analysis, with the names, notices and lookups that formatting it needs."""

    analysis: BurdenAnalysis
    inputs: Sequence[str] = ()  # the input files' display names

    @property
    def estimates(self) -> BurdenEstimates:
        return self.analysis.estimates

    @property
    def focus(self) -> str | None:
        return self.analysis.options.focus

    @cached_property
    def catalog(self) -> pd.DataFrame:
        """Every series in the report's order, as `build_catalog` describes it."""
        return build_catalog(self.estimates.burden_table)

    @cached_property
    def names(self) -> dict[SeriesKey, str]:
        """Each series' full display name."""
        keys = map(SeriesKey._make, self.catalog[KEYS].to_numpy())
        return dict(zip(keys, self.catalog["name"], strict=True))

    @cached_property
    def history_lookup(self) -> SeriesLookup:
        return SeriesLookup(self.estimates.table)

    @cached_property
    def forecast_lookup(self) -> SeriesLookup:
        forecast = self.estimates.forecast
        return SeriesLookup(self.estimates.table.iloc[:0] if forecast is None else forecast)

    @cached_property
    def input_locations(self) -> LocationTree:
        """The locations without the total that the summary adds."""
        return LocationTree.from_labels(self.analysis.selected_table["location"].unique())

    @cached_property
    def interval_type(self) -> str | None:
        """The widest type of interval in the forecast, if there is one."""
        forecast = self.analysis.published_forecast
        forecast = self.estimates.forecast if forecast is None else forecast
        types = [] if forecast is None else forecast["interval_type"].unique()
        return next((name for name in ALLOWANCES if name in types), None)

    def get_forecast_attribute(self, name: str) -> list[Any]:
        """Return a list in the forecast's `attrs`: assumptions, notes or skipped."""
        forecast = self.estimates.forecast
        return [] if forecast is None else list(forecast.attrs.get(name, []))

    @cached_property
    def sources(self) -> list[str]:
        return sorted(self.estimates.table["source"].unique())

    @cached_property
    def provenances(self) -> set[Provenance]:
        return list_provenances(self.estimates.table)

    @cached_property
    def release(self) -> str:
        """The releases that the input names, or ""."""
        releases = set(self.estimates.table["release"].dropna().unique())
        return format_list(sorted(releases - {UNKNOWN_RELEASE}))

    @cached_property
    def data_name(self) -> str:
        """Such as "GBD 2021" or "Simulated GBD 2021"; the file's name if it gives no source."""
        if self.sources == [UNNAMED_SOURCE]:
            return self.release or format_list(self.inputs, 1)
        sources, release = format_list(self.sources), self.release
        release = release.removeprefix("GBD ") if sources.endswith("GBD") else release
        return f"{sources} {release}".strip()

    @property
    def simulated(self) -> bool:
        return any(provenance.is_simulated for provenance in self.provenances)

    @property
    def warning(self) -> str:
        return SIMULATED_WARNING if self.simulated else ""

    @property
    def credit(self) -> str:
        """The notices that the data's publishers require."""
        return " ".join(sorted({provenance.credit for provenance in self.provenances} - {""}))
