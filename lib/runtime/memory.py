"""Measurement of peak memory use."""

import threading
from typing import Self

import psutil


class PeakMemory:
    """The peak increase of this process's resident memory inside the block, sampled every 20 ms."""

    def __enter__(self) -> Self:
        self._process, self._done = psutil.Process(), threading.Event()
        self._start = self._peak = self._process.memory_info().rss
        self._sampler = threading.Thread(target=self._sample_memory, daemon=True)
        self._sampler.start()
        return self

    def __exit__(self, *error: object) -> None:
        self._done.set()
        self._sampler.join()

    @property
    def megabytes(self) -> float:
        return (self._peak - self._start) / 1e6

    def _sample_memory(self) -> None:
        done = False
        while not done:
            done = self._done.wait(0.02)
            self._peak = max(self._peak, self._process.memory_info().rss)
