"""The workspace's record of each release: its data, its forecast and the gate's decision."""

import io
import logging
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import psutil
from pydantic import BaseModel, ValidationError

from ...configs.retrain import GateThresholds
from ..data.table import UNKNOWN_RELEASE
from ..errors import InputError, RunError
from ..readers.parsing.citations import PUBLISHED_RELEASE_YEARS
from ..runtime.files import write_atomically
from .decision import ACCEPTABLE_CHECKS, Decision

RECORD_FILE, TABLE_FILE, FORECAST_FILE = "release.json", "table.parquet", "forecast.parquet"
ID_GLOB = "[0-9a-f]" * 16

log = logging.getLogger("burdencast")


class Vintage(BaseModel, frozen=True):
    """The name and extent of a dataset, which decide whether it may replace another."""

    release: str
    last_year: int
    simulated: bool

    @property
    def round(self) -> int | None:
        """The year in the release's name: 2021 for "GBD 2021".

        None if it is after `last_year` and no GBD round, as the year of a download would be.
        """
        match = re.search(r"(?<!\d)(19|20)\d\d(?!\d)", self.release)
        year = int(match[0]) if match else None
        is_plausible = year and (year <= self.last_year or year in PUBLISHED_RELEASE_YEARS)
        return year if is_plausible else None

    @property
    def order(self) -> tuple[int, int]:
        """The sort key, oldest first. The round only breaks ties between equal last years."""
        return (self.last_year, self.round or self.last_year)

    def is_older_than(self, other: Vintage) -> bool:
        if self.last_year != other.last_year:
            return self.last_year < other.last_year
        return bool(self.round and other.round and self.round < other.round)

    def is_same_release(self, other: Vintage) -> bool:
        """Return whether both are of one release. Unnamed ones are, if they end in one year."""
        if self.release == UNKNOWN_RELEASE:
            return self == other
        return (self.release, self.simulated) == (other.release, other.simulated)

    def __str__(self) -> str:
        simulated = "simulated " if self.simulated else ""
        name = self.release if self.round else f"{self.release} release"
        return f"{simulated}{name} (to {self.last_year})"


class Release(BaseModel, frozen=True):
    """One release's record. The field names are the keys of RECORD_FILE."""

    id: str  # hash of the selected data
    vintage: Vintage
    files: dict[str, str]  # file name -> SHA-256 of its bytes
    where: tuple[str, ...]
    add: tuple[str, ...] = ()
    columns: dict[str, str] = {}
    notes: tuple[str, ...] = ()  # the downloads that it supersedes
    done_at: float | None = None  # Unix time of its study, or of its last promotion
    suspicions: tuple[str, ...] = ()  # the anomalies in its data, one sentence each
    accepted: str | None = None  # when and by whom it was accepted despite being held back
    version: str | None = None  # of the registered model
    decision: Decision | None = None
    thresholds: GateThresholds | None = None  # those with which `decision` was made

    def is_part_of(self, other: Release) -> bool:
        """Return whether `other` has the same read options, and the same files or more."""
        options = (self.where, self.add, self.columns)
        has_same_options = options == (other.where, other.add, other.columns)
        return has_same_options and set(self.files.values()) <= set(other.files.values())

    @property
    def held_back(self) -> bool:
        """Whether its data is suspect and has not been accepted."""
        if self.accepted:
            return False
        return bool(self.suspicions or (self.decision and self.decision.outcome == "held back"))

    @property
    def promoted(self) -> bool:
        return bool(self.decision and self.decision.promoted)

    @property
    def needs_action(self) -> bool:
        """Whether it was held back or refused."""
        return self.held_back or bool(self.decision and not self.decision.promoted)

    @property
    def data_finding(self) -> str:
        if not self.suspicions:
            return "Nothing in the data is suspect."
        acceptance = f", but was accepted {self.accepted}" if self.accepted else ""
        return f"The data is suspect{acceptance}. {' '.join(self.suspicions)}"

    @property
    def remedy(self) -> str:
        """What a person can do about this release if it `needs_action`."""
        correction = "put a corrected download in the inbox, or remove its files"
        failed = self.decision.failed_checks if self.decision else []
        blocking = [check.name for check in failed if check.name not in ACCEPTABLE_CHECKS]
        if not blocking:
            return f"If the data is right, retrain with --accept {self.id}. If not, {correction}."
        overruling = "move the champion alias to its version in MLflow"
        if self.held_back:
            return (
                f"Accepting the data would not promote it, as it also fails: {'; '.join(blocking)}."
                f" Either {correction}; or to overrule the gate, {overruling}."
            )
        return (
            f"Either {correction}; or to overrule the gate, change any gate setting named here in "
            f"retrain.yaml, or {overruling}."
        )


