import pytest

from feedback.models import Alert, AlertKind, Delivery
from feedback.models.alert import CHARTS
from tests.support.alerting import find, make_alert, make_channel
from tests.support.console import audited, audits, client_of, text_of
from tests.support.making import edit, later, make_model


def ended(alert):
    find()
    find(at=later(minutes=2))
    return Alert.objects.get(pk=alert.pk).resolution


@pytest.mark.parametrize("kind", AlertKind.values)
def test_every_kind_says_why_it_ended_on_its_page_and_to_its_channel(task, small, kind):
    make_channel("hook", "json://127.0.0.1/")
    why = ended(alert := make_alert(task, kind=kind, model=small) if kind in CHARTS else make_alert(kind=kind))
    assert why and "condition" not in why
    assert why in text_of(client_of("Viewers").get(alert.get_absolute_url()))
    assert Delivery.objects.get(event="resolved").body.startswith(why)


@pytest.mark.parametrize(
    ("act", "why"),
    [
        (lambda task, small: None, "The router has learned how small does now"),
        (lambda task, small: edit(task, retired=True), "The task was retired"),
        (lambda task, small: edit(small, enabled=False), "small was switched off"),
        (lambda task, small: task.models.remove(small), "small was taken out of the pool"),
        (lambda task, small: edit(small, upstream_model="other"), "small is now another upstream model"),
    ],
)
def test_a_divergence_credits_the_router_only_where_nobody_else_ended_it(task, small, act, why):
    edit(task, pinned_model=small)
    audits(task, 5)
    alert = make_alert(task, kind="divergence", model=small)
    act(task, small)
    assert ended(alert).startswith(why)


def test_a_divergence_that_a_pin_starved_names_the_pin(task, small, large):
    alert = make_alert(task, kind="divergence", model=small)
    edit(task, pinned_model=large)
    audits(task, 5)
    why = ended(alert)
    assert why.startswith("Traffic has left small") and "Pinned to large" in why


def test_a_breach_that_lost_its_evidence_is_not_called_a_recovery(task):
    assert "satisfaction is unknown" in ended(make_alert(task))
    audited(task, 40, 0)
    assert ended(make_alert(task)).startswith("Satisfaction meets the target")


def test_a_model_that_is_no_longer_called_is_not_said_to_work(task, small):
    assert "not known whether it works" in ended(make_alert(task, kind="calls_failing", model=small))
    edit(task, pinned_model=small)
    audits(task, 5)
    assert ended(make_alert(task, kind="calls_failing", model=small)).startswith("Calls to small succeed again")


def test_a_raised_budget_and_a_replaced_judge_are_named(task):
    edit(task, monthly_budget_usd=5, judge_model=make_model("first"))
    alerts = [make_alert(task, kind=kind) for kind in ("over_budget", "judge_failing")]
    edit(task, monthly_budget_usd=50, judge_model=make_model("second"))
    assert list(map(ended, alerts)) == [
        "The budget was raised from $5.00 to $50.00.",
        "The judge was replaced by second.",
    ]
