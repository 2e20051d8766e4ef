import csv
import re
from datetime import UTC, date, datetime, timedelta
from html import unescape
from zoneinfo import ZoneInfo

import pytest

from feedback.reporting.moments import read_moment
from feedback.rollups.buckets import countable
from feedback.settling.settle import settle
from routing import clock
from routing.clock import move_clock
from tests.support.console import answer
from tests.support.making import make_decisions

TASK = "/tasks/support/"


@pytest.fixture
def december(monkeypatch):
    monkeypatch.setattr(clock, "_offset_s", clock._offset_s)
    move_clock(datetime(2026, 12, 10, tzinfo=UTC))


def address_of(reply):
    return reply.request["PATH_INFO"] + unescape(re.search('data-address="(.*?)"', reply.text)[1])


def requests_on(client, path):
    shown = client.get(path).context
    if "reports" in shown:
        return shown["reports"][0].requests
    return len(shown["rows"]) if path.startswith("/decisions") else shown["usage"].sum("requests")


@pytest.mark.parametrize(
    ("zone", "first", "last"),
    [
        ("America/New_York", date(2026, 11, 1), date(2026, 11, 30)),  # Its first day has 25 hours.
        ("Asia/Kathmandu", date(2026, 11, 1), date(2026, 11, 30)),
        ("Australia/Lord_Howe", date(2026, 10, 4), date(2026, 10, 4)),  # The clocks move by half an hour.
        ("America/Santiago", date(2026, 9, 6), date(2026, 12, 1)),  # Its first day has no midnight.
    ],
)
def test_the_same_days_give_the_same_figures_on_every_page_and_to_every_reader(
    viewer, task, december, zone, first, last
):
    start, end = (
        datetime(*day.timetuple()[:3], tzinfo=ZoneInfo(zone)).astimezone(UTC) for day in (first, last + timedelta(1))
    )
    second = timedelta(seconds=1)
    for count, at in ((1, start - second), (2, start), (4, end - second), (8, end)):
        answer(make_decisions(task, count, at=at))
    settle()
    viewer.cookies["slar_zone"], days = zone, {"start": first, "end": last}
    addresses = [address_of(viewer.get(path, days)) for path in ("/report/", TASK, "/decisions/")]
    (row,) = csv.DictReader(viewer.get("/report.csv", days).text.splitlines())
    assert float(row["spend_usd"]) == pytest.approx(6 * 0.0015)
    assert viewer.get(f"{TASK}charts/", days).json()["spend"]["summary"].startswith("$0.0090 was spent")
    for reader in (zone, "Asia/Tokyo"):
        viewer.cookies["slar_zone"] = reader
        assert [requests_on(viewer, address) for address in addresses] == [6, 6, 6]


def test_old_periods_that_meet_share_no_bucket():
    now, zone = datetime(2030, 1, 1, tzinfo=UTC), ZoneInfo("Asia/Kolkata")
    march, april, may = (datetime(2026, month, 1, tzinfo=zone) for month in (3, 4, 5))
    assert countable(march, april, now)[1] == countable(april, may, now)[0]


@pytest.mark.parametrize(
    ("text", "utc"),
    [("2026-11-01T01:30", "05:30"), ("2026-11-01T01:30-05:00", "06:30"), ("2026-11-01T10:30:00 09:00", "01:30")],
)
def test_a_time_that_happens_twice_or_lost_its_plus_sign_is_read(text, utc):
    assert f"{read_moment(text, ZoneInfo('America/New_York'), is_end=False):%H:%M}" == utc
