"""The working state of a population forecast."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Pyramids:
    """A population by five-year age for each location and sex. The steps update its arrays."""

    keys: list[tuple[str, str]]  # location, sex
    years: np.ndarray  # of the history, then of the forecast
    history_length: int
    values: np.ndarray  # [pyramid, age, year]
    is_listed: np.ndarray  # [pyramid]: the UN's table has its location
    is_observed: np.ndarray  # [pyramid, age]: the table or the user's file gives its history
    is_required: np.ndarray  # [pyramid, age]: the table has a series of this age

    @property
    def origin(self) -> int:
        """The last year of the history."""
        return int(self.years[self.history_length - 1])

    @property
    def history(self) -> np.ndarray:
        return self.values[..., : self.history_length]

    @property
    def future(self) -> np.ndarray:
        return self.values[..., self.history_length :]

    @property
    def has_level(self) -> np.ndarray:
        """[pyramid]: whether its size is known. If not, it is only the world's as a prior."""
        return self.is_listed | self.is_observed.any(axis=1)
