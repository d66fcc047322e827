"""Worker processes that run fits. Small networks hold the GIL, so threads would serialize them.

`ProcessPoolExecutor` is unsuitable here: its workers import the caller's main module again, and
its fork server, with the thread limits and preloaded modules, is shared with the caller's pools.
"""

import atexit
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, Self

from ..errors import RunError
from . import fork_server

# One thread per worker. The numerical libraries read these when they are imported.
THREAD_LIMITS = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class WorkerLostError(RunError):
    """A worker process died during a call. The call can be retried in another worker."""


class ProcessPool:
    """One worker per concurrent call, so that a worker's death fails only its own call.

    Leaving the `with` block terminates all workers, including busy ones.
    """

    def __enter__(self) -> Self:
        self._lock, self._is_closed = threading.Lock(), False
        self._idle_workers: list[socket.socket] = []
        self._workers: set[socket.socket] = set()
        return self

    def __exit__(self, *error: object) -> None:
        with self._lock:
            self._is_closed = True
        for worker in self._workers.copy():
            self._terminate_worker(worker)

    def call_function(
        self, function: Callable[[Any], Any], argument: Any, isolated: bool = False
    ) -> Any:
        """Return `function(argument)` from a worker; if `isolated`, from a single-use worker."""
        worker, is_reusable = self._acquire_worker(isolated), False
        try:
            fork_server.send_message(worker, (function, argument))
            result, error = fork_server.receive_message(worker)
            is_reusable = not isolated
        except (EOFError, OSError) as cause:
            raise WorkerLostError(
                "A worker process died. If memory ran out, use fewer, as with --set workers=1."
            ) from cause
        finally:
            if is_reusable:
                self._idle_workers.append(worker)
            else:
                self._terminate_worker(worker)
        if error is not None:
            raise error
        return result

    def _acquire_worker(self, isolated: bool) -> socket.socket:
        with self._lock:
            if self._is_closed:
                raise RunError("The run was stopped.")
            if self._idle_workers and not isolated:
                return self._idle_workers.pop()
            worker = _ForkServerClient.start_worker()
            self._workers.add(worker)
            return worker

    def _terminate_worker(self, worker: socket.socket) -> None:
        """Shut down the worker's socket, which ends the worker and any call that waits for it."""
        with self._lock, worker, suppress(OSError):
            self._workers.discard(worker)
            worker.shutdown(socket.SHUT_RDWR)


class _ForkServerClient:
    """The connection to this process's fork server, which starts on first use."""

    _lock = threading.Lock()
    _instance: ClassVar[_ForkServerClient | None] = None

    def __init__(self) -> None:
        self.connection, server_connection = socket.socketpair()
        with server_connection:
            self.process = subprocess.Popen(
                [sys.executable, "-Pc", f"import {fork_server.__name__} as m; m.serve_requests()"],
                stdin=server_connection.fileno(),
                env=os.environ | THREAD_LIMITS | {"PYTHONPATH": os.pathsep.join(sys.path)},
                process_group=0,  # Ctrl-C reaches the flow alone, which then closes the pool
            )
        atexit.register(self.close)

    @classmethod
    def start_worker(cls) -> socket.socket:
        """Fork a worker and return the socket that it serves."""
        with cls._lock:
            if cls._instance is None or cls._instance.process.poll() is not None:
                cls._instance = cls()
            connection, worker_connection = socket.socketpair()
            with worker_connection:
                socket.send_fds(cls._instance.connection, [b"\0"], [worker_connection.fileno()])
            return connection

    def close(self) -> None:
        self.connection.close()
        self.process.kill()
        self.process.wait()
