import json
import os
import re
import signal
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
lazy from distributed import Client, LocalCluster, Scheduler

from burdencast.configs.study import load_settings
from burdencast.lib.data.panel import Panel
from burdencast.lib.errors import RunError
from burdencast.lib.forecasting import jobs
from burdencast.lib.forecasting.chunks import run_chunk, run_remote_chunk
from burdencast.lib.forecasting.folds import Fold
from burdencast.lib.models.interface import list_candidate_specs
from burdencast.lib.runtime import progress
from burdencast.lib.runtime.cache import decode_with_checksum
from burdencast.lib.runtime.process_pool import ProcessPool
from burdencast.tasks import dask_cluster
from burdencast.tasks.decorators import flow, task
from burdencast.tasks.fitting import open_fit_runner


@pytest.fixture(scope="module")
def planned(make_table):
    """Jobs that each become a task."""
    settings = load_settings(overrides=["training.epochs=2", "training.epoch_batches=2"])
    fold = Fold.from_training(Panel.from_table(make_table()), "log", 3)
    return [jobs.Job(list_candidate_specs("gru", settings)[0], fold, seed) for seed in range(8)]


@pytest.fixture(scope="module")
def expected(planned):
    return np.array([jobs.run_job(job).values for job in planned])


def fit_jobs(planned, runner="local", workers=2, after_fits=lambda: None):
    """The jobs' values, fitted inside a stage as a study's are."""

    @task(name="stage")
    def run_stage(fit):
        results = fit("trial", planned)
        after_fits()
        return [result.values for result in results]

    @flow
    def run_trial():
        with open_fit_runner(runner, workers) as fit:
            return run_stage(fit)

    return np.array(run_trial())


def test_workers_match_a_serial_loop_and_a_rerun_is_cached(
    read_last_flow_run, planned, expected, monkeypatch, caplog
):
    names = [f"gru: all series ({n} of 8)" for n in range(1, 9)]
    np.testing.assert_array_equal(fit_jobs(planned), expected)
    assert read_last_flow_run().states == dict.fromkeys(["stage", *names], "Completed")
    monkeypatch.setattr(ProcessPool, "call_function", lambda *_: pytest.fail("a worker was used"))
    np.testing.assert_array_equal(fit_jobs(planned), expected)
    assert read_last_flow_run().states == {"stage": "Completed"} | dict.fromkeys(names, "Cached")
    assert "Fits: 8 computed, 0 cached" in caplog.messages
    assert "Fits: 0 computed, 8 cached" in caplog.messages


def test_a_fit_is_stored_before_its_stage_ends_and_not_as_a_pickle(
    prefect_client, workspace, planned
):
    stored = []
    fit_jobs(planned[:2], after_fits=lambda: stored.extend(workspace.cache.iterdir()))
    assert len(stored) == 2
    for path in stored:
        assert jobs.deserialize_results(
            decode_with_checksum(json.loads(path.read_bytes())["result"].encode())
        )


def test_corrupt_cache_files_are_recomputed(prefect_client, workspace, planned, expected, caplog):
    fit_jobs(planned[:3], workers=1)
    cut, changed, _ = sorted(workspace.cache.iterdir())
    cut.write_bytes(cut.read_bytes()[:100])
    text = changed.read_text()
    changed.write_text(text[:-200] + "AB"[text[-200] == "A"] + text[-199:])
    np.testing.assert_array_equal(fit_jobs(planned[:3], workers=1), expected[:3])
    assert "Fits: 2 computed, 1 cached" in caplog.messages


def test_the_others_finish_before_a_failed_fit_fails_the_flow(
    read_last_flow_run, workspace, planned
):
    broken = replace(planned[0], spec=planned[0].spec.model_copy(update={"training": None}))
    with pytest.raises(RunError, match=r"The task 'gru: all series \(1 of 4\)' of trial failed"):
        fit_jobs([broken, *planned[:3]], workers=1)
    run = read_last_flow_run()
    assert run.state.name == "Failed"
    assert sorted(run.states.values()) == ["Completed"] * 3 + ["Failed"] * 2
    assert {task.run_count for task in run.tasks} == {1}
    assert len(list(workspace.cache.iterdir())) == 3


def test_a_fit_whose_worker_dies_is_retried(read_last_flow_run, planned, expected, monkeypatch):
    call, failures = ProcessPool.call_function, [(signal.raise_signal, signal.SIGKILL)]
    monkeypatch.setattr(
        ProcessPool,
        "call_function",
        lambda p, *call_arguments: call(p, *(failures.pop() if failures else call_arguments)),
    )
    np.testing.assert_array_equal(fit_jobs(planned[:1]), expected[:1])
    run = read_last_flow_run()
    assert run.states == {"stage": "Completed", "gru: all series": "Completed"}
    assert max(task.run_count for task in run.tasks) == 2
    assert any("again. A worker process died" in line for line in run.log)


def test_long_stage_logs_the_remaining_time(prefect_client, planned, monkeypatch, caplog):
    content, is_logged = run_chunk(planned[:1]), threading.Event()

    def call_function(pool, function, batch):
        if batch[0].seed:
            is_logged.wait(60)
        return content

    def watch_progress(record):
        if re.fullmatch(r"trial: 1 of 2, about \d+ s left", record.getMessage()):
            is_logged.set()
        return True

    monkeypatch.setattr(ProcessPool, "call_function", call_function)
    monkeypatch.setattr(progress, "LOG_INTERVAL_SECONDS", 0)
    monkeypatch.setattr(caplog.handler, "filters", [watch_progress])
    fit_jobs(planned[:2])
    assert is_logged.is_set()


