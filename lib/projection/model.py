"""The interface of a fitted model that forecasts a whole table. `api.fit_model` returns one."""

from abc import ABC, abstractmethod
from typing import ClassVar

from ..data.panel import Panel
from ..forecasting.request import ForecastRequest
from ..models.forecast import Forecast
from .bottom_level import BottomLevelForecast
from .result import Projection
from .series_structure import SeriesStructure


class ProjectionModel(ABC):
    """A subclass forecasts the bottom-level rates. Populations, totals and intervals follow.

    Attributes:
        backtest_years: The longest lead that is not marked as extrapolation.
        seed: The seed of the draws.
        relates_series: If False, every series is bottom-level and has no population.
    """

    backtest_years: int
    seed: int
    relates_series: ClassVar[bool] = True

    def predict(self, history: Panel, horizon: int) -> Forecast:
        """Return the trend quantiles [series, lead] of every series of `history`.

        `history` may have gaps. No population after its last year is used.
        """
        return self.project(ForecastRequest.from_panel(history, horizon)).trend

    def project(
        self, request: ForecastRequest, structure: SeriesStructure | None = None
    ) -> Projection:
        """Forecast `request`. Pass its `structure` to reuse it between models."""
        structure = structure or SeriesStructure.from_request(request, self.relates_series)
        bottom_level = self.forecast_bottom_level(structure)
        method = self.describe_method(structure, bottom_level)
        return Projection(request, structure, bottom_level, method, self.backtest_years, self.seed)

    @abstractmethod
    def forecast_bottom_level(self, structure: SeriesStructure) -> BottomLevelForecast:
        """Forecast the rates of the series in `structure.bottom_indices`."""

    @abstractmethod
    def describe_method(
        self, structure: SeriesStructure, bottom_level: BottomLevelForecast
    ) -> list[str]:
        """Return the sentences that a methods paragraph needs about `forecast_bottom_level`."""
