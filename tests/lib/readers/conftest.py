import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from burdencast.lib.readers.inputs import download


@pytest.fixture(scope="session")
def gbd_export():
    """Made-up numbers in the Results Tool's layout with IDs and names: 4 series of 6 years."""
    rows = [
        {
            "measure_id": measure_id,
            "measure_name": measure,
            "location_id": location_id,
            "location_name": location,
            "sex_id": 3,
            "sex_name": "Both",
            "age_id": 22,
            "age_name": "All Ages",
            "cause_id": 587,
            "cause_name": "Diabetes mellitus",
            "metric_id": 3,
            "metric_name": "Rate",
            "year": year,
            "val": (value := measure_id * 1000 + location_id % 100 + (year - 1990) / 4),
            "upper": value + 100.5,
            "lower": value - 100.5,
        }
        for year in [1993, 1990, 1995, 1991, 1994, 1992]
        for measure_id, measure in [(1, "Deaths"), (2, "DALYs (Disability-Adjusted Life Years)")]
        for location_id, location in [(44575, "World Bank High Income"), (205, "Côte d'Ivoire")]
    ]
    return pd.DataFrame(rows)


@pytest.fixture(scope="session")
def expected_table(gbd_export):
    """The table that `gbd_export` must give, built without the readers."""
    table = pd.DataFrame(
        {
            "measure": gbd_export["measure_id"].map({1: "Deaths", 2: "DALYs"}),
            "metric": "Rate",
            "cause": "Diabetes mellitus",
            "location": gbd_export["location_name"],
            "sex": "Both",
            "age": "All ages",
            "risk": "Total",
            "year": gbd_export["year"],
            "value": gbd_export["val"],
            "lower": gbd_export["lower"],
            "upper": gbd_export["upper"],
            "source": "GBD",
            "release": "unknown",
        }
    )
    return table.sort_values(["measure", "location", "year"], ignore_index=True)


@pytest.fixture
def write_file(tmp_path):
    """Writes a frame, text or bytes to a file, and returns its path."""

    def write(content, name="data.csv"):
        if isinstance(content, pd.DataFrame):
            content = content.to_csv(index=False)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self)
        status, body, *headers = self.server.answer(self.path)
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    do_CONNECT = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def http_server(monkeypatch):
    """A loopback server. Set `answer` to a function from a path to (status, body, *headers)."""
    monkeypatch.setattr(download, "INITIAL_BACKOFF_SECONDS", 0.001)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
