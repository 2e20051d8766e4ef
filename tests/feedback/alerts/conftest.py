import pytest

from routing import clock
from tests.support.receivers import Webhook


@pytest.fixture(autouse=True)
def movable_clock(monkeypatch):
    """Puts the clock back after each test, and keeps Postgres from putting it back sooner."""
    monkeypatch.setattr(clock, "_offset_s", 0.0)
    monkeypatch.setattr(clock, "follow_database", lambda: None)


@pytest.fixture
def webhook():
    with Webhook() as server:
        yield server
