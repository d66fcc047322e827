"""Progress of long work: one bar on a terminal, and plain log lines elsewhere."""

import logging
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial

lazy from rich import progress
lazy from rich.console import Console

LOG_INTERVAL_SECONDS = 10
log = logging.getLogger("burdencast")


@contextmanager
def report_progress(description: str, step_count: int) -> Iterator[Callable[[int], None]]:
    """Yield a function that takes the number of completed steps, of `step_count` equal ones.

    Call it as often as is convenient. Nothing is shown unless the logger is enabled for INFO.
    """
    work = _Work(description, step_count)
    if not (log.isEnabledFor(logging.INFO) and sys.stderr.isatty()):
        yield work.log_progress
        return
    _bar.add_work(work)
    try:
        yield partial(_bar.update_work, work)
    finally:
        _bar.remove_work(work)


def track_progress[T](description: str, steps: Sequence[T]) -> Iterator[T]:
    """Iterate over `steps` inside `report_progress`."""
    with report_progress(description, len(steps)) as set_completed:
        for index, step in enumerate(steps):
            set_completed(index)
            yield step


@dataclass(eq=False)
class _Work:
    description: str
    step_count: int
    completed_count: int = 0
    start_time: float = field(default_factory=lambda: time.monotonic())
    last_log_seconds: float = 0  # since `start_time`

    def log_progress(self, completed_count: int) -> None:
        elapsed = time.monotonic() - self.start_time
        if elapsed - self.last_log_seconds <= LOG_INTERVAL_SECONDS:
            return
        self.last_log_seconds = elapsed
        message = f"{self.description}: {completed_count} of {self.step_count}"
        if completed_count:
            seconds = elapsed * (self.step_count / completed_count - 1)
            message += f", about {_format_duration(seconds)} left"
        log.info("%s", message)


def _format_duration(seconds: float) -> str:
    return f"{seconds / 60:.0f} min" if seconds > 90 else f"{seconds:.0f} s"


class _SharedBar:
    """One bar for all work that overlaps in time, such as a flow's concurrent stages."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._active: list[_Work] = []

    def add_work(self, work: _Work) -> None:
        with self._lock:
            if not self._active:
                self._display = progress.Progress(
                    progress.TextColumn("{task.description}", markup=False),
                    progress.BarColumn(),
                    progress.MofNCompleteColumn(),
                    progress.TimeRemainingColumn(compact=True),
                    console=Console(file=sys.stderr),
                    transient=True,
                    redirect_stdout=False,
                    refresh_per_second=4,
                )
                self._task_id, self._total = self._display.add_task(work.description), 0
            self._active.append(work)
            self._total += work.step_count
            self._display.update(self._task_id, total=self._total)
            self._display.start()

    def update_work(self, work: _Work, completed_count: int) -> None:
        with self._lock:
            self._display.update(
                self._task_id,
                advance=completed_count - work.completed_count,
                description=self._active[0].description,
            )
            work.completed_count = completed_count

    def remove_work(self, work: _Work) -> None:
        self.update_work(work, work.step_count)
        with self._lock:
            self._active.remove(work)
            if not self._active:
                self._display.stop()


_bar = _SharedBar()
