"""The work that one check of the inbox found, and its outcome."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, Self, get_args

import pandas as pd

from ..errors import InputError, RunError
from ..formatting import format_list
from ..runtime.redaction import describe_error, redact_secrets
from .published import PublishedMetadata
from .release_store import Release

Outcome = Literal["failed", "held_back", "refused", "promoted", "studied", "nothing_new"]
OUTCOMES_BY_URGENCY: tuple[Outcome, ...] = get_args(Outcome)


@dataclass(frozen=True)
class ReleaseResult:
    """The outcome for one release."""

    release: Release
    outcome: Outcome
    reason: str
    output_directory: Path | None = None
    mlflow_url: str | None = None

    @classmethod
    def from_release(
        cls, release: Release, output_directory: Path | None = None, mlflow_url: str | None = None
    ) -> Self:
        """Derive the outcome and its reason from the record of a release that has been studied."""
        findings = release.decision.reason if release.decision else release.data_finding
        subject = f"Version {release.version}, of {release.vintage},"
        outcome: Outcome
        if release.held_back:
            outcome, summary = "held_back", f"{release.vintage} is held back."
        elif release.decision is None:
            outcome = "studied"
            summary = f"{release.vintage} has no model, because the settings have no ensemble."
        elif release.promoted:
            outcome, summary = "promoted", f"{subject} is now the champion."
        else:
            outcome, summary = "refused", f"{subject} does not become the champion."
        remedy = f" {release.remedy}" if release.needs_action else ""
        return cls(release, outcome, f"{summary} {findings}{remedy}", output_directory, mlflow_url)

    def to_json(self) -> dict[str, Any]:
        return {
            "outcome": self.outcome,
            "reason": self.reason,
            **self.release.vintage.model_dump(),
            **self.release.model_dump(include={"id", "suspicions", "accepted", "version"}),
            "files": list(self.release.files),
            "out": self.output_directory and str(self.output_directory),
            "mlflow": self.mlflow_url,
        }


@dataclass
class RetrainingResult:
    """Filled by the scan of the inbox, and then by the flow as it processes each release."""

    new_releases: list[Release] = field(default_factory=list)  # to study, oldest first
    # By ID of a new release: its merged downloads, before totals are added and series selected
    input_tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    # Studied before, and now accepted, restored to the inbox or under other gate thresholds
    reconsidered_releases: list[Release] = field(default_factory=list)
    # Held back or refused, by this check or an earlier one, and still in the inbox
    unresolved_releases: list[Release] = field(default_factory=list)
    release_results: list[ReleaseResult] = field(default_factory=list)
    errors: list[Exception] = field(default_factory=list)  # raised after the other releases' work
    failed_inputs: list[str] = field(default_factory=list)  # names of unusable files and URLs
    published: PublishedMetadata | None = None

    @property
    def pending_releases(self) -> list[Release]:
        return [*self.reconsidered_releases, *self.new_releases]

    @property
    def waiting_results(self) -> list[ReleaseResult]:
        """The unresolved releases, except one that a person has made the champion."""
        champion_id = self.published and self.published.data_id
        releases = [release for release in self.unresolved_releases if release.id != champion_id]
        return [ReleaseResult.from_release(release) for release in releases]

    @property
    def alert(self) -> Outcome | None:
        """The most urgent outcome among `waiting_results`, if there are any."""
        outcomes = [result.outcome for result in self.waiting_results]
        return _get_most_urgent(outcomes) if outcomes else None

    @property
    def reason(self) -> str:
        """A line for each release of this check, then for each earlier one that still waits."""
        reasons = [result.reason for result in self.release_results] or ["Nothing new to study."]
        reasons += [result.reason for result in self.waiting_results]
        return "\n".join(dict.fromkeys(reasons))

    @property
    def new_champion(self) -> str | None:
        """The version that this retraining made the champion."""
        versions = [r.release.version for r in self.release_results if r.outcome == "promoted"]
        return versions[-1] if versions else None

    def format_run_name(self, outcome: Outcome | None = None) -> str:
        """Name the pending releases, or else `outcome` and the releases that have it.

        For example "retrain held back: GBD 2021 (to 2021) from gbd.zip".
        """
        results = [*self.release_results, *self.waiting_results]
        releases = [result.release for result in results if result.outcome == outcome]
        names = [
            f"{release.vintage} from {format_list(release.files, 2)}"
            for release in (releases if outcome else self.pending_releases)
        ]
        subject = "; ".join(dict.fromkeys([*names, *self.failed_inputs]))
        if outcome:
            return f"retrain {outcome.replace('_', ' ')}: {subject}".removesuffix(": ")
        return f"retrain: {subject or 'nothing new'}"

    def add_result(self, result: ReleaseResult) -> None:
        release = result.release
        self.release_results.append(result)
        self.unresolved_releases = [
            other
            for other in self.unresolved_releases
            if other.id != release.id and not is_superseded(other, release)
        ] + ([release] if release.needs_action else [])

    def add_failure(self, release: Release, cause: Exception) -> None:
        error_type = InputError if isinstance(cause, InputError) else RunError
        error = error_type(redact_secrets(f"{', '.join(release.files)}: {describe_error(cause)}"))
        error.__cause__ = cause
        self.errors.append(error)
        self.release_results.append(ReleaseResult(release, "failed", str(error)))

    def raise_errors(self) -> None:
        """Raise all `errors` as one: an InputError if each is one, else a RunError."""
        if self.errors:
            is_bad_input = all(isinstance(error, InputError) for error in self.errors)
            message = redact_secrets("\n".join(map(str, self.errors)))
            raise (InputError if is_bad_input else RunError)(message) from self.errors[0]

    def to_json(self, failure: str | None = None) -> dict[str, Any]:
        """Return the object that `retrain --json` prints. `failure` is the error message."""
        outcomes = [result.outcome for result in self.release_results]
        return {
            "outcome": "failed" if failure else _get_most_urgent([*outcomes, "nothing_new"]),
            "reason": failure or self.reason,
            "new_champion": self.new_champion,
            "published": self.published and self.published.model_dump(),
            "releases": [result.to_json() for result in self.release_results],
            "waiting": [result.to_json() for result in self.waiting_results],
        }


def is_superseded(release: Release, later: Release) -> bool:
    """Return whether `later`, which completed after `release`, was promoted and is as recent."""
    return later.promoted and not later.vintage.is_older_than(release.vintage)


def _get_most_urgent(outcomes: list[Outcome]) -> Outcome:
    return min(outcomes, key=OUTCOMES_BY_URGENCY.index)
