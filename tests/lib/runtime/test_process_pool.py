import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from burdencast.lib.runtime.process_pool import ProcessPool, WorkerLostError

GET_PID = "__import__('os').getpid()"
USER_SCRIPT = """
import multiprocessing, os, signal
from concurrent.futures import ProcessPoolExecutor
from burdencast.lib.runtime.process_pool import ProcessPool

def probe_user_pool():
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        handler = pool.submit(signal.getsignal, signal.SIGINT).result()
        print(pool.submit(os.getenv, "OMP_NUM_THREADS").result(), handler == signal.SIG_IGN)

if __name__ == "__main__":
    probe_user_pool()
    with ProcessPool() as pool:
        libraries = pool.call_function(eval, "__import__('threadpoolctl').threadpool_info()")
        print({library["num_threads"] for library in libraries})
        print(pool.call_function(eval, "hasattr(__import__('__main__'), 'probe_user_pool')"))
    probe_user_pool()
"""


@pytest.fixture
def pool():
    with ProcessPool() as pool:
        yield pool


def test_worker_is_reused_unless_the_call_is_isolated(pool):
    shared = [pool.call_function(eval, GET_PID) for _ in range(2)]
    isolated = [pool.call_function(eval, GET_PID, isolated=True) for _ in range(2)]
    assert shared[0] == shared[1] == pool.call_function(eval, GET_PID)
    assert len({os.getpid(), shared[0], *isolated}) == 4


def test_dead_worker_fails_only_its_own_call(pool):
    with pytest.raises(WorkerLostError, match="workers=1"):
        pool.call_function(signal.raise_signal, signal.SIGKILL)
    assert pool.call_function(abs, -1) == 1


def test_os_error_in_the_function_is_not_reported_as_a_lost_worker(pool):
    with pytest.raises(FileNotFoundError, match="In the worker"):
        pool.call_function(os.stat, "/nonexistent")


def test_large_messages_arrive_complete(pool):
    content = os.urandom(5_000_000)
    assert pool.call_function(bytes, content) == content


def test_closing_the_pool_terminates_a_busy_worker(tmp_path, wait_until):
    marker = tmp_path / "started"
    code = f"open({str(marker)!r}, 'w').close(); __import__('time').sleep(600)"
    with ThreadPoolExecutor() as threads:
        with ProcessPool() as pool:
            pid = pool.call_function(eval, GET_PID)
            call = threads.submit(pool.call_function, exec, code)
            wait_until(marker.exists)
        assert isinstance(call.exception(60), WorkerLostError)
    wait_until(lambda: not psutil.pid_exists(pid))


def test_pool_is_independent_of_the_callers_pools_and_main_module(tmp_path):
    (tmp_path / "script.py").write_text(USER_SCRIPT)
    env = os.environ | {"OMP_NUM_THREADS": "2"}
    result = subprocess.run([sys.executable, tmp_path / "script.py"], env=env, capture_output=True)
    assert (result.stdout, result.stderr) == (b"2 False\n{1}\nFalse\n2 False\n", b"")
