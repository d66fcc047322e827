"""The input of the comparison's sections: a study, its analyses, and their order and credits."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from ....configs.study import BASELINES
from ...analysis.burden import BurdenAnalysis
from ...analysis.comparison import StudyAnalysis
from ...data.provenance import parse_provenance
from ...data.table import KEYS, WHO_CREDIT
from ...formatting import format_year_range
from ...study.leaderboard import PUBLISHED_MODEL, REFERENCE_MODEL
from ...study.results import ExternalValidation, Study
from ..burden.report_data import ReportData

MAX_EXPANDED_ROWS = 24  # a table with a row per series is collapsed if it has more


@dataclass(frozen=True)
class ComparisonReportData:
    study: Study
    analysis: StudyAnalysis
    burden_analysis: BurdenAnalysis

    @cached_property
    def burden(self) -> ReportData:
        return ReportData(self.burden_analysis, self.study.inputs)

    @cached_property
    def scored_series(self) -> pd.DataFrame:
        """The rows of the burden report's catalog for the series that were compared."""
        return self.burden.catalog.merge(self.study.samples[KEYS], on=KEYS)

    @cached_property
    def series_count(self) -> int:
        """The number of selected series, whether or not they were compared."""
        return len(self.study.table[KEYS].drop_duplicates())

    @cached_property
    def test_years(self) -> str:
        return format_year_range(self.study.predictions["year"])

    @cached_property
    def models(self) -> list[str]:
        """Every model, best first."""
        return self.analysis.leaderboard["model"].tolist()

    @cached_property
    def plotted_models(self) -> list[str]:
        """The models in charts: the published, the best, all but the baselines, and drift."""
        others = [model for model in self.models if model not in BASELINES]
        models = dict.fromkeys(
            [PUBLISHED_MODEL, self.analysis.best_model, *others, REFERENCE_MODEL]
        )
        return [model for model in models if model in self.models] or self.models[:1]

    @property
    def external(self) -> ExternalValidation | None:
        return None if isinstance(self.study.external, str) else self.study.external

    @property
    def is_who_simulated(self) -> bool:
        return self.external is not None and parse_provenance(self.external.source).is_simulated

    @property
    def who_credit(self) -> str:
        """The notice that the external validation needs in addition to the burden's."""
        is_used = self.external is not None and not self.is_who_simulated
        return WHO_CREDIT if is_used and WHO_CREDIT not in self.burden.credit else ""

    @property
    def removal_note(self) -> str:
        """The sentence on the values that were removed from the training years; "" if none."""
        settings = self.study.settings
        if not settings.missing:
            return ""
        method = "the mean of the rest" if settings.imputer == "mean" else "interpolation"
        return (
            f"{settings.missing:.0%} of each series' training values were removed at random and "
            f"imputed by {method}."
        )

    def sort_by_rank(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Sort `rows`, which have a `model` column, in the leaderboard's order."""
        ranks = {model: rank for rank, model in enumerate(self.models)}
        return rows.sort_values("model", key=lambda models: models.map(ranks), kind="stable")

    def add_series_names(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Add the catalog's `name` and display `factor` to keyed `rows`, in the catalog's order."""
        return self.burden.catalog[[*KEYS, "name", "factor"]].merge(rows, on=KEYS)
