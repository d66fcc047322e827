import os
import pickle
import tempfile
import warnings
from pathlib import Path

import pytest

NOBODY = 65534


@pytest.fixture
def public_directory():
    """A directory that every user can read, as pytest's own are not."""
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory).chmod(0o755)
        yield Path(directory)


@pytest.fixture
def run_as_nobody():
    """Calls a function as a real second user, and returns or raises what it does."""
    if os.geteuid():
        pytest.skip("only root can become another user")

    def call_function(function):
        reading, writing = os.pipe()
        with warnings.catch_warnings(action="ignore"):  # about forking beside threads
            child = os.fork()
        if not child:
            try:
                os.setgroups([])
                os.setgid(NOBODY)
                os.setuid(NOBODY)
                os.write(writing, pickle.dumps(function()))
            except Exception as error:
                os.write(writing, pickle.dumps(error))
            finally:
                os._exit(0)
        os.close(writing)
        with os.fdopen(reading, "rb") as pipe:
            outcome = pickle.load(pipe)
        os.waitpid(child, 0)
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    return call_function
