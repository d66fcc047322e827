import io
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from burdencast.lib import plot
from burdencast.lib.errors import InputError
from burdencast.lib.report.burden import projection
from burdencast.lib.report.page import draw_chart

pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

FIGURES = [
    "focus",
    "neighbours",
    "forecast",
    "places",
    "sexes",
    "ages",
    "joinpoints",
    "decomposition",
]
MARKUP_LABELS = ["=1+1", "_<b>$x$"]


def test_every_figure_has_three_formats_panel_letters_and_the_disease(peru_files):
    for name in FIGURES:
        assert peru_files[f"figures/{name}.pdf"].startswith(b"%PDF")
        image = Image.open(io.BytesIO(peru_files[f"figures/{name}.png"]))
        assert round(image.info["dpi"][0]) == 300
        texts = [
            x.strip() for x in ElementTree.fromstring(peru_files[f"figures/{name}.svg"]).itertext()
        ]
        assert {"A", "B"} <= set(texts)
        assert any("Diabetes mellitus" in text for text in texts), name
        assert not any("Published" in text for text in texts)


@pytest.mark.parametrize(
    ("interval_type", "start", "bar_count"),
    [("revised", [100, 100], 1), ("release", [85, 115], 0), ("trend", [100, 100], 0)],
)
def test_band_continues_from_last_estimate(
    make_counts, make_forecast, interval_type, start, bar_count
):
    table = make_counts({"Peru": 100}).eval("lower = 0.85 * value").eval("upper = 1.15 * value")
    forecast = make_forecast(table).assign(interval_type=interval_type)
    if interval_type == "trend":
        forecast = forecast.eval("lower_95 = trend_lower_95").eval("upper_95 = trend_upper_95")
    (panel,) = plot(table, forecast).axes
    (band,) = (x for x in panel.collections if x.get_label().startswith("95% interval"))
    years, values = band.get_paths()[0].vertices.T
    first, second = (np.percentile(values[years == year], [0, 100]) for year in (2021, 2022))
    assert first == pytest.approx(start)
    assert second == pytest.approx(first, rel=0.05)
    assert len(panel.containers) == bar_count


def test_wide_interval_is_cut_and_labelled_so_that_history_stays_readable(
    make_counts, make_forecast
):
    table = make_counts({"Peru": 100})
    (panel,) = plot(table, make_forecast(table).assign(upper_95=5000.0)).axes
    assert 116 < panel.get_ylim()[1] < 250
    assert "\N{UPWARDS ARROW} 5,000" in [text.get_text() for text in panel.texts]


def test_fallback_and_skipped_series_are_named(reports, make_counts, make_forecast):
    table = make_counts({"Global": 90, "Short": 20, "Unusable": 10})
    forecast = make_forecast(table).query("location != 'Unusable'")
    forecast.loc[forecast["location"] == "Short", "model"] = "damped"
    data = reports.build_data(table, forecast)
    blocks = projection.build_part(data).sections[0].blocks
    assert any("by a simpler one (damped)" in getattr(block, "text", "") for block in blocks)
    assert reports.build_first_table(data).loc["Unusable"].iloc[2] == "\N{EN DASH}"
    panels = draw_chart(projection.build_overview_chart(data)).axes
    assert [text.get_text() for panel in panels for text in panel.texts].count("no forecast") == 1


def test_phone_gets_stacked_figures_and_a_cue_beside_cut_tables(peru_files, open_report):
    page = open_report(peru_files)
    page.set_viewport_size({"width": 390, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    page.wait_for_function("() => [...document.images].every(i => i.naturalWidth <= i.width)")
    tables = page.locator("figure:has(table)").all()
    assert tables
    for table in tables:
        is_cut = table.locator(".scroll").evaluate("box => box.scrollWidth > box.clientWidth")
        assert table.locator(".cue").is_visible() == is_cut


def test_plot_draws_history_alone_and_names_what_it_cannot_draw(make_counts):
    table = make_counts(dict.fromkeys(MARKUP_LABELS, 9))
    figure = plot(table, kind="places")
    assert {text.get_text().strip() for text in figure.legends[0].get_texts()} == set(MARKUP_LABELS)
    assert figure._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="five-year age groups"):
        plot(table, kind="ages")
    with pytest.raises(InputError, match="kind must be one of"):
        plot(table, kind="pie")
    with pytest.raises(InputError, match="kind="):
        plot(table, "ages")
