import time
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from django.db import connection

from routing import clock


@pytest.mark.skipif(connection.vendor == "sqlite", reason="the embedded store has one machine, and so one clock")
@pytest.mark.parametrize("skew_s", [-300, 300])
def test_a_machine_five_minutes_out_follows_the_databases_clock(db, monkeypatch, skew_s):
    monkeypatch.setattr(clock, "time", SimpleNamespace(time=lambda: time.time() + skew_s))
    monkeypatch.setattr(clock, "_offset_s", 0.0)
    clock.follow_database()
    assert abs((clock.now() - datetime.now(UTC)).total_seconds()) < 30
