"""The process that imports the numerical libraries once, and forks a worker for each request."""

import os
import pickle
import select
import signal
import socket
import sys
import threading
import traceback
from importlib import import_module
from typing import Any, NoReturn

from .gc_settings import raise_gc_threshold

PRELOADED_MODULES = [
    "burdencast.lib.forecasting.jobs",
    "burdencast.lib.models.neural.network",
    "burdencast.lib.models.arima",
    "torch._dynamo",  # otherwise the first optimizer imports it, inside a timed fit
]


def serve_requests() -> NoReturn:
    """Fork a worker for each socket received on standard input, until the client disconnects."""
    raise_gc_threshold()
    for name in PRELOADED_MODULES:
        import_module(name)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # the kernel reaps terminated workers
    client = socket.socket(fileno=os.dup(sys.stdin.fileno()))
    while descriptors := socket.recv_fds(client, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if os.fork() == 0:
                client.close()
                os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
                _serve_calls(connection)
    os._exit(0)


def send_message(connection: socket.socket, message: object) -> None:
    connection.sendall(pickle.dumps(message))


def receive_message(connection: socket.socket) -> Any:
    """Return the next message. Raise `EOFError` if the peer disconnects before it is complete."""
    with connection.makefile("rb") as stream:
        try:
            return pickle.load(stream)
        except pickle.UnpicklingError as error:
            raise EOFError("The message is truncated.") from error


def _serve_calls(connection: socket.socket) -> NoReturn:
    """Answer each `(function, argument)` message with `(result, error)`."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    threading.Thread(target=_exit_on_disconnect, args=[connection], daemon=True).start()
    try:
        while True:
            function, argument = receive_message(connection)
            try:
                send_message(connection, (function(argument), None))
            except Exception as error:
                error.add_note("".join(["In the worker:\n", *traceback.format_exception(error)]))
                send_message(connection, (None, error))
    finally:
        os._exit(1)


def _exit_on_disconnect(connection: socket.socket) -> NoReturn:
    """End the worker, even during a call, when the pool closes `connection` or its process dies."""
    poller = select.poll()
    poller.register(connection, select.POLLHUP)
    poller.poll()
    os._exit(1)
