"""Tasks whose results Prefect caches in the workspace, with a checksum and never as pickles."""

import io
import logging
from collections.abc import Callable
from typing import Any
from zipfile import ZipFile

from prefect import Task
from prefect.cache_policies import CachePolicy
from prefect.client.schemas.objects import State, TaskRun
from prefect.serializers import Serializer

from ..lib.runtime import cache
from ..lib.runtime.files import encode_csv
from ..lib.runtime.output_directory import Files
from ..lib.runtime.process_pool import WorkerLostError
from ..lib.runtime.workspace import Workspace
from .decorators import task

log = logging.getLogger("burdencast")


class BytesSerializer(Serializer):
    """Prefect treats an entry that fails to load as a cache miss."""

    type: str = "burdencast/bytes"

    def dumps(self, obj: Any) -> bytes:
        return cache.encode_with_checksum(obj)

    def loads(self, blob: bytes) -> Any:
        return cache.decode_with_checksum(blob)


class FilesSerializer(BytesSerializer):
    """A table among the files comes back as its CSV."""

    type: str = "burdencast/files"

    def dumps(self, obj: Files) -> bytes:
        with ZipFile(buffer := io.BytesIO(), "w") as archive:
            for name, content in obj.items():
                archive.writestr(
                    name, content if isinstance(content, bytes) else encode_csv(content)
                )
        return super().dumps(buffer.getvalue())

    def loads(self, blob: bytes) -> Files:
        with ZipFile(io.BytesIO(super().loads(blob))) as archive:
            return {name: archive.read(name) for name in archive.namelist()}


def create_cached_task(
    function: Callable[..., Any],
    name: str,
    compute_key: Callable[..., str | None],
    serializer: Serializer,
    **options: Any,
) -> Task:
    """Make a task that is cached under `compute_key(**arguments)`, unless that is None."""
    return task(
        function,
        name,
        cache_policy=CachePolicy.from_cache_key_fn(lambda _, arguments: compute_key(**arguments)),
        persist_result=True,
        result_storage=Workspace.open().cache,
        result_serializer=serializer,
        cache_result_in_memory=False,
        retries=2,
        retry_condition_fn=_should_retry,
        **options,
    )


def _should_retry(_: Task, run: TaskRun, state: State) -> bool:
    if is_transient := isinstance(state.data, WorkerLostError | cache.CorruptEntryError):
        log.warning("Trying %r again. %s", run.name, state.message)
    return is_transient