class ReleaseStore:
    """`<workspace>/releases`: a directory per release, identified by the RECORD_FILE in it."""

    def __init__(self, workspace_root: Path) -> None:
        self.directory = workspace_root / "releases"

    def add_release(self, release: Release, table: pd.DataFrame) -> None:
        """Store `release` with a copy of its `table`, because the files in the inbox may change."""
        self.write_release(release)
        self._write_table(release, TABLE_FILE, table)

    def mark_completed(self, release: Release, forecast: pd.DataFrame | None = None) -> None:
        """Store `release` as the most recently completed one, with its `forecast` if given."""
        if forecast is not None:
            self._write_table(release, FORECAST_FILE, forecast)
        self.write_release(release.model_copy(update={"done_at": time.time()}))

    def write_release(self, release: Release) -> None:
        content = release.model_dump_json(indent=2).encode()
        write_atomically(self.directory / release.id / RECORD_FILE, content)

    def list_completed(self) -> list[Release]:
        """Return the releases whose study succeeded, in order of completion."""
        completed = (release for release in self._list_releases() if release.done_at)
        return sorted(completed, key=lambda release: release.done_at or 0)

    def accept_release(self, release_id: str) -> Release | None:
        """Return the held-back release `release_id` as accepted now, without storing it.

        Returns None if it was accepted before.
        """
        releases = {release.id: release for release in self.list_completed()}
        release = releases.get(release_id)
        if release and release.accepted:
            log.info("%s was already accepted %s.", release.vintage, release.accepted)
            return None
        if not (release and release.held_back):
            choices = [f"{r.id} for {r.vintage}" for r in releases.values() if r.held_back]
            raise InputError(
                f"--accept {release_id}: no release with that ID is held back. "
                f"Choices: {'; '.join(choices) or 'none'}."
            )
        acceptance = f"on {datetime.now(UTC):%Y-%m-%d %H:%M} UTC by {psutil.Process().username()}"
        return release.model_copy(update={"accepted": acceptance})

    def delete_other_releases(self, releases: Iterable[Release]) -> None:
        """Delete the stored files of every release but `releases`. Any other file is kept."""
        retained_ids = {release.id for release in releases}
        for release_id in {release.id for release in self._list_releases()} - retained_ids:
            for name in (TABLE_FILE, FORECAST_FILE, RECORD_FILE):
                (self.directory / release_id / name).unlink(missing_ok=True)
            with suppress(OSError):
                (self.directory / release_id).rmdir()

    def read_table(self, release: Release) -> pd.DataFrame:
        return pd.read_parquet(self.directory / release.id / TABLE_FILE)

    def read_forecast(self, release: Release) -> pd.DataFrame | None:
        path = self.directory / release.id / FORECAST_FILE
        return pd.read_parquet(path) if path.exists() else None

    def find_previous_release(self, release: Release) -> Release | None:
        """Return the newest trusted release before `release`, else an earlier download of it."""
        vintage = release.vintage
        trusted = [r for r in self._list_trusted(release) if r.vintage.order <= vintage.order]
        earlier = [other for other in trusted if not other.vintage.is_same_release(vintage)]
        return max(earlier or trusted, key=lambda other: other.vintage.order, default=None)

    def find_nearest_release(self, release: Release) -> Release | None:
        """Return the trusted release to validate `release` against.

        That is another download of the same release, else the one whose last year is nearest,
        which may be a later one. A refused download is not used against its own correction.
        """
        vintage, trusted = release.vintage, self._list_trusted(release)
        same = [other for other in trusted if other.vintage.is_same_release(vintage)]
        return next((other for other in same if not other.needs_action), None) or min(
            (other for other in trusted if other not in same),
            key=lambda other: abs(other.vintage.last_year - vintage.last_year),
            default=None,
        )

    def _list_trusted(self, release: Release) -> list[Release]:
        """Return the other releases that are not held back, most recently completed first.

        Simulated and real data are never compared.
        """
        return [
            other
            for other in reversed(self.list_completed())
            if other.id != release.id
            and other.vintage.simulated == release.vintage.simulated
            and not other.held_back
        ]

    def _list_releases(self) -> list[Release]:
        return [_read_record(path) for path in self.directory.glob(f"{ID_GLOB}/{RECORD_FILE}")]

    def _write_table(self, release: Release, name: str, table: pd.DataFrame) -> None:
        buffer = io.BytesIO()
        table.to_parquet(buffer, index=False)
        write_atomically(self.directory / release.id / name, buffer.getvalue())


def _read_record(path: Path) -> Release:
    try:
        return Release.model_validate_json(path.read_bytes())
    except ValidationError:
        raise RunError(
            f"{path} is not a valid release record. Delete its directory, and that release is "
            "studied again."
        ) from None
