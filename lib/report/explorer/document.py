"""Render explore.html, with its data, scripts and chart library inline."""

import jinja2
lazy from plotly.offline import get_plotlyjs

from ...data.shapes import MAP_NOTICE
from ..burden.intervals import ALLOWANCES
from ..burden.report_data import ReportData, ReportPart
from ..page import Link
from ..style import PALETTE
from .payload import build_payload

FILE_NAME = "explore.html"


def build_part(data: ReportData) -> ReportPart:
    link = Link("Find any location, compare locations and download their values", FILE_NAME)
    return ReportPart(summary=[link], files={FILE_NAME: render_explorer(data)})


def render_explorer(data: ReportData) -> bytes:
    payload = build_payload(data.estimates, data.catalog) | {
        "source": data.data_name,
        "warning": data.warning,
        "credit": data.credit,
        "mapNotice": MAP_NOTICE,
        "allowances": ALLOWANCES,
        "palette": PALETTE,
    }
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = templates.get_template("explorer.html")
    return template.render(payload=payload, plotly_script=get_plotlyjs()).encode()
