"""Scan the inbox and the configured URLs for releases to process. No input file is changed."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from pydantic import BaseModel, ValidationError

from ...configs.retrain import RetrainingSettings
from ..data.provenance import is_simulated, list_provenances
from ..data.table import UNKNOWN_RELEASE
from ..errors import InputError, RunError
from ..readers import (
    describe_skipped_files,
    download_file,
    get_display_name,
    get_release,
    list_data_files,
    read,
)
from ..runtime.files import write_atomically
from ..runtime.workspace import Workspace
from .download_merging import (
    Download,
    MergedRelease,
    count_differing_values,
    format_supersession_note,
    group_by_download,
    hash_table,
    hash_values,
    merge_downloads,
)
from .file_stability import FileSignature, get_file_signature, wait_for_stable_files
from .published import PublishedDirectory
from .release_store import Release, ReleaseStore
from .retraining_result import RetrainingResult, is_superseded

log = logging.getLogger("burdencast")
_active_result: ContextVar[RetrainingResult | None] = ContextVar("active_result", default=None)


class InboxState(BaseModel):
    """What earlier scans recorded. The field names are the keys of `releases/inbox.json`."""

    arrivals: list[str] = []  # the hash of each download's data, in order of arrival
    copy_counts: dict[str, int] = {}  # by that hash, how many copies the last scan found
    inputs_hash: str = ""  # hash of the inputs of the last scan that left nothing to do
    current_ids: list[str] = []  # the releases that the inbox held at that scan


@contextmanager
def scan_inbox(
    workspace: Workspace,
    settings: RetrainingSettings,
    force: bool = False,
    accept: str | None = None,
) -> Iterator[RetrainingResult]:
    """Yield the releases to process, under the retraining lock. Errors are raised on exit.

    A nested scan yields the result of the outer one: the command scans first, so that it starts no
    server when there is nothing to do, and its flow does not read the files again.

    Args:
        workspace: The workspace whose inbox is scanned.
        settings: The URLs, read options and gate thresholds.
        force: Whether to treat the newest release as new even if it has been studied.
        accept: The ID of a held-back release to accept.
    """
    if result := _active_result.get():
        yield result
    else:
        with workspace.acquire_lock("retrain", "Waiting for another retraining to finish"):
            result = _InboxScanner(workspace, settings).find_pending_releases(force, accept)
            if not result.pending_releases:
                log.info("Nothing new to study in %s.", workspace.inbox)
            token = _active_result.set(result)
            try:
                yield result
            finally:
                _active_result.reset(token)
    result.raise_errors()


class _InboxScanner:
    def __init__(self, workspace: Workspace, settings: RetrainingSettings) -> None:
        self.workspace, self.settings = workspace, settings
        self.store = ReleaseStore(workspace.root)
        self.completed = {release.id: release for release in self.store.list_completed()}
        self.result = RetrainingResult(published=PublishedDirectory(workspace).read_metadata())
        self.has_unstable_files = False
        self.state_path = self.store.directory / "inbox.json"
        self.state = InboxState()
        with suppress(FileNotFoundError, ValidationError):
            self.state = InboxState.model_validate_json(self.state_path.read_bytes())

    def find_pending_releases(self, force: bool, accept: str | None) -> RetrainingResult:
        accepted = self.store.accept_release(accept) if accept else None
        signatures = self._list_files()
        digests = {path: _hash_file(path) for path in signatures}
        inputs_hash = hash_values(
            sorted((path.name, digest) for path, digest in digests.items()),
            self.settings.model_dump(include={"columns", "encoding", "add", "where"}),
            sorted(self.completed),
        )
        if force or inputs_hash != self.state.inputs_hash:
            self._find_new_releases(self._read_downloads(signatures, digests), force)
            result = self.result
            is_finished = not (result.new_releases or result.errors or self.has_unstable_files)
            self.state.inputs_hash = inputs_hash if is_finished else ""
            write_atomically(self.state_path, self.state.model_dump_json().encode())
        self._review_completed_releases(accepted)
        return self.result

    def _list_files(self) -> dict[Path, FileSignature | None]:
        """Return every input file's signature, or None for one that is not complete."""
        signatures = wait_for_stable_files(
            lambda: list_data_files(self.workspace.inbox),
            self.settings.settle_seconds,
            self.settings.wait_seconds,
        )
        for url in self.settings.links:
            try:
                path = download_file(url, self.workspace.downloads)
                signatures[path] = get_file_signature(path)
            except (InputError, RunError) as error:
                self._add_error(get_display_name(url), error)
                # This keeps the other parts of its download from being read without it.
                signatures[Path(get_display_name(url))] = None
        return signatures

    def _read_downloads(
        self, signatures: dict[Path, FileSignature | None], digests: dict[Path, str]
    ) -> list[Download]:
        """Return each complete download with distinct data, in order of arrival."""
        for note in describe_skipped_files(self.workspace.inbox):
            log.info("%s", note)
        groups = group_by_download(signatures)
        complete = [paths for paths in groups if all(signatures[path] for path in paths)]
        self.has_unstable_files = len(complete) < len(groups)
        downloads: dict[str, Download] = {}
        copy_counts: Counter[str] = Counter()
        for paths in sorted(complete, key=lambda paths: max(signatures[p] or () for p in paths)):
            download = self._read_download({path: digests[path] for path in paths})
            if any(get_file_signature(path) != signatures[path] for path in paths):
                log.warning("%s has just changed, so it waits for the next check.", paths[0].name)
                self.has_unstable_files = True
            elif download:
                data_hash = hash_table(download.table)
                copy_counts[data_hash] += 1
                first_copy = downloads.get(data_hash)
                if not first_copy or get_release(first_copy.table) == UNKNOWN_RELEASE:
                    downloads[data_hash] = download
        self._record_arrivals(copy_counts)
        return [downloads[data_hash] for data_hash in self.state.arrivals if data_hash in downloads]

    def _record_arrivals(self, copy_counts: Counter[str]) -> None:
        """Move to the end of `arrivals` the data that has more copies than at the last scan.

        So a file that is added again arrives again, and one that is renamed or touched does not.
        """
        state = self.state
        previous_counts = Counter(dict.fromkeys(state.arrivals, 1) | state.copy_counts)
        arrived = list(copy_counts - previous_counts)
        state.arrivals = [*(item for item in state.arrivals if item not in arrived), *arrived]
        if self.has_unstable_files:  # a file that could not be read has not been removed
            copy_counts |= previous_counts
        state.copy_counts = {data_hash: copy_counts[data_hash] for data_hash in state.arrivals}

    def _read_download(self, digests: dict[Path, str]) -> Download | None:
        files = {path.name: digest for path, digest in digests.items()}
        try:
            table = read(*digests, columns=self.settings.columns, encoding=self.settings.encoding)
        except (InputError, OSError) as error:
            self._add_unusable_input(", ".join(files), error)
            return None
        download = Download(files, table)
        if all(provenance.is_observed for provenance in list_provenances(table)):
            log.info("%s holds WHO data, not a release. Set `who` to use it.", download.name)
            return None
        return download

    def _find_new_releases(self, downloads: list[Download], force: bool) -> None:
        merged_releases = self._merge_releases(downloads)
        for merged in merged_releases:
            if self._is_new(merged.release) or (force and merged is merged_releases[-1]):
                self.result.new_releases.append(self._store_release(merged))
                self.result.input_tables[merged.release.id] = merged.input_table
        self.state.current_ids = [self._find_stored_id(m.release) for m in merged_releases]
        self.store.delete_other_releases([*self.completed.values(), *self.result.new_releases])

    def _merge_releases(self, downloads: list[Download]) -> list[MergedRelease]:
        """Merge the downloads of each release. Simulated ones come first, then the oldest."""
        groups: dict[tuple[str, bool], list[Download]] = {}
        for download in downloads:
            key = (get_release(download.table), is_simulated(download.table))
            groups.setdefault(key, []).append(download)
        merged = []
        for group in groups.values():
            try:
                merged.append(merge_downloads(group, self.settings))
            except InputError as error:
                self._add_unusable_input(", ".join(download.name for download in group), error)
        return sorted(
            merged, key=lambda m: (not m.release.vintage.simulated, m.release.vintage.order)
        )

    def _find_stored_id(self, release: Release) -> str:
        """Return the ID of the completed release that stands for `release`, else its own.

        Removing one of a release's files does not make the rest a new release, unless that release
        was held back or refused. Nor does a new burdencast that reads the same files differently.
        """
        if release.id in self.completed or release.id in self.result.input_tables:
            return release.id
        for other in reversed(self.completed.values()):
            has_same_files = other.is_part_of(release)
            if release.is_part_of(other) and (has_same_files or not other.needs_action):
                return other.id
        return release.id

    def _is_new(self, release: Release) -> bool:
        return self._find_stored_id(release) not in {*self.completed, *self.result.input_tables}

    def _store_release(self, merged: MergedRelease) -> Release:
        """Store a release to study, noting any download that it corrects and that is now gone."""
        release = merged.release
        if release.id in self.completed:
            return self.completed[release.id]
        same = [r for r in self.completed.values() if r.vintage.release == release.vintage.release]
        if same and not release.notes:
            value_count = count_differing_values(
                self.store.read_table(same[-1]), merged.selected_table
            )
            names = ", ".join(release.files), ", ".join(same[-1].files)
            notes = (format_supersession_note(*names, value_count),) if value_count else ()
            release = release.model_copy(update={"notes": notes})
        self.store.add_release(release, merged.selected_table)
        return release

    def _review_completed_releases(self, accepted: Release | None) -> None:
        """Find the studied releases that still need a person, or a new decision of the gate."""
        completed, result = list(self.completed.values()), self.result
        for index, release in enumerate(completed):
            is_current = release.id in self.state.current_ids
            superseding = [
                other for other in completed[index + 1 :] if is_superseded(release, other)
            ]
            if release.id in result.input_tables:
                if accepted and accepted.id == release.id:  # it is also forced to a new study
                    result.new_releases[result.new_releases.index(release)] = accepted
            elif accepted and accepted.id == release.id:
                result.reconsidered_releases.append(accepted)
            elif is_current and release.needs_action and not superseding:
                result.unresolved_releases.append(release)
                if release.decision and release.thresholds != self.settings.gate:
                    result.reconsidered_releases.append(release)
            # The inbox has returned to this download, after another of its release replaced it.
            elif is_current and superseding and superseding[-1].vintage == release.vintage:
                result.reconsidered_releases.append(release)

    def _add_unusable_input(self, name: str, error: Exception) -> None:
        message = f"{name} was left out: {error} Correct it, or remove it from the inbox."
        self._add_error(name, InputError(message))

    def _add_error(self, input_name: str, error: Exception) -> None:
        self.result.failed_inputs.append(input_name)
        self.result.errors.append(error)


def _hash_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:  # reading the download reports the cause
        return f"unreadable {path.name}"
