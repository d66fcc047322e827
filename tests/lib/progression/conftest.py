import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(scope="module", autouse=True)
def one_thread():
    """As in the flow: with other tests on the other cores, BLAS threads would crawl."""
    with threadpool_limits(1):
        yield
