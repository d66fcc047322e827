import subprocess
import sys
import time

from burdencast.lib.runtime.processes import get_process_identifier, is_terminated


def test_only_a_terminated_process_on_this_host_is_terminated():
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    host = get_process_identifier().rpartition(":")[0]
    assert is_terminated(f"{host}:{ended.pid}", time.time())
    assert not is_terminated(f"another-{host}:{ended.pid}", time.time())
    assert not is_terminated(get_process_identifier(), time.time())
    assert is_terminated(get_process_identifier(), since=0), "this process only reuses the id"
