"""Log records on standard error, and failures as one message."""

import errno
import logging
import shutil
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ..lib.errors import InputError, RunError
from ..lib.runtime.redaction import describe_error, redact_secrets
from ..lib.runtime.workspace import Workspace

DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
MIN_FREE_BYTES = 1_000_000
log = logging.getLogger("burdencast")


class SummarizedError(RunError):
    """A failure whose traceback `summarize_errors` has already written."""


class ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "Warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # a closed terminal must not fail the run
            # Looked up each time: the progress bar replaces sys.stderr to print above itself.
            print(prefix + record.getMessage(), file=sys.stderr, flush=True)


def configure_console_logging() -> None:
    """Print the `burdencast` logger's messages on standard error."""
    if not any(isinstance(handler, ConsoleHandler) for handler in log.handlers):
        log.addHandler(ConsoleHandler())
    log.setLevel(logging.INFO)
    log.propagate = False


@contextmanager
def summarize_errors(workspace: Workspace) -> Iterator[None]:
    """Convert any failure to an error that `main` prints, and write its traceback to a log file."""
    try:
        yield
    except InputError as error:
        raise InputError(redact_secrets(str(error))) from None
    except SummarizedError:
        raise
    except Exception as error:
        message = _describe_failure(error, workspace)
        with suppress(OSError):  # the disk may be full
            log_path = workspace.get_log_path("last-error")
            log_path.write_text(redact_secrets("".join(traceback.format_exception(error))), "utf-8")
            message += f" (Details: {log_path})"
        raise SummarizedError(redact_secrets(message)) from None


def _describe_failure(error: Exception, workspace: Workspace) -> str:
    """Check the free space too, since a full disk also surfaces as a database or server error."""
    root_cause = error
    while isinstance(root_cause.__cause__, Exception):
        root_cause = root_cause.__cause__
    is_disk_full = isinstance(root_cause, OSError) and root_cause.errno in DISK_FULL_ERRNOS
    with suppress(OSError):
        is_disk_full |= shutil.disk_usage(workspace.root).free < MIN_FREE_BYTES
    if is_disk_full:
        return (
            f"The disk is full ({describe_error(root_cause)}). Earlier results are intact. "
            f"Free some space and run again; {workspace.cache} is safe to delete."
        )
    return describe_error(error)