def test_a_worker_with_other_code_refuses_the_work(planned):
    with pytest.raises(RunError, match="other versions"):
        run_remote_chunk(planned[:1], "the key that other code would give")


@pytest.fixture
def dask(tmp_path, wait_until):
    """A scheduler and two workers, started as an operator would, in a directory of their own."""
    directory = tmp_path / "elsewhere"
    directory.mkdir()
    env = os.environ | {"BURDENCAST_HOME": str(directory / "workspace")}
    common = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]
    started = []

    def start_process(*arguments):
        program = Path(sys.executable).with_name("dask")
        command = [program, *arguments, *common, "--scheduler-file", "scheduler.json"]
        started.append(subprocess.Popen(command, cwd=directory, env=env, stderr=subprocess.DEVNULL))

    try:
        start_process("scheduler", "--port", "0")
        for _ in range(2):
            start_process("worker", "--nthreads", "1", "--no-nanny")
        file = directory / "scheduler.json"
        text = wait_until(
            lambda: file.exists() and file.read_text().endswith("}") and file.read_text()
        )
        yield json.loads(text)["address"], *started
        assert not (directory / "workspace").exists()
    finally:
        for process in started:
            process.kill()
            process.wait()


def test_dask_gives_the_same_results_though_a_worker_is_killed(
    read_last_flow_run, dask, planned, expected, wait_until
):
    address, _, worker_process, _ = dask
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=300)
        worker = next(
            name for name, pid in client.run(os.getpid).items() if pid == worker_process.pid
        )

        def kill_busy_worker():
            wait_until(lambda: client.processing()[worker])
            worker_process.kill()

        killer = threading.Thread(target=kill_busy_worker)
        killer.start()
        np.testing.assert_array_equal(fit_jobs(planned, address), expected)
        killer.join()
        assert worker_process.poll() == -signal.SIGKILL
    assert set(read_last_flow_run().states.values()) == {"Completed"}


def test_error_inside_a_dask_fit_keeps_its_own_cause(prefect_client, planned, monkeypatch):
    def fail_batch(batch, key):
        raise (TimeoutError if batch[0].seed else OSError)("the worker's disk failed")

    @flow
    def run_trial(address, index):
        with open_fit_runner(address) as fit:
            fit("trial", [planned[index]])

    monkeypatch.setattr(dask_cluster, "run_remote_chunk", fail_batch)
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "protocol": "tcp"}
    with LocalCluster(n_workers=1, processes=False, **loopback) as cluster:
        for index, cause in enumerate(["OSError", "TimeoutError"]):
            with pytest.raises(RunError, match=f"failed: {cause}: the worker's disk failed"):
                run_trial(cluster.scheduler_address, index)


def test_a_scheduler_that_dies_fails_the_fits_by_name(prefect_client, dask, planned):
    address, scheduler, *_ = dask

    @flow
    def run_trial():
        with open_fit_runner(address) as fit:
            scheduler.kill()
            fit("trial", planned)

    with pytest.raises(RunError, match="connection to its scheduler was lost"):
        run_trial()


def test_a_local_dask_cluster_is_closed_to_others_and_leaves_no_worker(
    prefect_client, planned, expected, wait_for_exit
):
    @flow
    def run_trial():
        with open_fit_runner("dask", 1) as fit:
            (result,) = fit("trial", planned[:1])
            (scheduler,) = (s for s in Scheduler._instances if s.workers)
            for scheme in ("tcp", "tls"):
                with pytest.raises((OSError, TypeError)):
                    Client(f"{scheme}://127.0.0.1:{scheduler.port}", timeout=1)
            pages = f"http://127.0.0.1:{scheduler.http_server.port}"
            for path in ("/info/main/workers.html", "/json/identity.json", "/status"):
                assert httpx.get(pages + path, trust_env=False).status_code == 404
            processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
            return result.values, {
                p.pid: [c.laddr.ip for c in p.net_connections()] for p in processes
            }

    before = {process.pid for process in psutil.Process().children(recursive=True)}
    values, addresses = run_trial()
    np.testing.assert_array_equal(values, expected[0])
    assert {address for found in addresses.values() for address in found} == {"127.0.0.1"}
    workers = {pid for pid, found in addresses.items() if found} - before - {os.getpid()}
    assert workers
    assert wait_for_exit([process for process in psutil.process_iter() if process.pid in workers])


def test_an_unreachable_scheduler_is_named_and_no_other_is_used(
    prefect_client, planned, closed_port, monkeypatch
):
    monkeypatch.setattr(dask_cluster, "CONNECT_TIMEOUT_SECONDS", 1)
    with (
        Client(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0"),  # not asked for
        pytest.raises(RunError, match=f"127.0.0.1:{closed_port}.*does not answer"),
    ):
        fit_jobs(planned, f"tcp://127.0.0.1:{closed_port}")


def test_a_cluster_without_workers_is_named(prefect_client, planned, monkeypatch):
    monkeypatch.setattr(dask_cluster, "WORKER_TIMEOUT_SECONDS", 1)
    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address="127.0.0.1:0") as empty,
        pytest.raises(RunError, match="no worker"),
    ):
        fit_jobs(planned, empty.scheduler_address)
