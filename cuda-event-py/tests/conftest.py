import pytest

import driver


@pytest.fixture(autouse=True)
def _primary_context() -> None:
    driver.start()


@pytest.fixture
def stream() -> driver.Stream:
    return driver.Stream()
