"""Detection of runs whose process has terminated."""

import os
import socket

import psutil

OWNER_LABEL = "burdencast.owner"  # the label that holds a run's host:pid
CLOCK_TOLERANCE_SECONDS = 60


def get_process_identifier() -> str:
    return f"{socket.gethostname()}:{os.getpid()}"


def is_terminated(owner: str, since: float) -> bool:
    """Return whether `owner` (host:pid), alive at the Unix time `since`, has terminated.

    A process on another host cannot be inspected, so it counts as alive.
    """
    host, _, pid = owner.rpartition(":")
    if host != socket.gethostname() or not pid.isdigit():
        return False
    try:
        process = psutil.Process(int(pid))
        is_reused_pid = process.create_time() > since + CLOCK_TOLERANCE_SECONDS
        return is_reused_pid or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
