"""Tables, models, scores and figures. Nothing here imports Prefect or MLflow."""

lazy from .analysis.inequality import compute_inequality
lazy from .api import forecast
lazy from .policy.premature_mortality import compute_premature_mortality
lazy from .policy.scenarios import project_scenarios
lazy from .policy.targets import evaluate_target
lazy from .readers import read
lazy from .readers.location_groups import add_totals
lazy from .report.burden.plotting import plot
lazy from .study.backtest import backtest
lazy from .trend_analysis.decomposition import decompose
lazy from .trend_analysis.joinpoint import trends

# A submodule with one of these names would replace the function when it is imported.
__all__ = [
    "add_totals",
    "backtest",
    "compute_inequality",
    "compute_premature_mortality",
    "decompose",
    "evaluate_target",
    "forecast",
    "plot",
    "project_scenarios",
    "read",
    "trends",
]
