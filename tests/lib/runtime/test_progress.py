import io
import logging
from types import SimpleNamespace

import pytest

from burdencast.lib.runtime import progress


@pytest.mark.parametrize(
    ("seconds_per_step", "expected"),
    [
        (1, []),
        (6, ["2 of 5, about 18 s left", "4 of 5, about 6 s left"]),
        (
            60,
            [f"{n} of 5, about {5 - n} min left" for n in (1, 2, 3)] + ["4 of 5, about 60 s left"],
        ),
    ],
)
def test_only_long_work_logs_the_remaining_time(monkeypatch, seconds_per_step, expected):
    clock, lines = SimpleNamespace(now=0), []
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr(progress.log, "info", lambda text, *values: lines.append(text % values))
    for _ in progress.track_progress("Work", range(5)):
        clock.now += seconds_per_step
    assert lines == [f"Work: {line}" for line in expected]


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("level", [logging.INFO, logging.WARNING])
def test_concurrent_work_shares_one_bar_if_info_is_enabled(monkeypatch, caplog, level):
    terminal = Terminal()
    monkeypatch.setattr("sys.stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")
    caplog.set_level(level, "burdencast")
    with progress.report_progress("[bold] fits", 3) as set_completed:
        set_completed(1)
        assert list(progress.track_progress("Draws", "ab")) == ["a", "b"]
    output = terminal.getvalue()
    if level == logging.INFO:
        assert "[bold] fits" in output
        assert "5/5" in output
        assert "Draws" not in output
    else:
        assert output == ""
