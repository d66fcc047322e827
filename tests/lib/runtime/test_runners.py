import pytest

from burdencast.lib.errors import InputError
from burdencast.lib.runtime.runners import check_runner


def test_an_unknown_runner_is_rejected_with_the_choices():
    assert check_runner("tcp://127.0.0.1:8786") == "tcp://127.0.0.1:8786"
    with pytest.raises(InputError, match="local, dask, or"):
        check_runner("ray")
