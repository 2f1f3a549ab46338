import time

import pytest

TIMEOUT_SECONDS = 300


@pytest.fixture
def wait_until():
    """Poll a condition until it is true, and return its value. The timeout only keeps a broken test from hanging."""

    def poll_condition(condition):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            if value := condition():
                return value
            time.sleep(0.05)
        raise TimeoutError

    return poll_condition
