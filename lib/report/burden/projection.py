"""The section on the projection: its fan charts, the notes on it, and thumbnails of all series."""

import numpy as np
import pandas as pd

from ...analysis.estimates import SeriesSummary
from ...data.table import KEYS
from ...formatting import format_list, format_quantity
from ..page import Block, Bullets, Chart, Gallery, Note, Section, Table, Thumbnail
from ..series import UNSPECIFIED, get_display_factor
from .fan_chart import build_fan_chart, get_fan_array
from .reliability import MAX_EXPANDED_ROWS, build_covid_blocks
from .report_data import ReportData, ReportPart
from .subgroups import select_compared_locations
from .text_formatting import EXTRAPOLATION_MARK, format_value

MAX_PANELS = 8
MAX_LOCATION_PANELS = 6
MAX_THUMBNAILS = 600


def build_part(data: ReportData) -> ReportPart:
    charts = [build_overview_chart(data), *filter(None, [_build_locations_chart(data)])]
    forecast = data.estimates.forecast
    if forecast is None:
        return ReportPart([Section("The burden over time", [*charts, *_build_gallery(data)])])
    blocks: list[Block] = [*charts, *_describe_fallbacks(forecast)]
    table_notes = data.estimates.table.attrs.get("notes", [])
    notes = dict.fromkeys([*table_notes, *data.get_forecast_attribute("notes")])
    if unseen := [note for note in notes if note not in data.analysis.anomalies]:
        blocks += ["What was found in this data:", Bullets(unseen)]
    blocks += [*build_covid_blocks(data), *_build_skipped_table(data), *_build_gallery(data)]

    published, sensitivity = data.analysis.published_forecast, data.analysis.covid_sensitivity
    tables = {}
    if published is not None:
        tables["forecast.csv"] = published
        if len(forecast) > len(published):
            tables["forecast_totals.csv"] = forecast.iloc[len(published) :]
    if sensitivity:
        tables["without_covid.csv"] = sensitivity.rows
    return ReportPart(
        [Section(f"The projection to {data.estimates.years[-1]}", blocks)], tables=tables
    )


def build_overview_chart(data: ReportData) -> Chart:
    """Chart every tabulated series if they fit, or else the headlines."""
    series = data.estimates.series
    if len(series) > MAX_PANELS:
        series = [summary for row in data.estimates.headlines for summary in row][:MAX_PANELS]
    return build_fan_chart(data, "forecast", series, _get_subject(data))


def _build_locations_chart(data: ReportData) -> Chart | None:
    """Chart the lead topic in the compared locations, unless the overview has them."""
    estimates = data.estimates
    variants = estimates.find_variants(estimates.headlines[0][-1], "location")
    del variants[estimates.lead.key.location]
    labels = [label for label in select_compared_locations(data) if label in variants]
    series = [variants[label] for label in labels[:MAX_LOCATION_PANELS]]
    if not series or len(estimates.series) <= MAX_PANELS:
        return None
    subject = f"{_get_subject(data)} by location"
    if len(series) < len(variants):
        subject = f"{_get_subject(data)} for {len(series)} of the {len(variants):,} other locations"
    return build_fan_chart(data, "forecast_locations", series, subject)


def _get_subject(data: ReportData) -> str:
    causes = {series.key.cause for series in data.estimates.series} - {UNSPECIFIED}
    subject = "estimates" if data.estimates.forecast is None else "estimates and projections"
    return f"{causes.pop()}: {subject}" if len(causes) == 1 else subject.capitalize()


def _describe_fallbacks(forecast: pd.DataFrame) -> list[Block]:
    fallbacks = forecast[forecast["model"] != "ensemble"].drop_duplicates(KEYS)
    if fallbacks.empty:
        return []
    return [
        Note(
            f"{len(fallbacks):,} series too short, too small or too noisy for the usual method "
            f"{'was' if len(fallbacks) == 1 else 'were'} projected by a simpler one "
            f"({format_list(fallbacks['model'].unique())}). forecast.csv names each series' model."
        )
    ]


def _build_skipped_table(data: ReportData) -> list[Block]:
    if not (skipped := data.get_forecast_attribute("skipped")):
        return []
    rows = data.catalog.merge(pd.DataFrame(skipped), on=KEYS)[["name", "reason"]]
    caption = f"{format_quantity(len(rows), 'series')} could not be projected."
    rows = rows.set_axis(["Series", "Reason"], axis=1)
    return [Table(rows, caption, collapsed=len(rows) > MAX_EXPANDED_ROWS)]


def _build_gallery(data: ReportData) -> list[Block]:
    series = data.estimates.series
    if len(series) <= MAX_PANELS:
        return []
    thumbnails = [_build_thumbnail(data, summary) for summary in series[:MAX_THUMBNAILS]]
    which = "all" if len(thumbnails) == len(series) else "the first"
    caption = (
        f"Thumbnails of {which} {len(thumbnails):,} series in the tables, each on its own scale."
    )
    return [Gallery(thumbnails, caption)]


def _build_thumbnail(data: ReportData, series: SeriesSummary) -> Thumbnail:
    history = data.history_lookup.get_array(series.key, "year", "value", "lower", "upper")
    shapes = {"band": _get_band_outline(history), "line": history[:, :2]}
    ends, mark = history[[0, -1], :2], ""
    if series.projections:
        fan = get_fan_array(data, series)
        shapes |= {"fan": _get_band_outline(fan), "forecast": fan[:, :2]}
        ends = fan[[0, -1], :2]
        mark = EXTRAPOLATION_MARK if series.projections[-1].is_extrapolated else ""
    points = np.vstack(list(shapes.values()))
    origin, extent = points.min(axis=0), np.ptp(points, axis=0)
    extent[extent == 0] = 1
    factor = get_display_factor(series.key)
    detail = "; ".join(
        f"{year:.0f}: {format_value(series, value / factor)}" for year, value in ends
    )
    scaled = {name: ((xy - origin) / extent).tolist() for name, xy in shapes.items() if len(xy)}
    return Thumbnail(data.names[series.key], detail + mark, scaled)


def _get_band_outline(rows: np.ndarray) -> np.ndarray:
    """Return the polygon [point, 2] around `rows`, which start with year, value, lower, upper."""
    rows = rows[np.isfinite(rows).all(axis=1)]
    return np.vstack([rows[:, [0, 2]], rows[::-1, [0, 3]]])
