"""The gate's checks and decision, as reported and as stored with a release."""

from dataclasses import dataclass, field

DATA_CHECK, RELEASE_CHECK, SERIES_CHECK = "Data", "Release", "Series"
# The checks whose failure a person overrules by accepting the release.
ACCEPTABLE_CHECKS = (DATA_CHECK, SERIES_CHECK)


@dataclass(frozen=True)
class Check:
    name: str
    passed: bool
    finding: str  # one or more sentences


@dataclass(frozen=True)
class Decision:
    checks: list[Check]
    scores: dict[str, float] = field(default_factory=dict)  # the metrics that the checks compared

    @property
    def failed_checks(self) -> list[Check]:
        return [check for check in self.checks if not check.passed]

    @property
    def promoted(self) -> bool:
        return not self.failed_checks

    @property
    def outcome(self) -> str:
        """One of "passed", "refused" and "held back", which means that the data is suspect.

        Missing series are suspect only in a release that is not older than the champion's.
        """
        failed = {check.name for check in self.failed_checks}
        if DATA_CHECK in failed or (SERIES_CHECK in failed and RELEASE_CHECK not in failed):
            return "held back"
        return "refused" if failed else "passed"

    @property
    def reason(self) -> str:
        """The findings of the failed checks, or of all checks if none failed."""
        return " ".join(check.finding for check in self.failed_checks or self.checks)
