"""summary.json: the summary's text and figures, for a program."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ...analysis.estimates import SeriesSummary
from ...trend_analysis.decomposition import KEYS_WITHOUT_AGE
from ..page import Block, Bullets, LabeledParagraph, Note, Page
from ..series import get_unit
from .report_data import ReportData


def render_summary_json(data: ReportData, page: Page, summary: Sequence[Block]) -> bytes:
    """Levels are in the data's own units and changes in percent. An undefined value is null."""
    analysis, estimates = data.analysis, data.estimates
    content: dict[str, Any] = {
        "title": page.title,
        "data": data.data_name,
        "credit": data.credit,
        "simulated": data.simulated,
        "location": estimates.lead.key.location,
        "interval_type": data.interval_type,
        "text": [text for block in summary for text in _list_paragraphs(block)],
        "headlines": [_convert_series(series) for row in estimates.headlines for series in row],
        "decomposition": [],
        "rank": None,
        "backtest": None,
    }
    if analysis.decomposition is not None:
        keys = pd.DataFrame([row[0].key for row in estimates.headlines])[KEYS_WITHOUT_AGE]
        content["decomposition"] = keys.merge(analysis.decomposition).to_dict("records")
    if comparison := analysis.focus_comparison:
        content["rank"] = comparison.series.key._asdict() | {
            "by_year": comparison.ranks.loc[comparison.series.key.location].dropna().to_dict(),
            "out_of": len(comparison.peers),
            "neighbours": [row[0].key.location for row in comparison.neighbours],
        }
    if backtest := analysis.backtest:
        content["backtest"] = {
            "origin": backtest.origin,
            "end": backtest.end,
            "series": backtest.series_count,
            "trend_coverage_95": backtest.coverage,
        }
    return json.dumps(_convert_numbers(content), ensure_ascii=False, indent=2).encode() + b"\n"


def _list_paragraphs(block: Block) -> list[str]:
    match block:
        case str(text) | Note(text):
            return [text]
        case LabeledParagraph(lead, text) if text:
            return [f"{lead}. {text}"]
        case Bullets(items):
            return list(items)
    return []


def _convert_series(series: SeriesSummary) -> dict[str, Any]:
    return series.key._asdict() | {
        "unit": "fraction" if series.key.metric == "Percent" else get_unit(series.key),
        "first": {"year": series.first.year, **series.first.level._asdict()},
        "last": {"year": series.last.year, **series.last.level._asdict()},
        "change": series.change._asdict(),
        "eapc": series.eapc._asdict(),
        "projections": [
            {
                "year": projected.year,
                **projected.level._asdict(),
                "change": projected.change._asdict(),
                "extrapolation": projected.is_extrapolated,
            }
            for projected in series.projections
        ],
    }


def _convert_numbers(value: Any) -> Any:
    """Replace NumPy's scalars with Python's, and NaN and infinity, which JSON lacks, with None."""
    match value:
        case dict():
            return {str(name): _convert_numbers(item) for name, item in value.items()}
        case list():
            return [_convert_numbers(item) for item in value]
        case float():
            return float(value) if math.isfinite(value) else None
        case np.generic():
            return value.item()
    return value
