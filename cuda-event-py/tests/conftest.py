import signal

import pytest

import driver

# A shell starts background jobs with Ctrl-C ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _primary_context() -> None:
    driver.start()


@pytest.fixture
def stream() -> driver.Stream:
    return driver.Stream()
