"""A case is one perturbation and one seed, under which every model is fitted and then forecasts.

The leaderboard, the scores on complete data and the robustness table are all made of cases, so a
model is the same in each of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np

from ...configs.study import TRAINED_NETWORKS, ModelName, Perturbation
from ..data.panel import Panel
from ..data.transforms import impute_panel
from ..forecasting.folds import Fold
from ..forecasting.jobs import Job, JobResult, RunJobs, plan_jobs, run_job_groups
from ..models.forecast import Forecast
from .perturbation import perturb_panel
from .split import Split
from .tuned_models import ResultsByModel, TunedModels


class Case(NamedTuple):
    perturbation: Perturbation
    seed: int  # of the perturbation and of the networks

    @property
    def label(self) -> str:
        level = f" {self.perturbation.level:.0%}" if self.perturbation.level else ""
        return f"{self.perturbation.condition}{level}, seed {self.seed}"

    def perturb_panel(self, panel: Panel, origin: int) -> Panel:
        return perturb_panel(panel, origin, self.perturbation, self.seed)

    def get_fit_key(self, model: ModelName) -> tuple[ModelName, Self]:
        """Return a key that is equal for the cases in which `model` gets the same fit."""
        is_random = self.perturbation.is_random or model in TRAINED_NETWORKS
        return model, self if is_random else self._replace(seed=0)


@dataclass(frozen=True, eq=False)
class CaseResult:
    """The fits of one case.

    Attributes:
        split: The study's split after the perturbation, which a trend shift carries into `actual`.
        fold: The imputed and scaled training years of `split`.
        forecasts: Each model's forecast [series, lead], once `forecast_cases` has run.
    """

    case: Case
    split: Split
    fold: Fold
    results: ResultsByModel = field(default_factory=dict)
    forecasts: dict[str, Forecast] = field(default_factory=dict)


def prepare_case(case: Case, split: Split, tuned: TunedModels) -> CaseResult:
    """Perturb, impute and scale the training years of `split`. The result has no fits yet."""
    perturbed = replace(split, panel=case.perturb_panel(split.panel, split.origin))
    training = impute_panel(perturbed.training, case.perturbation.imputer)
    fold = Fold.from_training(training, tuned.settings.scaling, split.horizon)
    return CaseResult(case, perturbed, fold)


def fit_cases(
    stage: str,
    cases: Sequence[Case],
    split: Split,
    tuned: TunedModels,
    run_jobs: RunJobs,
    finished: Sequence[CaseResult],
) -> list[CaseResult]:
    """Fit every model under each of `cases`, reusing the identical fits in `finished`.

    Weights are kept for the cases that the leaderboard scores. `stage` names the jobs in logs.
    """
    prepared = [prepare_case(case, split, tuned) for case in cases]
    prepared = _impute_with_vae(prepared, tuned, run_jobs)
    results: dict[tuple[ModelName, Case], list[JobResult]] = {
        result.case.get_fit_key(model): fits
        for result in finished
        for model, fits in result.results.items()
    }
    pending: dict[tuple[ModelName, Case], list[Job]] = {}
    for result in prepared:
        case, settings = result.case, tuned.settings
        is_scored = case.perturbation == settings.removal and case.seed in settings.score_seeds
        for model, jobs in tuned.plan_jobs(result.fold, case.seed, case.label, is_scored).items():
            if (key := case.get_fit_key(model)) not in results:
                pending.setdefault(key, jobs)
    results |= zip(pending, run_job_groups(run_jobs, stage, pending.values()), strict=True)
    return [
        replace(result, results={m: results[result.case.get_fit_key(m)] for m in tuned.tuned})
        for result in prepared
    ]


def _impute_with_vae(
    prepared: list[CaseResult], tuned: TunedModels, run_jobs: RunJobs
) -> list[CaseResult]:
    """Refill the gaps of each case whose imputer is `vae` by a Transformer-VAE fitted to it."""
    job_groups = {
        result.case: plan_jobs(
            tuned.tuned["transformer_vae"].specs,
            result.fold,
            result.case.seed,
            reconstruct=True,
            label=result.case.label,
        )
        for result in prepared
        if result.case.perturbation.imputer == "vae"
    }
    groups = run_job_groups(run_jobs, "VAE imputation", job_groups.values())
    reconstructions = dict(zip(job_groups, groups, strict=True))

    def refill_gaps(result: CaseResult) -> CaseResult:
        values = np.concatenate([job.values for job in reconstructions[result.case]])
        training = replace(result.fold.training, values=values)
        fold = Fold.from_training(training, tuned.settings.scaling, result.fold.horizon)
        return replace(result, fold=fold)

    return [refill_gaps(r) if r.case in reconstructions else r for r in prepared]
