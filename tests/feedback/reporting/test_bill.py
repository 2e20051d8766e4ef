import csv

import pytest

from feedback.intake.record import new_feedback
from feedback.models import Signal, Source
from feedback.reporting.sla_report import reports_for
from feedback.settling.settle import settle
from feedback.upkeep.rebuild import rebuild
from feedback.upkeep.report_tags import recount_tags, recounting
from routing import clock
from routing.engine.costs import Tokens
from routing.log.erasure import erase_some
from routing.log.records import write_records
from routing.models import ApiKey, KeySpend, Outcome
from routing.models.decision import FurtherCall
from tests.support.console import answer, client_of, text_of
from tests.support.making import edit, later, make_decisions, make_model, make_task, rate


def report_of(task):
    settle()
    return reports_for([task], later(days=-3), later(days=1))[0]


def by_tag(task):
    return {line.name: (line.requests, round(line.spend_usd, 9)) for line in report_of(task).tags}


def answered(task, count, **ask):
    """Each costs $0.0015."""
    answer(decisions := make_decisions(task, count, **ask))
    return decisions


def test_every_call_counts_for_the_model_that_was_called(task, small, large):
    referee, (key, _) = make_model("referee"), ApiKey.issue("app")
    (decision,) = make_decisions(task, 1, key_id=key.pk)
    settle()
    rejected = FurtherCall(small.pk, Tokens(900, 7, 800, 0), 0.25, "rejected").as_json()
    used = {"input_tokens": 1000, "cached_tokens": 600, "cache_write_tokens": 300, "output_tokens": 50, "cost_usd": 2}
    judged = {"decision_id": decision.pk, "cost_usd": 0.5, "judge_model_id": referee.pk, "judge_tokens": [70, 5, 0, 0]}
    write_records(
        [
            Outcome(decision_id=decision.pk, reported_at=clock.now(), stored_further_calls=[rejected], **used),
            new_feedback(Signal.AUDIT, at=clock.now(), source=Source.JUDGE, satisfied=True, **judged),
        ]
    )
    for news in (settle, lambda: rate([decision], "thumbs_up"), lambda: rebuild(task)):
        news()
        report = report_of(task)
        assert [(line.name, *list(vars(line).values())[2:8], line.spend_usd) for line in report.models] == [
            ("large", 1, 0, 100, 600, 300, 50, pytest.approx(2)),
            ("referee", 1, 0, 70, 0, 0, 5, 0.5),
            ("small", 1, 0, 100, 800, 0, 7, 0.25),
        ]
        assert (report.spend_usd, report.saving.usd) == pytest.approx((2.75, -0.75))
        assert KeySpend.objects.get().cost_usd == pytest.approx(2.25)


def test_a_call_without_an_outcome_is_marked_and_a_failed_one_is_no_call(task):
    decisions = make_decisions(task, 5)
    answer(decisions[:2])
    answer(decisions[2:3], failed=True)
    (line,) = report_of(task).models
    assert (line.calls, line.estimated_calls) == (4, 2)


def test_spend_by_tag_adds_up_and_follows_the_tag_that_the_task_names(task):
    answered(task, 3, tags={"customer": "acme", "feature": "search"}, at=later(days=-2))
    answered(task, 2, tags={"customer": "globex"}, user="leaver")
    answered(task, 1)
    assert by_tag(task) == {}
    by_customer = {"acme": (3, 0.0045), "globex": (2, 0.003), "": (1, 0.0015)}
    for name, expected in [("customer", by_customer), ("feature", {"search": (3, 0.0045), "": (3, 0.0045)})] * 2:
        edit(task, report_tag=name)
        assert recounting() == {task.pk}
        recount_tags()
        assert (recounting(), by_tag(task), recounting()) == ({task.pk}, expected, set())


def test_an_erasure_and_a_rebuild_leave_a_customers_spend(task):
    edit(task, report_tag="customer")
    answered(task, 2, tags={"customer": "acme"}, user="leaver")
    settle()
    erase_some("user", "leaver")
    rebuild(task)
    assert by_tag(task) == {"acme": (2, 0.003)}


def test_the_page_sums_the_tasks_and_the_csv_lists_every_value(task, large):
    edit(task, report_tag="customer")
    for number in range(25):
        answered(task, 1, tags={"customer": f"={number}"})
    answered(make_task("other", [large]), 5)
    settle()
    viewer = client_of("Viewers")
    page = text_of(viewer.get("/report/"))
    assert all(part in page for part in ("All tasks: $0.045", "large $0.045 30 3,000 0 0 3,000", "5 more values"))
    tags, models = (
        list(csv.DictReader(viewer.get("/report.csv", {"by": by}).text.splitlines())) for by in ("tag", "model")
    )
    assert {row["value"] for row in tags} == {f"'={number}" for number in range(25)}
    assert [(row["task"], row["output_tokens"]) for row in models] == [("other", "500"), ("support", "2500")]
