"""The explorer in Chromium, with the network off."""

import pandas as pd
import pytest

from burdencast.lib.report.explorer import payload
from burdencast.lib.report.explorer.document import render_explorer

LOCATION_CELLS = "#ranking td:nth-child(2)"
FIND_CENTER = """([selector, label]) => {
  const shape = [...document.querySelectorAll(selector)].find((x) => x.__data__.data === label);
  const box = shape.getBoundingClientRect();
  return [box.x + box.width / 2, box.y + box.height / 2];
}"""


@pytest.fixture(scope="module")
def shared_page(chromium, country_report_data, tmp_path_factory):
    """One page for all tests. It must make no request, log nothing and raise no error."""
    path = tmp_path_factory.mktemp("explorer") / "explore.html"
    path.write_bytes(render_explorer(country_report_data))
    page, events = chromium.new_page(offline=True), []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: events.append(request.url.partition("#")[0]))
    page.on("console", lambda message: events.append(message.text))
    page.on("pageerror", lambda error: events.append(str(error)))
    page.goto(path.as_uri())
    yield page
    page.close()
    assert {event for event in events if not event.startswith(("data:", "blob:"))} == {
        path.as_uri()
    }


@pytest.fixture
def page(shared_page):
    wait_for_render(shared_page)
    shared_page.set_viewport_size({"width": 1280, "height": 900})
    shared_page.fill("#search", "")
    shared_page.evaluate(
        "history.pushState(null, '', location.pathname); dispatchEvent(new Event('popstate'))"
    )
    wait_for_render(shared_page)
    return shared_page


def wait_for_render(page):
    page.wait_for_selector("body[aria-busy=false]")


def search_location(page, text):
    page.fill("#search", text)
    page.keyboard.press("Enter")
    wait_for_render(page)


def get_selection(page):
    return page.locator("#selection button").all_text_contents()


def download_file(page, button):
    with page.expect_download() as download:
        page.click(button)
    return download.value.path()


def test_search_accepts_other_names_and_the_url_restores_the_view(page):
    assert get_selection(page) == ["Global"]
    for text in ("ken", "turkey", "Atlantis"):
        search_location(page, text)
    assert "No location matches" in page.text_content("#status")
    page.select_option("#sex", "Female")
    page.reload()
    wait_for_render(page)
    assert get_selection(page) == ["Kenya", "Türkiye"]
    assert page.input_value("#sex") == "Female"
    history = page.evaluate("document.getElementById('chart').data[1]")
    assert history["y"] == pytest.approx([50 * 1.04**index for index in range(22)])
    page.go_back()
    assert page.input_value("#sex") == "Both"


def test_downloads_hold_the_views_values_and_the_notice(page, country_report_data):
    search_location(page, "KEN")
    rows = pd.read_csv(download_file(page, "#download-series"))
    expected = country_report_data.estimates.forecast.query("location == 'Kenya' and sex == 'Both'")
    columns = ["year", "value", "lower_95", "upper_95"]
    projected = rows.query("type == 'projection'")
    assert projected[columns].to_numpy() == pytest.approx(expected[columns].to_numpy(), rel=1e-6)
    assert rows.year.tolist() == [*range(2000, 2031)]
    notice = "Institute for Health Metrics"
    assert notice in rows.credit[0] and notice in page.text_content("footer")
    assert notice in download_file(page, "#download-svg").read_text()
    assert "Natural" in download_file(page, "#download-map").read_text()
    assert download_file(page, "#download-png").read_bytes().startswith(b"\x89PNG")


def test_table_sorts_by_level_or_growth_and_ranks_countries_only(page):
    page.select_option("#year", "2021")
    names = page.locator(LOCATION_CELLS).all_text_contents()
    assert names[:6] == ["Brazil", "Global", "Australia", "Malta", "Türkiye", "Kenya"]
    assert page.locator("#ranking td:first-child").all_text_contents()[:3] == ["1", "", "2"]
    page.select_option("#sort", "growth")
    assert page.text_content("#ranking tbody tr").endswith("Kenya228+127.9%")
    page.select_option("#order", "ascending")
    assert page.text_content(LOCATION_CELLS) == "Türkiye"


def test_clicking_a_country_or_a_small_countrys_marker_selects_it(page):
    for selector, label in (("path.choroplethlocation", "Australia"), ("path.point", "Malta")):
        center = page.evaluate(FIND_CENTER, [selector, label])
        page.mouse.move(*center, steps=3)
        page.wait_for_selector("#map .hovertext")
        count = len(get_selection(page))
        page.mouse.click(*center)
        page.wait_for_selector(f"#selection li:nth-child({count + 1})")
        wait_for_render(page)
    assert get_selection(page) == ["Global", "Australia", "Malta"]


def test_keyboard_selects_and_removes_a_location_and_keeps_the_focus(page):
    page.focus("#download-map")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    assert get_selection(page) == ["Global", "Brazil"]
    page.keyboard.press("Enter")
    assert get_selection(page) == ["Global"]


def test_labels_stay_text_and_the_page_fits_a_phone(page, country_report_data):
    label = next(name for name in country_report_data.catalog.location if "<" in name)
    page.set_viewport_size({"width": 390, "height": 800})
    search_location(page, "onerror")
    assert get_selection(page) == [label]
    assert "<b>&amp;" in page.text_content("#chart .legendtext")
    assert page.locator("img, b").count() == 0
    assert set(pd.read_csv(download_file(page, "#download-series")).location) == {f"'{label}"}
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_series_beyond_the_limit_are_counted(country_report_data, monkeypatch):
    monkeypatch.setattr(payload, "MAX_SERIES", 7)
    assert b"7 series are left out" in render_explorer(country_report_data)
