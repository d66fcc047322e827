"""The functions that a worker process calls on a chunk of jobs."""

from ..errors import RunError
from . import jobs


def run_chunk(chunk: list[jobs.Job]) -> bytes:
    return jobs.serialize_results([jobs.run_job(job) for job in chunk])


def run_remote_chunk(chunk: list[jobs.Job], key: str) -> bytes:
    """Run `chunk` if this machine's code and library versions reproduce its cache `key`."""
    if jobs.compute_cache_key(chunk) != key:
        raise RunError(
            "A Dask worker has other versions of burdencast or its libraries than this machine. "
            "Install the same ones everywhere and restart the workers."
        )
    return run_chunk(chunk)
