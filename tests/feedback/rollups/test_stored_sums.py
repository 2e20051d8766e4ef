from hashlib import sha256

from feedback.rollups.read import window_totals
from feedback.rollups.usage import Usage
from feedback.settling import rolling_up
from feedback.settling.settle import settle
from routing import clock
from routing.engine.evidence import Evidence
from tests.support.making import make_decisions, rate


def test_released_columns_keep_their_places():
    released = (Usage.COLUMNS[:36], Evidence.COLUMNS[:36])
    assert sha256(repr(released).encode()).hexdigest()[:16] == "99925198776e8b85"


def test_a_new_column_leaves_old_rows_whole_and_counts_each_restated_decision_once(task, monkeypatch):
    old = make_decisions(task, 30)
    settle()
    usage_of = rolling_up.usage_of

    def with_one_more(columns):
        usage = usage_of(columns)
        usage["one_more"][:] = 1
        return usage

    monkeypatch.setattr(Usage, "COLUMNS", (*Usage.COLUMNS, "one_more"))
    monkeypatch.setattr(rolling_up, "usage_of", with_one_more)

    def sums():
        settle()
        usage = window_totals([task], clock.now())[task.pk].usage
        return usage.sum("requests"), usage.sum("complaints"), usage.sum("one_more")

    assert sums() == (30, 0, 0)
    rate(old[:10], "thumbs_down")
    make_decisions(task, 5)
    assert sums() == (35, 10, 15)
    rate(old[:10], "thumbs_up")
    assert sums() == (35, 0, 15)
