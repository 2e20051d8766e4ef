import csv
from datetime import timedelta
from uuid import uuid4

import pytest

from feedback.learning.job import learn
from feedback.models import Exclusion
from feedback.settling.settle import settle
from feedback.upkeep.exclusions import apply_exclusions
from routing import clock
from routing.models import Snapshot, Task, Unlogged
from tests.support.console import audited, audits, text_of
from tests.support.making import edit, later, make_decisions, make_task, rate


def rows(client, **query):
    return list(csv.DictReader(client.get("/report.csv", query).text.splitlines()))


def recent():
    return {"start": later(days=-3).date(), "end": later(days=1).date()}


def test_a_month_runs_from_midnight_in_the_visitors_zone(viewer, task):
    first = later(days=-40).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    audits(task, 3, at=first - timedelta(hours=5))
    audits(task, 7, at=first - timedelta(hours=6))
    audits(task, 1, at=first)
    assert rows(viewer, month=f"{first:%Y-%m}")[0]["requests"] == "1"
    viewer.cookies["slar_zone"] = "Asia/Kolkata"
    assert rows(viewer, month=f"{first:%Y-%m}")[0]["requests"] == "4"


def test_each_decision_is_held_to_the_target_of_its_time(viewer, task):
    audited(task, 40, 10)
    edit(task, target=0.85)
    audited(task, 45, 5)
    (row,) = rows(viewer, **recent())
    assert [part.split()[0] for part in row["targets"].split("; ")] == ["75%", "85%"]
    assert (float(row["mean_target"]), row["status"], row["evidence"]) == (0.8, "holding", "Reviewers")
    assert float(row["satisfaction_low"]) < float(row["satisfaction"]) < float(row["satisfaction_high"])


def test_all_that_is_left_out_is_disclosed(viewer, task):
    Exclusion.objects.create(user="tester", reason="Load test")
    Exclusion.objects.create(user="other", reason="A mistake", lifted=True)
    Exclusion.objects.create(start=later(days=-30), end=later(days=-20), reason="Long ago")
    Unlogged.objects.create(id=uuid4(), task=task, first_at=clock.now(), last_at=clock.now(), requests=12)
    audits(task, 4, user="tester")
    rate(make_decisions(task, 60, user="furious"), "thumbs_down")
    settle()
    (row,) = rows(viewer, **recent())
    assert (row["excluded"], row["unlogged"], row["exclusions"]) == ("4", "12", "Load test")
    assert int(row["capped"]) > 0
    page = text_of(viewer.get("/report/", recent()))
    parts = ("4 decisions excluded", f"{row['capped']} decisions capped", "12 requests unlogged", "Load test")
    assert all(part in page for part in parts)


def test_text_that_looks_like_a_formula_stays_text(viewer, small):
    Exclusion.objects.create(user="tester", reason=" =1+1")
    audits(make_task("-sum", [small]), 1, user="tester")
    (row,) = rows(viewer)
    assert (row["task"], row["exclusions"]) == ("'-sum", "' =1+1")


def test_a_report_covers_one_task_or_all(viewer, task, small):
    make_task("other", [small])
    assert [row["task"] for row in rows(viewer)] == list(Task.objects.values_list("slug", flat=True))
    assert [row["task"] for row in rows(viewer, task="other")] == ["other"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"month": "March"}, "Write it like"),
        ({"start": "2025-02-01", "end": "2025-01-01"}, "before the first day"),
        ({"end": "9999-12-31"}, "The year must be"),
    ],
)
def test_a_period_that_cannot_be_read_names_its_cause(viewer, query, cause):
    assert cause in text_of(viewer.get("/report/", query))
    download = viewer.get("/report.csv", query)
    assert (download.status_code, cause in download.text) == (400, True)


def test_a_decision_that_is_capped_and_excluded_is_left_out_once(viewer, task):
    rate(make_decisions(task, 60, user="furious"), "thumbs_down")
    settle()
    exclusion = Exclusion.objects.create(user="furious", reason="Abuse")
    for lifted, counts in ((False, ("60", "0")), (True, ("0", "50"))):
        edit(exclusion, lifted=lifted)
        apply_exclusions()
        settle()
        (row,) = rows(viewer, **recent())
        assert (row["excluded"], row["capped"]) == counts


def test_an_exclusion_is_shown_only_under_the_tasks_that_it_touched(viewer, task, small):
    for user in ("alice", "bob"):
        Exclusion.objects.create(user=user, reason="A test account")
    audits(task, 1, user="alice")
    audits(make_task("other", [small]), 1, user="bob")
    page = text_of(viewer.get("/report/", {"task": "support"}))
    assert ("user alice" in page, "bob" in page) == (True, False)


def test_the_report_says_unreachable_where_the_task_does(viewer, task):
    audited(task, 35, 15, at=later(days=-3))
    audited(task, 45, 5, at=later(days=-5))
    learn()
    snapshot = Snapshot.objects.get()
    edit(snapshot, steering=snapshot.steering | {"status": "unreachable", "reachable": 0.7})
    periods = [
        {"start": later(days=-first).date(), "end": later(days=-last).date()}
        for first, last in ((3, 0), (3, 3), (5, 5))
    ]
    assert [rows(viewer, **period)[0]["status"] for period in periods] == ["unreachable", "unreachable", "holding"]


@pytest.mark.parametrize("by", ["", "model", "tag"])
def test_an_empty_csv_has_its_header(viewer, by):
    (header,) = csv.reader(viewer.get("/report.csv", {"by": by}).text.splitlines())
    assert {"task", "spend_usd"} <= set(header)
